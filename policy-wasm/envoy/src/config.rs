//! The filter's configuration: a QuotaPool `spec` as JSON, plus `maxWaitSeconds`.

use std::collections::BTreeMap;

use rampmeter_core::{Backoff, MILLISECOND, Nanos, Quota, QuotaError, SECOND};
use rampmeter_quota::{Limit, Pool, PoolError, PoolSpec};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Half of botocore's read timeout.
const DEFAULT_WAIT_SECONDS: u32 = 30;
const MAX_WAIT_SECONDS: u32 = 3_600;
/// How much the trip to AWS may vary: the first calls of a burst wait for DNS and TLS.
const SPREAD: Nanos = 250 * MILLISECOND;
/// `namespaceSelector` means nothing here, but a QuotaPool's `spec` must work as it is.
const BESIDE_THE_POOL: [&str; 2] = ["maxWaitSeconds", "namespaceSelector"];

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Field(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("unknown field `{0}`")]
    UnknownField(String),
    #[error("maxWaitSeconds must be from 0 to {MAX_WAIT_SECONDS}")]
    MaxWait,
    #[error(transparent)]
    Pool(#[from] PoolError),
    #[error(transparent)]
    Quota(#[from] QuotaError),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct OwnFields {
    max_wait_seconds: Option<u32>,
    /// Flattening also keeps serde from taking an array for a struct.
    #[serde(flatten)]
    _pool: BTreeMap<String, IgnoredAny>,
}

/// Buckets of a [`Config`], one bit for each index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Charge(pub(crate) u64);

/// What the actions of one service are charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Every action costs the same, so it need not be read.
    Uniform(Charge),
    ByAction,
}

#[derive(Debug)]
pub struct Config {
    pool: Pool,
    services: Vec<(String, Coverage)>,
    /// For each bucket, a hash of its name and its quota.
    pub(crate) quotas: Vec<(u64, Quota)>,
    pub(crate) backoff: Backoff,
    pub(crate) max_wait: Nanos,
}

impl Config {
    /// No configuration at all is the same as `{}`.
    pub fn parse(json: &[u8]) -> Result<Self, ConfigError> {
        let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let own: OwnFields = serde_path_to_error::deserialize(&mut reader)?;
        reader.end()?;
        let max_wait = own.max_wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
        if max_wait > MAX_WAIT_SECONDS {
            return Err(ConfigError::MaxWait);
        }

        let (pool, errors) = Pool::resolve(&pool_spec(json)?);
        if let Some(error) = errors.into_iter().next() {
            return Err(error.into());
        }
        let quotas = pool.buckets.iter().map(|it| Ok((hash(&it.name), quota(it.limit)?)));
        Ok(Self {
            quotas: quotas.collect::<Result<_, QuotaError>>()?,
            services: services(&pool),
            backoff: pool.backoff.into(),
            max_wait: u64::from(max_wait) * SECOND,
            pool,
        })
    }

    /// `None` for a service that has no bucket.
    pub fn coverage(&self, service: &str) -> Option<Coverage> {
        let mut known = self.services.iter();
        known.find(|(name, _)| name.eq_ignore_ascii_case(service)).map(|&(_, coverage)| coverage)
    }

    /// The buckets that cover an action, if any do. Only `service:*` covers an unknown one.
    pub fn charge(&self, service: &str, action: Option<&str>) -> Option<Charge> {
        let charge = charge(&self.pool, &[service, action.unwrap_or_default()].join(":"));
        (charge.0 != 0).then_some(charge)
    }
}

fn pool_spec(json: &[u8]) -> Result<PoolSpec, ConfigError> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        let path = path.to_string();
        if !BESIDE_THE_POOL.contains(&path.as_str()) {
            unknown.get_or_insert(path);
        }
    };
    let mut reader = serde_json::Deserializer::from_slice(json);
    let reader = serde_ignored::Deserializer::new(&mut reader, &mut note);
    let spec = serde_path_to_error::deserialize(reader);
    // A misspelled field also shows up as a missing one, which is the less useful of the two.
    unknown.map_or(spec.map_err(Into::into), |path| Err(ConfigError::UnknownField(path)))
}

/// Calls that leave together can arrive closer still, so some of the account's burst stays unused:
/// what refills during [`SPREAD`], but no more than half. A share below 100% may leave that anyway.
fn quota(limit: Limit) -> Result<Quota, QuotaError> {
    let quota = Quota::new(limit)?;
    let headroom = (SPREAD / quota.interval()).min(u64::from(limit.burst / 2));
    Ok(quota.capped(limit.burst - headroom as u32))
}

fn charge(pool: &Pool, action: &str) -> Charge {
    Charge(pool.covering(action).fold(0, |set, index| set | 1 << index))
}

fn services(pool: &Pool) -> Vec<(String, Coverage)> {
    let mut services = BTreeMap::new();
    let patterns = pool.buckets.iter().flat_map(|it| &it.actions);
    for (service, name) in patterns.filter_map(|pattern| pattern.split_once(':')) {
        let whole = || Coverage::Uniform(charge(pool, &format!("{service}:")));
        let coverage = services.entry(service.to_ascii_lowercase()).or_insert_with(whole);
        if name != "*" {
            *coverage = Coverage::ByAction;
        }
    }
    services.into_iter().collect()
}

/// FNV-1a. Unlike the standard library's hashes, it stays the same when the module is upgraded.
fn hash(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(json: &str) -> Config {
        Config::parse(json.as_bytes()).unwrap()
    }

    fn refusal(json: &str) -> String {
        Config::parse(json.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn accepts_nothing_and_a_whole_quota_pool_spec() {
        for json in ["", "{}", r#"{"namespaceSelector": {"matchLabels": {"a": "b"}}}"#] {
            assert_eq!(parse(json).max_wait, 30 * SECOND);
            assert_eq!(parse(json).pool, Pool::resolve(&PoolSpec::default()).0);
        }
    }

    #[test]
    fn rejects_bad_fields_by_name() {
        for (json, cause) in [
            (r#"{"sharePrecent": 5}"#, "unknown field `sharePrecent`"),
            (r#"{"backoff": {"base": 5}}"#, "unknown field `backoff.base`"),
            (r#"{"buckets": [{"name": "rds", "brust": 1}]}"#, "unknown field `buckets.0.brust`"),
            (r#"{"sharePercent": "5"}"#, "sharePercent: invalid type"),
            (r#"{"sharePercent": 0}"#, "sharePercent must be from 1 to 100"),
            (r#"{"sharePercent": 5, "sharePercent": 6}"#, "duplicate field `sharePercent`"),
            (r#"{"maxWaitSeconds": -1}"#, "maxWaitSeconds: invalid value"),
            (r#"{"maxWaitSeconds": 3601}"#, "maxWaitSeconds must be from 0 to 3600"),
            (r#"{"buckets": [{"name": "rsd", "burst": 1, "refill": 1}]}"#, r#"nearest is "rds""#),
            ("[]", "expected a JSON object"),
            ("{} {}", "trailing characters"),
        ] {
            assert!(refusal(json).contains(cause), "{json}: {}", refusal(json));
        }
    }

    #[test]
    fn reads_the_action_only_where_it_changes_the_cost() {
        assert_eq!(parse("{}").coverage("s3"), None);
        assert_eq!(parse("{}").coverage("ssm"), Some(Coverage::ByAction));
        assert_eq!(parse("{}").coverage("RDS"), Some(Coverage::Uniform(Charge(0b1000))));

        let narrow = parse(
            r#"{"buckets": [{"name": "x", "burst": 1, "refill": 1, "actions": ["rds:Create*"]}]}"#,
        );
        assert_eq!(narrow.coverage("rds"), Some(Coverage::ByAction));
        assert_eq!(narrow.charge("rds", Some("createDBCluster")), Some(Charge(0b100_1000)));
        assert_eq!(narrow.charge("rds", None), Some(Charge(0b1000)));
        assert_eq!(narrow.charge("ssm", Some("SendCommand")), None);
    }

    #[test]
    fn leaves_headroom_only_where_the_share_leaves_none() {
        let burst = |limit| quota(limit).unwrap().burst();
        assert_eq!(burst(Limit::per_second(40)), 30);
        assert_eq!(burst(Limit { share_percent: 80, ..Limit::per_second(40) }), 32);
        assert_eq!(burst(Limit::new(10, 1_000)), 5);
        assert_eq!(burst(Limit::new(1, 1_000)), 1);
    }

    proptest! {
        #[test]
        fn accepts_exactly_the_numbers_in_range(
            share in 0..120u32,
            burst in prop_oneof![0..3u32, 999_999..1_000_003u32],
            wait in 3_590..3_610u32,
        ) {
            let json = format!(
                r#"{{"sharePercent": {share}, "maxWaitSeconds": {wait},
                    "buckets": [{{"name": "rds", "burst": {burst}, "refill": 7}}]}}"#
            );
            let valid = (1..=100).contains(&share) && (1..=1_000_000).contains(&burst);
            prop_assert_eq!(Config::parse(json.as_bytes()).is_ok(), valid && wait <= 3_600);
        }

        #[test]
        fn names_any_unknown_field(name in "x[a-zA-Z]{0,12}") {
            let json = format!(r#"{{"{name}": 1}}"#);
            prop_assert_eq!(refusal(&json), format!("unknown field `{name}`"));
        }
    }
}
