//! What users are told about a wait, and what telling them costs.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rampmeter_api::marks::Holding;
use rampmeter_tests::cluster::{Cluster, binary};
use rampmeter_tests::nodes::{Nodes, Options};
use rampmeter_tests::team::{SSM, Team, secs};
use rampmeter_tests::{eventually, repository, tls};
use serde_json::{Value, json};

/// The scenarios beside it begin by creating their pods, which disturbs a rollout on a small machine.
pub const OTHERS_SETTLE: std::time::Duration = secs(12);

pub async fn status_describe_and_estimates_tell_the_truth(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(5)).await?;
    let app = team.simulated("app", &[(SSM, 10)], json!({"hold": "SchedulingGate"})).await?;
    tokio::time::sleep(OTHERS_SETTLE).await;
    team.apply(&app.stateful_set(130)).await?;
    let status = team
        .until_status("app", "a steady queue", |it| {
            it.released > 15 && it.waiting + it.released == 130
        })
        .await?;
    let estimate =
        status.estimated_finish.context("there is no estimate")?.0.duration_since(Timestamp::now());
    let asked_at = team.aws.now();

    let described = team.kubectl("describe pod app-129").await?;
    ensure!(
        described.contains("ThrottlePolicy app, on bucket ssm-read")
            && described.contains("a wait of about"),
        "{described}"
    );
    let table = team.kubectl("get throttlepolicies").await?;
    ensure!(
        ["WAITING", "RELEASED", "UNPACED", "FINISH", "True"].iter().all(|it| table.contains(it)),
        "{table}"
    );
    let report: Value = serde_json::from_str(
        &cluster.rampmeter(&["status", "-n", &team.namespace, "-o", "json"]).await?,
    )?;
    ensure!(
        report["policies"][0]["waiting"].as_u64() > Some(0)
            && report["policies"][0]["limitingBucket"] == "ssm-read",
        "{report}"
    );

    let plugins = tempfile::tempdir()?;
    std::os::unix::fs::symlink(binary()?, plugins.path().join("kubectl-rampmeter"))?;
    let path = format!("{}:{}", plugins.path().display(), std::env::var("PATH")?);
    let mut kubectl = tokio::process::Command::from(cluster.sandbox().command("kubectl"));
    let text = String::from_utf8(
        kubectl.args(["rampmeter", "status"]).env("PATH", path).output().await?.stdout,
    )?;
    ensure!(text.contains("more, on ssm-read") && text.contains("default"), "{text}");

    let summary = team.until_unthrottled(1_300, secs(120)).await?;
    let (estimate, real) = (estimate.as_secs_f64(), (summary.last - asked_at).as_secs_f64());
    print!("(estimated {estimate:.1} s, took {real:.1} s) ");
    ensure!((estimate / real - 1.0).abs() < 0.15, "estimated {estimate} s, took {real} s");
    team.until_status("app", "no estimate", |it| {
        it.estimated_finish.is_none() && it.released == 130
    })
    .await
    .map(drop)
}

pub async fn observe_reports_waits_and_delays_nothing(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(3)).await?;
    let app = team.simulated("app", &[(SSM, 9)], json!({"mode": "Observe"})).await?;
    team.apply(&app.deployment(40)).await?;
    ensure!(team.until_calls_by("", 360, secs(40)).await?.throttled > 0);
    ensure!(team.held_by(Holding::Gate).await? + team.held_by(Holding::Waiter).await? == 0);
    let status = team
        .until_status("app", "all waits", |it| it.observed.as_ref().is_some_and(|it| it.pods == 40))
        .await?;
    let observed = status.observed.unwrap_or_default();
    ensure!(
        observed.delayed > 30 && (6..25).contains(&observed.longest_wait_seconds),
        "{observed:?}"
    );
    Ok(())
}

pub async fn alerts_and_dashboard_work_on_a_real_prometheus(cluster: &Cluster) -> Result<()> {
    let files = repository().join("charts/rampmeter/files");
    let targets: Vec<_> =
        cluster.operators().await?.iter().map(|it| it.metrics_address.to_string()).collect();
    let config = json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [files.join("alerts.yaml")],
        "scrape_configs": [{"job_name": "rampmeter", "static_configs": [{"targets": targets}]}],
    });
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("prometheus.yml"), config.to_string())?;
    let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut prometheus = tokio::process::Command::from(cluster.sandbox().command("prometheus"));
    prometheus
        .arg(format!("--web.listen-address={address}"))
        .current_dir(&folder)
        .stderr(Stdio::null());
    let _prometheus = prometheus.kill_on_drop(true).spawn()?;
    let client = tls::client(&[])?.build()?;
    let query = async |expression: &str| {
        let body = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", expression)
            .finish();
        let answer: Value = client
            .get(format!("http://{address}/api/v1/query?{body}"))
            .send()
            .await?
            .json()
            .await?;
        ensure!(answer["data"]["result"][0].is_object(), "{expression} gives {answer}");
        Ok(())
    };
    eventually(secs(60), "the first scrapes", async || query("sum(rampmeter_leader) == 1").await)
        .await?;

    let team = Team::new(cluster).await?;
    let _nodes = team.nodes(Options::new(1)).await?;
    let app = team
        .simulated("app", &[(SSM, 30)], json!({"hold": "SchedulingGate", "maxWaitSeconds": 1}))
        .await?;
    team.apply(&app.deployment(4)).await?;
    let firing = r#"ALERTS{alertname="RampmeterForcedStarts", alertstate="firing"}"#;
    eventually(secs(40), "an alert", async || query(firing).await).await?;

    let dashboard: Value = serde_json::from_slice(&std::fs::read(files.join("dashboard.json"))?)?;
    let alerts: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(files.join("alerts.yaml"))?)?;
    let list = |it: &Value| it.as_array().cloned().unwrap_or_default();
    let charted = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let items: Vec<_> = charted.chain(list(&alerts["groups"][0]["rules"])).collect();
    ensure!(items.len() > 20);
    for item in items {
        // An alert that is not due gives nothing, so ask for what it compares.
        let expression = item["expr"].as_str().context("no expression")?;
        let compared = [" > ", " < ", " == "].iter().find_map(|it| expression.split_once(it));
        query(compared.map_or(expression, |(left, _)| left)).await?;
    }
    let all = "metrics.serviceMonitor.enabled=true,metrics.rules.enabled=true,metrics.dashboard.enabled=true";
    let rendered = cluster
        .helm(&[
            "template",
            "charts/rampmeter",
            "--kube-version=1.34.0",
            "--set",
            all,
            "-s",
            "templates/monitoring.yaml",
        ])
        .await?;
    let rendered: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    ensure!(rendered.len() == 3 && rendered.iter().any(|it| it["spec"] == alerts));
    Ok(())
}

pub async fn a_few_pods_pass_two_thousand_at_a_bounded_cost_in_writes(
    cluster: &Cluster,
) -> Result<()> {
    let (big, small) = (Team::new(cluster).await?, Team::new(cluster).await?);
    let _nodes = big.nodes(Options::new(20)).await?;
    let crowd = big.simulated("crowd", &[(SSM, 3)], json!({"hold": "SchedulingGate"})).await?;
    // Both teams share one pool and one account.
    let _own = Nodes::start(cluster, &big.aws, Options::new(1).only_for(&small.namespace)).await?;
    let few = small.simulated("few", &[(SSM, 3)], json!({"pool": big.namespace})).await?;
    big.apply(&crowd.deployment(2_400)).await?;
    big.until_status("crowd", "all pods", |it| it.waiting + it.released == 2_400).await?;

    small.apply(&few.deployment(3)).await?;
    // This is about order and not speed: first come, first served would take three minutes.
    cluster.until_started(&small.namespace, 3, secs(10)).await?;
    let status = big.status("crowd").await?;
    ensure!(
        status.waiting > 1_800 && big.aws.summary().throttled == 0,
        "{status:?}, {}",
        big.aws.summary()
    );

    let writes = cluster.operator_writes()?;
    let count = |resource: &str| writes.iter().filter(|it| it.resource.contains(resource)).count();
    let (pods, events, statuses) = (count("pods"), count("events"), count("/status"));
    ensure!(
        pods < status.released as usize + 100 && events <= 120 && statuses < 100,
        "{pods}, {events}, {statuses}"
    );
    Ok(())
}
