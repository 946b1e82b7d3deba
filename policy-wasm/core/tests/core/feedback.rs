//! How the scheduler answers to what becomes of released pods.

use proptest::prelude::*;
use rampmeter_core::{ConfigError, Event, Hold, Pod, Profile, SECOND, Scheduler};
use rampmeter_quota::Limit;

use crate::rig::{RDS, Rig, SSM, config, draws, profile};

#[test]
fn no_more_than_a_burst_is_in_flight_until_a_pod_has_started() {
    let mut rig = Rig::new(&[SSM]);
    for workload in 1..=50 {
        rig.queue(profile(workload, &[4]), 10);
    }
    rig.stuck = 0..500;
    rig.run_for(50.0);
    assert_eq!(rig.count(&(0..500)), 10);
}

#[test]
fn a_workload_that_never_starts_leaves_the_rest_of_the_pool_moving() {
    let mut rig = Rig::new(&[SSM]);
    rig.stuck = rig.queue(profile(1, &[3]), 500);
    rig.run_for(5.0);
    let healthy = rig.queue(profile(2, &[3]), 100);
    rig.run_for(15.0);
    assert_eq!((rig.count(&rig.stuck), rig.count(&healthy)), (6, 100));
}

#[test]
fn a_sudden_stall_stops_releases_soon_after_the_usual_lag() {
    let mut rig = Rig::new(&[SSM]);
    let pods = rig.queue(profile(1, &[4]), 1_000);
    rig.stuck = 200..1_000;
    rig.run_for(50.0);
    // Ten go in a second, and starts usually show after two.
    assert!((220..=226).contains(&rig.count(&pods)), "{}", rig.count(&pods));
}

#[test]
fn pods_that_are_slow_to_reach_a_node_pile_up_by_no_more_than_a_burst() {
    let mut rig = Rig::new(&[SSM]);
    let pods = rig.queue(profile(1, &[4]), 1_000);
    rig.run_for(10.0);
    rig.stuck = rig.count(&pods)..1_000;
    for _ in 0..40 {
        (rig.stuck.start..rig.count(&pods)).for_each(|id| rig.tell(Event::Resumed(id as u64)));
        rig.run_for(0.25);
    }
    assert!((1..=10).contains(&rig.count(&rig.stuck)), "{}", rig.count(&rig.stuck));
}

#[test]
fn after_an_outage_no_more_than_a_burst_is_in_flight() {
    let mut rig = Rig::new(&[SSM]);
    let pods = rig.queue(profile(1, &[4]), 1_000);
    rig.run_for(10.0);
    rig.tell(Event::Disrupted);
    rig.stuck = rig.count(&pods)..1_000;
    rig.run_for(15.0);
    assert!((1..=10).contains(&rig.count(&rig.stuck)), "{}", rig.count(&rig.stuck));
}

#[test]
fn a_stalled_pod_gives_its_tokens_back_until_it_resumes() {
    let mut rig = Rig::new(&[SSM]);
    rig.stuck = rig.queue(profile(1, &[30]), 1);
    rig.run_for(5.0);
    let reserved = |rig: &mut Rig| rig.scheduler.levels(rig.now)[0].reserved;
    assert_eq!(reserved(&mut rig), 30);
    rig.tell(Event::Stalled(0));
    assert_eq!(reserved(&mut rig), 0);
    rig.tell(Event::Resumed(0));
    assert_eq!(reserved(&mut rig), 30);
    rig.run_for(61.0);
    assert_eq!(reserved(&mut rig), 0);
}

#[test]
fn pods_that_have_no_node_pile_up_by_half_a_burst_every_two_minutes() {
    let mut rig = Rig::new(&[SSM]);
    rig.stuck = rig.queue(profile(1, &[4]), 100);
    let piled_up = [0; 3].map(|_| {
        for _ in 0..118 {
            rig.run_for(1.0);
            (0..rig.count(&rig.stuck)).for_each(|id| rig.tell(Event::Stalled(id as u64)));
        }
        4 * rig.count(&rig.stuck)
    });
    assert_eq!(piled_up, [20, 40, 60]);
}

#[test]
fn unasked_calls_slow_the_queue_but_cannot_starve_it() {
    let mut rig = Rig::new(&[SSM]);
    let pods = rig.queue(profile(1, &[4]), 2_000);
    for _ in 0..1_000 {
        rig.tell(Event::Spent(draws(&[20])));
        rig.run_for(0.1);
    }
    assert!((400..=520).contains(&rig.count(&pods)), "{}", rig.count(&pods));
}

#[test]
fn a_pod_that_costs_more_than_the_burst_goes_alone_and_its_debt_is_bounded() {
    let mut rig = Rig::new(&[SSM]);
    rig.queue(profile(1, &[100_000]), 2);
    rig.run_for(100.0);
    assert_eq!(rig.released[0], 0.0);
    assert!((60.0..66.0).contains(&rig.released[1]), "{:?}", rig.released);
}

#[test]
fn throttling_pauses_the_bucket_and_lowers_its_pace_which_then_recovers() {
    let mut rig = Rig::new(&[SSM, RDS]);
    let pods = rig.queue(profile(1, &[1, 0]), 10_000);
    let in_the_next = |rig: &mut Rig, time| {
        let before = rig.count(&pods);
        rig.run_for(time);
        rig.count(&pods) - before
    };
    rig.run_for(10.0);
    // These are all news of the same moment.
    (0..5).for_each(|_| rig.tell(Event::Throttled(draws(&[1]), 9 * SECOND)));
    assert_eq!(in_the_next(&mut rig, 0.5), 0);
    assert_eq!(
        rig.scheduler.levels(rig.now).iter().map(|it| it.pace).collect::<Vec<_>>(),
        [700, 1_000]
    );
    assert!((120..=150).contains(&in_the_next(&mut rig, 5.5)));
    rig.run_for(30.0);
    assert!((395..=405).contains(&in_the_next(&mut rig, 10.0)));
}

#[test]
fn a_new_leader_starts_with_empty_buckets_and_a_change_keeps_them_so() {
    let mut scheduler = Scheduler::new(config(&[RDS]), Some(100 * SECOND)).unwrap();
    scheduler.configure(100 * SECOND, config(&[Limit::new(600, 24), SSM])).unwrap();
    let available =
        |it: &mut Scheduler, at| it.levels(at).iter().map(|it| it.available).collect::<Vec<_>>();
    assert_eq!(available(&mut scheduler, 100 * SECOND), [0, 0]);
    assert_eq!(available(&mut scheduler, 102 * SECOND + 100), [48, 40]);
}

#[test]
fn the_fast_lane_is_half_a_burst_but_always_has_room_for_one_pod() {
    let scheduler = Rig::new(&[SSM]).scheduler;
    let covers = |ahead, own| scheduler.covers(&draws(&[ahead]), &draws(&[own])).unwrap();
    assert_eq!([covers(0, 30), covers(17, 3), covers(18, 3)], [true, true, false]);
}

#[test]
fn rejects_a_draw_on_a_bucket_that_the_pool_lacks() {
    let outcome = Rig::new(&[SSM]).scheduler.apply(0, Event::Spent(draws(&[1, 1])));
    assert_eq!(outcome, Err(ConfigError::BadDraw(1)));
}

fn any_event() -> impl Strategy<Value = Event> {
    let tokens = || prop::collection::vec(prop_oneof![4 => 0..50u32, 1 => any::<u32>()], 2);
    let window = prop_oneof![4 => Just(0), 2 => 0..20 * SECOND, 1 => any::<u64>()];
    let profile = (0..4u64, tokens(), -1..2i32, any::<bool>(), window).prop_map(
        |(id, tokens, priority, gate, call_window)| {
            let hold = if gate { Hold::Gate } else { Hold::Waiter };
            Profile { namespace: id / 2, priority, hold, call_window, ..profile(id, &tokens) }
        },
    );
    let pod =
        || (0..12u64, 0..5u64, 0..3u64).prop_map(|(id, created, site)| Pod { id, created, site });
    let profile = profile.boxed();
    prop_oneof![
        3 => (profile.clone(), prop::collection::vec(pod(), 0..4)).prop_map(|(it, pods)| Event::Queued(it, pods)),
        1 => (profile, pod()).prop_map(|(it, pod)| Event::Escaped(it, pod)),
        4 => (0..4usize, 0..12u64).prop_map(|(kind, id)| [Event::Stalled, Event::Resumed, Event::Started, Event::Gone][kind](id)),
        1 => tokens().prop_map(|it| Event::Spent(draws(&it))),
        1 => (tokens(), any::<u64>()).prop_map(|(it, at)| Event::Throttled(draws(&it), at)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(400))]

    #[test]
    fn whatever_happens_every_queued_pod_is_released_in_the_end(
        steps in prop::collection::vec((any_event(), 0..8 * SECOND), 1..60),
    ) {
        let mut rig = Rig::new(&[SSM, Limit { share_percent: 80, ..RDS }]);
        let mut queued = std::collections::BTreeSet::new();
        for (event, pause) in steps {
            match &event {
                Event::Queued(_, pods) => queued.extend(pods.iter().map(|pod| pod.id)),
                Event::Escaped(_, Pod { id, .. }) | Event::Started(id) | Event::Gone(id) => drop(queued.remove(id)),
                _ => {}
            }
            rig.tell(event);
            rig.scheduler.forecast(rig.now);
            for id in rig.scheduler.release(rig.now, 2).pods {
                prop_assert!(queued.remove(&id), "{id} was not queued");
            }
            rig.now += pause;
        }
        // None of the released pods ever starts.
        for _ in 0..2_000 {
            let releases = rig.scheduler.release(rig.now, usize::MAX);
            releases.pods.iter().for_each(|id| assert!(queued.remove(id)));
            rig.now = releases.wake_at.unwrap_or(rig.now);
        }
        prop_assert!(queued.is_empty(), "{queued:?} are stranded");
    }

    #[test]
    fn any_time_is_safe(steps in prop::collection::vec((any_event(), prop_oneof![any::<u64>(), Just(u64::MAX), Just(0)]), 1..40)) {
        let mut scheduler = Rig::new(&[Limit { share_percent: 80, ..SSM }, RDS]).scheduler;
        for (event, now) in steps {
            prop_assert_eq!(scheduler.apply(now, event), Ok(()));
            prop_assert!(scheduler.release(now, 3).pods.len() <= 3);
            prop_assert!(scheduler.forecast(now).len() <= 4);
        }
    }
}
