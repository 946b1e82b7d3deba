//! What the chart renders, and the rights that it gives.

use anyhow::{Result, ensure};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use rampmeter_tests::cluster::{Cluster, OPERATOR_NAMESPACE};
use rampmeter_tests::team::Team;
use serde_json::{Value, json};

async fn render(cluster: &Cluster, values: &str) -> Result<String> {
    let args = [
        "template",
        "rampmeter",
        "charts/rampmeter",
        "-n",
        OPERATOR_NAMESPACE,
        "--kube-version=1.34.0",
    ];
    cluster.helm(&[&args[..], &["--no-hooks", "--set", values]].concat()).await
}

pub async fn grants_the_least_rights(cluster: &Cluster) -> Result<()> {
    let team = Team::new(cluster).await?;
    team.kubectl("create rolebinding admins --clusterrole=admin --user=team-admin").await?;
    let (ours, theirs) = (OPERATOR_NAMESPACE, team.namespace.as_str());
    let operator = format!("system:serviceaccount:{ours}:rampmeter");
    let webhooks = ("admissionregistration.k8s.io", "mutatingwebhookconfigurations");
    let cases = [
        (&*operator, "patch", ("", "pods"), theirs, "", true),
        (&operator, "get", ("", "secrets"), ours, "rampmeter-tls", true),
        (&operator, "get", ("", "secrets"), ours, "other", false),
        (&operator, "list", ("", "secrets"), "", "", false),
        (&operator, "get", ("", "secrets"), theirs, "rampmeter-tls", false),
        (&operator, "create", ("", "pods"), theirs, "", false),
        (&operator, "delete", ("", "pods"), theirs, "", false),
        (&operator, "patch", webhooks, "", "other", false),
        (&operator, "patch", ("rampmeter.dev", "throttlepolicies"), theirs, "", false),
        ("team-admin", "create", ("rampmeter.dev", "throttlepolicies"), theirs, "", true),
        ("team-admin", "list", ("rampmeter.dev", "throttlepolicies"), theirs, "", true),
        ("team-admin", "create", ("rampmeter.dev", "throttlepolicies"), "default", "", false),
        ("team-admin", "patch", ("rampmeter.dev", "quotapools"), "", "", false),
    ];
    for (user, verb, (group, resource), namespace, name, expected) in cases {
        let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = serde_json::from_value(
            json!({"metadata": {}, "spec": {"user": user, "resourceAttributes": attributes}}),
        )?;
        let review = Api::<SubjectAccessReview>::all(cluster.client())
            .create(&Default::default(), &review)
            .await?;
        ensure!(review.status.is_some_and(|it| it.allowed == expected), "{user}: {attributes}");
    }
    let report = cluster.rampmeter(&["status", "--as", "team-admin", "-n", theirs]).await?;
    ensure!(report.contains("no ThrottlePolicy") && !report.contains("Pools"), "{report}");

    // The API server warns of each running pod that the level would refuse.
    let label = "pod-security.kubernetes.io/enforce=restricted";
    cluster
        .kubectl(&["label", "namespace", ours, label, "--dry-run=server", "--warnings-as-errors"])
        .await
        .map(drop)
}

pub async fn renders_the_same_bytes_and_does_not_drift(cluster: &Cluster) -> Result<()> {
    let rendered = render(cluster, "logLevel=info").await?;
    ensure!(rendered == render(cluster, "logLevel=info").await?);
    let live =
        cluster.kubectl_with_input(&["get", "--filename=-", "-o", "json"], &rendered).await?;
    let live: Value = serde_json::from_str(&live)?;
    let wanted: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    ensure!(wanted.len() > 10);
    for (index, wanted) in wanted.iter().enumerate() {
        // Without a kubelet the harness replaces the pods by a local process.
        let is_replaced =
            ["Deployment", "MutatingWebhookConfiguration"].iter().any(|it| wanted["kind"] == *it);
        if cluster.has_kubelet() || !is_replaced {
            ensure_within(wanted, &live["items"][index], &wanted["kind"].to_string())?;
        }
    }
    Ok(())
}

/// As GitOps tools compare: whatever was rendered has to be there, and more may be.
fn ensure_within(wanted: &Value, live: &Value, path: &str) -> Result<()> {
    match wanted {
        Value::Object(fields) => fields
            .iter()
            .try_for_each(|(key, it)| ensure_within(it, &live[key], &format!("{path}.{key}"))),
        Value::Array(items) => {
            ensure!(
                live.as_array().is_some_and(|it| it.len() == items.len()),
                "{path} is now {live}"
            );
            items
                .iter()
                .enumerate()
                .try_for_each(|(index, it)| ensure_within(it, &live[index], path))
        }
        _ => {
            ensure!(
                wanted == live || wanted.as_f64().is_some_and(|it| Some(it) == live.as_f64()),
                "{path} is now {live}"
            );
            Ok(())
        }
    }
}

pub async fn defaults_to_two_spread_replicas_that_fail_open(cluster: &Cluster) -> Result<()> {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&render(cluster, "logLevel=info").await?)?;
    let expected = [
        ("Deployment", "/spec/replicas", json!(2)),
        ("Deployment", "/spec/template/spec/priorityClassName", json!("rampmeter")),
        (
            "Deployment",
            "/spec/template/spec/topologySpreadConstraints/0/topologyKey",
            json!("kubernetes.io/hostname"),
        ),
        (
            "Deployment",
            "/spec/template/spec/containers/0/securityContext/readOnlyRootFilesystem",
            json!(true),
        ),
        ("PodDisruptionBudget", "/spec/maxUnavailable", json!(1)),
        ("MutatingWebhookConfiguration", "/webhooks/0/failurePolicy", json!("Ignore")),
        ("MutatingWebhookConfiguration", "/webhooks/0/timeoutSeconds", json!(3)),
    ];
    for (kind, path, value) in expected {
        ensure!(
            objects.iter().any(|it| it["kind"] == kind && it.pointer(path) == Some(&value)),
            "{kind}{path}"
        );
    }
    Ok(())
}

pub async fn rejects_unknown_values(cluster: &Cluster) -> Result<()> {
    for (values, field) in [("replicaCount=3", "replicaCount"), ("webhook.port=443", "port")] {
        let refusal = render(cluster, values).await.err().map(|error| error.to_string());
        let cause = refusal.as_deref().and_then(|it| it.split_once("schema"));
        ensure!(cause.is_some_and(|(_, cause)| cause.contains(field)), "{refusal:?}");
    }
    Ok(())
}

pub async fn renders_registry_secrets_and_cert_manager(cluster: &Cluster) -> Result<()> {
    let values = "image.registry=registry.example.com/platform,image.pullSecrets={login},\
                  certificates.certManager.enabled=true,namespaces.include={shop}";
    let rendered = render(cluster, values).await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let last_of =
        |kind: &str| objects.iter().rfind(|it| it["kind"] == kind).cloned().unwrap_or_default();
    let pod = &last_of("Deployment")["spec"]["template"]["spec"];
    ensure!(pod["imagePullSecrets"] == json!([{"name": "login"}]));
    let container = pod["containers"][0].to_string();
    ensure!(
        container.matches("registry.example.com/platform/rampmeter").count() == 2
            && container.contains("--external-certificate")
    );
    ensure!(
        last_of("Certificate")["spec"]["secretName"] == "rampmeter-tls"
            && last_of("Secret").is_null()
    );
    let webhook = last_of("MutatingWebhookConfiguration");
    ensure!(
        webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
            == "rampmeter-system/rampmeter"
    );
    ensure!(
        webhook["webhooks"][0]["namespaceSelector"]["matchExpressions"][1]["values"]
            == json!(["shop"])
    );
    Ok(())
}
