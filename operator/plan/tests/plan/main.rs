//! `rampmeter plan`, from its arguments to what it prints.

mod components;
mod manifests;
mod predictions;
mod warnings;

use std::fs;

use clap::Parser;
use rampmeter_plan::Output;
use serde_json::{Value, json};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: rampmeter_plan::Args,
}

/// Plans a folder of these files. An error comes with its causes.
fn plan_files(files: &[(&str, &[u8])], options: &[&str]) -> Result<Output, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let words = [&["plan", "-f", folder.path().to_str().unwrap()], options].concat();
    let command = Command::try_parse_from(words).map_err(|error| error.to_string())?;
    rampmeter_plan::output(&command.args).map_err(|error| format!("{error:#}"))
}

fn plan(objects: &[Value], options: &[&str]) -> Result<Output, String> {
    plan_files(&[("app.json", json!(objects).to_string().as_bytes())], options)
}

fn report(objects: &[Value], options: &[&str]) -> Value {
    parsed(plan(objects, &[&["-o", "json"], options].concat()))
}

fn parsed(output: Result<Output, String>) -> Value {
    serde_json::from_str(&output.unwrap().stdout).unwrap()
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Selects the pods of [`template`].
fn policy(calls: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "startupCalls": calls});
    object("rampmeter.dev/v1alpha1", "ThrottlePolicy", "web", spec)
}

fn pool(spec: Value) -> Value {
    object("rampmeter.dev/v1alpha1", "QuotaPool", "default", spec)
}

fn template() -> Value {
    json!({
        "metadata": {"labels": {"app": "web", "rampmeter.dev/policy": "web"}},
        "spec": {"containers": [{"name": "app"}]},
    })
}

fn deployment(replicas: u32) -> Value {
    object("apps/v1", "Deployment", "web", json!({"replicas": replicas, "template": template()}))
}

/// Sets the field at a dotted path.
fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |object, key| &mut object[key]) = value;
    object
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(wanted), "no {wanted:?} in:\n{text}");
}
