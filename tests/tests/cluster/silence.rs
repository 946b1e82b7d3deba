//! An API server that takes connections and never answers, as behind a dead load balancer.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use rampmeter_tests::cluster::{Cluster, Signal, binary};
use rampmeter_tests::team::secs;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

pub async fn the_operator_lists_again_and_still_stops_when_asked(cluster: &Cluster) -> Result<()> {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let kubeconfig = tempfile::NamedTempFile::new()?;
    let settings = json!({
        "clusters": [{"name": "silent", "cluster": {"server": format!("http://{}", silent.local_addr()?)}}],
        "contexts": [{"name": "silent", "context": {"cluster": "silent"}}],
        "current-context": "silent",
    });
    std::fs::write(&kubeconfig, settings.to_string())?;
    let args = "run --identity=a --waiter-image=b --address=127.0.0.1 --metrics-port=0";
    let mut operator = Command::from(cluster.sandbox().command(binary()?));
    operator.args(args.split(' ')).env("KUBECONFIG", kubeconfig.path());
    let mut operator = operator.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;

    let mut log = BufReader::new(operator.stdout.take().context("it has no log")?).lines();
    while !log.next_line().await?.context("it has ended")?.contains("the watch broke") {}

    kill(Pid::from_raw(operator.id().context("it has ended")?.cast_signed()), Signal::SIGTERM)?;
    let status = tokio::time::timeout(secs(30), operator.wait()).await.context("it went on")??;
    ensure!(status.success(), "{status}");
    Ok(())
}
