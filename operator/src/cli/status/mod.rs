//! `rampmeter status`: the pools and queues of a cluster, as their status shows them.

mod bars;
mod text;

use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use rampmeter_api::{
    DEFAULT_POOL, Mode, QuotaPool, QuotaPoolStatus, ThrottlePolicy, ThrottlePolicyStatus,
};
use rampmeter_quota::{Pool, PoolSpec};
use rampmeter_report::Format;
use serde::Serialize;

use self::bars::Bars;
use super::connect::Connect;

const REFRESH: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  rampmeter status                     Every pool and policy
  rampmeter status -n shop --watch     Live progress of one namespace
  kubectl rampmeter status             The same, with a link named kubectl-rampmeter on PATH";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Keep showing progress, until interrupted
    #[arg(short, long)]
    watch: bool,
    /// How to print the report
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connect: Connect,
}

#[derive(PartialEq, Serialize)]
struct Overview {
    pools: Vec<PoolRow>,
    policies: Vec<PolicyRow>,
}

#[derive(PartialEq, Serialize)]
struct PoolRow {
    name: String,
    /// If not, it is the default pool, and only its limits are known.
    created: bool,
    #[serde(flatten)]
    status: QuotaPoolStatus,
}

#[derive(PartialEq, Serialize)]
struct PolicyRow {
    namespace: String,
    name: String,
    pool: String,
    mode: Mode,
    #[serde(flatten)]
    status: ThrottlePolicyStatus,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connect.client().await?;
    let mut bars = Bars::default();
    let mut shown = None;
    loop {
        let overview = fetch(&args.connect, &client).await?;
        if args.watch && args.output == Format::Text && bars.can_show() {
            bars.update(&overview)?;
        } else if shown.as_ref() != Some(&overview) {
            args.output.print(&overview, text::describe)?;
        }
        if !args.watch {
            return Ok(());
        }
        shown = Some(overview);
        tokio::time::sleep(REFRESH).await;
    }
}

async fn fetch(connect: &Connect, client: &Client) -> Result<Overview> {
    let all = ListParams::default().match_any();
    let policies = connect.api::<ThrottlePolicy>(client).list(&all).await;
    let policies = policies.context("cannot list ThrottlePolicies; is rampmeter installed?")?;
    let policies = policies.into_iter().map(|policy| PolicyRow {
        namespace: policy.namespace().unwrap_or_default(),
        name: policy.name_any(),
        pool: policy.spec.pool,
        mode: policy.spec.mode,
        status: policy.status.unwrap_or_default(),
    });
    let policies: Vec<_> = policies.collect();
    let pools = match Api::<QuotaPool>::all(client.clone()).list(&all).await {
        // Those who manage only a namespace may see its policies, but no pool.
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            return Ok(Overview { pools: Vec::new(), policies });
        }
        pools => pools.context("cannot list QuotaPools")?,
    };
    let row = |it: QuotaPool| PoolRow {
        name: it.name_any(),
        created: true,
        status: it.status.unwrap_or_default(),
    };
    let mut pools: Vec<_> = pools.into_iter().map(row).collect();
    if pools.iter().all(|pool| pool.name != DEFAULT_POOL) {
        let (pool, _) = Pool::resolve(&PoolSpec::default());
        let status = QuotaPoolStatus {
            waiting: policies
                .iter()
                .filter(|it| it.pool == DEFAULT_POOL)
                .map(|it| it.status.waiting)
                .sum(),
            buckets: pool.buckets.iter().map(Into::into).collect(),
            ..QuotaPoolStatus::default()
        };
        pools.insert(0, PoolRow { name: DEFAULT_POOL.to_owned(), created: false, status });
    }
    Ok(Overview { pools, policies })
}
