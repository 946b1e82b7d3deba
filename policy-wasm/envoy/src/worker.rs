//! One thread's part of the queue: Envoy lets a thread resume only its own requests.

use std::collections::BTreeMap;

use rampmeter_core::{MILLISECOND, Nanos};

use crate::config::{Charge, Config};
use crate::ledger::{Admission, Ledger, Ticket};
use crate::store::{Host, Region, Store};

/// Envoy's timers count whole milliseconds.
pub const SHORTEST_TICK: Nanos = MILLISECOND;
/// Other threads change the queue without telling this one, so it looks at least this often.
const LONGEST_TICK: Nanos = 25 * MILLISECOND;
/// Short enough that a prepaid call is hardly later than its token, or than a backoff.
const PREPAID_FOR: Nanos = 10 * MILLISECOND;
const MAX_PREPAID: u32 = 64;

/// Envoy's number for a request.
pub type RequestId = u32;

/// A call that went upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent {
    region: Region,
    charge: Charge,
    at: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Send { sent: Sent, waited: Nanos },
    Refuse { retry_after: Nanos },
}

/// A call that is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Region, Ticket);

struct Held {
    request: RequestId,
    charge: Charge,
    since: Nanos,
}

/// Tokens that a busy thread took ahead, as shared data is the dearest part of a call.
#[derive(Default)]
struct Prepaid {
    /// When they were taken, on the wall clock and on the ledger's.
    wall: Nanos,
    at: Nanos,
    taken: u32,
    left: u32,
}

pub struct Worker<H> {
    pub config: Config,
    store: Store<H>,
    held: BTreeMap<Place, Held>,
    prepaid: BTreeMap<(Region, Charge), Prepaid>,
}

impl<H: Host> Worker<H> {
    pub fn new(config: Config, host: H) -> Self {
        Self { config, store: Store::new(host), held: BTreeMap::new(), prepaid: BTreeMap::new() }
    }

    /// How many calls this thread holds.
    pub fn holding(&self) -> usize {
        self.held.len()
    }

    /// A verdict at once, or else a place in the queue and a verdict from a later [`Worker::tick`].
    pub fn admit(
        &mut self,
        request: RequestId,
        region: &str,
        charge: Charge,
    ) -> Result<Verdict, Place> {
        let region = self.store.region(region);
        let pass = |at| Ok(Verdict::Send { sent: Sent { region, charge, at }, waited: 0 });
        let (wall, prepaid) =
            (self.store.wall_clock(), self.prepaid.entry((region, charge)).or_default());
        let is_fresh = wall.wrapping_sub(prepaid.wall) < PREPAID_FOR;
        if is_fresh && prepaid.left > 0 {
            prepaid.left -= 1;
            return pass(prepaid.at);
        }
        // Asking for more only when the last lot went in time wastes no more than is used.
        let wanted = if is_fresh { (2 * prepaid.taken).clamp(1, MAX_PREPAID) } else { 0 };
        let (admission, taken, at) = self.store.update(region, |ledger| {
            let admission = ledger.admit(&self.config, charge);
            (admission, ledger.prepay(&self.config, charge, wanted), ledger.now())
        });
        *prepaid = Prepaid { wall, at, taken, left: taken };
        match admission {
            Admission::Pass => pass(at),
            Admission::Refuse(retry_after) => Ok(Verdict::Refuse { retry_after }),
            Admission::Hold(ticket) => {
                self.held.insert(Place(region, ticket), Held { request, charge, since: at });
                Err(Place(region, ticket))
            }
        }
    }

    /// The verdicts that are due, in order, and when to ask again if any call is still held.
    pub fn tick(&mut self) -> (Vec<(RequestId, Verdict)>, Option<Nanos>) {
        let mut regions: Vec<_> = self.held.keys().map(|place| place.0).collect();
        regions.dedup();
        let (mut verdicts, mut next) = (Vec::new(), LONGEST_TICK);
        for region in regions {
            let (wait, due) =
                self.store.update(region, |ledger| (ledger.serve(), self.due(region, ledger)));
            next = next.min(wait);
            for (place, verdict) in due {
                verdicts.extend(self.held.remove(&place).map(|held| (held.request, verdict)));
            }
        }
        (verdicts, (!self.held.is_empty()).then(|| next.max(1).next_multiple_of(SHORTEST_TICK)))
    }

    fn due(&self, region: Region, ledger: &mut Ledger) -> Vec<(Place, Verdict)> {
        let own = self.held.range(Place(region, 0)..=Place(region, Ticket::MAX));
        own.filter_map(|(&place @ Place(_, ticket), &Held { charge, since, .. })| {
            let (at, waited) = (ledger.now(), ledger.now().saturating_sub(since));
            if !ledger.is_waiting(ticket) {
                Some((place, Verdict::Send { sent: Sent { region, charge, at }, waited }))
            } else if waited >= self.config.max_wait {
                Some((place, Verdict::Refuse { retry_after: ledger.cancel(ticket)? }))
            } else {
                None
            }
        })
        .collect()
    }

    /// Gives up the place of a client that has gone.
    pub fn abandon(&mut self, place: Place) {
        self.held.remove(&place);
        self.store.update(place.0, |ledger| ledger.cancel(place.1));
    }

    /// Reports that AWS throttled a call, and says whether that began a new pause.
    pub fn throttled(&mut self, Sent { region, charge, at }: Sent) -> bool {
        // The caller's retry comes on the same connection, and must not slip past the pause.
        self.prepaid.clear();
        self.store.update(region, |ledger| ledger.throttled(&self.config, charge, at))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use rampmeter_core::SECOND;

    use super::*;
    use crate::store::tests::FakeHost;

    /// One call a second, and a wait of up to two.
    fn worker(host: &FakeHost) -> Worker<&FakeHost> {
        let json = br#"{"sharePercent": 100, "maxWaitSeconds": 2,
            "backoff": {"baseSeconds": 20}, "buckets": [{"name": "rds", "burst": 1, "refill": 1}]}"#;
        Worker::new(Config::parse(json).unwrap(), host)
    }

    fn call(worker: &mut Worker<&FakeHost>, request: RequestId) -> Result<Verdict, Place> {
        worker.admit(request, "us-east-1", worker.config.charge("rds", None).unwrap())
    }

    #[test]
    fn prepaid_tokens_come_out_of_the_burst_and_lapse() {
        let json = br#"{"sharePercent": 100, "maxWaitSeconds": 0,
            "buckets": [{"name": "rds", "burst": 10000, "refill": 1}]}"#;
        let passed_after = |pause: Nanos| {
            let host = FakeHost::default();
            let mut workers = [(); 2].map(|()| Worker::new(Config::parse(json).unwrap(), &host));
            let mut passes = |count: u32| {
                let sent = |&id: &u32| {
                    matches!(call(&mut workers[id as usize % 2], id), Ok(Verdict::Send { .. }))
                };
                (0..count).filter(sent).count()
            };
            let before = passes(1_000);
            host.elapsed.store(pause, Ordering::Relaxed);
            before + passes(10_000)
        };
        assert_eq!(passed_after(0), 10_000);
        assert!((10_000 - 2 * MAX_PREPAID as usize..10_000).contains(&passed_after(PREPAID_FOR)));
    }

    #[test]
    fn a_pause_voids_prepaid_tokens() {
        let host = FakeHost::default();
        let mut worker = Worker::new(Config::parse(b"{}").unwrap(), &host);
        assert!(call(&mut worker, 1).is_ok());
        let Ok(Verdict::Send { sent, .. }) = call(&mut worker, 2) else { panic!("not sent") };
        assert!(worker.throttled(sent));
        assert!(call(&mut worker, 3).is_err());
    }

    #[test]
    fn a_thread_that_died_does_not_hold_up_the_others() {
        let host = FakeHost::default();
        let (mut dead, mut live) = (worker(&host), worker(&host));
        assert!(call(&mut dead, 1).is_ok() && call(&mut dead, 2).is_err());
        assert!(call(&mut live, 3).is_err());

        host.elapsed.store(SECOND, Ordering::Relaxed);
        assert_eq!(live.tick(), (vec![], Some(LONGEST_TICK)));
        host.elapsed.store(2 * SECOND, Ordering::Relaxed);
        let (verdicts, next) = live.tick();
        assert!(
            matches!(verdicts[..], [(3, Verdict::Send { waited, .. })] if waited == 2 * SECOND)
        );
        assert_eq!(next, None);
    }

    #[test]
    fn a_call_that_a_pause_keeps_past_its_wait_is_refused() {
        let host = FakeHost::default();
        let mut worker = worker(&host);
        let Ok(Verdict::Send { sent, .. }) = call(&mut worker, 1) else { panic!("not sent") };
        assert!(call(&mut worker, 2).is_err());
        assert!(worker.throttled(sent));

        host.elapsed.store(2 * SECOND, Ordering::Relaxed);
        let (verdicts, _) = worker.tick();
        assert!(
            matches!(verdicts[..], [(2, Verdict::Refuse { retry_after })] if retry_after > SECOND)
        );
    }
}
