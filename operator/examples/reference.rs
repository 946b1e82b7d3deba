//! Prints `docs/reference.md`, from the resource types, the chart's values and the metrics.
//! Its only argument is the chart's `values.yaml`.

use anyhow::{Context, Result};
use kube::CustomResourceExt;
use rampmeter::metrics::{Metrics, PoolSample};
use rampmeter_api::{QuotaPool, ThrottlePolicy};
use rampmeter_host::Level;
use rampmeter_quota::{Pool, SsmThroughput};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let values =
        std::fs::read_to_string(std::env::args().nth(1).context("usage: reference VALUES")?)?;
    println!(
        "# Reference\n\n`cargo xtask generate` writes this page. For the commands, see `rampmeter help`."
    );
    for crd in [ThrottlePolicy::crd(), QuotaPool::crd()] {
        let schema = &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        println!(
            "\n## {}\n\n{} Scope: {}.",
            crd.spec.names.kind,
            text(&schema["description"]),
            crd.spec.scope
        );
        println!("\n| Field | Values | Default | Meaning |\n|---|---|---|---|");
        for part in ["spec", "status"] {
            fields(part, &schema["properties"][part]);
        }
    }
    built_in_buckets();
    chart_values(&values)?;
    metrics();
    Ok(())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ")
}

fn fields(path: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let is_required = schema["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
        let default = match &field["default"] {
            Value::Null if is_required && path.starts_with("spec") => "required".to_owned(),
            _ if path.starts_with("status") => String::new(),
            Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
            default => format!("`{}`", default.to_string().trim_matches('"')),
        };
        let values = match (&field["enum"], field["minimum"].as_f64(), field["maximum"].as_f64()) {
            (Value::Array(names), ..) => names.iter().map(text).collect::<Vec<_>>().join(", "),
            (_, Some(least), Some(most)) => format!("{least} to {most}"),
            _ => text(&field["type"]),
        };
        println!("| `{path}` | {values} | {default} | {} |", text(&field["description"]));
        // Kubernetes documents its own types.
        if !path.to_lowercase().ends_with("selector") && name != "conditions" {
            fields(&path, field);
            fields(&format!("{path}[]"), &field["items"]);
        }
    }
}

fn built_in_buckets() {
    println!(
        "\n## Built-in buckets\n\nAWS's defaults for an account and Region, before `sharePercent`."
    );
    println!(
        "Action names ignore letter case, and a call is charged to every bucket that covers it."
    );
    for throughput in [SsmThroughput::Standard, SsmThroughput::Higher] {
        println!(
            "\n| `ssmThroughput: {throughput:?}` | Burst | Per second | Actions |\n|---|---|---|---|"
        );
        for bucket in Pool::built_in(throughput).buckets {
            let (limit, actions) = (bucket.limit, bucket.actions.join("`, `"));
            println!("| `{}` | {} | {} | `{actions}` |", bucket.name, limit.burst, limit.refill);
        }
    }
}

/// A value is documented by a `# --` comment on the line above it.
fn chart_values(yaml: &str) -> Result<()> {
    println!("\n## Chart values\n\n| Value | Default | Meaning |\n|---|---|---|");
    let defaults: Value = serde_saphyr::from_str(yaml)?;
    let (mut path, mut comment) = (Vec::new(), None);
    for line in yaml.lines() {
        if let Some(meaning) = line.trim_start().strip_prefix("# -- ") {
            comment = Some(meaning);
        } else if let Some((key, _)) = line.split_once(':') {
            path.truncate((key.len() - key.trim_start().len()) / 2);
            path.push(key.trim_start());
            if let Some(meaning) = comment.take() {
                let default = path.iter().fold(&defaults, |value, key| &value[key]);
                println!("| `{}` | `{default}` | {meaning} |", path.join("."));
            }
        }
    }
    Ok(())
}

fn metrics() {
    println!("\n## Metrics\n\n| Metric | Type | Meaning |\n|---|---|---|");
    let metrics = Metrics::default();
    // A family with no series is left out of the output.
    let level = Level { available: 0, reserved: 0, wanted: 0, pace: 0 };
    metrics.sample_pools(&[PoolSample {
        name: "",
        waiting: 0,
        longest_wait: 0,
        buckets: vec![("", level)],
    }]);
    let encoded = metrics.encode();
    let entries =
        |prefix| encoded.lines().filter_map(move |line| line.strip_prefix(prefix)?.split_once(' '));
    for ((name, help), (_, kind)) in entries("# HELP ").zip(entries("# TYPE ")) {
        println!("| `{name}{}` | {kind} | {help} |", if kind == "counter" { "_total" } else { "" });
    }
}
