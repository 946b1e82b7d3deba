//! `rampmeter release`: frees every held pod. The chart runs it before an uninstall.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::Program;
use rampmeter_report::{Format, Table, counted};
use serde::Serialize;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep};

use super::connect::Connect;
use crate::pacing::{HeldPod, Setup};
use crate::pod::{PodView, Stage};
use crate::service::census::Census;
use crate::service::events::Events;
use crate::service::{Shared, feed, lease, writer};

const POLL: Duration = Duration::from_millis(200);
/// Pods that cannot queue yet are given this long to do so, after the queue has emptied.
const STRAGGLERS: Duration = Duration::from_secs(10);
/// Pods that are still held this long after the last one was freed outright cannot be patched.
const GIVE_UP: Duration = Duration::from_secs(20);
/// The API server may still be admitting pods through a webhook that was just deleted.
const LAST_ADMISSIONS: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  rampmeter release --dry-run          List the held pods and change nothing
  rampmeter release                    Free them all, at the pace of their pools
  rampmeter release -n shop --now      Free one namespace's at once, whatever the quota

While the operator has a live leader, this leaves the pacing to it and waits.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// List the held pods and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Free them all at once, even if they will be throttled
    #[arg(long, conflicts_with = "pace_for")]
    now: bool,
    /// Keep the pace for this long, then free the rest at once
    #[arg(long, value_name = "SECONDS")]
    pace_for: Option<u32>,
    /// First delete the webhook configuration, so that no new pod is held
    #[arg(long)]
    stop_webhook: bool,
    /// The namespace that the operator is, or was, installed in
    #[arg(long, default_value = "rampmeter-system", value_name = "NAME")]
    operator_namespace: String,
    /// The name of its Lease and webhook configuration
    #[arg(long, default_value = "rampmeter", value_name = "NAME")]
    operator_name: String,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    dry_run: bool,
    /// The pods that were held when the command began.
    pods: Vec<HeldPod>,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connect.client().await?;
    let pods: Api<PodView> = args.connect.api(&client);
    // A watch would retry for ever, so a wrong address or a missing right has to show here.
    pods.list(&ListParams::default().limit(1)).await.context("cannot list pods")?;
    if args.stop_webhook && !args.dry_run {
        let webhooks = Api::<MutatingWebhookConfiguration>::all(client.clone());
        absent_is_fine(webhooks.delete(&args.operator_name, &DeleteParams::default()).await)?;
        sleep(LAST_ADMISSIONS).await;
    }
    let shared = load_engine(&args, &client).await?;

    let (synced, census) = (Sender::new(false), Census::default());
    let leases = Api::namespaced(client.clone(), &args.operator_namespace);
    let following = async {
        tokio::join!(
            feed::pods(&shared, pods, &synced, &census),
            lease::follow(&shared, leases, &args.operator_name)
        )
    };
    let releasing = async {
        synced.subscribe().wait_for(|&synced| synced).await?;
        let pods = shared.engine().held_pods();
        if !args.dry_run {
            let hurried = AtomicBool::new(false);
            let events = Events::new(client.clone(), &args.operator_namespace, &args.operator_name);
            // Two who both keep the pace would double it.
            let term_left =
                || (hurried.load(Ordering::Relaxed) || !shared.has_live_leader()).then_some(POLL);
            tokio::select! {
                outcome = drain(&args, &shared, &hurried) => outcome?,
                () = async { sleep(POLL).await; writer::run(&client, events, &shared, term_left).await } => {}
            }
        }
        anyhow::Ok(Outcome { dry_run: args.dry_run, pods })
    };
    let outcome = tokio::select! {
        outcome = releasing => outcome?,
        _ = following => bail!("the watches ended"),
    };
    Ok(args.output.print(&outcome, describe)?)
}

/// Held pods carry their own costs, so this works even if the CRDs are gone.
async fn load_engine(args: &Args, client: &Client) -> Result<Arc<Shared>> {
    let program = Program::built_in()?;
    let shared = Shared::new(Setup {
        program,
        fallback: None,
        waiter_image: String::new(),
        farewell: true,
        seed: fastrand::u64(..),
    });
    if args.now || args.dry_run {
        return Ok(shared);
    }
    let all = ListParams::default();
    let pools = absent_is_fine(Api::<QuotaPool>::all(client.clone()).list(&all).await);
    for pool in
        pools.context("cannot list the pools, which --now does without")?.into_iter().flatten()
    {
        shared.update(|engine, now| engine.set_pool(now, &pool.name_any(), Some(pool)));
    }
    let policies = absent_is_fine(args.connect.api::<ThrottlePolicy>(client).list(&all).await)?;
    for policy in policies.into_iter().flatten() {
        let (namespace, name) = (policy.namespace().unwrap_or_default(), policy.name_any());
        shared.update(|engine, now| engine.set_policy(now, &namespace, &name, Some(policy)));
    }
    Ok(shared)
}

fn absent_is_fine<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Returns once no pod is held.
async fn drain(args: &Args, shared: &Shared, hurried: &AtomicBool) -> Result<()> {
    let pace_for = if args.now { Some(0) } else { args.pace_for };
    let hurry_at = pace_for.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let count = |which: fn(Stage) -> bool| shared.engine().count_pods(which);
    let total = count(Stage::is_held);
    let bar = ProgressBar::new(total as u64);
    let (mut last_queued, mut last_progress, mut last_held) =
        (Instant::now(), Instant::now(), total);
    loop {
        let held = count(Stage::is_held);
        bar.set_position(total.saturating_sub(held) as u64);
        if held == 0 {
            // Leaves time for the second patch, in case a kubelet dropped the first.
            sleep(if total > 0 { 3 * POLL } else { Duration::ZERO }).await;
            bar.finish_and_clear();
            return Ok(());
        }
        if count(|stage| stage == Stage::Waiting) > 0 {
            last_queued = Instant::now();
        }
        if held < last_held || !hurried.load(Ordering::Relaxed) {
            last_progress = Instant::now();
        }
        last_held = held;
        if last_progress.elapsed() > GIVE_UP {
            bail!("{} could not be freed; their Events say why", counted(held as u64, "pod"));
        }
        if hurry_at.is_some_and(|at| Instant::now() >= at) || last_queued.elapsed() > STRAGGLERS {
            hurried.store(true, Ordering::Relaxed);
            shared.update(|engine, now| engine.dismiss(now));
        }
        shared.wake();
        sleep(POLL).await;
    }
}

fn describe(outcome: &Outcome) -> String {
    let pods = counted(outcome.pods.len() as u64, "pod");
    if outcome.pods.is_empty() {
        return "No pod is held.\n".to_owned();
    }
    if !outcome.dry_run {
        return format!("Released {pods}.\n");
    }
    let mut table = Table::new(["NAMESPACE", "POD", "POLICY", "HOLD"]);
    for pod in &outcome.pods {
        table.row([&pod.namespace, &pod.name, &pod.policy, pod.hold]);
    }
    format!("{table}\nWould release {pods}.\n")
}
