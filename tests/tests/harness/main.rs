//! Checks the harness itself, with no operator installed: a flaw here would pass for one there.

mod real;
mod remains;
mod simulated;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rampmeter_tests::aws::{Quota, Quotas, StandIn};
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::{eventually, scenario};

const READ: &str = "ssm:GetParameter";
const PATIENCE: Duration = Duration::from_secs(40);

fn main() -> Result<ExitCode> {
    scenario::run(vec![
        scenario!(real::pods_call_the_stand_in_and_show_throttling).needs_kubelet(),
        scenario!(real::a_rebooted_pod_runs_its_init_containers_again).needs_kubelet(),
        scenario!(real::operator_writes_are_counted_across_an_api_server_restart),
        scenario!(simulated::workloads_run_finish_and_are_deleted),
        scenario!(simulated::a_waiter_holds_until_its_own_grant_is_seen),
        scenario!(simulated::pulls_and_stalls_bunch_the_starts),
        scenario!(simulated::failures_look_as_a_kubelet_reports_them),
        scenario!(remains::none_after_sigkill_with_a_running_pod).needs_kubelet(),
        scenario!(remains::none_after_an_interruption_without_namespaces),
    ])
}

/// An account that allows so many calls and then none.
fn allowing(calls: u32) -> Quotas {
    Quotas::standard()
        .with(Quota { period: Duration::from_secs(3600), ..Quota::new("all", calls, 1, &["*"]) })
}

async fn until_calls(aws: &StandIn, count: usize) -> Result<()> {
    eventually(PATIENCE, &format!("{count} calls"), async || {
        ensure!(aws.call_count() >= count, "{}", aws.summary());
        Ok(())
    })
    .await
}

/// Waits until what kubectl prints for `path` of `object` contains `expected`.
async fn until_shown(
    cluster: &Cluster,
    namespace: &str,
    object: &str,
    path: &str,
    expected: &str,
) -> Result<()> {
    eventually(PATIENCE, &format!("{expected:?} in {path} of {object}"), async || {
        let shown = cluster
            .kubectl(&["get", object, "-n", namespace, &format!("--output=jsonpath={{{path}}}")])
            .await?;
        ensure!(shown.contains(expected), "it is {shown:?}");
        Ok(())
    })
    .await
}
