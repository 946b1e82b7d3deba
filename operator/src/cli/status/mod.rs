//! `rampmeter status`: the pools and queues of a cluster, as their status shows them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use rampmeter_api::{
    DEFAULT_POOL, Mode, QuotaPool, QuotaPoolStatus, READY, ThrottlePolicy, ThrottlePolicyStatus,
};
use rampmeter_quota::{Pool, PoolSpec};
use rampmeter_report::{Format, Table, bullet, duration, heading, number, safe};
use serde::Serialize;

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
        if args.watch && args.output == Format::Text && !bars.all.is_hidden() {
            bars.update(&overview)?;
        } else if shown.as_ref() != Some(&overview) {
            args.output.print(&overview, describe)?;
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

fn describe(Overview { pools, policies }: &Overview) -> String {
    let known = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
    let mut notes = Vec::new();
    let mut buckets =
        Table::new(["POOL", "BUCKET", "BURST", "PER SECOND", "AVAILABLE", "WANTED", "PACE"]);
    for pool in pools {
        notes.extend(trouble(&format!("pool {}", pool.name), &pool.status.conditions));
        for bucket in &pool.status.buckets {
            buckets.row([
                pool.name.clone(),
                bucket.name.clone(),
                bucket.burst.to_string(),
                number(bucket.refill_per_second),
                known(bucket.available.map(|it| it.to_string())),
                known(bucket.wanted.map(|it| it.to_string())),
                known(bucket.pace_percent.map(|it| format!("{it}%"))),
            ]);
        }
    }
    let mut queues = Table::new([
        "NAMESPACE",
        "POLICY",
        "POOL",
        "MODE",
        "WAITING",
        "RELEASED",
        "UNPACED",
        "OUTLOOK",
    ]);
    for policy in policies {
        let status = &policy.status;
        notes.extend(trouble(&format!("{}/{}", policy.namespace, policy.name), &status.conditions));
        let counts = [status.waiting, status.released, status.unpaced].map(|it| it.to_string());
        let names = [
            policy.namespace.clone(),
            policy.name.clone(),
            policy.pool.clone(),
            format!("{:?}", policy.mode),
        ];
        queues.row(names.into_iter().chain(counts).chain([known(outlook(status))]));
    }
    let mut text = String::new();
    if !pools.is_empty() {
        text += &format!("{}{buckets}\n", heading("Pools"));
    }
    text += &heading("Queues");
    text += &if policies.is_empty() {
        "There is no ThrottlePolicy.\n".to_owned()
    } else {
        queues.to_string()
    };
    if !notes.is_empty() {
        text += &format!("\n{}{}", heading("Warnings"), notes.concat());
    }
    text
}

fn trouble(subject: &str, conditions: &[Condition]) -> Vec<String> {
    let is_bad = |it: &&Condition| (it.type_ == READY) != (it.status == "True");
    let line = |it: &Condition| {
        bullet(&format!("{subject}: {} ({}): {}", it.type_, it.reason, it.message))
    };
    conditions.iter().filter(is_bad).map(line).collect()
}

fn outlook(status: &ThrottlePolicyStatus) -> Option<String> {
    if let Some(observed) = &status.observed {
        let longest = duration(observed.longest_wait_seconds.into());
        return Some(format!(
            "{} of {} would wait, up to {longest}",
            observed.delayed, observed.pods
        ));
    }
    let left =
        status.estimated_finish.as_ref()?.0.duration_since(Timestamp::now()).as_secs().max(1);
    Some(format!("{} more, on {}", duration(left as f64), status.limiting_bucket.as_ref()?))
}

/// One bar for each policy that has had pods waiting since the command began.
#[derive(Default)]
struct Bars {
    all: MultiProgress,
    summary: Option<ProgressBar>,
    by_policy: BTreeMap<String, ProgressBar>,
}

impl Bars {
    fn update(&mut self, overview: &Overview) -> Result<()> {
        let style =
            ProgressStyle::with_template("{prefix:32!} {bar:24} {pos:>5}/{len:5} {wide_msg}")?;
        let summary = self.summary.get_or_insert_with(|| self.all.add(ProgressBar::new_spinner()));
        let waiting: u32 = overview.policies.iter().map(|policy| policy.status.waiting).sum();
        summary.set_message(format!("{waiting} waiting. Press Ctrl-C to stop."));
        summary.tick();
        for PolicyRow { namespace, name, status, .. } in &overview.policies {
            let key = format!("{namespace}/{name}");
            if status.waiting > 0 || self.by_policy.contains_key(&key) {
                let bar = self.by_policy.entry(key).or_insert_with_key(|key| {
                    self.all
                        .add(ProgressBar::new(0).with_style(style.clone()).with_prefix(safe(key)))
                });
                bar.set_length(u64::from(status.waiting) + u64::from(status.released));
                bar.set_position(status.released.into());
                bar.set_message(safe(&outlook(status).unwrap_or_default()));
            }
        }
        Ok(())
    }
}
