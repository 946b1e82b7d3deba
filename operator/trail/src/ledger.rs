//! What is kept of the records: 24 bytes for each call, and each distinct kind of call once.

use std::hash::{DefaultHasher, Hasher};
use std::num::NonZeroU64;

use rampmeter_quota::{Pool, is_throttling_error};
use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;

use crate::read::Record;

/// Longer than any ARN or user agent that AWS's tools produce.
const MAX_TEXT_BYTES: usize = 1_024;
const UNKNOWN: &str = "unknown";

/// Stands in for an event ID or an access key, which therefore cannot be printed by mistake.
/// Among ten million of them, two are alike in about one trail out of 400,000.
pub type Fingerprint = NonZeroU64;

#[derive(Clone, Copy)]
pub struct Call {
    id: Option<Fingerprint>,
    pub key: Option<Fingerprint>,
    /// Seconds since 1970.
    pub time: u32,
    /// An index into [`Trail::kinds`].
    pub kind: u32,
}

/// What many calls have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct Kind {
    pub account: String,
    pub region: String,
    pub action: String,
    /// An ARN, if the record has one.
    pub role: String,
    pub user_agent: String,
    pub throttled: bool,
    /// An AWS service made it, and it is limited apart from the account's own calls.
    pub exempt: bool,
}

#[derive(Default)]
pub struct Ledger {
    records: u64,
    calls: Vec<Call>,
    kinds: FxHashMap<Kind, u32>,
}

impl Ledger {
    /// Keeps the calls that a bucket covers, and any other that was throttled.
    pub fn add(&mut self, record: Record, pool: &Pool) {
        self.records += 1;
        let Record { identity, source, .. } = record;
        let service = source.split('.').next().unwrap_or_default();
        let action = [service, ":", &record.name].concat();
        let throttled = is_throttling_error(&record.error_code);
        if !throttled && pool.covering(&action).next().is_none() {
            return;
        }
        let exempt =
            service == "rds" && identity.invoked_by.as_ref().is_some_and(|it| !it.is_empty());
        let issuer = identity.session_context.and_then(|it| it.session_issuer?.arn);
        let role = issuer.or(identity.arn.map(role_of)).or(identity.invoked_by).or(identity.r#type);
        let kind = self.intern(Kind {
            account: label([Some(record.account), identity.account_id]),
            region: label([Some(record.region)]),
            action: label([Some(action)]),
            role: label([role]),
            user_agent: label([Some(record.user_agent)]),
            throttled,
            exempt,
        });
        let key = identity.access_key_id.as_deref().and_then(fingerprint);
        self.calls.push(Call { id: fingerprint(&record.id), key, time: record.time, kind });
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn absorb(&mut self, other: Self) {
        let mut renumbered = vec![0; other.kinds.len()];
        for (kind, index) in other.kinds {
            renumbered[index as usize] = self.intern(kind);
        }
        let renumber = |call: Call| Call { kind: renumbered[call.kind as usize], ..call };
        self.calls.extend(other.calls.into_iter().map(renumber));
        self.records += other.records;
    }

    fn intern(&mut self, kind: Kind) -> u32 {
        let next = self.kinds.len() as u32;
        *self.kinds.entry(kind).or_insert(next)
    }

    pub fn close(self, files: usize, notes: Vec<String>) -> Trail {
        let Self { records, mut calls, kinds } = self;
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_unstable_by_key(|&(_, index)| index);
        let kinds: Vec<_> = kinds.into_iter().map(|(kind, _)| kind).collect();

        // Sorting finds the repeats without the memory of a set.
        let kept = calls.len();
        calls.par_sort_unstable_by_key(|call| (call.id, call.time));
        calls.dedup_by(|later, first| first.id.is_some() && later.id == first.id);
        let distinct = calls.len();
        calls.retain(|call| !kinds[call.kind as usize].exempt);
        calls.par_sort_unstable_by_key(|call| call.time);
        let (repeats, exempt) = ((kept - distinct) as u64, (distinct - calls.len()) as u64);
        Trail { files: files as u64, records, repeats, exempt, notes, calls, kinds }
    }
}

/// Everything that was read.
pub struct Trail {
    pub files: u64,
    pub records: u64,
    pub repeats: u64,
    pub exempt: u64,
    /// Reasons to think that calls are missing.
    pub notes: Vec<String>,
    /// In time order, without repeats and exempt calls.
    pub calls: Vec<Call>,
    pub kinds: Vec<Kind>,
}

impl Trail {
    pub fn kind(&self, call: &Call) -> &Kind {
        &self.kinds[call.kind as usize]
    }
}

fn fingerprint(text: &str) -> Option<Fingerprint> {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    NonZeroU64::new(hasher.finish()).filter(|_| !text.is_empty())
}

/// The first of `choices` that says anything, at a bounded length.
fn label<const N: usize>(choices: [Option<String>; N]) -> String {
    let found = choices.into_iter().flatten().find(|text| !text.is_empty());
    let mut text = found.unwrap_or_else(|| UNKNOWN.to_owned());
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}

/// Turns the ARN of a session, of which every pod has its own, into that of its role.
fn role_of(arn: String) -> String {
    match arn.split_once(":assumed-role/") {
        Some((prefix, path)) => {
            let name = path.split('/').next().unwrap_or(path);
            format!("{}:role/{name}", prefix.replacen(":sts:", ":iam:", 1))
        }
        None => arn,
    }
}

/// The last part of a role's ARN.
pub fn short_name(role: &str) -> &str {
    role.rsplit('/').next().unwrap_or(role)
}
