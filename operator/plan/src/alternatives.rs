//! Changes other than pacing that would ease the rollout.

use rampmeter_quota::{Pool, SsmThroughput};
use serde::Serialize;

use crate::scenario::Scenario;

const GET_PARAMETER: &str = "ssm:GetParameter";
const GET_PARAMETERS: &str = "ssm:GetParameters";
const GET_BY_PATH: &str = "ssm:GetParametersByPath";
/// The most that GetParameters returns, and that a page of GetParametersByPath does.
const PARAMETERS_PER_CALL: u32 = 10;
/// AWS's example price: $0.05 for 10,000 parameters.
const PARAMETERS_PER_DOLLAR: f64 = 200_000.0;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "name", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Change {
    /// The price is for one rollout in which every call returns as many parameters as it can.
    SsmHigherThroughput {
        max_dollars: f64,
    },
    BatchGetParameters {
        calls_saved: u64,
    },
}

/// Each change that applies, with the scenario that it leads to.
pub fn of(scenario: &Scenario) -> Vec<(Change, Scenario)> {
    [higher_throughput(scenario), batching(scenario)].into_iter().flatten().collect()
}

fn higher_throughput(scenario: &Scenario) -> Option<(Change, Scenario)> {
    let mut affected = scenario.clone();
    affected
        .herds
        .retain(|herd| scenario.pools[herd.pool].spec.ssm_throughput == SsmThroughput::Standard);
    let calls = |wanted: &str| affected.calls(|action| action.eq_ignore_ascii_case(wanted));
    let parameters = calls(GET_PARAMETER)
        + u64::from(PARAMETERS_PER_CALL) * (calls(GET_PARAMETERS) + calls(GET_BY_PATH));

    let mut changed = scenario.clone();
    for pool in &mut changed.pools {
        pool.spec.ssm_throughput = SsmThroughput::Higher;
        pool.pool = Pool::resolve(&pool.spec).0;
    }
    let max_dollars = parameters as f64 / PARAMETERS_PER_DOLLAR;
    (parameters > 0).then_some((Change::SsmHigherThroughput { max_dollars }, changed))
}

fn batching(scenario: &Scenario) -> Option<(Change, Scenario)> {
    let mut changed = scenario.clone();
    for herd in &mut changed.herds {
        let calls = &mut herd.spec.startup_calls;
        let singles = calls.extract_if(.., |action, _| action.eq_ignore_ascii_case(GET_PARAMETER));
        let singles = singles.map(|(_, calls)| calls).fold(0, u32::saturating_add);
        *calls.entry(GET_PARAMETERS.to_owned()).or_default() +=
            singles.div_ceil(PARAMETERS_PER_CALL);
    }
    let calls_saved = scenario.calls(|_| true) - changed.calls(|_| true);
    (calls_saved > 0).then_some((Change::BatchGetParameters { calls_saved }, changed))
}
