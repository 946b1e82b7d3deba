//! One of the component's buckets, asked only when its last answers leave the verdict open.
//!
//! A call into the component takes several times as long as the rest of a simulated API call.

use rampmeter_host::{Bucket, Core, Fault, Nanos, SECOND};
use rampmeter_quota::Limit;

/// A bucket that was empty this recently is not worth asking for spare tokens.
const QUIET: Nanos = SECOND;

pub struct Judge {
    bucket: Bucket,
    /// The bucket has said that it has no token before this time.
    empty_until: Nanos,
    /// It has said that it has this many tokens beyond those for `granted`.
    spare: u32,
    /// Calls that it has not been told of yet.
    granted: Vec<Nanos>,
}

impl Judge {
    pub fn new(core: &mut Core, limit: Limit) -> Result<Self, Fault> {
        Ok(Self {
            bucket: core.bucket(limit.into())?,
            empty_until: 0,
            spare: 0,
            granted: Vec::new(),
        })
    }

    /// Calls must come in time order.
    pub fn throttles(&mut self, core: &mut Core, now: Nanos) -> Result<bool, Fault> {
        if now < self.empty_until {
            return Ok(true);
        }
        if self.spare == 0 && !self.granted.is_empty() {
            core.take_many(self.bucket, &self.granted, &[])?;
            self.granted.clear();
            self.spare = core.tokens(self.bucket, now)?;
        }
        if self.spare > 0 {
            self.spare -= 1;
            self.granted.push(now);
            return Ok(false);
        }
        let wait = core.take(self.bucket, now, 1)?;
        if wait > 0 {
            self.empty_until = now + wait;
        } else if now > self.empty_until + QUIET {
            self.spare = core.tokens(self.bucket, now)?;
        }
        Ok(wait > 0)
    }
}

#[cfg(test)]
mod tests {
    use rampmeter_host::{Budget, MILLISECOND, Program};

    use super::*;

    #[test]
    fn gives_the_verdicts_of_a_bucket_that_is_asked_every_time() {
        let mut core = Core::new(&Program::built_in_quickly().unwrap(), Budget::BATCH).unwrap();
        let limit = Limit::per_second(40);
        let plain = core.bucket(limit.into()).unwrap();
        let mut judge = Judge::new(&mut core, limit).unwrap();
        let (mut chance, mut now, mut throttled) = (fastrand::Rng::with_seed(1), 0, 0);
        for call in 0..10_000 {
            let longest_gap = if call / 500 % 2 == 0 { 20 } else { 90 };
            now += chance.u64(..longest_gap * MILLISECOND);
            let expected = core.take(plain, now, 1).unwrap() > 0;
            assert_eq!(judge.throttles(&mut core, now), Ok(expected), "call {call}");
            throttled += u32::from(expected);
        }
        assert!((1_000..5_000).contains(&throttled), "{throttled}");
    }
}
