//! The kinds of object that make pods, each reduced to how many it starts and how many at once.

use std::collections::BTreeMap;

use anyhow::Result;
use rampmeter_api::fit::Fit;
use serde::Deserialize;
use serde::de::Error;
use serde_json::Value;

use super::Id;
use super::fields::{is_near, typed};
use super::pod::{Metadata, Reference, Template};
use crate::warnings::{Reason, Warnings};

/// With their API groups.
pub const KINDS: [(&str, &str); 9] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "ReplicaSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("argoproj.io", "Rollout"),
    ("", "ReplicationController"),
    ("", "Pod"),
];
/// A slip in one of these would silently change the prediction.
const DECISIVE_FIELDS: [&str; 7] = [
    "replicas",
    "parallelism",
    "completions",
    "strategy",
    "podManagementPolicy",
    "progressDeadlineSeconds",
    "activeDeadlineSeconds",
];
const DEFAULT_PROGRESS_DEADLINE: u32 = 600;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
struct Spec {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    #[serde(alias = "updateStrategy")]
    strategy: Strategy,
    pod_management_policy: String,
    min_ready_seconds: u32,
    progress_deadline_seconds: Option<u32>,
    active_deadline_seconds: Option<u32>,
    workload_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
struct Strategy {
    r#type: String,
    #[serde(alias = "canary")]
    rolling_update: Option<Rolling>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map")]
struct Rolling {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
}

#[derive(Clone, Copy)]
enum Amount {
    Pods(u32),
    Percent(u32),
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = match Value::deserialize(deserializer)? {
            Value::String(text) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok()).map(Self::Percent)
            }
            other => other.as_u64().and_then(|it| it.try_into().ok()).map(Self::Pods),
        };
        amount.ok_or_else(|| {
            D::Error::custom("expected a number of pods, or a percentage such as 25%")
        })
    }
}

impl Amount {
    fn of(self, pods: u32, round: fn(f64) -> f64) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => round(f64::from(pods) * f64::from(percent) / 100.0) as u32,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Deadline {
    Progress(u32),
    Job(u32),
}

pub struct Workload {
    pub pods: u32,
    pub template: Template,
    pub fit: Fit,
    pub deadline: Option<Deadline>,
    owner: Option<Id>,
    spec: Spec,
}

impl Workload {
    pub fn read(
        id: &Id,
        metadata: Metadata,
        object: &Value,
        subject: &str,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let kind = id.kind.as_str();
        let at = if kind == "CronJob" { "/spec/jobTemplate/spec" } else { "/spec" };
        let spec: Spec = typed(object, at)?;
        for field in
            object.pointer(at).and_then(Value::as_object).into_iter().flat_map(|it| it.keys())
        {
            if let Some(meant) = DECISIVE_FIELDS.iter().find(|known| is_near(field, known)) {
                let message =
                    format!("{subject}: the field {field} is unknown; the nearest is {meant:?}.");
                warnings.add(Reason::UnknownField, message);
            }
        }
        let pod = if kind == "Pod" { String::new() } else { format!("{at}/template") };
        let mut template: Template = match kind {
            "Rollout" if spec.workload_ref.is_some() => Template::default(),
            _ => typed(object, &pod)?,
        };
        let (pods, deadline) = match kind {
            "Job" | "CronJob" => (
                spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX)),
                spec.active_deadline_seconds.map(Deadline::Job),
            ),
            "Deployment" | "Rollout" => (
                spec.replicas.unwrap_or(1),
                Some(Deadline::Progress(
                    spec.progress_deadline_seconds.unwrap_or(DEFAULT_PROGRESS_DEADLINE),
                )),
            ),
            _ => (spec.replicas.unwrap_or(1), None),
        };
        if kind == "Job" {
            let added = ["job-name", "batch.kubernetes.io/job-name"];
            template.metadata.labels.extend(added.map(|key| (key.to_owned(), id.name.clone())));
        }
        let mut fit = Fit::of(object.pointer(&format!("{pod}/spec")).unwrap_or(&Value::Null));
        // A pod with a status was read from a cluster, where the scheduler chose its node.
        fit.can_gate |= kind == "Pod" && object.get("status").is_some();
        let owner = metadata.owner_references.first().map(|owner| owner.beside(id));
        Ok(Self { pods, template, fit, deadline, owner, spec })
    }

    /// How many of its `pods` may be on their way to ready at once.
    pub fn at_once(&self, kind: &str, pods: u32, rolling: bool) -> u32 {
        let Strategy { r#type, rolling_update } = &self.spec.strategy;
        let Rolling { max_surge, max_unavailable } = rolling_update.unwrap_or_default();
        let at_once = match (kind, rolling) {
            ("Deployment", true) if r#type == "Recreate" => pods,
            // A blue-green update starts a whole second set.
            ("Rollout", true) if rolling_update.is_none() => pods,
            ("Deployment" | "Rollout", true) => {
                let surge = max_surge.unwrap_or(Amount::Percent(25)).of(pods, f64::ceil);
                surge.saturating_add(
                    max_unavailable.unwrap_or(Amount::Percent(25)).of(pods, f64::floor),
                )
            }
            ("StatefulSet", true) => max_unavailable.map_or(1, |it| it.of(pods, f64::floor)),
            ("StatefulSet", false) if self.spec.pod_management_policy != "Parallel" => 1,
            _ => pods,
        };
        at_once.max(1).min(pods)
    }

    /// The least time from a pod's start until its controller counts it as available.
    pub fn ready_seconds(&self) -> u32 {
        self.template.spec.probe_seconds().saturating_add(self.spec.min_ready_seconds)
    }
}

/// Counts each pod once, although `kubectl get all` lists it three times. Pods whose owner is
/// absent become one workload in its name.
pub fn without_owned(mut all: BTreeMap<Id, Workload>) -> BTreeMap<Id, Workload> {
    let borrowers: Vec<_> = (all.iter())
        .filter_map(|(id, it)| Some((id.clone(), it.spec.workload_ref.as_ref()?.beside(id))))
        .collect();
    for (id, source) in borrowers {
        if let (Some(source), Some(rollout)) = (all.remove(&source), all.get_mut(&id)) {
            (rollout.template, rollout.fit) = (source.template, source.fit);
        }
    }

    let is_present = |owner: &Id| {
        // A ReplicaSet has its Deployment's name and a hash; a Job, its CronJob's and a time.
        let name = owner.name.rsplit_once('-').map_or("", |(name, _)| name);
        let parents: &[&str] = match owner.kind.as_str() {
            "ReplicaSet" => &["Deployment", "Rollout"],
            "Job" => &["CronJob"],
            _ => &[],
        };
        let parent =
            |kind: &&str| Id { name: name.to_owned(), kind: (*kind).to_owned(), ..owner.clone() };
        all.contains_key(owner) || parents.iter().any(|kind| all.contains_key(&parent(kind)))
    };
    let is_owned: Vec<_> =
        all.values().map(|it| it.owner.as_ref().is_some_and(is_present)).collect();

    let mut kept = BTreeMap::<Id, Workload>::new();
    for ((id, mut workload), _) in all.into_iter().zip(is_owned).filter(|&(_, owned)| !owned) {
        let id = workload.owner.take().filter(|_| id.kind == "Pod").unwrap_or(id);
        kept.entry(id).and_modify(|first| first.pods += 1).or_insert(workload);
    }
    kept
}
