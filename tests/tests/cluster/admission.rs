//! A pod that the cluster accepts without a policy is accepted with one.

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PostParams};
use rampmeter_api::marks;
use rampmeter_tests::cluster::Cluster;
use rampmeter_tests::eventually;
use rampmeter_tests::team::{SSM, Team, secs};
use rampmeter_tests::webhook::OtherWebhook;
use serde_json::{Value, json};

const HOLDS: [&str; 3] = ["InitContainer", "SchedulingGate", "Auto"];

/// The pod as the API server would store it.
pub async fn dry_run(cluster: &Cluster, pod: &Value) -> Result<Value> {
    let namespace = pod["metadata"]["namespace"].as_str().context("no namespace")?;
    let kind = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
    let pods = Api::<DynamicObject>::namespaced_with(cluster.client(), namespace, &kind);
    let params = PostParams { dry_run: true, ..PostParams::default() };
    Ok(json!(pods.create(&params, &serde_json::from_value(pod.clone())?).await?))
}

fn hold_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["labels"][marks::HOLD_LABEL].as_str()
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(|it| it["name"].as_str()).collect()
}

/// One policy for each hold, named after it.
async fn team_with_policies(cluster: &Cluster, more: Value) -> Result<Team<'_>> {
    let team = Team::new(cluster).await?;
    for hold in HOLDS {
        let mut more = more.clone();
        more["hold"] = hold.into();
        team.apply(&team.policy_manifest(&hold.to_lowercase(), &[(SSM, 3)], more)).await?;
    }
    team.until_condition("auto", "Ready", "True").await?;
    Ok(team)
}

/// Admits the pod with no policy and under each hold, and returns it as each hold left it.
async fn under_each_hold(team: &Team<'_>, bend: impl Fn(&mut Value)) -> Result<Vec<Value>> {
    let admit = async |app: &str| {
        let mut pod = team.workload(app, &[]).pod("pod");
        bend(&mut pod["spec"]);
        dry_run(team.cluster, &pod).await.with_context(|| format!("under {app}: {pod}"))
    };
    let (plain, mut held) = (admit("none").await?, Vec::new());
    for hold in HOLDS {
        let pod = admit(&hold.to_lowercase()).await?;
        ensure!(
            pod["status"]["qosClass"] == plain["status"]["qosClass"],
            "the QoS class changed: {pod}"
        );
        held.push(pod);
    }
    Ok(held)
}

pub async fn accepts_awkward_pods_in_the_same_qos_class(cluster: &Cluster) -> Result<()> {
    let team = team_with_policies(cluster, json!({"container": "app"})).await?;
    let (gate, waiter) = (Some("gate"), Some("waiter"));
    let usual = [waiter, gate, gate];
    let exact = json!({"cpu": "1", "memory": "64Mi"});
    let other = |name: &str| json!({"name": name, "image": "other"});
    let app = |more: Value| {
        let mut app = other("app");
        json_patch::merge(&mut app, &more);
        json!([app])
    };
    let mounts = json!([{"name": "rampmeter-bin", "mountPath": "/.rampmeter/bin"}, {"name": "rampmeter-pod", "mountPath": "/.rampmeter/pod"}]);
    let cases = [
        (json!({}), usual),
        (json!({"containers": app(json!({"resources": {"limits": exact}}))}), usual),
        (
            json!({"containers": app(json!({"resources": {"requests": {"cpu": "1"}, "limits": {"example.com/gpu": 1}}}))}),
            usual,
        ),
        (
            json!({"securityContext": {"runAsUser": 0}, "hostNetwork": true, "restartPolicy": "Never"}),
            usual,
        ),
        (json!({"nodeName": "elsewhere"}), [waiter; 3]),
        (json!({"os": {"name": "windows"}, "containers": app(json!({}))}), [gate; 3]),
        (
            json!({"os": {"name": "windows"}, "containers": app(json!({})), "nodeName": "elsewhere"}),
            [None; 3],
        ),
        (
            json!({"initContainers": [{"name": "mesh", "image": "mesh", "restartPolicy": "Always"}, other("setup")]}),
            usual,
        ),
        (json!({"schedulingGates": [{"name": "example.com/queue"}]}), usual),
        (json!({"volumes": [{"name": "s", "csi": {"driver": "secrets-store.csi.k8s.io"}}]}), usual),
        (
            json!({
                "initContainers": [other("rampmeter-wait"), other("rampmeter-install"), other("rampmeter-wait-2")],
                "volumes": [{"name": "rampmeter-bin"}, {"name": "rampmeter-pod"}],
                "containers": app(json!({"volumeMounts": mounts})),
            }),
            usual,
        ),
    ];
    for (spec, expected) in cases {
        let pods = under_each_hold(&team, |it| json_patch::merge(it, &spec)).await?;
        let holds: Vec<_> = pods.iter().map(hold_of).collect();
        ensure!(holds == expected, "{holds:?} for {spec}");
    }
    // Older servers lack pod-level resources, and drop the field.
    under_each_hold(&team, |spec| spec["resources"] = json!({"requests": exact, "limits": exact}))
        .await?;

    let sidecar = json!([{"name": "mesh", "image": "mesh", "restartPolicy": "Always"}]);
    let pods = under_each_hold(&team, |spec| spec["initContainers"] = sidecar.clone()).await?;
    ensure!(
        names(&pods[0]["spec"]["initContainers"])
            == ["mesh", "rampmeter-install", "rampmeter-wait"]
    );
    Ok(())
}

pub async fn passes_pod_security_quotas_and_limit_ranges(cluster: &Cluster) -> Result<()> {
    let team = team_with_policies(cluster, json!({})).await?;
    team.kubectl(&format!(
        "label namespace {} pod-security.kubernetes.io/enforce=restricted",
        team.namespace
    ))
    .await?;
    let object = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "tight", "namespace": team.namespace}, "spec": spec});
    let size = json!({"cpu": "200m", "memory": "64Mi", "ephemeral-storage": "1Gi"});
    let limits =
        json!([{"type": "Container", "min": size, "max": size}, {"type": "Pod", "max": size}]);
    team.apply(&object("LimitRange", json!({"limits": limits}))).await?;
    let hard = json!({"limits.cpu": "200m", "requests.memory": "64Mi", "requests.ephemeral-storage": "1Gi"});
    team.apply(&object("ResourceQuota", json!({"hard": hard}))).await?;
    eventually(secs(20), "the quota to be counted", async || {
        ensure!(
            team.kubectl("get resourcequota tight -o jsonpath={.status.used}")
                .await?
                .contains("cpu")
        );
        Ok(())
    })
    .await?;
    let pods = under_each_hold(&team, |_| {}).await?;
    ensure!(hold_of(&pods[0]) == Some("waiter") && pods[0]["status"]["qosClass"] == "Guaranteed");

    let mut unsafe_pod = team.workload("none", &[]).pod("pod");
    unsafe_pod["spec"]["containers"][0]["securityContext"].take();
    let refusal = dry_run(cluster, &unsafe_pod).await.err();
    ensure!(
        format!("{refusal:?}").contains("PodSecurity"),
        "restricted is not in force: {refusal:?}"
    );
    Ok(())
}

pub async fn leaves_exempt_pods_alone(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    let app = team.policy("app", &[(SSM, 3)], json!({})).await?;
    let mut agent = app.pod("agent");
    agent["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "1"}]);
    let skipped = app.clone().annotation(marks::SKIP_ANNOTATION, "true").pod("skipped");
    let mut system = app.clone().label(marks::POLICY_LABEL, "app").pod("system");
    system["metadata"]["namespace"] = "kube-system".into();
    let stuffed = app.clone().annotation("notes", &"x".repeat((256 << 10) - 5)).pod("stuffed");
    let mirror = app
        .clone()
        .annotation("kubernetes.io/config.mirror", "1")
        .spec("nodeName", "elsewhere".into())
        .pod("mirror");
    for pod in [agent, skipped, system, stuffed, mirror] {
        ensure!(
            hold_of(&dry_run(cluster, &pod).await?).is_none(),
            "{} was held",
            pod["metadata"]["name"]
        );
    }
    // If dry runs counted, these would fill the fast lane.
    for _ in 0..20 {
        ensure!(hold_of(&dry_run(cluster, &app.pod("app")).await?) == Some("gate"));
    }
    Ok(())
}

pub async fn a_copy_of_a_held_pod_is_held_once(cluster: &Cluster) -> Result<()> {
    let team = team_with_policies(cluster, json!({})).await?;
    for held in under_each_hold(&team, |_| {}).await? {
        let mut copy = held.clone();
        copy["metadata"] = json!({"name": "copy", "namespace": team.namespace, "labels": held["metadata"]["labels"], "annotations": held["metadata"]["annotations"]});
        copy["metadata"]["annotations"][marks::GRANT_ANNOTATION] = "old-uid/final/1".into();
        let again = dry_run(cluster, &copy).await?;
        ensure!(
            again["spec"] == held["spec"]
                && again["metadata"]["annotations"][marks::GRANT_ANNOTATION].is_null(),
            "{again}"
        );

        // As `kubectl debug --copy-to` makes it.
        copy["metadata"] = json!({"name": "debug", "namespace": team.namespace});
        let freed = dry_run(cluster, &copy).await?;
        ensure!(
            !freed["spec"].to_string().contains("rampmeter-")
                && freed["spec"]["schedulingGates"].is_null(),
            "{freed}"
        );
    }
    Ok(())
}

pub async fn survives_a_later_webhook_that_binds_the_pod_or_adds_a_mesh(
    cluster: &Cluster,
) -> Result<()> {
    let team = team_with_policies(cluster, json!({})).await?;
    let _later = OtherWebhook::start(&team, "CREATE", |pod| {
        let mut containers = pod["spec"]["initContainers"].as_array().cloned().unwrap_or_default();
        containers.insert(0, json!({"name": "mesh", "image": "mesh", "restartPolicy": "Always"}));
        Ok(json!([
            {"op": "add", "path": "/spec/nodeName", "value": "chosen"},
            {"op": "add", "path": "/spec/initContainers", "value": containers},
        ]))
    })
    .await?;
    eventually(secs(20), "the other webhook to take part", async || {
        for pod in under_each_hold(&team, |_| {}).await? {
            let mut containers = names(&pod["spec"]["initContainers"]);
            containers.sort_unstable();
            ensure!(containers == ["mesh", "rampmeter-install", "rampmeter-wait"], "{pod}");
            ensure!(hold_of(&pod) == Some("waiter"));
        }
        Ok(())
    })
    .await
}
