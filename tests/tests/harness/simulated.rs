//! Simulated nodes.

use std::time::Duration;

use anyhow::{Result, ensure};
use rampmeter_tests::aws::Quotas;
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::eventually;
use rampmeter_tests::nodes::{Nodes, Options};
use rampmeter_tests::workload::Workload;
use serde_json::json;
use tokio::time::sleep;

use crate::{PATIENCE, READ, allowing, until_calls, until_shown};

pub async fn workloads_run_finish_and_are_deleted(cluster: &Cluster) -> Result<()> {
    let (aws, namespace) = (cluster.aws(Quotas::standard())?, &cluster.namespace("run").await?);
    let nodes = Nodes::start(cluster, &aws, Options::new(0)).await?;
    let workload =
        |name| Workload::new(namespace, name).calls(&aws, &[(READ, 3)]).on_simulated_nodes();
    cluster.apply(workload("web").deployment(50)).await?;
    cluster.apply(workload("batch").job(2)).await?;
    until_shown(cluster, namespace, "pods", "..reason", "Unschedulable").await?;

    nodes.add(3).await?;
    until_shown(cluster, namespace, "deployment/web", ".status.readyReplicas", "50").await?;
    until_shown(cluster, namespace, "job/batch", ".status.succeeded", "2").await?;
    assert_eq!(aws.call_count(), 52 * 3);

    cluster.kubectl(&["delete", "deployment/web", "job/batch", "-n", namespace]).await?;
    eventually(PATIENCE, "the pods to go", async || {
        ensure!(cluster.pods(namespace).await?.is_empty());
        Ok(())
    })
    .await
}

pub async fn a_waiter_holds_until_its_own_grant_is_seen(cluster: &Cluster) -> Result<()> {
    let (aws, namespace) = (cluster.aws(Quotas::standard())?, &cluster.namespace("wait").await?);
    let nodes = Nodes::start(cluster, &aws, Options::new(1).lost_refreshes(1.0)).await?;
    let injected = json!([{"name": "rampmeter-install", "image": "waiter"}, {"name": "rampmeter-wait", "image": "app"}]);
    let workload = Workload::new(namespace, "app").calls(&aws, &[(READ, 1)]).on_simulated_nodes();
    let workload = workload
        .spec("initContainers", injected)
        .annotation("rampmeter.dev/grant", "another-pod/1");
    cluster.apply(workload.pod("app")).await?;
    until_shown(cluster, namespace, "pod/app", ".status.initContainerStatuses[1].state", "running")
        .await?;

    let uid = cluster
        .kubectl(&["get", "pod/app", "-n", namespace, "--output=jsonpath={.metadata.uid}"])
        .await?;
    let grant = async |attempt| {
        let annotation = format!("rampmeter.dev/grant={uid}/{attempt}");
        cluster.kubectl(&["annotate", "--overwrite", "pod/app", "-n", namespace, &annotation]).await
    };
    grant(1).await?;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(aws.call_count(), 0, "the first refresh should be lost");

    grant(2).await?;
    cluster.until_started(namespace, 1, PATIENCE).await?;
    assert!(aws.now() - aws.summary().first > Duration::from_secs(1), "the status should lag");

    nodes.machines()[0].reboot();
    until_shown(cluster, namespace, "pod/app", ".status.initContainerStatuses[1].state", "running")
        .await?;
    assert_eq!(aws.call_count(), 1, "the old grant should not count");
    grant(3).await?;
    sleep(Duration::from_millis(500)).await;
    grant(4).await?;
    until_shown(cluster, namespace, "pod/app", ".status.containerStatuses[0].restartCount", "1")
        .await?;
    until_shown(
        cluster,
        namespace,
        "pod/app",
        ".status.initContainerStatuses[1].restartCount",
        "1",
    )
    .await?;
    assert_eq!(aws.call_count(), 2);
    Ok(())
}

pub async fn pulls_and_stalls_bunch_the_starts(cluster: &Cluster) -> Result<()> {
    let namespace = &cluster.namespace("bunch").await?;
    let aws = cluster.aws(Quotas::standard())?;
    let nodes = Nodes::start(cluster, &aws, Options::new(1).pull_time("large", 3.0..3.5)).await?;
    for (round, image) in ["large", "small"].into_iter().enumerate() {
        let began = aws.now();
        if image == "small" {
            nodes.stall(Duration::from_secs(3));
        }
        let workload = Workload::new(namespace, image)
            .image(image)
            .calls(&aws, &[(READ, 1)])
            .on_simulated_nodes();
        cluster.apply(workload.pod(&format!("{image}-early"))).await?;
        sleep(Duration::from_secs(1)).await;
        cluster.apply(workload.pod(&format!("{image}-late"))).await?;
        until_calls(&aws, 2 * (round + 1)).await?;

        let starts = aws.summary_of(|call| call.caller.starts_with(image));
        assert!(starts.first - began >= Duration::from_secs(3), "{image}: {starts:?}");
        assert!(starts.span() < Duration::from_millis(500), "{image}: {starts:?}");
    }
    Ok(())
}

pub async fn failures_look_as_a_kubelet_reports_them(cluster: &Cluster) -> Result<()> {
    let (aws, namespace) = (cluster.aws(allowing(0))?, &cluster.namespace("fail").await?);
    let options = Options::new(1).unpullable("missing").restart_backoff(Duration::from_secs(2));
    let _nodes = Nodes::start(cluster, &aws, options).await?;
    let workload = Workload::new(namespace, "app").calls(&aws, &[(READ, 1)]).on_simulated_nodes();
    cluster.apply(workload.clone().image("missing").pod("unpullable")).await?;
    cluster.apply(workload.clone().crashes().pod("crashing")).await?;
    cluster.apply(workload.clone().crashes_when_throttled().pod("throttled")).await?;
    cluster.apply(workload.secrets_store_volume().pod("mounting")).await?;

    until_shown(cluster, namespace, "pod/unpullable", "..waiting.reason", "ImagePullBackOff")
        .await?;
    until_shown(cluster, namespace, "pod/crashing", "..waiting.reason", "CrashLoopBackOff").await?;
    until_shown(cluster, namespace, "pod/throttled", "..terminated.message", "ThrottlingException")
        .await?;
    until_shown(
        cluster,
        namespace,
        "events",
        ".items[?(@.reason=='FailedMount')].message",
        "ThrottlingException",
    )
    .await?;
    until_shown(cluster, namespace, "pod/mounting", "..waiting.reason", "ContainerCreating")
        .await?;

    let calls_by = |pod: &str| aws.summary_of(|call| call.caller == pod).calls;
    assert_eq!(calls_by("unpullable"), 0);
    assert!(calls_by("crashing") >= 2 && calls_by("mounting") >= 2, "{:?}", aws.calls());
    Ok(())
}
