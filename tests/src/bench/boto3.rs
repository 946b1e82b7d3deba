//! Real boto3 clients that all start at once and rely on retries alone.

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::rollout::Rollout;
use crate::aws::StandIn;
use crate::repository;

pub async fn herd(clients: u32, calls: u32, mode: &str, attempts: u32) -> Result<Rollout> {
    let aws = StandIn::start(Default::default())?;
    let output = Command::new("python")
        .arg(repository().join("tests/python/retrying_herd.py"))
        .args([
            aws.endpoint(),
            clients.to_string(),
            calls.to_string(),
            mode.into(),
            attempts.to_string(),
        ])
        .envs(aws.client_env())
        .output()
        .await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut summary = aws.summary();
    // Retries are not work that had to be done.
    let quota =
        crate::aws::Quotas::standard().iter().find(|it| it.covers(crate::team::SSM)).cloned();
    summary.bound = quota.map(|quota| quota.bound((clients * calls) as usize)).unwrap_or_default();
    let failed_starts = String::from_utf8(output.stdout)?.trim().parse()?;
    Ok(Rollout { time: summary.span(), failed_starts, summary })
}
