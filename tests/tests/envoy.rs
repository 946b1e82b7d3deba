//! The filter in a real Envoy with four workers, between real clients and the stand-in for AWS.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rampmeter_tests::aws::{ACCESS_KEY, Quota, Quotas, StandIn};
use rampmeter_tests::envoy::{
    Bootstrap, Boto3, Envoy, dist, host, output, signature_for, stand_in,
};
use rampmeter_tests::{eventually, repository};
use reqwest::header::HeaderValue;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const READ: &str = "ssm:GetParameter";
const DESCRIBE: &str = "rds:DescribeDBClusters";
const HOUR: u32 = 3_600;

/// A bucket that regains one token every `period` seconds.
fn bucket(name: &str, burst: u32, period: u32) -> Value {
    json!({"name": name, "burst": burst, "refill": 1, "periodSeconds": period})
}

fn filter(max_wait: u32, buckets: &[Value]) -> Value {
    json!({"sharePercent": 100, "maxWaitSeconds": max_wait, "buckets": buckets})
}

fn errors(code: &str, count: u32) -> BTreeMap<String, u32> {
    BTreeMap::from([(code.to_owned(), count)])
}

fn callers(aws: &StandIn) -> Vec<String> {
    aws.calls().into_iter().map(|call| call.caller).collect()
}

#[tokio::test]
async fn a_herd_with_no_retries_sees_no_error() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), true)?;
    // A smaller share than the default leaves room for a machine that is busy with other tests.
    let envoy = Envoy::sidecar(&dist, &aws, &json!({"sharePercent": 50})).await?;
    let outcome = Boto3 { clients: 70, ..Boto3::once(READ) }.run(&envoy, &aws).await?;
    assert_eq!((outcome.succeeded, aws.summary().throttled), (70, 0), "{outcome:?}");

    assert_eq!((envoy.count("sent").await?, envoy.count("waiting").await?), (70, 0));
    let held = envoy.count("held").await?;
    assert!(held > 0);
    eventually(Duration::from_secs(15), "the histogram", async || {
        let stats = envoy.admin("stats/prometheus?filter=rampmeter").await?;
        ensure!(stats.contains(&format!("rampmeter_wait_ms_count{{}} {held}\n")), "{stats}");
        Ok(())
    })
    .await?;
    assert!(!envoy.log().contains(ACCESS_KEY));
    Ok(())
}

#[tokio::test]
async fn workers_share_one_burst_for_each_region_and_refuse_as_the_service_would() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), true)?;
    let buckets = ["ssm-read", "rds", "secretsmanager-read"].map(|name| bucket(name, 5, HOUR));
    let envoy = Envoy::sidecar(&dist, &aws, &filter(1, &buckets)).await?;
    for (action, region, code) in [
        (READ, "us-east-1", "ThrottlingException"),
        (READ, "eu-west-1", "ThrottlingException"),
        (DESCRIBE, "us-east-1", "Throttling"),
        ("secretsmanager:GetSecretValue", "us-east-1", "ThrottlingException"),
    ] {
        let herd = Boto3 { region, clients: 16, ..Boto3::once(action) };
        let outcome = herd.run(&envoy, &aws).await?;
        assert_eq!(outcome.errors, errors(code, 11), "{action} in {region}");
        let about_an_hour = |ms: &&u64| (3_500_000..=3_600_000).contains(*ms);
        assert_eq!(outcome.retry_after.iter().filter(about_an_hour).count(), 11, "{outcome:?}");
    }
    assert_eq!((aws.call_count(), envoy.count("refused").await?), (20, 44));
    assert_eq!(envoy.count("throttled").await?, 0, "its own refusals are not AWS's");

    let refusal = envoy.ssm("GetParameter", "")?.send().await?;
    assert_eq!(refusal.status(), 400);
    let types: Vec<_> = refusal.headers().get_all("content-type").iter().collect();
    assert_eq!(types, ["application/x-amz-json-1.1"]);
    Ok(())
}

#[tokio::test]
async fn boto3_retries_a_refusal() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), true)?;
    let envoy = Envoy::sidecar(&dist, &aws, &filter(0, &[bucket("rds", 1, 1)])).await?;
    let client = Boto3 { calls: 2, attempts: 10, ..Boto3::once(DESCRIBE) };
    assert_eq!(client.run(&envoy, &aws).await?.succeeded, 2);
    assert!(envoy.count("refused").await? > 0);
    Ok(())
}

#[tokio::test]
async fn resumes_in_order_past_hang_ups_and_through_a_reload() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), false)?;
    let with = |bucket| {
        Bootstrap::documented(&dist, &aws, &filter(HOUR, &[bucket])).map(Bootstrap::reloadable)
    };
    let envoy = Envoy::start(&with(bucket("ssm-read", 1, 120))?).await?;
    envoy.ssm("GetParameter", "first")?.send().await?.error_for_status()?;

    let mut calls = Vec::new();
    for number in 0..12 {
        calls.push(tokio::spawn(envoy.ssm("GetParameter", &number.to_string())?.send()));
        envoy.wait_for_count("waiting", number + 1).await?;
    }
    calls.drain(..6).for_each(|call| call.abort());
    envoy.wait_for_count("abandoned", 6).await?;
    assert_eq!(callers(&aws), ["first"]);

    // The faster bucket frees the queue, at its own pace and with none of its larger burst.
    let faster = json!({"name": "ssm-read", "burst": 100, "refill": 2});
    envoy.reload(&with(faster)?).await?;
    let reloaded = aws.now();
    calls.push(tokio::spawn(envoy.ssm("GetParameter", "last")?.send()));
    for answer in try_join_all(calls).await? {
        answer?.error_for_status()?;
    }
    assert_eq!(callers(&aws), ["first", "6", "7", "8", "9", "10", "11", "last"]);
    assert!(aws.summary().last - reloaded >= Duration::from_secs(3));
    assert_eq!((envoy.count("sent").await?, envoy.count("waiting").await?), (8, 0));
    Ok(())
}

#[tokio::test]
async fn passes_what_no_bucket_covers() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), false)?;
    let envoy = Envoy::sidecar(&dist, &aws, &filter(0, &[bucket("ssm-read", 1, HOUR)])).await?;
    assert_eq!(envoy.ssm("GetParameter", "")?.send().await?.status(), 200);
    assert_eq!(envoy.ssm("GetParameter", "")?.send().await?.status(), 400);

    assert_eq!(envoy.ssm("SendCommand", "")?.send().await?.status(), 200);
    let read = || anyhow::Ok(envoy.post("ssm")?.header("x-amz-target", "AmazonSSM.GetParameter"));
    assert_eq!(read()?.header("authorization", signature_for("s3")).send().await?.status(), 200);
    // It is the stand-in that turns these two away.
    assert_eq!(read()?.send().await?.status(), 403);
    let not_text = HeaderValue::from_bytes(b"AWS4-HMAC-SHA256 Credential=\xff")?;
    assert_eq!(read()?.header("authorization", not_text).send().await?.status(), 403);
    assert_eq!((envoy.count("sent").await?, envoy.count("refused").await?), (1, 1));
    Ok(())
}

#[tokio::test]
async fn reads_the_action_from_a_form_body() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), true)?;
    let mut buckets = [bucket("clusters", 1, 1), bucket("snapshots", 1, HOUR)];
    buckets[0]["actions"] = json!([DESCRIBE]);
    buckets[1]["actions"] = json!(["rds:DescribeDBSnap*"]);
    let envoy = Envoy::sidecar(&dist, &aws, &filter(30, &buckets)).await?;
    let twice = |action| Boto3 { clients: 2, ..Boto3::once(action) }.run(&envoy, &aws);
    assert_eq!(twice(DESCRIBE).await?.succeeded, 2);
    assert_eq!(twice("rds:DescribeDBInstances").await?.succeeded, 2);
    assert_eq!(twice("rds:DescribeDBSnapshots").await?.errors, errors("Throttling", 1));
    assert_eq!(envoy.count("held").await?, 1);

    let (host, signature) = (host("rds"), signature_for("rds"));
    let in_pieces = format!(
        "POST / HTTP/1.1\r\nhost: {host}\r\nauthorization: {signature}\r\nconnection: close\r\n\
         content-type: application/x-www-form-urlencoded\r\ncontent-length: 26\r\n\r\n\
         |Act|ion=Describe|DBSnapshots"
    );
    let (mut stream, mut answer) =
        (tokio::net::TcpStream::connect(envoy.address()).await?, String::new());
    for piece in in_pieces.split('|') {
        stream.write_all(piece.as_bytes()).await?;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    stream.read_to_string(&mut answer).await?;
    assert!(answer.contains("<Code>Throttling</Code>"), "{answer}");
    Ok(())
}

#[tokio::test]
async fn backs_off_when_aws_throttles_and_then_recovers() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    // The account has far less than the filter believes.
    let scarce = |name, action| Quota {
        period: Duration::from_millis(900),
        ..Quota::new(name, 1, 1, &[action])
    };
    let quotas = Quotas::standard().with(scarce("ssm-read", READ)).with(scarce("rds", "rds:*"));
    let aws = stand_in(quotas, true)?;
    let config = json!({"backoff": {"baseSeconds": 2, "maxSeconds": 2}});
    let envoy = Envoy::sidecar(&dist, &aws, &config).await?;
    for (round, action) in (1..).zip([READ, DESCRIBE]) {
        Boto3 { calls: 3, ..Boto3::once(action) }.run(&envoy, &aws).await?;
        let calls: Vec<_> = aws.calls().into_iter().filter(|call| call.action == action).collect();
        let throttled: Vec<_> = calls.iter().map(|call| call.verdict.throttled).collect();
        assert_eq!(throttled, [false, true, false], "{action}");
        assert!(calls[2].at - calls[1].at >= Duration::from_secs(1), "{action}");
        assert_eq!(
            (envoy.count("throttled").await?, envoy.count("backoffs").await?),
            (round, round)
        );
    }
    Ok(())
}

#[tokio::test]
async fn refuses_to_load_a_bad_configuration() -> Result<()> {
    let Some(dist) = dist::folder()? else { return Ok(()) };
    let aws = stand_in(Quotas::standard(), true)?;
    let started = Envoy::sidecar(&dist, &aws, &json!({"sharePrecent": 50})).await;
    let log = started.err().context("Envoy started")?.to_string();
    assert!(log.contains("rampmeter: bad configuration: unknown field `sharePrecent`"), "{log}");
    Ok(())
}

#[tokio::test]
async fn the_image_is_one_layer_with_the_module_in_it() -> Result<()> {
    let Some(image) = dist::file("envoy-image.tar")? else { return Ok(()) };
    let folder = tempfile::tempdir()?;
    let unpack = async |archive: &std::path::Path| {
        output(tokio::process::Command::new("tar").current_dir(&folder).arg("-xvf").arg(archive))
            .await
    };
    unpack(&image).await?;
    let manifest: Value = serde_json::from_slice(&fs::read(folder.path().join("manifest.json"))?)?;
    let [layer]: [String; 1] = serde_json::from_value(manifest[0]["Layers"].clone())?;
    assert_eq!(unpack(layer.as_ref()).await?, "plugin.wasm\n");
    let module = fs::read(image.with_file_name("rampmeter-envoy.wasm"))?;
    assert!(fs::read(folder.path().join("plugin.wasm"))? == module);
    Ok(())
}

#[test]
fn accepts_the_configuration_in_every_example() -> Result<()> {
    let sidecar = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config\
                   /http_filters/0/typed_config/config/configuration/value";
    for (file, pointer) in [
        ("sidecar", sidecar),
        ("istio", "/spec/pluginConfig"),
        ("envoy-gateway", "/spec/wasm/0/config"),
    ] {
        let yaml = fs::read_to_string(repository().join(format!("examples/envoy/{file}.yaml")))?;
        let documents: Vec<Value> = serde_saphyr::from_multiple(&yaml)?;
        let config = documents.iter().find_map(|it| it.pointer(pointer)).context(file)?;
        let json = config.as_str().map_or_else(|| config.to_string(), str::to_owned);
        rampmeter_envoy::config::Config::parse(json.as_bytes()).context(file)?;
    }
    Ok(())
}
