//! The webhook as a server: bad requests, certificates and the chart's values for it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::ByteString;
use rampmeter_api::marks;
use rampmeter_tests::cluster::{Cluster, OPERATOR_NAMESPACE, dist};
use rampmeter_tests::nodes::Options;
use rampmeter_tests::team::{SSM, Team, secs, until_event};
use rampmeter_tests::tls::Identity;
use rampmeter_tests::{eventually, webhook};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};

use crate::admission::dry_run;

const SECRET_VALUE: &str = "a-value-from-the-environment";

pub async fn refuses_bad_requests_and_goes_on_serving(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let app = team.policy("app", &[(SSM, 1)], json!({})).await?.env("PASSWORD", SECRET_VALUE);
    let replica = cluster.leader().await?;
    let (client, url) = webhook::connect(cluster, &replica).await?;
    let good = webhook::review_of(&app.pod("app")).to_string();

    let mut silent = tokio::net::TcpStream::connect(replica.webhook_address).await?;
    let unfinished = client.post(&url).header("content-length", 100).body("{").send();
    let others = async {
        let deep = format!(r#"{{"request": {{"uid": "1", "object": {}"#, "[".repeat(100_000));
        let mistyped = format!(r#"{{"request": {{"uid": "1", "dryRun": "{SECRET_VALUE}"}}}}"#);
        for body in ["", "{}", "\u{0}", &good[..good.len() - 9], &deep, &mistyped] {
            let response = client.post(&url).body(body.to_owned()).send().await?;
            ensure!(response.status() == 400 && !response.text().await?.contains(SECRET_VALUE));
        }
        // The server may hang up before the client has finished sending, so this has its own connection.
        let (wasteful, _) = webhook::connect(cluster, &replica).await?;
        let oversized = wasteful.post(&url).body(vec![b' '; 5 << 20]).send().await;
        ensure!(oversized.as_ref().map_or(true, |it| it.status() == 413), "{oversized:?}");
        let answer: Value = client.post(&url).body(good.clone()).send().await?.json().await?;
        ensure!(answer["response"]["allowed"] == true && answer["response"]["patch"].is_string());
        Ok(())
    };
    let (unfinished, others) =
        timeout(secs(20), async { tokio::join!(unfinished, others) }).await?;
    others?;
    ensure!(unfinished.as_ref().map_or(true, |it| it.status().is_client_error()), "{unfinished:?}");
    ensure!(
        timeout(secs(10), silent.read(&mut [0])).await?.unwrap_or(0) == 0,
        "it did not hang up"
    );
    ensure!(!cluster.operator_logs(10_000).contains(SECRET_VALUE));
    Ok(())
}

/// One install serves for all of these, as each install takes a while.
pub async fn certificates_rotate_on_the_hosts_network_while_a_component_traps(
    cluster: &Cluster,
) -> Result<()> {
    let (team, outsider) = (Team::new(cluster).await?, Team::new(cluster).await?);
    let component = ByteString(std::fs::read(dist()?.join("faulty-traps.wasm"))?);
    let metadata = json!({"name": "faulty", "namespace": OPERATOR_NAMESPACE});
    team.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"rampmeter.wasm": component}})).await?;
    let excluded = format!("namespaces.exclude={{{}}}", outsider.namespace);
    let values = [
        "certificates.lifetimeSeconds=14",
        "component.configMap=faulty",
        "hostNetwork=true",
        "replicas=1",
        "webhook.port=10260",
        &excluded,
    ];
    cluster.install_chart(&values).await?;
    until_only_replicas(cluster, 1).await?;

    let ignored = outsider.policy("app", &[(SSM, 9)], json!({})).await?;
    ensure!(
        dry_run(cluster, &ignored.pod("app")).await?["metadata"]["labels"][marks::HOLD_LABEL]
            .is_null()
    );
    let _nodes = team.nodes(Options::new(3)).await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({"hold": "SchedulingGate"})).await?;
    team.apply(&app.deployment(30)).await?;

    let (began, mut served) = (Instant::now(), BTreeSet::new());
    let (replica, request) = (cluster.leader().await?, webhook::review_of(&app.pod("probe")));
    while served.len() < 3 {
        ensure!(began.elapsed() < secs(40), "only {served:?} were served");
        let pod = dry_run(cluster, &app.pod("probe")).await?;
        ensure!(pod["metadata"]["labels"][marks::HOLD_LABEL].is_string(), "an admission failed");
        // The API server may keep a connection, and so never see a new certificate.
        let (client, url) = webhook::connect(cluster, &replica).await?;
        client.post(url).json(&request).send().await?.error_for_status()?;
        let metrics = replica.get("/metrics").await?;
        served.extend(
            metrics
                .lines()
                .find(|it| it.starts_with("rampmeter_certificate_expiry"))
                .map(String::from),
        );
        sleep(Duration::from_millis(100)).await;
    }
    until_event(
        cluster,
        OPERATOR_NAMESPACE,
        "ComponentFailed",
        "the built-in component replaces it",
    )
    .await?;
    team.until_unthrottled(270, secs(60)).await.map(drop)
}

pub async fn until_only_replicas(cluster: &Cluster, count: usize) -> Result<()> {
    eventually(secs(60), "old replicas to end", async || {
        let pods = cluster.pods(OPERATOR_NAMESPACE).await?.len();
        ensure!(pods == count, "there are {pods}");
        Ok(())
    })
    .await
}

/// Plays cert-manager's part: fills the Secret and the `caBundle`.
pub async fn serves_a_certificate_that_something_else_issues(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let patch = async |object: &str, patch: Value| {
        cluster
            .kubectl(&[
                "patch",
                object,
                "-n",
                OPERATOR_NAMESPACE,
                "--type=json",
                "-p",
                &patch.to_string(),
            ])
            .await
    };
    // The same restart shows that a component which cannot be loaded is reported and does no harm.
    let flags = ["--external-certificate", "--component=/rampmeter"].map(
        |it| json!({"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": it}),
    );
    patch("deployment/rampmeter", json!(flags)).await?;
    until_event(
        cluster,
        OPERATOR_NAMESPACE,
        "ComponentFailed",
        "/rampmeter: the component is larger",
    )
    .await?;
    cluster
        .kubectl(&["rollout", "status", "deployment/rampmeter", "-n", OPERATOR_NAMESPACE])
        .await?;
    until_only_replicas(cluster, 2).await?;

    let Identity { ca, certificate, key } =
        Identity::new(vec![format!("rampmeter.{OPERATOR_NAMESPACE}.svc")])?;
    let [ca, certificate, key] = [ca, certificate, key].map(|pem| json!(ByteString(pem.into())));
    patch(
        "secret/rampmeter-tls",
        json!([{"op": "add", "path": "/data", "value": {"tls.crt": certificate, "tls.key": key}}]),
    )
    .await?;
    let bundle = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": ca}]);
    patch("mutatingwebhookconfiguration/rampmeter", bundle).await?;

    let request = webhook::review_of(&team.workload("app", &[]).pod("app"));
    for replica in cluster.operators().await? {
        eventually(secs(20), "the issued certificate to be served", async || {
            let (client, url) = webhook::connect(cluster, &replica).await?;
            Ok(client.post(url).json(&request).send().await?.error_for_status()?)
        })
        .await?;
    }
    let kept = cluster
        .kubectl(&["get", "mutatingwebhookconfiguration/rampmeter", "-o", "jsonpath={..caBundle}"])
        .await?;
    ensure!(ca == kept, "the operator overwrote the caBundle");
    // Helm 3 would not undo the first patch.
    cluster.kubectl(&["delete", "deployment/rampmeter", "-n", OPERATOR_NAMESPACE]).await.map(drop)
}
