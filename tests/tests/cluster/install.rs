//! The README's install, from a real registry. It needs the release build of `cargo xtask dist`.

use std::process::Stdio;

use anyhow::{Result, ensure};
use rampmeter_api::marks::Holding;
use rampmeter_tests::cluster::{self, Cluster, OPERATOR_NAMESPACE, RELEASE};
use rampmeter_tests::repository;
use rampmeter_tests::team::{SSM, Team, secs};
use serde_json::json;
use tokio::process::Command;

/// In the sandbox's own network.
const REGISTRY: &str = "127.0.0.1:5000";

pub async fn the_packaged_chart_runs_images_pushed_to_a_registry(cluster: &Cluster) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (config, storage) =
        (folder.path().join("registry.yml"), folder.path().join("storage.conf"));
    let settings = json!({"version": 0.1, "http": {"addr": REGISTRY}, "storage": {"filesystem": {"rootdirectory": folder.path()}}});
    std::fs::write(&config, serde_saphyr::to_string(&settings)?)?;
    let mut registry = Command::from(cluster.sandbox().command("docker-registry"));
    let _registry = registry
        .arg("serve")
        .arg(&config)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    // A store of its own keeps the images out of the user's.
    let store = folder.path().display();
    std::fs::write(
        &storage,
        format!(
            "[storage]\ndriver = 'vfs'\ngraphroot = '{store}/graph'\nrunroot = '{store}/run'\n"
        ),
    )?;
    let mut push = std::process::Command::new("cargo");
    cluster::leave_sandbox(&mut push).args([
        "xtask",
        "images",
        "--push",
        "--registry",
        &format!("{REGISTRY}/platform"),
    ]);
    push.current_dir(repository())
        .env("CONTAINERS_STORAGE_CONF", storage)
        .env("CARGO_NET_OFFLINE", "true");
    let pushed = Command::from(push).output().await?;
    ensure!(pushed.status.success(), "{}", String::from_utf8_lossy(&pushed.stderr));

    cluster.helm(&["uninstall", RELEASE, "-n", OPERATOR_NAMESPACE, "--wait"]).await?;
    let chart = concat!("target/dist/rampmeter-", env!("CARGO_PKG_VERSION"), ".tgz");
    let value = format!("--set=image.registry={REGISTRY}/platform");
    cluster
        .helm(&[
            "install",
            RELEASE,
            chart,
            "-n",
            OPERATOR_NAMESPACE,
            "--create-namespace",
            "--wait",
            &value,
        ])
        .await?;

    let team = Team::new(cluster).await?;
    team.apply(&team.policy("app", &[(SSM, 9)], json!({})).await?.deployment(12)).await?;
    team.until_unthrottled(12 * 9, secs(90)).await?;
    ensure!(team.held_by(Holding::Waiter).await? >= 8);
    ensure!(
        team.kubectl("get pods -o jsonpath={..image}")
            .await?
            .contains(&format!("{REGISTRY}/platform/rampmeter-wait"))
    );
    Ok(())
}
