//! The forms that manifests come in, and broken ones.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    assert_has, deployment, object, parsed, plan, plan_files, policy, report, template, with,
};

const CHART_OUTPUT: &str = r#"---
# Source: web/templates/empty.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ports}
data: {9000: web, commit: 12e45678, password: hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
  labels: &labels
    app: web
spec:
  replicas: 30 # at peak
  template:
    metadata:
      labels:
        <<: *labels
        rampmeter.dev/policy: web
    spec:
      volumes:
      containers:
      - name: app
...
---
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  startupCalls:
    ssm:GetParameter: 3
"#;

fn reads() -> Value {
    policy(json!({"ssm:GetParameter": 3}))
}

fn error(text: impl AsRef<[u8]>) -> String {
    plan_files(&[("bad.yaml", text.as_ref())], &[]).unwrap_err()
}

#[test]
fn every_form_gives_the_same_report() {
    let (policy, workload) = (reads(), deployment(30));
    let windows = format!("\u{feff}{}", CHART_OUTPUT.replace('\n', "\r\n"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [policy, workload]});
    let bare = json!({"metadata": workload["metadata"], "spec": workload["spec"]});
    let typed_list = json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [bare]});
    let forms: [(&str, Vec<u8>); 6] = [
        ("helm template", CHART_OUTPUT.into()),
        ("Notepad", windows.clone().into()),
        ("PowerShell", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("kubectl get", serde_saphyr::to_string(&list).unwrap().into()),
        ("JSON in a row", format!("{policy:#}\n{typed_list:#}").into()),
        ("JSON between dashes", format!("{policy}\n---\n{workload}").into()),
    ];
    let expected = report(&[policy, workload], &[]);
    assert_eq!(expected["minimumSeconds"], 1.25);
    for (form, bytes) in forms {
        assert_eq!(
            parsed(plan_files(&[("app.yaml", &bytes)], &["-o", "json"])),
            expected,
            "{form}"
        );
    }
}

#[test]
fn a_folder_is_read_at_any_depth_and_says_what_it_passes_over() {
    let repeated = CHART_OUTPUT.replace("    app: web\n", "    app: old\n    app: web\n");
    let files: [(&str, &[u8]); 5] = [
        ("base/app.yml", repeated.as_bytes()),
        ("prod/web.json", &deployment(7).to_string().into_bytes()),
        ("values.yaml", b"replicas: 3"),
        ("README.md", b"a: ["),
        (".github/ci.yaml", b"a: ["),
    ];
    let report = parsed(plan_files(&files, &["-o", "json"]));
    let reasons: Vec<_> =
        report["warnings"].as_array().unwrap().iter().map(|it| &it["reason"]).collect();
    assert_eq!(reasons, ["DuplicateKey", "DuplicateObject", "NotAManifest"]);
    assert_eq!(report["pods"], 7);
}

#[test]
fn pods_count_once_whichever_of_their_owners_are_listed() {
    let owned = |object, kind, name| {
        with(object, "metadata.ownerReferences", json!([{"kind": kind, "name": name}]))
    };
    let set =
        with(with(deployment(2), "kind", json!("ReplicaSet")), "metadata.name", json!("web-5d9c"));
    let set = owned(set, "Deployment", "web");
    let pods = ["a", "b"].map(|name| {
        let pod = with(
            object("v1", "Pod", name, template()["spec"].take()),
            "metadata.labels",
            json!({"app": "web"}),
        );
        owned(pod, "ReplicaSet", "web-5d9c")
    });
    for owners in [vec![deployment(2), set.clone()], vec![deployment(2)], vec![set], vec![]] {
        let report = report(&[&[reads()], &pods[..], &owners].concat(), &[]);
        assert_eq!([&report["pods"], &report["workloads"][0]["pods"]], [2, 2], "{owners:?}");
    }
}

#[test]
fn an_autoscaler_sets_the_pods_of_a_workload_without_replicas() {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 12});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec);
    let workload = with(deployment(0), "spec.replicas", json!(null));
    assert_eq!(report(&[reads(), workload, autoscaler], &[])["pods"], 12);
}

#[test]
fn a_broken_file_is_named_with_the_place_and_the_cause() {
    let cases = [
        ("30 #", "many #", "bad.yaml:9: Deployment default/web: spec.replicas: invalid type"),
        ("30 #", "{{ .Values.replicas }} #", "helm template"),
        ("kind: Deployment", "kind:\u{a0}Deployment", "has a no-break space"),
        ("apiVersion: ", "apiVersion:\u{a0}", "has a no-break space"),
        (
            "Parameter: 3",
            "Parameter: -3",
            "spec.startupCalls.ssm:GetParameter: -3 is not a whole number from 0 to 100000",
        ),
        ("  selector:", "  selectr:", "the nearest is \"selector\""),
        ("  template:", "  tempate:", "spec.template is missing"),
        ("kind: Deployment\n", "", "bad.yaml:9: the object has no kind"),
        ("...\n---\n", "", "line 27"),
        ("*labels", "*lables", "line 21"),
        ("hunter2}", "hunter2", "line "),
        (CHART_OUTPUT, "{\"kind\": \"List\",\n \"items\": [", "line 2"),
        (CHART_OUTPUT, "# nothing", "there is no Kubernetes object in it"),
    ];
    for (from, to, cause) in cases {
        let error = error(CHART_OUTPUT.replace(from, to));
        assert_has(&error, cause);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn nesting_and_aliases_stop_at_their_limits() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    assert_has(
        &error(format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>())),
        "limit of 1,000,000",
    );
    // Unoptimized, the parser needs the stack of a main thread, which is where the command runs.
    let deep = || error(format!("a: {}{}", "[".repeat(200), "]".repeat(200)));
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(deep).unwrap();
    assert_has(&thread.join().unwrap(), "limit of 100");
    assert_has(&error("[".repeat(100_000)), "recursion limit");
}

/// Too many pods to play, so reading is all that happens, and the error tells how many it found.
fn only_read(text: &[u8]) -> String {
    plan_files(&[("app.yaml", text)], &["--replicas", "2000000"])
        .map_or_else(|error| error, |it| it.stdout)
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[0-9]{0,11}%?|\\PC{0,8}".prop_map(Value::from),
    ];
    scalar.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("name|kind|items|spec", inner, 0..3)
                .prop_map(|it| json!(it)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn damaged_text_is_read_or_refused_by_name(
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(&b"{}[]:-&*!|>'\"#\t\n\x00\x1b\xff"[..]),
    ) {
        let mut bytes = CHART_OUTPUT.as_bytes().to_vec();
        *at.get_mut(&mut bytes) = byte;
        let said = only_read(&bytes);
        prop_assert!(["2,000,000 pods", "app.yaml", "Warnings"].iter().any(|it| said.contains(it)), "{}", said);
    }

    #[test]
    fn a_field_of_any_type_is_read_or_refused_by_its_path(
        path in prop::sample::select(&[
            "spec.replicas",
            "spec.strategy",
            "spec.strategy.rollingUpdate.maxSurge",
            "spec.template.spec.volumes",
            "spec.template.spec.containers",
            "metadata.ownerReferences",
        ][..]),
        value in any_value(),
    ) {
        let objects = [reads(), with(deployment(1), path, value)];
        let said = plan(&objects, &["--rolling", "--replicas", "2000000"]).unwrap_err();
        prop_assert!(said.contains("2,000,000 pods") || said.contains(path), "{}", said);
    }
}
