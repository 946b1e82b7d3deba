//! What one policy means for one workload.

use rampmeter_api::marks::POLICY_LABEL;
use rampmeter_api::{Hold, Matcher, Mode, ThrottlePolicy, fit};

use super::{Herd, NamedPool};
use crate::args::Rollout;
use crate::input::{Id, Manifests, Workload};
use crate::warnings::{Reason, Warnings, hint};

pub struct Policy<'a> {
    pub id: &'a Id,
    pub object: &'a ThrottlePolicy,
    pub matcher: Matcher,
    pub pool: usize,
}

/// The policies that select a workload's pods or that they name, the winner first.
pub fn selecting<'a>(
    id: &Id,
    workload: &Workload,
    nearby: &'a [Policy<'a>],
    warnings: &mut Warnings,
) -> Vec<&'a Policy<'a>> {
    let labels = &workload.template.metadata.labels;
    let named = labels.get(POLICY_LABEL);
    if let Some(name) = named.filter(|&name| nearby.iter().all(|it| &it.id.name != name)) {
        let hint = hint(name, nearby.iter().map(|it| it.id.name.as_str()));
        let message = format!(
            "{id} names the policy {name:?}, which these manifests do not have in its namespace{hint}."
        );
        warnings.add(Reason::UnknownPolicy, message);
    }
    let mut selecting: Vec<_> = nearby.iter().filter(|it| it.matcher.matches(labels)).collect();
    selecting.sort_by_key(|policy| policy.object.rank());
    if selecting.len() > 1 {
        let names: Vec<_> = selecting.iter().map(|it| it.id.name.as_str()).collect();
        let message = format!(
            "Several policies select {id}: {}. Only {} applies.",
            names.join(", "),
            names[0]
        );
        warnings.add(Reason::Conflict, message);
    }
    selecting
}

impl Policy<'_> {
    /// Warns of what is wrong with it whichever pods it selects.
    pub fn review(&self, pool: &NamedPool, manifests: &Manifests, warnings: &mut Warnings) {
        let (id, spec) = (self.id, &self.object.spec);
        let cost = pool.pool.cost(spec.calls());
        for unknown in cost.unknown {
            warnings
                .add(Reason::UnknownAction, format!("{id}: {unknown}. Those calls are not paced."));
        }
        for (bucket, tokens) in cost.tokens {
            let bucket = &pool.pool.buckets[bucket];
            let (name, ours, whole) =
                (&bucket.name, bucket.limit.shared_burst(), bucket.limit.burst);
            if tokens > ours {
                let risk = if tokens > whole { ", and can be throttled even so" } else { "" };
                let message = format!(
                    "{id}: one pod makes {tokens} calls, more than the burst of {ours} that the \
                     pool has in {name}. Each pod has to start alone{risk}."
                );
                warnings.add(Reason::CostExceedsBurst, message);
            }
        }
        if spec.startup_calls.is_empty() && spec.jitter_seconds == 0 {
            let message = format!(
                "{id} has neither startupCalls nor jitterSeconds, so a cluster refuses it."
            );
            warnings.add(Reason::NothingDeclared, message);
        }
        if spec.mode == Mode::Observe {
            let message =
                format!("{id} only observes. The paced figures are what mode: Enforce would give.");
            warnings.add(Reason::ObserveMode, message);
        }
        let mut labels = manifests.namespaces.get(&id.namespace).cloned().unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".to_owned(), id.namespace.clone());
        let selector = manifests.pools.get(&pool.name).map(|it| &it.spec.namespace_selector);
        if selector.is_some_and(|selector| !Matcher::new(selector).matches(&labels)) {
            let message = format!(
                "{id} may not use QuotaPool {}: its namespaceSelector does not select the namespace \
                 as these manifests label it. The paced figures assume that it may.",
                pool.name
            );
            warnings.add(Reason::PoolForbidden, message);
        }
    }

    pub fn selects_nothing(&self, manifests: &Manifests) -> String {
        let mut workloads = manifests.workloads.iter();
        let cause =
            match workloads.find(|(_, it)| self.matcher.matches(&it.template.metadata.labels)) {
                Some((other, _)) => format!(
                    " It would match {other} if they shared a namespace; -n sets a missing one."
                ),
                None if !self.matcher.is_valid() => " It is not a valid label selector.".to_owned(),
                None => String::new(),
            };
        format!("The selector of {} matches nothing in these manifests.{cause}", self.id)
    }

    /// None if the workload's pods are never held.
    pub fn herd(
        &self,
        id: &Id,
        workload: &Workload,
        manifests: &Manifests,
        rollout: &Rollout,
        warnings: &mut Warnings,
    ) -> Option<Herd> {
        if let Some(cause) = exemption(id, workload) {
            warnings.add(
                Reason::Exempt,
                format!("{id} is never paced, as {cause}. Its calls are left out."),
            );
            return None;
        }
        self.review_with(id, workload, warnings);

        let (pod, spec) = (&workload.template.spec, self.object.spec.clone());
        let floor = manifests.floors.get(id).copied().unwrap_or(0);
        let pods = rollout.replicas.unwrap_or(workload.pods.max(floor));
        Some(Herd {
            id: id.clone(),
            policy: self.id.name.clone(),
            holding: workload.fit.choose(spec.hold, spec.jitter_seconds > 0),
            spec,
            pool: self.pool,
            pods,
            at_once: workload.at_once(&id.kind, pods, rollout.rolling),
            ready_seconds: workload.ready_seconds(),
            priority: pod
                .priority
                .or(manifests.priorities.get(&pod.priority_class_name).copied())
                .unwrap_or(0),
            deadline: workload.deadline,
        })
    }

    fn review_with(&self, id: &Id, workload: &Workload, warnings: &mut Warnings) {
        let (policy, spec, pod) = (self.id, &self.object.spec, &workload.template.spec);
        if spec.hold == Hold::InitContainer && workload.fit.mounts_secrets {
            let message = format!(
                "{id} mounts a Secrets Store CSI volume, which is fetched before any init container \
                 runs. So hold: InitContainer in {policy} does not pace those calls: use Auto or SchedulingGate."
            );
            warnings.add(Reason::UnpacedVolume, message);
        }
        if let Some(name) =
            spec.container.as_deref().filter(|&name| pod.container_names().all(|it| it != name))
        {
            let message = format!(
                "{policy}: {id} has no container {name:?}{}.",
                hint(name, pod.container_names())
            );
            warnings.add(Reason::UnknownContainer, message);
        }
        // A policy with a UID was read from a cluster, so it is there before the pods.
        if self.object.metadata.uid.is_none()
            && !workload.template.metadata.labels.contains_key(POLICY_LABEL)
        {
            let message = format!(
                "{id} comes with its policy, but its pods lack the label {POLICY_LABEL}: {}. Helm \
                 creates the policy last, so on a first install they would start unpaced.",
                policy.name
            );
            warnings.add(Reason::MissingPolicyLabel, message);
        }
    }
}

fn exemption(id: &Id, workload: &Workload) -> Option<&'static str> {
    let annotation = |key: &str| Some(workload.template.metadata.annotations.get(key)?.as_str());
    let suits_none = !workload.fit.can_gate && !workload.fit.can_wait;
    fit::exemption(&id.namespace, [id.kind.as_str()].into_iter(), annotation)
        .or(suits_none.then_some("no hold suits a Windows pod that names its node"))
}
