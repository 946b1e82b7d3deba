//! One team's corner of the cluster: a namespace, a pool and an AWS account that no other uses.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::TypeMeta;
use kube::{Api, ResourceExt};
use rampmeter_api::{ThrottlePolicy, ThrottlePolicyStatus, marks};
use serde_json::{Value, json};

use crate::aws::{Quotas, StandIn, Summary};
use crate::cluster::Cluster;
use crate::eventually;
use crate::nodes::{self, Nodes};
use crate::workload::Workload;

pub const SSM: &str = "ssm:GetParametersByPath";
pub const RDS: &str = "rds:DescribeDBClusters";

pub type Calls<'a> = &'a [(&'a str, u32)];

pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct Team<'a> {
    pub cluster: &'a Cluster,
    /// Also the name of its pool, and of its group of simulated nodes.
    pub namespace: String,
    pub aws: StandIn,
}

impl<'a> Team<'a> {
    /// With AWS's default quotas, and a pool with default settings.
    pub async fn new(cluster: &'a Cluster) -> Result<Self> {
        Self::with_pool(cluster, Quotas::standard(), json!({})).await
    }

    pub async fn with_pool(cluster: &'a Cluster, quotas: Quotas, spec: Value) -> Result<Self> {
        let team = Self {
            cluster,
            namespace: cluster.namespace("team").await?,
            aws: cluster.aws(quotas)?,
        };
        team.set_pool(spec).await?;
        Ok(team)
    }

    pub async fn set_pool(&self, spec: Value) -> Result<()> {
        self.apply(&resource("QuotaPool", json!({"name": self.namespace}), spec)).await
    }

    /// A policy for the pods with the label `app: <name>`. `more` adds to its spec.
    pub fn policy_manifest(&self, name: &str, calls: Calls, more: Value) -> Value {
        let calls: serde_json::Map<_, _> =
            calls.iter().map(|&(it, count)| (it.to_owned(), count.into())).collect();
        let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "startupCalls": calls, "pool": self.namespace});
        json_patch::merge(&mut spec, &more);
        resource("ThrottlePolicy", json!({"name": name, "namespace": self.namespace}), spec)
    }

    /// Applies that policy, waits until the operator has seen it, and returns pods that match it.
    pub async fn policy(&self, name: &str, calls: Calls<'_>, more: Value) -> Result<Workload> {
        self.apply(&self.policy_manifest(name, calls, more)).await?;
        self.until_status(name, "a status", |status| status.observed_generation.is_some()).await?;
        Ok(self.workload(name, calls))
    }

    /// Like [`Team::policy`], with the pods on the team's simulated nodes.
    pub async fn simulated(&self, name: &str, calls: Calls<'_>, more: Value) -> Result<Workload> {
        Ok(self.place(self.policy(name, calls, more).await?))
    }

    pub fn workload(&self, name: &str, calls: Calls) -> Workload {
        Workload::new(&self.namespace, name).calls(&self.aws, calls)
    }

    pub fn place(&self, workload: Workload) -> Workload {
        let mut workload = workload.on_simulated_nodes();
        workload.template["spec"]["nodeSelector"][nodes::GROUP] = self.namespace.as_str().into();
        workload
    }

    pub async fn nodes(&self, options: nodes::Options) -> Result<Nodes> {
        Nodes::start(self.cluster, &self.aws, options.only_for(&self.namespace)).await
    }

    /// A server-side apply, which costs the small test machine far less than kubectl does.
    pub async fn apply(&self, manifest: &Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(manifest.clone())?;
        let types: &TypeMeta = object.types.as_ref().context("a manifest needs a kind")?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types)?);
        let api: Api<DynamicObject> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(self.cluster.client(), &namespace, &resource),
            None => Api::all_with(self.cluster.client(), &resource),
        };
        let params = PatchParams::apply("tests").force().validation_strict();
        api.patch(&object.name_any(), &params, &Patch::Apply(manifest)).await?;
        Ok(())
    }

    /// kubectl in the team's namespace. Arguments are separated by spaces.
    pub async fn kubectl(&self, args: &str) -> Result<String> {
        let args: Vec<_> = ["-n", &self.namespace].into_iter().chain(args.split(' ')).collect();
        self.cluster.kubectl(&args).await
    }

    pub async fn status(&self, policy: &str) -> Result<ThrottlePolicyStatus> {
        let policies = Api::<ThrottlePolicy>::namespaced(self.cluster.client(), &self.namespace);
        Ok(policies.get(policy).await?.status.unwrap_or_default())
    }

    pub async fn until_status(
        &self,
        policy: &str,
        what: &str,
        holds: impl Fn(&ThrottlePolicyStatus) -> bool,
    ) -> Result<ThrottlePolicyStatus> {
        eventually(secs(60), &format!("{what} on {policy}"), async || {
            let status = self.status(policy).await?;
            ensure!(holds(&status), "its status is {status:?}");
            Ok(status)
        })
        .await
    }

    /// Waits for a condition of this type and status, and returns its message.
    pub async fn until_condition(&self, policy: &str, type_: &str, value: &str) -> Result<String> {
        let find = |status: &ThrottlePolicyStatus| {
            let mut conditions = status.conditions.iter();
            conditions
                .find(|it| it.type_ == type_ && it.status == value)
                .map(|it| it.message.clone())
        };
        let status = self.until_status(policy, type_, |status| find(status).is_some()).await?;
        Ok(find(&status).unwrap_or_default())
    }

    /// The figures of the calls by pods whose name starts with `prefix`.
    pub fn calls_by(&self, prefix: &str) -> Summary {
        self.aws.summary_of(|call| call.caller.starts_with(prefix))
    }

    pub async fn until_calls_by(
        &self,
        prefix: &str,
        count: usize,
        limit: Duration,
    ) -> Result<Summary> {
        eventually(limit, &format!("{count} calls by {prefix}*"), async || {
            let summary = self.calls_by(prefix);
            ensure!(summary.calls >= count, "so far {summary}");
            Ok(summary)
        })
        .await
    }

    /// Waits for this many calls, and fails if any so far was throttled.
    pub async fn until_unthrottled(&self, count: usize, limit: Duration) -> Result<Summary> {
        let summary = self.until_calls_by("", count, limit).await?;
        ensure!(summary.throttled == 0, "{summary}: {:?}", summary.per_second);
        Ok(summary)
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        self.cluster.pods(&self.namespace).await
    }

    /// How many of its pods were given this hold.
    pub async fn held_by(&self, holding: marks::Holding) -> Result<usize> {
        let has = |pod: &&Pod| {
            pod.labels().get(marks::HOLD_LABEL).is_some_and(|it| it == holding.label())
        };
        Ok(self.pods().await?.iter().filter(has).count())
    }

    /// Waits for an Event with this reason, and returns its message.
    pub async fn until_event(&self, reason: &str) -> Result<String> {
        until_event(self.cluster, &self.namespace, reason, "").await
    }
}

/// Waits for an Event with this reason whose message has `text`, and returns that message.
pub async fn until_event(
    cluster: &Cluster,
    namespace: &str,
    reason: &str,
    text: &str,
) -> Result<String> {
    let events = Api::<Event>::namespaced(cluster.client(), namespace);
    let params = kube::api::ListParams::default().fields(&format!("reason={reason}"));
    eventually(secs(45), &format!("a {reason} Event"), async || {
        let mut messages = events.list(&params).await?.into_iter().filter_map(|it| it.message);
        messages.find(|message| message.contains(text)).context("there is none")
    })
    .await
}

fn resource(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "rampmeter.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}
