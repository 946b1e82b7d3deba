//! The conditions in the status of a policy or a pool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use rampmeter_api::{READY, ThrottlePolicy};
use rampmeter_host::{Level, Nanos};

use crate::clock;

pub(super) const WAITER_UNAVAILABLE: &str = "WaiterUnavailable";
const BACKING_OFF: &str = "BackingOff";

/// The failure that a policy's status records, if it is about this spec and this image.
pub(super) fn recorded_waiter_failure(policy: &ThrottlePolicy, image: &str) -> Option<String> {
    let mut conditions = policy.status.as_ref()?.conditions.iter();
    let condition = conditions.find(|it| it.type_ == WAITER_UNAVAILABLE)?;
    let is_current = condition.observed_generation == policy.metadata.generation
        && condition.message.ends_with(&format!(" {image})"));
    is_current.then(|| condition.message.clone())
}

/// `Ready` comes first. A warning is present only while it applies.
pub(super) struct Conditions<'a> {
    now: Nanos,
    generation: Option<i64>,
    old: Option<&'a Vec<Condition>>,
    pub list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(now: Nanos, generation: Option<i64>, old: Option<&'a Vec<Condition>>) -> Self {
        Self { now, generation, old, list: Vec::new() }
    }

    pub fn ready(&mut self, problem: Option<&str>, messages: impl Iterator<Item = String>) {
        match problem {
            Some(reason) => {
                self.push(READY, "False", reason, messages.collect::<Vec<_>>().join("; "))
            }
            None => self.push(READY, "True", "Valid", String::new()),
        }
    }

    pub fn backing_off<'b>(&mut self, buckets: impl Iterator<Item = (&'b str, &'b Level)>) {
        let slowed: Vec<_> =
            buckets.filter(|(_, it)| it.pace_percent() < 100).map(|it| it.0).collect();
        if !slowed.is_empty() {
            let message =
                format!("pods were throttled, so {} runs slower for now", slowed.join(", "));
            self.warn(BACKING_OFF, "Throttled", message);
        }
    }

    pub fn warn(&mut self, type_: &str, reason: &str, message: String) {
        self.push(type_, "True", reason, message);
    }

    fn push(&mut self, type_: &str, status: &str, reason: &str, message: String) {
        let same =
            self.old.into_iter().flatten().find(|it| it.type_ == type_ && it.status == status);
        let since =
            same.map_or(Time(clock::timestamp(self.now)), |it| it.last_transition_time.clone());
        self.list.push(Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: self.generation,
            last_transition_time: since,
        });
    }
}
