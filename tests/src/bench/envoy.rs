//! The Envoy filter beside Envoy's own `local_ratelimit` and bare Envoy.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::row::Row;
use crate::aws::{Quota, Quotas, StandIn};
use crate::envoy::{Bootstrap, Boto3, Envoy, host, signature_for, stand_in};

const READ: &str = "ssm:GetParameter";
const CLIENTS: u32 = 70;
/// Far more calls a second than one machine makes.
const AMPLE: u32 = 1_000_000;
/// The filter needs two or three pauses to find a neighbour's size.
const SETTLING: Duration = Duration::from_secs(10);
const CONNECTIONS: usize = 64;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Bare,
    LocalRateLimit,
    Rampmeter,
}

const CONTENDERS: [Contender; 3] =
    [Contender::Bare, Contender::LocalRateLimit, Contender::Rampmeter];

impl Contender {
    /// Each limiter is given the whole quota of `rate` reads a second.
    fn bootstrap(self, dist: &Path, aws: &StandIn, rate: u32) -> Result<Bootstrap> {
        let bucket = json!({"name": "ssm-read", "burst": rate, "refill": rate});
        let filter = json!({"sharePercent": 100, "buckets": [bucket]});
        let sidecar = Bootstrap::documented(dist, aws, &filter)?;
        Ok(match self {
            Self::Bare => sidecar.with_filters(&[]),
            Self::LocalRateLimit => sidecar.with_filters(&[local_rate_limit(rate)]),
            Self::Rampmeter => sidecar,
        })
    }

    /// Only rampmeter is held to the target.
    fn row(self, case: &str, measured: String, target: &str, met: bool) -> Row {
        let name = match self {
            Self::Bare => "bare Envoy",
            Self::LocalRateLimit => "local_ratelimit",
            Self::Rampmeter => "rampmeter",
        };
        let case = format!("Envoy, {case}: {name}");
        match self {
            Self::Rampmeter => Row::judged(&case, measured, target, met),
            _ => Row::plain(&case, measured),
        }
    }
}

fn local_rate_limit(rate: u32) -> Value {
    let always = json!({"runtime_key": "always", "default_value": {"numerator": 100}});
    json!({"name": "envoy.filters.http.local_ratelimit", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit",
        "stat_prefix": "local",
        "token_bucket": {"max_tokens": rate, "tokens_per_fill": rate, "fill_interval": "1s"},
        "filter_enabled": always,
        "filter_enforced": always,
    }})
}

pub async fn run(dist: &Path) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for contender in CONTENDERS {
        rows.push(herd(dist, contender).await?);
    }
    for contender in CONTENDERS {
        rows.push(neighbour(dist, contender).await?);
    }
    rows.extend(throughput(dist, "under quota, to the stand-in", |it| it, "{}").await?);
    // Envoy closes the connection if it answers before it has read a body, so these have none.
    rows.extend(
        throughput(dist, "under quota, no upstream", Bootstrap::without_upstream, "").await?,
    );
    Ok(rows)
}

async fn herd(dist: &Path, contender: Contender) -> Result<Row> {
    let aws = stand_in(Quotas::standard(), true)?;
    let envoy = Envoy::start(&contender.bootstrap(dist, &aws, 40)?).await?;
    let clients = Boto3 { clients: CLIENTS, calls: 9, ..Boto3::once(READ) };
    let outcome = clients.run(&envoy, &aws).await?;
    let calls = clients.clients * clients.calls;
    let bound = Quota::new("ssm-read", 40, 40, &[]).bound(calls as usize);
    let (errors, ratio) = (calls - outcome.succeeded, outcome.seconds / bound.as_secs_f64());
    Ok(contender.row(
        "70 clients with no retries",
        format!("{errors} errors in {calls} calls, {ratio:.3}x the bound of {bound:.1?}"),
        "0 errors, 1.05x",
        errors == 0 && ratio <= 1.05,
    ))
}

async fn neighbour(dist: &Path, contender: Contender) -> Result<Row> {
    let aws = stand_in(Quotas::standard(), true)?;
    let envoy = Envoy::start(&contender.bootstrap(dist, &aws, 40)?).await?;
    aws.set_neighbour(READ, 20.0);
    Boto3 { clients: CLIENTS, calls: 14, ..Boto3::once(READ) }.run(&envoy, &aws).await?;
    // The others fail their calls so fast that they finish before anything could settle.
    let settling = if contender == Contender::Rampmeter { SETTLING } else { Duration::ZERO };
    let from = aws.summary().first + settling;
    let settled = aws.summary_of(|call| call.at >= from);
    let percent = 100.0 * settled.throttled as f64 / settled.calls as f64;
    let rate = (settled.calls - settled.throttled) as f64 / settled.span().as_secs_f64();
    Ok(contender.row(
        "a neighbour takes half the quota",
        format!(
            "{percent:.1}% of {} upstream calls throttled after {settling:?}, {rate:.0} good calls/s",
            settled.calls
        ),
        "under 2%",
        percent < 2.0,
    ))
}

/// The contenders take turns, and each one's median round counts.
async fn throughput(
    dist: &Path,
    case: &str,
    shape: fn(Bootstrap) -> Bootstrap,
    body: &'static str,
) -> Result<Vec<Row>> {
    let quotas = Quotas::standard().with(Quota::new("ssm-read", AMPLE, AMPLE, &[READ]));
    let aws = stand_in(quotas, false)?;
    let mut entries = Vec::new();
    for contender in CONTENDERS {
        let envoy = Envoy::start(&shape(contender.bootstrap(dist, &aws, AMPLE)?)).await?;
        entries.push((contender, envoy, [0.0; ROUNDS]));
    }
    for round in 0..ROUNDS {
        for (_, envoy, rates) in &mut entries {
            let address = envoy.address();
            rates[round] = tokio::task::spawn_blocking(move || load(address, body)).await??;
        }
    }
    let median = |mut rates: [f64; ROUNDS]| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    };
    let bare = median(entries[0].2);
    let rows = entries.iter().map(|&(contender, _, rates)| {
        let (rate, percent) = (median(rates), 100.0 * median(rates) / bare);
        let measured = format!("{rate:.0} requests/s, {percent:.0}% of bare");
        contender.row(case, measured, "at least 70%", percent >= 70.0)
    });
    Ok(rows.collect())
}

/// Requests a second over plain sockets: an HTTP client costs as much as Envoy, and would hide it.
fn load(address: SocketAddr, body: &str) -> Result<f64> {
    let request = format!(
        "POST / HTTP/1.1\r\nhost: {}\r\nauthorization: {}\r\nx-amz-target: AmazonSSM.GetParameter\r\n\
         content-type: application/x-amz-json-1.1\r\ncontent-length: {}\r\n\r\n{body}",
        host("ssm"),
        signature_for("ssm"),
        body.len()
    );
    let mut streams = Vec::new();
    for _ in 0..CONNECTIONS {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        stream.write_all(request.as_bytes())?;
        streams.push(stream);
    }
    let (started, mut answers, mut buffer) = (Instant::now(), 0, [0; 4_096]);
    while started.elapsed() < ROUND {
        for stream in &mut streams {
            let mut length = 0;
            // Every answer is one JSON object, which arrives in one piece after its headers.
            while !buffer[..length].ends_with(b"}") {
                let read = stream.read(&mut buffer[length..])?;
                length += read;
                let head = &buffer[..length];
                ensure!(read > 0 && head.starts_with(b"HTTP/1.1 200"), "{}", head.escape_ascii());
            }
            stream.write_all(request.as_bytes())?;
            answers += 1;
        }
    }
    Ok(f64::from(answers) / started.elapsed().as_secs_f64())
}
