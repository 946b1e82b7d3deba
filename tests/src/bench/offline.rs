//! The speed of `rampmeter plan` and `rampmeter analyze`, from the start of the process to its exit.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rampmeter_report::count;
use serde_json::Value;
use wait4::Wait4;

use super::row::Row;

const RUNS: usize = 5;
const RECORDS: u64 = 1_000_000;
const RECORDS_PER_FILE: u64 = 5_000;
const THROTTLED_ONE_IN: u64 = 7;
const MIB: u64 = 1 << 20;
/// What `analyze` is compared with: counting calls and throttled calls, and nothing more.
const ZCAT_JQ: &str = r#"zcat "$0"/*.gz | jq -n 'reduce (inputs.Records[]) as $r ([0, 0];
    [.[0] + 1, .[1] + (if $r.errorCode then 1 else 0 end)])'"#;

/// Needs `gzip`, `zcat` and `jq`, and about 2 GB in the temporary folder.
pub fn run(rampmeter: &Path) -> Result<Vec<Row>> {
    let mut rows = plan(rampmeter)?;
    rows.extend(analyze(rampmeter)?);
    Ok(rows)
}

fn plan(rampmeter: &Path) -> Result<Vec<Row>> {
    let example = crate::repository().join("examples/checkout.yaml");
    let measure = |runs, options: &[&str]| {
        let mut command = Command::new(rampmeter);
        median(runs, command.args(["plan", "-o", "json", "-f"]).arg(&example).args(options))
    };
    let (small, large) = (measure(RUNS, &[])?, measure(RUNS, &["--replicas", "100000"])?);
    let huge = measure(1, &["--replicas", "1000000"])?;
    Ok(vec![
        Row::judged("plan, the example", small.figures(), "under 0.2 s", small.seconds < 0.2),
        Row::judged("plan, 100,000 pods", large.figures(), "under 1 s", large.seconds < 1.0),
        Row::plain("plan, 1,000,000 pods", huge.figures()),
    ])
}

fn analyze(rampmeter: &Path) -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let mut written = 0;
    let mut measure = |runs, records: u64| {
        while written < records {
            write_delivery(folder.path(), written)?;
            written += RECORDS_PER_FILE;
        }
        let run = median(
            runs,
            Command::new(rampmeter).args(["analyze", "-o", "json"]).arg(folder.path()),
        )?;
        let buckets = run.output["buckets"].as_array().context("the report has no buckets")?;
        let total = |field| buckets.iter().filter_map(|it| it[field].as_u64()).sum::<u64>();
        let counted = [total("calls"), total("throttled")];
        ensure!(counted == expected(records), "analyze counted {counted:?}");
        Ok(run)
    };
    let usual = measure(RUNS, RECORDS)?;
    let jq = once(Command::new("sh").args(["-c", ZCAT_JQ]).arg(folder.path()))?;
    ensure!(jq.output == Value::from(expected(RECORDS)), "jq counted {}", jq.output);
    let tenfold = measure(1, 10 * RECORDS)?;

    let case = |records| format!("analyze, {} records", count(records));
    let ratio = jq.seconds / usual.seconds;
    let against_jq = format!("{ratio:.1} times as fast as its {:.1} s", jq.seconds);
    Ok(vec![
        Row::judged(&case(RECORDS), usual.figures(), "under 200 MiB", usual.peak_bytes < 200 * MIB),
        Row::judged("the same, against zcat piped into jq", against_jq, "5 times", ratio >= 5.0),
        Row::plain(&case(10 * RECORDS), tenfold.figures()),
    ])
}

fn expected(records: u64) -> [u64; 2] {
    [records, records.div_ceil(THROTTLED_ONE_IN)]
}

struct Run {
    seconds: f64,
    peak_bytes: u64,
    output: Value,
}

impl Run {
    fn figures(&self) -> String {
        format!("{:.2} s, {} MiB", self.seconds, self.peak_bytes / MIB)
    }
}

fn median(count: usize, command: &mut Command) -> Result<Run> {
    let mut runs = (0..count).map(|_| once(command)).collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(runs.swap_remove(count / 2))
}

fn once(command: &mut Command) -> Result<Run> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let output = io::read_to_string(child.stdout.take().context("no pipe")?)?;
    let end = child.wait4()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(end.status.success(), "{command:?} ended with {}", end.status);
    Ok(Run { seconds, peak_bytes: end.rusage.maxrss, output: serde_json::from_str(&output)? })
}

/// One gzipped file of the records from number `first` on.
fn write_delivery(folder: &Path, first: u64) -> Result<()> {
    let file = File::create(folder.join(format!("{first:09}.json.gz")))?;
    let mut gzip = Command::new("gzip").arg("-1").stdin(Stdio::piped()).stdout(file).spawn()?;
    let mut text = BufWriter::new(gzip.stdin.take().context("no pipe")?);
    let mut chance = fastrand::Rng::with_seed(first);
    let mut separator = r#"{"Records":["#;
    for number in first..first + RECORDS_PER_FILE {
        write!(text, "{separator}{}", record(number, &mut chance)?)?;
        separator = ",";
    }
    text.write_all(b"]}")?;
    drop(text.into_inner()?);
    ensure!(gzip.wait()?.success(), "gzip failed");
    Ok(())
}

/// About 1.2 kB, with the fields of a real one. Every record counts, and every tenth has a new access key.
fn record(number: u64, chance: &mut fastrand::Rng) -> Result<String> {
    let (pod, role) = (number / 10, number / 10 % 40);
    let time = Timestamp::from_second(1_796_083_200 + (number / 12 + chance.u64(..5)) as i64)?;
    let (service, name) = match chance.u8(..10) {
        ..6 => ("ssm", "GetParametersByPath"),
        6..8 => ("ssm", "GetParameter"),
        8 => ("rds", "DescribeDBClusters"),
        9.. => ("secretsmanager", "GetSecretValue"),
    };
    let error = match number % THROTTLED_ONE_IN {
        0 => r#""errorCode":"ThrottlingException","errorMessage":"Rate exceeded","#,
        _ => "",
    };
    let (request, event) = (chance.u128(..), chance.u128(..));
    Ok(format!(
        concat!(
            r#"{{"eventVersion":"1.11","userIdentity":{{"type":"AssumedRole","#,
            r#""principalId":"AROAEXAMPLE{role:010}:pod-{pod}","#,
            r#""arn":"arn:aws:sts::111122223333:assumed-role/service-{role}/pod-{pod}","#,
            r#""accountId":"111122223333","accessKeyId":"EXAMPLE{pod:013}","sessionContext":{{"#,
            r#""sessionIssuer":{{"type":"Role","principalId":"AROAEXAMPLE{role:010}","#,
            r#""arn":"arn:aws:iam::111122223333:role/service-{role}","accountId":"111122223333","#,
            r#""userName":"service-{role}"}},"attributes":{{"creationDate":"{time}","#,
            r#""mfaAuthenticated":"false"}}}}}},"eventTime":"{time}","#,
            r#""eventSource":"{service}.amazonaws.com","eventName":"{name}","#,
            r#""awsRegion":"us-east-1","sourceIPAddress":"192.0.2.{role}","#,
            r#""userAgent":"aws-sdk-go-v2/1.36.{role} ua/2.1 os/linux lang/go#1.24 api/{service}","#,
            r#"{error}"requestParameters":{{"path":"/production/service-{role}/","recursive":true,"#,
            r#""withDecryption":true}},"responseElements":null,"requestID":"{request:032x}","#,
            r#""eventID":"{event:032x}","readOnly":true,"eventType":"AwsApiCall","#,
            r#""managementEvent":true,"recipientAccountId":"111122223333","#,
            r#""eventCategory":"Management","tlsDetails":{{"tlsVersion":"TLSv1.3","#,
            r#""cipherSuite":"TLS_AES_128_GCM_SHA256","#,
            r#""clientProvidedHostHeader":"{service}.us-east-1.amazonaws.com"}}}}"#,
        ),
        role = role,
        pod = pod,
        time = time,
        service = service,
        name = name,
        error = error,
        request = request,
        event = event,
    ))
}
