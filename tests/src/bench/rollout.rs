//! Times one rollout from apply to its last call, and judges it by the AWS stand-in.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::row::Row;
use crate::aws::{Quotas, Summary};
use crate::cluster::Cluster;
use crate::team::{Team, secs};

pub struct Rollout {
    pub summary: Summary,
    /// From apply to the last call.
    pub time: Duration,
    /// Pods, or clients, that had a call fail for good.
    pub failed_starts: usize,
}

/// A team that has the whole of its account's quota, on a quiet cluster.
pub async fn whole_quota(cluster: &Cluster) -> Result<Team<'_>> {
    cluster.reset().await?;
    Team::with_pool(cluster, Quotas::standard(), json!({"sharePercent": 100})).await
}

impl Rollout {
    pub async fn of(team: &Team<'_>, manifest: &Value, calls: u32) -> Result<Self> {
        let began = team.aws.now();
        team.apply(manifest).await?;
        Self::since(team, began, calls).await
    }

    /// These pods make no second attempt, so any throttled call fails its start.
    pub async fn since(team: &Team<'_>, began: Duration, calls: u32) -> Result<Self> {
        let summary = team.until_calls_by("", calls as usize, secs(1_800)).await?;
        let throttled = team.aws.calls().into_iter().filter(|call| call.verdict.throttled);
        let failed: std::collections::HashSet<_> = throttled.map(|call| call.caller).collect();

        Ok(Self { time: summary.last - began, failed_starts: failed.len(), summary })
    }

    /// `target` is the most time allowed, as a multiple of the bound, with nothing throttled.
    pub fn row(&self, case: &str, target: Option<f64>) -> Row {
        let Summary { calls, throttled, throttled_by_counter, bound, .. } = self.summary;
        let ratio = self.time.div_duration_f64(bound);
        Row {
            case: case.to_owned(),
            measured: format!(
                "{:.1?}, {ratio:.2}x the bound; {throttled} of {calls} throttled \
                 ({throttled_by_counter} by a counter); {} failed starts",
                self.time, self.failed_starts
            ),
            target: target.map(|most| format!("{most}x, none throttled")).unwrap_or_default(),
            met: target.map(|most| ratio <= most && throttled == 0),
        }
    }

    pub fn counted_from_the_first_call(self) -> Self {
        Self { time: self.summary.span(), ..self }
    }
}
