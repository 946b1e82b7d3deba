//! The chart, the operator and the command line on a real control plane, with real or simulated nodes.
//!
//! Scenarios of one group run at the same time, each with a pool, an account and nodes of its own.

mod admission;
mod backoff;
mod chart;
mod edits;
mod explanations;
mod failover;
mod install;
mod messy;
mod offline_tools;
mod real_pods;
mod resources;
mod shutdown;
mod silence;
mod webhook;

use std::process::ExitCode;

use rampmeter_tests::scenario::{self, Scenario};
use rampmeter_tests::team::secs;

macro_rules! together {
    ($group:literal: $($function:path),+ $(,)?) => {
        vec![$(rampmeter_tests::scenario!($function).group($group).time_limit(secs(180))),+]
    };
}

fn main() -> anyhow::Result<ExitCode> {
    let real = |group: Vec<Scenario>| group.into_iter().map(Scenario::needs_kubelet).collect();
    let groups: [Vec<Scenario>; 12] = [
        together!["api":
            resources::rejects_nonsense_and_names_the_field,
            resources::reports_what_only_the_operator_can_know,
            resources::accepts_every_example,
            resources::reports_overlapping_policies,
            admission::accepts_awkward_pods_in_the_same_qos_class,
            admission::passes_pod_security_quotas_and_limit_ranges,
            admission::leaves_exempt_pods_alone,
            admission::a_copy_of_a_held_pod_is_held_once,
            admission::survives_a_later_webhook_that_binds_the_pod_or_adds_a_mesh,
            webhook::refuses_bad_requests_and_goes_on_serving,
            chart::grants_the_least_rights,
            chart::renders_the_same_bytes_and_does_not_drift,
            chart::defaults_to_two_spread_replicas_that_fail_open,
            chart::rejects_unknown_values,
            chart::renders_registry_secrets_and_cert_manager,
        ],
        real(together!["real": real_pods::two_namespaces_share_the_default_pool_under_both_holds]),
        real(together!["waiter":
            real_pods::waiters_with_old_grants_queue_again_after_a_reboot,
            real_pods::jitter_alone_spreads_starts,
            real_pods::a_waiter_says_why_it_waits_and_ends_promptly,
        ]),
        together!["messy":
            messy::a_rollout_that_lands_all_at_once_on_new_nodes,
            messy::image_pulls_overlap_the_wait,
            messy::a_busy_node_that_starts_pods_late_and_together,
            messy::another_owners_gate_that_frees_a_whole_group,
            messy::pods_that_never_start_do_not_stall_the_pool,
            messy::calls_that_come_late_in_a_wide_window,
            messy::secrets_store_pods_behind_cold_nodes,
            backoff::a_crash_loop_is_charged_but_starves_nobody,
            backoff::settles_beside_a_neighbour_and_recovers,
            backoff::failed_mounts_slow_the_bucket,
            silence::the_operator_lists_again_and_still_stops_when_asked,
        ],
        together!["backlog": messy::a_scheduler_that_falls_behind_in_mid_rollout],
        together!["edits":
            edits::edited_and_deleted_resources_leave_the_queue_moving,
            edits::deleted_recreated_and_refused_pods_leave_the_queue_moving,
            edits::max_wait_holds,
            edits::urgent_pods_pass_those_that_came_first,
            edits::a_broken_waiter_image_turns_auto_to_gates,
            edits::a_helm_release_is_paced_from_its_first_pod,
            edits::a_pod_whose_policy_never_comes_starts_anyway,
            explanations::status_describe_and_estimates_tell_the_truth,
            explanations::observe_reports_waits_and_delays_nothing,
            explanations::alerts_and_dashboard_work_on_a_real_prometheus,
            offline_tools::plan_predicts_the_cluster,
            offline_tools::a_policy_drafted_from_a_trail_ends_the_throttling,
        ],
        real(together!["failover": failover::a_rollout_survives_every_failure_in_turn]),
        real(
            together!["rotation": webhook::certificates_rotate_on_the_hosts_network_while_a_component_traps],
        ),
        real(together!["external": webhook::serves_a_certificate_that_something_else_issues]),
        real(
            together!["dead": shutdown::with_the_operator_dead_waiters_free_themselves_and_release_frees_gates],
        ),
        real(
            together!["uninstall": shutdown::uninstall_frees_every_pod_at_pace_and_keeps_policies],
        ),
        together!["crowd": explanations::a_few_pods_pass_two_thousand_at_a_bounded_cost_in_writes],
    ];
    let install =
        rampmeter_tests::scenario!(install::the_packaged_chart_runs_images_pushed_to_a_registry);
    let install = install.needs_kubelet().ignored().time_limit(secs(600));
    scenario::run_with_chart(groups.into_iter().flatten().chain([install]).collect())
}
