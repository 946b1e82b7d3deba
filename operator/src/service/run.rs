//! `rampmeter run`: starts the operator's tasks, and stops them in good order.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum_server::Handle;
use kube::Api;
use rampmeter_host::Program;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::certificates::Keeper;
use super::events::Events;
use super::lease::{self, Candidate};
use super::{Shared, feed, probes, status, webhook, writer};
use crate::admission::Settings;
use crate::pacing::{Note, Setup, Subject};

/// The API server goes on calling a stopping replica until the Service's endpoints catch up.
const LINGER: Duration = Duration::from_secs(3);
const LAST_ANSWERS: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The namespace that the operator is installed in
    #[arg(long, default_value = "rampmeter-system")]
    namespace: String,
    /// The name of its Service, Lease and webhook configuration
    #[arg(long, default_value = "rampmeter")]
    name: String,
    /// This replica's name in the Lease
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// The image that the waiter is copied from
    #[arg(long, value_name = "IMAGE")]
    waiter_image: String,
    /// The address to listen on, or one of the family to listen on
    #[arg(long, env = "POD_IP", default_value_t = Ipv4Addr::UNSPECIFIED.into(), value_name = "IP")]
    address: IpAddr,
    #[arg(long, default_value_t = 9443, value_name = "PORT")]
    webhook_port: u16,
    /// The port for /metrics, /readyz and /livez
    #[arg(long, default_value_t = 8080, value_name = "PORT")]
    metrics_port: u16,
    /// Have the API server call this URL, for an operator outside the cluster
    #[arg(long, value_name = "URL")]
    webhook_url: Option<axum::http::Uri>,
    /// How long its own certificates are valid. They are replaced halfway
    #[arg(long, default_value_t = 365 * 86_400, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(10..))]
    certificate_lifetime: u32,
    /// Only read the certificate from the Secret NAME-tls, which cert-manager fills
    #[arg(long)]
    external_certificate: bool,
    /// Pace with this WebAssembly component rather than the built-in one
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = super::client(kube::Config::infer().await?)?;
    let mut events = Events::new(client.clone(), &args.namespace, &args.name);
    let shared = start_engine(&args, &mut events)?;
    let candidate = Candidate {
        client: client.clone(),
        namespace: args.namespace.clone(),
        name: args.name.clone(),
        identity: args.identity.clone(),
    };
    let (synced, ready) = (Sender::new(false), Sender::new(false));
    let (tls, server) = (Sender::new(None), Handle::new());

    // These go on until the very end. The webhook has a task of its own, to answer promptly.
    let mut serving = JoinSet::new();
    let metrics_address = listen_on(args.address, args.metrics_port);
    let probes = probes::serve(metrics_address, Arc::clone(&shared), ready.subscribe());
    serving.spawn(async move {
        probes.await.with_context(|| format!("cannot serve on {metrics_address}"))
    });
    serving.spawn(serve_webhook(&args, Arc::clone(&shared), server.clone(), &synced, &tls));
    let following = async {
        let leases = Api::namespaced(client.clone(), &args.namespace);
        let announce_ready = async { ready.send_replace(server.listening().await.is_some()) };
        tokio::join!(
            feed::everything(&shared, &client, &synced),
            lease::follow(&shared, leases, &args.name),
            keeper(&args, &client, &shared).run(&tls),
            announce_ready,
        )
    };
    let leading = async {
        // A leader that does not know all pods yet would release too many.
        let _ = synced.subscribe().wait_for(|&synced| synced).await.is_ok();
        let term_left = || shared.lease.borrow().term_left(&args.identity);
        tokio::join!(
            candidate.campaign(&shared),
            writer::run(&client, events, &shared, term_left),
            status::publish(&shared, &client)
        )
    };
    let until_stopped = async {
        tokio::select! {
            _ = leading => {}
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        tracing::info!("stopping");
        ready.send_replace(false);
        let _ = tokio::join!(timeout(LINGER, candidate.resign()), sleep(LINGER));
        server.graceful_shutdown(Some(LAST_ANSWERS));
        // A server that never began to listen does not end by itself.
        sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        Some(outcome) = serving.join_next() => outcome?,
        () = until_stopped => Ok(()),
        _ = following => bail!("the watches ended"),
    }
}

/// A user's component that cannot be loaded is reported, and the built-in one is used.
fn start_engine(args: &Args, events: &mut Events) -> Result<Arc<Shared>> {
    let built_in = Program::built_in()?;
    let load = |path: &Path| -> Result<_> { Ok(Program::load(&std::fs::read(path)?)?) };
    let custom =
        args.component.as_deref().map(|it| load(it).with_context(|| it.display().to_string()));
    let (program, fallback) = match &custom {
        Some(Ok(custom)) => (custom.clone(), Some(built_in)),
        _ => (built_in, None),
    };
    let waiter_image = args.waiter_image.clone();
    let shared = Shared::new(Setup {
        program,
        fallback,
        waiter_image,
        farewell: false,
        seed: fastrand::u64(..),
    });
    if let Some(Err(error)) = custom {
        shared.metrics.core_faults.inc();
        let message = format!("{error:#}; the built-in component replaces it");
        events.publish(Note::warning(Subject::Operator, "ComponentFailed", message));
    }
    Ok(shared)
}

/// Every address of the pod's family, so that port forwarding works too. Loopback stays loopback.
fn listen_on(address: IpAddr, port: u16) -> SocketAddr {
    match address {
        _ if address.is_loopback() => (address, port).into(),
        IpAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
        IpAddr::V6(_) => (std::net::Ipv6Addr::UNSPECIFIED, port).into(),
    }
}

fn serve_webhook(
    args: &Args,
    shared: Arc<Shared>,
    server: Handle<SocketAddr>,
    synced: &Sender<bool>,
    tls: &Sender<Option<axum_server::tls_rustls::RustlsConfig>>,
) -> impl Future<Output = Result<()>> + use<> {
    let address = listen_on(args.address, args.webhook_port);
    let settings =
        Settings { own_namespace: args.namespace.clone(), waiter_image: args.waiter_image.clone() };
    let (mut synced, mut tls) = (synced.subscribe(), tls.subscribe());
    async move {
        synced.wait_for(|&synced| synced).await?;
        let tls = tls.wait_for(Option::is_some).await?.clone().context("no certificate")?;
        tracing::info!(%address, "admitting pods");
        let serving = webhook::serve(address, tls, server, shared, settings);
        serving.await.with_context(|| format!("cannot serve on {address}"))
    }
}

fn keeper(args: &Args, client: &kube::Client, shared: &Shared) -> Keeper {
    let url = args.webhook_url.as_ref();
    let service = format!("{}.{}.svc", args.name, args.namespace);
    Keeper {
        secrets: Api::namespaced(client.clone(), &args.namespace),
        webhooks: Api::all(client.clone()),
        name: args.name.clone(),
        hosts: [service]
            .into_iter()
            .chain(url.and_then(|it| Some(it.host()?.to_owned())))
            .collect(),
        url: url.map(|url| url.to_string().trim_end_matches('/').to_owned()),
        lifetime: (!args.external_certificate)
            .then(|| Duration::from_secs(args.certificate_lifetime.into())),
        expiry: shared.metrics.certificate_expiry.clone(),
    }
}
