//! Released pods, from their grant until they are seen running.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::meter::Meter;
use super::model::Profile;
use super::queue::Group;
use super::trust::Trust;
use crate::{Nanos, SECOND};

/// How long a pod that does not start keeps more of its site from being released after it. Long
/// enough for a new node to boot, so that few gated pods pile up behind one.
const SITE_PATIENCE: Nanos = 120 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    OnTime,
    /// It may call at any moment, so all of its tokens are reserved.
    Late,
    /// It is not expected soon, and only weighs on its site.
    Stalled,
    /// Nothing waits for it any more. It is charged if it ever starts.
    WrittenOff,
}

struct Flight {
    profile: Rc<Profile>,
    site: u64,
    load: u64,
    stage: Stage,
    /// When we released it, if we did.
    granted: Option<Nanos>,
    /// When it moves to the next stage.
    due: Nanos,
    /// The buckets in which its tokens are reserved until further notice.
    reserved: u64,
}

impl Flight {
    fn reserve_all(&mut self, meters: &mut [Meter]) {
        for draw in &self.profile.draws {
            if self.reserved & 1 << draw.bucket == 0 {
                meters[draw.bucket as usize].reserve(draw.tokens);
                self.reserved |= 1 << draw.bucket;
            }
        }
    }

    /// Ends its reservations: they are spent at `spent_at`, or else given back.
    fn end_reservations(&mut self, meters: &mut [Meter], spent_at: Option<Nanos>) {
        for draw in self.profile.draws.iter().filter(|it| self.reserved & 1 << it.bucket != 0) {
            let meter = &mut meters[draw.bucket as usize];
            match spent_at {
                Some(time) => meter.settle_at(time, draw.tokens),
                None => meter.cancel(draw.tokens),
            }
        }
        self.reserved = 0;
    }
}

#[derive(Default)]
pub(super) struct Flights {
    pub trust: Trust,
    /// Groups whose site may have room again.
    pub unparked: Vec<Group>,
    flights: FxHashMap<u64, Flight>,
    timers: BinaryHeap<Reverse<(Nanos, u64)>>,
}

pub(super) struct Launch {
    pub id: u64,
    pub profile: Rc<Profile>,
    pub site: u64,
    pub load: u64,
}

impl Flights {
    pub fn contains(&self, id: u64) -> bool {
        self.flights.contains_key(&id)
    }

    /// Starts following a pod that we release now.
    pub fn grant(&mut self, now: Nanos, meters: &mut [Meter], launch: Launch) {
        let mut reserved = 0;
        for draw in &launch.profile.draws {
            let meter = &mut meters[draw.bucket as usize];
            let pacing = meter.pacing(&launch.profile, draw.tokens, self.trust.clump());
            meter.release(now, &launch.profile, draw.tokens, pacing);
            // Waiting to see each start is always safe, but too slow for a shallow bucket.
            if self.trust.expects_prompt(now) && !pacing.can_await_start {
                meter.settle_at(now.saturating_add(pacing.reserve_for), draw.tokens);
            } else {
                reserved |= 1 << draw.bucket;
            }
        }
        let due = self.trust.late_at(now, launch.profile.hold);
        let flight = self.follow(now, launch, Stage::OnTime, due);
        (flight.reserved, flight.granted) = (reserved, Some(now));
    }

    /// Starts following a pod that was let go at some unknown time.
    pub fn adopt(&mut self, now: Nanos, meters: &mut [Meter], launch: Launch) {
        let due = now.saturating_add(launch.profile.hold.patience());
        self.follow(now, launch, Stage::Late, due).reserve_all(meters);
    }

    fn follow(&mut self, now: Nanos, launch: Launch, stage: Stage, due: Nanos) -> &mut Flight {
        let Launch { id, profile, site, load } = launch;
        self.trust.launched(now, site, profile.hold, load);
        self.timers.push(Reverse((due, id)));
        let flight = Flight { profile, site, load, stage, granted: None, due, reserved: 0 };
        self.flights.entry(id).insert_entry(flight).into_mut()
    }

    pub fn disrupted(&mut self, now: Nanos, meters: &mut [Meter]) {
        self.trust.disrupted(now);
        let on_time = self.flights.values_mut().filter(|flight| flight.stage == Stage::OnTime);
        on_time.for_each(|flight| flight.reserve_all(meters));
    }

    pub fn stalled(&mut self, now: Nanos, meters: &mut [Meter], id: u64) {
        if self.flights.get(&id).is_some_and(|it| matches!(it.stage, Stage::OnTime | Stage::Late)) {
            self.move_to(now, meters, id, Stage::Stalled);
        }
    }

    pub fn resumed(&mut self, now: Nanos, meters: &mut [Meter], id: u64) {
        let Some(flight) = self.flights.get_mut(&id) else { return };
        if flight.stage == Stage::OnTime {
            flight.reserve_all(meters);
        }
        if flight.stage == Stage::WrittenOff {
            self.trust.launched(now, flight.site, flight.profile.hold, flight.load);
        }
        if matches!(flight.stage, Stage::Stalled | Stage::WrittenOff) {
            self.move_to(now, meters, id, Stage::Late);
        }
    }

    pub fn started(&mut self, now: Nanos, meters: &mut [Meter], id: u64) {
        let Some(mut flight) = self.flights.remove(&id) else { return };
        if flight.stage != Stage::OnTime {
            flight.reserve_all(meters);
        }
        flight.end_reservations(meters, Some(now.saturating_add(flight.profile.call_window)));
        let lag = flight.granted.map(|granted| now.saturating_sub(granted));
        self.trust.started(now, flight.site, flight.profile.hold, lag);
        self.land(&flight);
    }

    pub fn gone(&mut self, now: Nanos, meters: &mut [Meter], id: u64) {
        let Some(mut flight) = self.flights.remove(&id) else { return };
        // It may have called before anyone saw it run.
        flight.end_reservations(meters, Some(now));
        self.land(&flight);
    }

    fn land(&mut self, flight: &Flight) {
        if flight.stage != Stage::WrittenOff {
            self.unparked.extend(self.trust.landed(flight.site, flight.load));
        }
    }

    /// Moves on the pods whose time is up.
    pub fn expire(&mut self, now: Nanos, meters: &mut [Meter]) {
        while let Some(&Reverse((due, id))) = self.timers.peek()
            && due <= now
        {
            self.timers.pop();
            match self.flights.get(&id).filter(|it| it.due == due).map(|it| (it.stage, it.site)) {
                Some((Stage::OnTime, site)) => {
                    self.trust.judge(now, site, false);
                    self.move_to(now, meters, id, Stage::Late);
                }
                Some((Stage::Late, _)) => self.move_to(now, meters, id, Stage::Stalled),
                Some((Stage::Stalled, _)) => self.move_to(now, meters, id, Stage::WrittenOff),
                Some((Stage::WrittenOff, _)) | None => {}
            }
        }
    }

    /// When the next pod's time is up.
    pub fn next_expiry(&mut self) -> Option<Nanos> {
        while let Some(&Reverse((due, id))) = self.timers.peek() {
            if self.flights.get(&id).is_some_and(|flight| flight.due == due) {
                return Some(due);
            }
            self.timers.pop();
        }
        None
    }

    fn move_to(&mut self, now: Nanos, meters: &mut [Meter], id: u64, stage: Stage) {
        let Some(flight) = self.flights.get_mut(&id) else { return };
        flight.stage = stage;
        let stay = match stage {
            Stage::OnTime | Stage::Late => {
                flight.reserve_all(meters);
                flight.profile.hold.patience()
            }
            Stage::Stalled => {
                flight.end_reservations(meters, None);
                self.trust.doubt(flight.site);
                SITE_PATIENCE
            }
            Stage::WrittenOff => {
                return self.unparked.extend(self.trust.landed(flight.site, flight.load));
            }
        };
        flight.due = now.saturating_add(stay);
        self.timers.push(Reverse((flight.due, id)));
    }
}
