//! The record of calls as CloudTrail would deliver it to S3.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ACCOUNT_ID, Account, Call, wire};

/// CloudTrail delivers a file about this often.
const DELIVERY_SECONDS: i64 = 300;

impl Account {
    /// Writes `AWSLogs/...` into `folder`, with `epoch` as the time zero of the account's clock.
    ///
    /// As in a real trail, records are out of order and digest files lie beside them. A caller
    /// named `checkout-5d9c-x7k2p` appears as a session of the role `checkout`.
    pub fn write_cloudtrail(&self, folder: &Path, epoch: Timestamp) -> Result<()> {
        let mut deliveries = BTreeMap::<_, Vec<Value>>::new();
        for (index, call) in self.calls().iter().enumerate() {
            let time = epoch + call.at;
            let delivery = (time.as_second() / DELIVERY_SECONDS + 1) * DELIVERY_SECONDS;
            deliveries.entry((&call.region, delivery)).or_default().push(record(call, time, index));
        }
        for ((region, delivery), mut records) in deliveries {
            fastrand::Rng::with_seed(0).shuffle(&mut records);
            let time = Timestamp::from_second(delivery)?;
            let (day, minute) = (time.strftime("%Y/%m/%d"), time.strftime("%Y%m%dT%H%MZ"));
            let path = |kind: &str| {
                let file = format!("{ACCOUNT_ID}_{kind}_{region}_{minute}_standin.json.gz");
                folder.join(format!("AWSLogs/{ACCOUNT_ID}/{kind}/{region}/{day}/{file}"))
            };
            write_gzip(&path("CloudTrail"), &json!({"Records": records}))?;
            let digest = json!({"awsAccountId": ACCOUNT_ID, "digestEndTime": time, "logFiles": []});
            write_gzip(&path("CloudTrail-Digest"), &digest)?;
        }
        Ok(())
    }
}

fn record(call: &Call, time: Timestamp, index: usize) -> Value {
    let (service, name) = call.action.split_once(':').unwrap_or(("unknown", &call.action));
    let session = if call.caller.is_empty() { "unnamed" } else { &call.caller };
    let role = session.split('-').next().unwrap_or(session);
    let mut record = json!({
        "eventVersion": "1.11",
        "userIdentity": {
            "type": "AssumedRole",
            "arn": format!("arn:aws:sts::{ACCOUNT_ID}:assumed-role/{role}/{session}"),
            "accountId": ACCOUNT_ID,
            "accessKeyId": call.access_key,
            "sessionContext": {"sessionIssuer": {
                "type": "Role",
                "arn": format!("arn:aws:iam::{ACCOUNT_ID}:role/{role}"),
                "accountId": ACCOUNT_ID,
                "userName": role,
            }},
        },
        "eventTime": time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        "eventSource": format!("{service}.amazonaws.com"),
        "eventName": name,
        "awsRegion": call.region,
        "userAgent": call.user_agent,
        "requestParameters": null,
        "responseElements": null,
        // The time keeps the records of two accounts apart when they share a folder.
        "eventID": format!("{:08x}-{:04x}-4000-8000-{index:012x}", time.as_second(), time.subsec_nanosecond() & 0xffff),
        "eventType": "AwsApiCall",
        "eventCategory": "Management",
        "recipientAccountId": ACCOUNT_ID,
    });
    if call.verdict.throttled {
        record["errorCode"] = wire::throttling_code(service).into();
        record["errorMessage"] = wire::RATE_EXCEEDED.into();
    }
    record
}

fn write_gzip(path: &Path, content: &Value) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut gzip = GzEncoder::new(File::create(path)?, Compression::fast());
    gzip.write_all(&serde_json::to_vec(content)?)?;
    gzip.finish()?;
    Ok(())
}
