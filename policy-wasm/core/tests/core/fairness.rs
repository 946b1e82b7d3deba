//! Whose turn it is.

use rampmeter_core::{Event, Hold, Pod, Profile};
use rampmeter_quota::Limit;

use crate::rig::{RDS, Rig, SSM, profile, seconds};

#[test]
fn a_few_pods_do_not_wait_behind_another_teams_thousands() {
    let mut rig = Rig::new(&[SSM]);
    rig.queue(profile(1, &[3]), 2_000);
    rig.run_for(30.0);
    let few = rig.queue(profile(2, &[3]), 3);
    rig.run_for(1.0);
    assert_eq!(rig.count(&few), 3);
}

#[test]
fn higher_priority_goes_first() {
    let mut rig = Rig::new(&[SSM]);
    let low = rig.queue(profile(1, &[3]), 200);
    let high = rig.queue(Profile { priority: 5, ..profile(2, &[3]) }, 200);
    rig.run_for(60.0);
    let before_the_last = rig.released[low].iter().filter(|&&time| time < rig.last(&high)).count();
    // Some fill the time in which the urgent workload's first starts are awaited.
    assert!(before_the_last <= 7, "{before_the_last}");
}

#[test]
fn no_workload_goes_without_a_start_for_a_progress_deadline() {
    let mut rig = Rig::new(&[SSM]);
    let urgent = rig.queue(Profile { priority: 5, ..profile(0, &[9]) }, 10_000);
    let others: Vec<_> =
        (1..=100).map(|workload| rig.queue(profile(workload, &[30]), 20)).collect();
    rig.run_for(1_500.0);
    for ids in others {
        let starts = rig.released[ids].iter().copied().filter(|time| time.is_finite());
        let times: Vec<_> = [0.0].into_iter().chain(starts).chain([1_500.0]).collect();
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 450.0), "{times:?}");
    }
    assert!(rig.count(&urgent) > 3_000, "{}", rig.count(&urgent));
}

#[test]
fn turns_are_equal_in_tokens_between_namespaces_and_then_between_workloads() {
    let mut rig = Rig::new(&[SSM]);
    let alone = rig.queue(profile(1, &[2]), 5_000);
    let cheap = rig.queue(Profile { namespace: 9, ..profile(2, &[1]) }, 5_000);
    let costly = rig.queue(Profile { namespace: 9, ..profile(3, &[10]) }, 5_000);
    rig.run_for(100.0);
    let tokens = [2 * rig.count(&alone), rig.count(&cheap), 10 * rig.count(&costly)];
    let total: usize = tokens.iter().sum();
    assert!(total > 3_800, "{tokens:?}");
    for (tokens, part) in tokens.into_iter().zip([2, 4, 4]) {
        assert!(tokens.abs_diff(total / part) < 40, "{tokens} of {total}");
    }
}

#[test]
fn within_a_workload_the_oldest_goes_first() {
    let mut rig = Rig::new(&[SSM]);
    rig.queue(profile(1, &[9]), 50);
    rig.run_for(20.0);
    assert!(rig.released.is_sorted() && rig.released[49].is_finite());
}

#[test]
fn equally_old_waiters_go_to_each_node_in_turn() {
    let mut scheduler = Rig::new(&[RDS]).scheduler;
    let pods = (0..12).map(|id| Pod { id, created: 7, site: id / 4 }).collect();
    scheduler
        .apply(0, Event::Queued(Profile { hold: Hold::Waiter, ..profile(1, &[1]) }, pods))
        .unwrap();
    assert_eq!(scheduler.release(0, 6).pods, [0, 4, 8, 1, 5, 9]);
}

#[test]
fn an_ssm_only_pod_is_not_stuck_behind_an_rds_backlog() {
    let mut rig = Rig::new(&[SSM, RDS]);
    rig.queue(Profile { priority: 9, ..profile(1, &[1, 20]) }, 500);
    rig.run_for(10.0);
    let ssm_only = rig.queue(profile(2, &[3, 0]), 100);
    rig.run_for(12.0);
    assert_eq!(rig.count(&ssm_only), 100);
}

#[test]
fn a_pod_takes_from_all_of_its_buckets_or_none() {
    let trickle = Limit { period_seconds: 3_600, ..Limit::new(10, 1) };
    let mut rig = Rig::new(&[trickle, trickle]);
    let pods = rig.queue(profile(1, &[2, 4]), 5);
    rig.run_for(60.0);
    let available: Vec<_> = rig.scheduler.levels(rig.now).iter().map(|it| it.available).collect();
    assert_eq!((rig.count(&pods), available), (2, vec![6, 2]));
}

#[test]
fn pods_that_need_one_bucket_each_do_not_starve_a_costly_pod_that_needs_both() {
    let mut rig = Rig::new(&[SSM, RDS]);
    rig.queue(profile(1, &[1, 0]), 10_000);
    rig.queue(profile(2, &[0, 1]), 10_000);
    rig.run_for(10.0);
    let costly = rig.queue(profile(3, &[35, 30]), 3);
    rig.run_for(25.0);
    assert_eq!(rig.count(&costly), 3);
}

#[test]
fn a_stream_of_new_workloads_does_not_starve_an_old_one() {
    let mut rig = Rig::new(&[SSM]);
    let old = rig.queue(Profile { namespace: 0, ..profile(1, &[4]) }, 20);
    for workload in 2..600 {
        rig.queue(Profile { namespace: 0, ..profile(workload, &[4]) }, 1);
        rig.run_for(0.1);
    }
    assert_eq!(rig.count(&old), 20);
}

#[test]
fn forecasts_are_close_for_workloads_that_take_turns() {
    let mut rig = Rig::new(&[SSM, RDS]);
    let shapes: [(&[u32], usize); 4] =
        [(&[3, 0], 300), (&[9, 0], 300), (&[5, 0], 700), (&[0, 5], 250)];
    let ids: Vec<_> = (0..)
        .zip(shapes)
        .map(|(id, (tokens, pods))| rig.queue(profile(id, tokens), pods))
        .collect();
    rig.run_for(5.0);
    let forecasts = rig.scheduler.forecast(rig.now);
    rig.run_for(300.0);
    assert_eq!(forecasts.len(), 4);
    for forecast in forecasts {
        let real = rig.last(&ids[forecast.workload as usize]) - 5.0;
        assert!((seconds(forecast.wait) / real - 1.0).abs() < 0.05, "{forecast:?}, really {real}");
        assert_eq!(forecast.bucket, u32::from(forecast.workload == 3));
    }
}
