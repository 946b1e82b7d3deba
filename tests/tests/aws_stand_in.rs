//! The stand-in judges every other test, so it is checked against AWS's own worked examples.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::Result;
use rampmeter_tests::aws::{Account, Options, Quota, Quotas, Request, StandIn};
use rampmeter_tests::tls;
use serde_json::Value;

const READ: &str = "ssm:GetParameter";
const DESCRIBE: &str = "rds:DescribeDBClusters";

/// Makes `count` calls at one instant, and returns how many got through.
fn accepted(account: &mut Account, millis: u64, action: &str, count: usize) -> usize {
    (0..count).filter(|_| !account.call(Duration::from_millis(millis), action).throttled).count()
}

#[test]
fn ssm_reads_share_forty_a_second_and_leave_room_for_other_buckets() {
    let account = &mut Account::default();
    assert_eq!(accepted(account, 0, READ, 25), 25);
    assert_eq!(accepted(account, 0, "ssm:GetParameters", 10), 10);
    assert_eq!(accepted(account, 0, "SSM:getparametersbypath", 6), 5);
    assert_eq!(accepted(account, 0, "ssm:DescribeParameters", 4), 3);
    assert_eq!(accepted(account, 250, READ, 40), 10);
}

#[test]
fn higher_throughput_gives_each_read_its_own_limit() {
    let account = &mut Account::new(Quotas::higher_throughput());
    assert_eq!(accepted(account, 0, "ssm:GetParametersByPath", 200), 100);
    assert_eq!(accepted(account, 0, "ssm:GetParameters", 2_000), 1_000);
    assert_eq!(accepted(account, 0, "ssm:PutParameter", 20), 10);
}

#[test]
fn rds_refills_twelve_a_second_up_to_its_burst() {
    let account = &mut Account::default();
    assert_eq!(accepted(account, 0, DESCRIBE, 400), 300);
    assert_eq!(accepted(account, 1_000, "rds:CreateDBCluster", 400), 12);
    assert_eq!(accepted(account, 26_000, DESCRIBE, 400), 300);
    assert_eq!(accepted(account, 900_000, DESCRIBE, 400), 300);
}

#[test]
fn the_two_readings_of_ssm_disagree_in_both_directions() {
    let mut within_a_second = Account::default();
    accepted(&mut within_a_second, 0, READ, 40);
    accepted(&mut within_a_second, 500, READ, 20);
    let summary = within_a_second.summary();
    assert_eq!((summary.throttled, summary.throttled_by_counter), (0, 20));

    let mut across_seconds = Account::default();
    accepted(&mut across_seconds, 900, READ, 40);
    accepted(&mut across_seconds, 1_000, READ, 40);
    let summary = across_seconds.summary();
    assert_eq!((summary.throttled, summary.throttled_by_counter), (36, 0));
}

#[test]
fn regions_have_their_own_buckets() {
    let account = &mut Account::default();
    assert_eq!(accepted(account, 0, READ, 41), 40);
    let elsewhere = Request { region: "eu-west-1".into(), ..READ.into() };
    assert!(!account.call(Duration::ZERO, elsewhere).throttled);
}

#[test]
fn a_call_takes_from_all_its_buckets_or_none() {
    let narrow = Quota::new("clusters", 5, 1, &["rds:DescribeDBC*"]);
    let account = &mut Account::new(Quotas::standard().with(narrow));
    assert_eq!(accepted(account, 0, DESCRIBE, 50), 5);
    assert_eq!(accepted(account, 0, "rds:DescribeDBInstances", 400), 295);
}

#[test]
fn a_neighbour_takes_its_rate_until_it_stops() {
    let account = &mut Account::default();
    accepted(account, 0, READ, 40);
    account.set_neighbour(Duration::from_millis(50), READ, 20.0);
    assert_eq!(accepted(account, 1_000, READ, 40), 20);
    account.set_neighbour(Duration::from_secs(1), READ, 0.0);
    assert_eq!(accepted(account, 2_000, READ, 40), 40);
    assert_eq!(account.calls().len(), 120);
}

#[test]
fn summarises_the_reference_rollout() {
    let account = &mut Account::default();
    accepted(account, 3_500, READ, 1_000);
    accepted(account, 5_000, READ, 260);
    let summary = account.summary();
    assert_eq!(summary.per_second, [1_000, 0, 260]);
    assert_eq!((summary.calls, summary.throttled), (1_260, 1_180));
    assert_eq!(summary.span(), Duration::from_millis(1_500));
    assert_eq!(summary.bound, Duration::from_millis(30_500));
}

#[test]
fn writes_a_cloudtrail_delivery() -> Result<()> {
    let (folder, account) = (tempfile::tempdir()?, &mut Account::default());
    accepted(account, 1_200, READ, 45);
    account.write_cloudtrail(folder.path(), "2027-01-02T03:04:05Z".parse()?)?;

    let day = folder.path().join("AWSLogs/111122223333/CloudTrail/us-east-1/2027/01/02");
    let delivery: Value =
        serde_json::from_reader(flate2::read::GzDecoder::new(File::open(only_file(&day)?)?))?;
    let records = delivery["Records"].as_array().unwrap();
    let count =
        |key: &str, value: &str| records.iter().filter(|record| record[key] == value).count();
    assert_eq!(count("eventTime", "2027-01-02T03:04:06Z"), 45);
    assert_eq!(count("eventSource", "ssm.amazonaws.com"), 45);
    assert_eq!(count("errorCode", "ThrottlingException"), 5);
    Ok(())
}

fn only_file(folder: &Path) -> Result<PathBuf> {
    let files: Vec<_> = folder.read_dir()?.collect::<Result<_, _>>()?;
    assert_eq!(files.len(), 1);
    Ok(files[0].path())
}

/// Two calls of any kind get through, and then none for an hour.
fn scarce() -> Quotas {
    Quotas::standard()
        .with(Quota { period: Duration::from_secs(3600), ..Quota::new("all", 2, 1, &["*"]) })
}

fn run_caller(aws: &StandIn, args: &[&str]) -> Result<Output> {
    let environment = [("CALLER_ENDPOINT", aws.endpoint()), ("HOSTNAME", "pod-1".into())];
    Ok(Command::new(env!("CARGO_BIN_EXE_caller"))
        .envs(environment)
        .arg("CALLER_THEN=exit")
        .args(args)
        .output()?)
}

#[test]
fn records_who_called_what() -> Result<()> {
    let aws = StandIn::start(Options { quotas: scarce(), ..Options::default() })?;
    let calls = format!("CALLER_CALLS={READ}=1,orders-db:Connect=1,{DESCRIBE}=1");
    assert!(run_caller(&aws, &[&calls, "CALLER_REGION=eu-west-1"])?.status.success());

    let calls = aws.calls();
    let fates: Vec<_> =
        calls.iter().map(|call| (call.action.as_str(), call.verdict.throttled)).collect();
    assert_eq!(fates, [(READ, false), ("orders-db:Connect", false), (DESCRIBE, true)]);
    assert!(calls.iter().all(|call| call.caller == "pod-1" && call.region == "eu-west-1"));
    Ok(())
}

#[test]
fn a_strict_caller_crashes_at_its_first_throttle() -> Result<()> {
    let aws = StandIn::start(Options { quotas: scarce(), ..Options::default() })?;
    let output =
        run_caller(&aws, &[&format!("CALLER_CALLS={READ}=9"), "CALLER_ON_THROTTLE=crash"])?;
    assert_eq!((output.status.code(), aws.call_count()), (Some(1), 3));
    assert!(String::from_utf8(output.stderr)?.contains("ThrottlingException"));
    Ok(())
}

/// A request that botocore signed with the stand-in's keys, sent over TLS to `host`.
async fn send_signed(aws: &StandIn, host: &str) -> Result<reqwest::Response> {
    let client = tls::client(&[aws.ca_pem().unwrap()])?.resolve(host, aws.address()).build()?;
    let authorization = "AWS4-HMAC-SHA256 Credential=stand-in-access-key/20270102/us-east-1/ssm/aws4_request, \
        SignedHeaders=host;x-amz-date;x-amz-target, \
        Signature=df46b23c0e0b84fa30b0369c6f9fc3a9e3df516b99a02d4f8725257451caa77e";
    let request = client
        .post(format!("https://{host}:{}/", aws.address().port()))
        .header("host", host)
        .header("x-amz-target", "AmazonSSM.GetParameter")
        .header("x-amz-date", "20270102T084607Z")
        .header("authorization", authorization);
    Ok(request.body(r#"{"Name": "/a"}"#).send().await?)
}

#[tokio::test]
async fn accepts_a_signature_only_for_the_host_that_was_signed() -> Result<()> {
    let hosts = ["ssm.us-east-1.amazonaws.com", "ssm.example.test"];
    let aws = StandIn::start(Options {
        tls_hosts: hosts.map(String::from).into(),
        verify_signatures: true,
        ..Options::default()
    })?;

    let answer: Value = send_signed(&aws, hosts[0]).await?.json().await?;
    assert_eq!(answer["Parameter"]["Value"], "value of /a");
    let refusal: Value = send_signed(&aws, hosts[1]).await?.json().await?;
    assert_eq!(refusal["__type"], "SignatureDoesNotMatch");
    assert_eq!(aws.call_count(), 1);
    Ok(())
}
