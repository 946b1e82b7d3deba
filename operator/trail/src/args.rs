//! The command line.

use std::path::PathBuf;

use anyhow::Result;
use rampmeter_quota::{BucketSpec, Pool, PoolSpec, SsmThroughput};
use rampmeter_report::Format;

const EXAMPLES: &str = "\
Examples:
  # A day of a trail, copied from its S3 bucket
  rampmeter analyze AWSLogs/111122223333/CloudTrail/us-east-1/2026/12/01

  # Event history, which needs no trail
  aws cloudtrail lookup-events --start-time 2026-12-01T09:00Z --end-time 2026-12-01T10:00Z \\
    --lookup-attributes AttributeKey=EventSource,AttributeValue=ssm.amazonaws.com \\
    --output json | rampmeter analyze -

  # A ThrottlePolicy for the pods that use the role checkout
  rampmeter analyze trail/ --draft-policy checkout -n shop -l app=checkout > policy.yaml

  # The text of a limit-increase request
  rampmeter analyze trail/ --support-request";

/// Find throttling and its causes in CloudTrail records
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of CloudTrail records, gzipped or not; - is standard input
    #[arg(required = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// The format of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub(crate) output: Format,
    /// How many roles, actions and user agents to list for each bucket
    #[arg(long, default_value_t = 5, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) top: u16,
    /// The account has Parameter Store's higher throughput switched on
    #[arg(long)]
    ssm_higher_throughput: bool,
    /// A limit that AWS has already raised, such as rds=600/24
    #[arg(long, value_name = "BUCKET=BURST/REFILL", value_parser = limit)]
    limit: Vec<BucketSpec>,
    /// Print a limit-increase request for AWS Support instead of the report
    #[arg(long, conflicts_with = "draft_policy")]
    pub(crate) support_request: bool,
    /// Print a ThrottlePolicy for this role (a name or an ARN) instead of the report
    #[arg(long, value_name = "ROLE")]
    pub(crate) draft_policy: Option<String>,
    #[command(flatten)]
    pub(crate) draft: DraftArgs,
}

#[derive(Debug, clap::Args)]
#[group(requires = "draft_policy")]
pub(crate) struct DraftArgs {
    /// The drafted policy's name [default: from the role's name]
    #[arg(long, value_parser = name)]
    pub name: Option<String>,
    /// The drafted policy's namespace
    #[arg(short, long, value_parser = name)]
    pub namespace: Option<String>,
    /// The labels of the pods that it paces [default: app=NAME]
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub selector: Vec<(String, String)>,
}

impl Args {
    pub(crate) fn pool(&self) -> Result<Pool> {
        let ssm_throughput = match self.ssm_higher_throughput {
            true => SsmThroughput::Higher,
            false => SsmThroughput::Standard,
        };
        let buckets = self.limit.clone();
        let spec = PoolSpec { ssm_throughput, share_percent: 100, buckets, ..PoolSpec::default() };
        let (pool, errors) = Pool::resolve(&spec);
        errors.first().map_or(Ok(pool), |error| anyhow::bail!("--limit: {error}"))
    }
}

fn limit(text: &str) -> Result<BucketSpec, &'static str> {
    let parse = || {
        let (name, figures) = text.split_once('=')?;
        let (burst, refill) = figures.split_once('/')?;
        Some(BucketSpec {
            name: name.to_owned(),
            burst: burst.parse().ok()?,
            refill: refill.parse().ok()?,
            period_seconds: 1,
            actions: Vec::new(),
        })
    };
    parse().ok_or("expected a bucket, a burst and calls per second, as in rds=600/24")
}

fn name(text: &str) -> Result<String, &'static str> {
    match crate::draft::dns_label(text) {
        label if label == text && !label.is_empty() => Ok(label),
        _ => Err("expected up to 63 lower-case letters, digits and inner hyphens"),
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_plain =
        |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && is_plain(key) && is_plain(value) => {
            Ok((key.to_owned(), value.to_owned()))
        }
        _ => Err("expected a label, as in app=checkout"),
    }
}
