//! What the operator and the waiter agree on. They meet in a downward API volume.

use std::fmt;

/// The name of the waiter's executable.
pub const PROGRAM: &str = "rampmeter-wait";

/// The files of the downward API volume.
pub mod file {
    pub const UID: &str = "uid";
    pub const GRANT: &str = "grant";
    pub const DEADLINE: &str = "deadline";
    pub const REASON: &str = "reason";
}

const EVERY_RUN: &str = "final";

/// Leave to start, written as `<pod UID>/<run>/<attempt>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant<'a> {
    /// A copy of the pod has another UID, so it cannot use the grant.
    pub uid: &'a str,
    /// Which run of the waiter it is for: init containers run again when a node comes back.
    /// `None` is for every run, given when no operator will be there to ask again.
    pub run: Option<u64>,
    /// Changing it makes the kubelet refresh the volume again.
    pub attempt: u32,
}

impl<'a> Grant<'a> {
    /// The grant in `text`, if there is one for the pod with this UID.
    pub fn parse(text: &'a str, uid: &str) -> Option<Self> {
        let mut parts = text.trim().splitn(3, '/');
        let (owner, run, attempt) = (parts.next()?, parts.next()?, parts.next()?);
        let run = if run == EVERY_RUN { None } else { Some(run.parse().ok()?) };
        let attempt = attempt.parse().ok()?;
        (!owner.is_empty() && owner == uid.trim()).then_some(Self { uid: owner, run, attempt })
    }
}

impl fmt::Display for Grant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.run {
            Some(run) => write!(f, "{}/{run}/{}", self.uid, self.attempt),
            None => write!(f, "{}/{EVERY_RUN}/{}", self.uid, self.attempt),
        }
    }
}
