//! Calls come some varying time after their pod's release, and still have to fit the bucket.

use proptest::prelude::*;
use rampmeter_core::{Hold, Nanos, Profile, SECOND, schedule};
use rampmeter_quota::Limit;

use crate::rig::{RDS, SSM, config, profile, seconds, throttled};

/// Each pod's release time and cost.
fn releases(limit: Limit, workloads: &[(Profile, u32)], nodes: u32) -> Vec<(f64, u32)> {
    let times = schedule(config(&[limit]), workloads.to_vec(), nodes, 2 * SECOND).unwrap();
    assert!(!times.contains(&Nanos::MAX));
    let costs = workloads.iter().flat_map(|(it, pods)| (0..*pods).map(|_| it.draws[0].tokens));
    times.into_iter().map(seconds).zip(costs).collect()
}

fn rate(calls: &[(f64, u32)]) -> f64 {
    calls.iter().map(|it| f64::from(it.1)).sum::<f64>()
        / calls.iter().map(|it| it.0).fold(0.0, f64::max)
}

/// Delays that bunch calls as much as a spread of `width` can: all wait for the next tick.
fn bunched(calls: &[(f64, u32)], width: f64, phase: f64) -> Vec<(f64, u32)> {
    calls
        .iter()
        .map(|&(time, cost)| (((time - phase) / width).ceil() * width + phase, cost))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn gated_pods_of_any_costs_fit_whatever_their_delays(
        (burst, refill, per_second) in (10..300u32, 1..100u32, any::<bool>()),
        parts in prop::collection::vec((1..=100u32, 1..60u32), 1..4),
        (width, phase) in (0.01..0.5, 0.0..0.5),
    ) {
        let limit = if per_second { Limit::per_second(burst) } else { Limit::new(burst, refill) };
        let workloads: Vec<_> = (0..).zip(parts).map(|(id, (part, pods))| (profile(id, &[(burst * part / 100).max(1)]), pods)).collect();
        prop_assert_eq!(throttled(limit, bunched(&releases(limit, &workloads, 1), width, phase)), 0);
    }

    #[test]
    fn waiters_on_one_node_fit_although_it_starts_them_in_batches(cost in 1..=40u32, phase in 0.0..1.4) {
        let waiters = [(Profile { hold: Hold::Waiter, ..profile(1, &[cost]) }, 200)];
        // Pods that start one at a time do not keep a node busy.
        let tick = if cost <= 20 { 1.4 } else { 1.2 };
        prop_assert_eq!(throttled(SSM, bunched(&releases(SSM, &waiters, 1), tick, phase)), 0);
    }

    #[test]
    fn below_the_whole_share_no_clock_second_has_more_than_the_quota(
        costs in prop::collection::vec(1..=32u32, 1..4),
        share_percent in 80..100u32,
    ) {
        let workloads: Vec<_> = (0..).zip(costs).map(|(id, cost)| (profile(id, &[cost]), 60)).collect();
        let calls = releases(Limit { share_percent, ..SSM }, &workloads, 1);
        for &(from, _) in &calls {
            let near = calls.iter().filter(|it| (from..from + 1.24).contains(&it.0));
            prop_assert!(near.map(|it| it.1).sum::<u32>() <= 40);
        }
    }
}

#[test]
fn a_wide_call_window_throttles_fewer_than_one_call_in_ten_thousand() {
    // The last figure is the least part of the rate that has to be left.
    let cases = [
        (SSM, 1, 15, 0.8),
        (SSM, 3, 2, 0.7),
        (SSM, 3, 15, 0.55),
        (SSM, 5, 60, 0.35),
        (SSM, 9, 15, 0.14),
        (SSM, 13, 5, 0.15),
        (RDS, 5, 120, 0.85),
        (Limit::new(50, 10), 2, 30, 0.7),
    ];
    for (limit, cost, window, least) in cases {
        let pods = 60_000;
        let slow = Profile { call_window: window * SECOND, ..profile(1, &[cost]) };
        let mut calls = releases(limit, &[(slow, pods)], 1);
        let part = rate(&calls) / limit.whole_rate();
        let mut rng = fastrand::Rng::with_seed(window);
        calls
            .iter_mut()
            .for_each(|call| call.0 += seconds(rng.u64(0..window * SECOND + SECOND / 2)));
        let ratio = throttled(limit, calls) as f64 / f64::from(pods * cost);
        println!("cost {cost}, window {window}: {part:.3} of the rate, {ratio:.1e} throttled");
        assert!(
            ratio < 1e-4 && part > least,
            "cost {cost}, window {window}: {ratio} at {part} of the rate"
        );
    }
}

#[test]
fn prompt_pods_leave_room_for_the_late_calls_of_others() {
    let (mut refused, mut total) = (0, 0);
    let slow = Profile { call_window: 15 * SECOND, ..profile(1, &[3]) };
    let released = releases(SSM, &[(slow, 60), (profile(2, &[2]), 400)], 1);
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut calls = released.clone();
        calls[..60].iter_mut().for_each(|call| call.0 += seconds(rng.u64(5 * SECOND..15 * SECOND)));
        total += 60 * 3 + 400 * 2;
        refused += throttled(SSM, calls);
    }
    assert!(refused * 10_000 < total, "{refused} of {total}");
}

#[test]
fn waiters_on_many_nodes_go_faster_and_still_fit() {
    for (cost, nodes, least) in
        [(1, 50, 0.9), (3, 50, 0.9), (3, 20, 0.75), (5, 50, 0.7), (7, 12, 0.65), (9, 50, 0.65)]
    {
        let waiters = [(Profile { hold: Hold::Waiter, ..profile(1, &[cost]) }, 600)];
        let released = releases(SSM, &waiters, nodes);
        let refused: u64 =
            (0..100).map(|seed| throttled(SSM, on_ticking_nodes(&released, nodes, seed))).sum();
        let (ratio, part) = (refused as f64 / f64::from(60_000 * cost), rate(&released) / 40.0);
        println!("cost {cost}, {nodes} nodes: {part:.3} of the rate, {ratio:.1e} throttled");
        assert!(
            ratio < 1e-4 && part > least,
            "cost {cost}, {nodes} nodes: {ratio} at {part} of the rate"
        );
    }
}

#[test]
fn at_the_default_share_a_counter_per_second_refuses_under_one_percent_of_waiters_calls() {
    for (cost, nodes) in
        [(1, 50), (2, 50), (3, 50), (3, 1), (4, 50), (5, 20), (9, 1), (9, 50), (21, 5)]
    {
        let waiters = [(Profile { hold: Hold::Waiter, ..profile(1, &[cost]) }, 600)];
        let released = releases(Limit { share_percent: 80, ..SSM }, &waiters, nodes);
        let mut refused = 0;
        for seed in 0..50 {
            let mut seconds = vec![0u32; 2_000];
            for (time, cost) in on_ticking_nodes(&released, nodes, seed) {
                seconds[time as usize] += cost;
            }
            refused += seconds.iter().map(|calls| calls.saturating_sub(40)).sum::<u32>();
        }
        let ratio = f64::from(refused) / f64::from(50 * 600 * cost);
        println!("cost {cost}, {nodes} nodes: {ratio:.4} refused");
        assert!(ratio < 0.01, "cost {cost}, {nodes} nodes: {ratio}");
    }
}

/// A waiter sees its grant within 0.3 s, and its pod starts on its node's next tick.
fn on_ticking_nodes(released: &[(f64, u32)], nodes: u32, seed: u64) -> Vec<(f64, u32)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let phases: Vec<_> = (0..nodes).map(|_| seconds(rng.u64(0..SECOND))).collect();
    let start = |(&(time, cost), phase): (&(f64, u32), &f64)| {
        let exit = time + seconds(rng.u64(0..SECOND * 3 / 10));
        ((exit - phase).ceil() + phase, cost)
    };
    released.iter().zip(phases.iter().cycle()).map(start).collect()
}
