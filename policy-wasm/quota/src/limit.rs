//! The size and refill rate of one bucket.

/// The largest burst that a bucket may have.
pub const MAX_BURST: u32 = 1_000_000;
/// The most tokens that a bucket may gain in one period.
pub const MAX_REFILL: u32 = 1_000_000;
/// The longest refill period: one hour.
pub const MAX_PERIOD_SECONDS: u32 = 3_600;

/// An account's whole quota for one bucket, and our part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Calls that may be made at once.
    pub burst: u32,
    /// Calls regained in each period.
    pub refill: u32,
    pub period_seconds: u32,
    /// Our part of both the burst and the refill, from 1 to 100.
    pub share_percent: u32,
    /// The service may count calls per clock second rather than keep a bucket.
    pub counted_per_second: bool,
}

impl Limit {
    /// The whole of a bucket that regains `refill` tokens every second.
    pub const fn new(burst: u32, refill: u32) -> Self {
        Self { burst, refill, period_seconds: 1, share_percent: 100, counted_per_second: false }
    }

    /// The whole of a quota that is published only as calls per second.
    pub const fn per_second(calls: u32) -> Self {
        Self { counted_per_second: true, ..Self::new(calls, calls) }
    }

    /// Our part of the burst, which is never rounded down to nothing.
    pub fn shared_burst(&self) -> u32 {
        let part = u64::from(self.burst) * u64::from(self.share_percent.min(100)) / 100;
        (part as u32).max(1)
    }

    /// The account's refill rate, for reports.
    pub fn whole_rate(&self) -> f64 {
        f64::from(self.refill) / f64::from(self.period_seconds)
    }

    /// Our part of the refill rate, for reports.
    pub fn shared_rate(&self) -> f64 {
        self.whole_rate() * f64::from(self.share_percent) / 100.0
    }

    /// The first field that is out of range, with the largest value that it may have.
    pub fn out_of_range(&self) -> Option<(&'static str, u32)> {
        [
            ("burst", self.burst, MAX_BURST),
            ("refill", self.refill, MAX_REFILL),
            ("periodSeconds", self.period_seconds, MAX_PERIOD_SECONDS),
            ("sharePercent", self.share_percent, 100),
        ]
        .into_iter()
        .find(|&(_, value, max)| !(1..=max).contains(&value))
        .map(|(field, _, max)| (field, max))
    }
}
