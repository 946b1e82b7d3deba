//! The real node and the control plane.

use anyhow::Result;
use rampmeter_tests::aws::Quotas;
use rampmeter_tests::cluster::{Cluster, OPERATOR_NAMESPACE};
use rampmeter_tests::eventually;
use rampmeter_tests::workload::Workload;
use serde_json::json;

use crate::{PATIENCE, READ, allowing, until_calls, until_shown};

pub async fn pods_call_the_stand_in_and_show_throttling(cluster: &Cluster) -> Result<()> {
    let (aws, namespace) = (cluster.aws(allowing(6))?, &cluster.namespace("calls").await?);
    cluster
        .kubectl(&[
            "label",
            "namespace",
            namespace,
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .await?;
    let workload = Workload::new(namespace, "batch").calls(&aws, &[(READ, 2)]);
    cluster.apply(workload.job(3)).await?;
    until_shown(cluster, namespace, "job/batch", ".status.succeeded", "3").await?;
    for pod in cluster.pods(namespace).await? {
        let own = aws.summary_of(|call| pod.metadata.name.as_ref() == Some(&call.caller));
        assert_eq!((own.calls, own.throttled), (2, 0));
    }

    cluster.apply(workload.crashes_when_throttled().pod("late")).await?;
    until_shown(cluster, namespace, "pod/late", "..terminated.message", "ThrottlingException").await
}

pub async fn a_rebooted_pod_runs_its_init_containers_again(cluster: &Cluster) -> Result<()> {
    let (aws, namespace) = (cluster.aws(Quotas::standard())?, &cluster.namespace("reboot").await?);
    let mut init =
        Workload::new(namespace, "init").calls(&aws, &[("rds:DescribeDBClusters", 1)]).exits();
    init.container()["name"] = "init".into();
    let workload = Workload::new(namespace, "app").calls(&aws, &[(READ, 1)]);
    cluster.apply(workload.spec("initContainers", json!([init.container()])).pod("app")).await?;
    cluster.until_started(namespace, 1, PATIENCE).await?;

    cluster.reboot_pod(namespace, "app")?;
    until_calls(&aws, 4).await?;
    let actions: Vec<_> = aws.calls().into_iter().map(|call| call.action).collect();
    assert_eq!(actions, ["rds:DescribeDBClusters", READ, "rds:DescribeDBClusters", READ]);
    Ok(())
}

pub async fn operator_writes_are_counted_across_an_api_server_restart(
    cluster: &Cluster,
) -> Result<()> {
    let namespace = &cluster.namespace("audit").await?;
    cluster.kubectl(&["create", "namespace", OPERATOR_NAMESPACE]).await?;
    cluster.kubectl(&["create", "serviceaccount", "writer", "-n", OPERATOR_NAMESPACE]).await?;
    let token = cluster.kubectl(&["create", "token", "writer", "-n", OPERATOR_NAMESPACE]).await?;
    cluster.restart_api_server().await?;

    cluster.kubectl(&["create", "configmap", "settings", "-n", namespace]).await?;
    let refusal = cluster
        .kubectl(&["delete", "configmap", "settings", "-n", namespace, "--token", token.trim()])
        .await;
    assert!(refusal.is_err_and(|error| error.to_string().contains("Forbidden")));
    eventually(PATIENCE, "only the service account's write", async || {
        let writes = cluster.operator_writes()?;
        let seen: Vec<_> =
            writes.iter().map(|write| (&*write.verb, &*write.resource, write.code)).collect();
        anyhow::ensure!(seen == [("delete", "configmaps", 403)], "{writes:?}");
        Ok(())
    })
    .await
}
