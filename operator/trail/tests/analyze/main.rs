//! `rampmeter analyze`, from its arguments to what it prints.

mod drafts;
mod findings;
mod forms;

use std::fs;

use clap::Parser;
use serde_json::{Value, json};

/// 2026-12-01T09:00:00Z.
const NINE: i64 = 1_796_115_600;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: rampmeter_trail::Args,
}

/// Analyzes a folder of these files. An error comes with its causes.
fn analyze(files: &[(&str, &[u8])], options: &[&str]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let words =
        ["analyze", folder.path().to_str().unwrap()].into_iter().chain(options.iter().copied());
    let command = Command::try_parse_from(words).map_err(|error| error.to_string())?;
    rampmeter_trail::output(&command.args).map_err(|error| format!("{error:#}"))
}

/// Records in the making.
#[derive(Default)]
struct Trail(Vec<Value>);

impl Trail {
    /// The key's part before its hyphen is the role.
    fn call(&mut self, second: i64, key: &str, action: &str) -> &mut Value {
        let (service, name) = action.split_once(':').unwrap();
        let role = key.split('-').next().unwrap();
        let id = self.0.len();
        self.0.push_mut(json!({
            "eventID": format!("event-{id}"),
            "eventTime": jiff::Timestamp::from_second(NINE + second).unwrap(),
            "eventSource": format!("{service}.amazonaws.com"),
            "eventName": name,
            "awsRegion": "us-east-1",
            "recipientAccountId": "111122223333",
            "userAgent": format!("{role}/1.0"),
            "userIdentity": {
                "accessKeyId": format!("ASIA{key}"),
                "arn": format!("arn:aws:sts::111122223333:assumed-role/{role}/{key}"),
            },
            "responseElements": {"credentials": {"sessionToken": "TOKEN"}},
        }))
    }

    fn calls(&mut self, second: i64, key: &str, action: &str, served: u32, throttled: u32) {
        for call in 0..served + throttled {
            let record = self.call(second, key, action);
            if call >= served {
                record["errorCode"] = json!("ThrottlingException");
            }
        }
    }

    fn delivery(&self) -> String {
        json!({"Records": self.0}).to_string()
    }

    fn analyze(&self, options: &[&str]) -> Result<String, String> {
        analyze(&[("trail.json", self.delivery().as_bytes())], options)
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.analyze(&["-o", "json"]).unwrap()).unwrap()
    }
}

/// Without the line breaks that depend on the terminal.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(unwrapped(text).contains(wanted), "no {wanted:?} in:\n{text}");
}
