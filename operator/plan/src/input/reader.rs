//! Sorts documents into the objects that bear on a rollout, and warns of likely slips among the rest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rampmeter_report::counted;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{self, POLICY_SCHEMA, POOL_SCHEMA, checked, typed};
use super::pod::{Metadata, Reference};
use super::{Id, Manifests, Workload, documents, workload};
use crate::warnings::{Reason, Warnings, hint};

const OUR_GROUP: &str = "rampmeter.dev";
const OUR_KINDS: [&str; 2] = ["ThrottlePolicy", "QuotaPool"];

impl Manifests {
    pub fn read(paths: &[PathBuf], namespace: &str, warnings: &mut Warnings) -> Result<Self> {
        let mut reader = Reader {
            manifests: Self::default(),
            namespace,
            warnings,
            places: BTreeMap::new(),
            objects: 0,
            strays: Vec::new(),
        };
        for path in paths {
            let before = reader.objects;
            documents::files(path)?.iter().try_for_each(|file| reader.file(file))?;
            // A failed `helm template` leaves an empty pipe, which must not pass a CI job.
            ensure!(reader.objects > before, "{}: there is no Kubernetes object in it", name(path));
        }
        let Reader { mut manifests, strays, .. } = reader;
        if let Some(first) = strays.first() {
            let strays = counted(strays.len() as u64, "document");
            warnings.add(
                Reason::NotAManifest,
                format!("Left out {strays} with no kind, such as {first}."),
            );
        }
        manifests.workloads = workload::without_owned(manifests.workloads);
        Ok(manifests)
    }
}

fn name(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        documents::STANDARD_INPUT => "standard input".to_owned(),
        path => path.to_owned(),
    }
}

struct Reader<'a> {
    manifests: Manifests,
    namespace: &'a str,
    warnings: &'a mut Warnings,
    places: BTreeMap<Id, String>,
    /// Of any kind.
    objects: usize,
    /// The places of documents that are not objects.
    strays: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Autoscaler {
    scale_target_ref: Reference,
    min_replicas: Option<u32>,
}

impl Reader<'_> {
    fn file(&mut self, path: &Path) -> Result<()> {
        let name = name(path);
        for document in documents::read(path, &name, self.warnings).context(name.clone())? {
            self.document(document.value, &format!("{name}:{}", document.line))?;
        }
        Ok(())
    }

    fn document(&mut self, mut value: Value, place: &str) -> Result<()> {
        let kind = value["kind"].as_str().unwrap_or_default().to_owned();
        let version = value["apiVersion"].as_str().unwrap_or_default().to_owned();
        let item_kind = kind.strip_suffix("List");
        // As for kubectl, anything with items is a list.
        if value["items"].is_array() {
            self.objects += 1;
            value = value["items"].take();
        }
        match value {
            Value::Array(items) => {
                items.into_iter().enumerate().try_for_each(|(index, mut item)| {
                    // The API server leaves these out of the items of a typed list.
                    if let (Some(kind), Some(item)) = (item_kind, item.as_object_mut()) {
                        item.entry("kind").or_insert(kind.into());
                        item.entry("apiVersion").or_insert(version.as_str().into());
                    }
                    self.document(item, &format!("{place}, item {}", index + 1))
                })
            }
            _ if kind.is_empty()
                && (value["metadata"].is_object() && value["spec"].is_object()) =>
            {
                bail!("{place}: the object has no kind")
            }
            _ if kind.is_empty() => {
                self.strays.push(place.to_owned());
                Ok(())
            }
            _ => {
                self.objects += 1;
                self.object(&version, &kind, value, place).with_context(|| place.to_owned())
            }
        }
    }

    fn object(&mut self, version: &str, kind: &str, mut value: Value, place: &str) -> Result<()> {
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        let is_ours = group == OUR_GROUP && OUR_KINDS.contains(&kind);
        let is_context = matches!(
            (group, kind),
            ("", "Namespace")
                | ("scheduling.k8s.io", "PriorityClass")
                | ("autoscaling", "HorizontalPodAutoscaler")
        );
        if !is_ours && !is_context && !workload::KINDS.contains(&(group, kind)) {
            self.unrelated(version, group, kind, place);
            return Ok(());
        }

        let calls = value["spec"]["startupCalls"].as_object().into_iter().flatten();
        for (action, _) in calls.filter(|(_, count)| count.is_null()) {
            let message = format!("{place}: {action} has no count, so those calls are not paced.");
            self.warnings.add(Reason::NothingDeclared, message);
        }
        fields::drop_nulls(&mut value);
        let metadata: Metadata = typed(&value, "/metadata")?;
        let id = self.identify(kind, &metadata, place)?;
        self.keep(&id, metadata, value, &format!("{place}: {id}")).with_context(|| id.to_string())
    }

    fn keep(&mut self, id: &Id, metadata: Metadata, mut value: Value, subject: &str) -> Result<()> {
        let Self { manifests, warnings, .. } = self;
        let name = id.name.clone();
        match id.kind.as_str() {
            "ThrottlePolicy" => {
                value["metadata"]["name"] = name.into();
                let policy = checked(value, &POLICY_SCHEMA, subject, warnings)?;
                manifests.policies.insert(id.clone(), policy);
            }
            "QuotaPool" => {
                manifests.pools.insert(name, checked(value, &POOL_SCHEMA, subject, warnings)?);
            }
            "Namespace" => {
                manifests.namespaces.insert(name, metadata.labels);
            }
            "PriorityClass" => {
                manifests.priorities.insert(name, typed(&value, "/value")?);
            }
            "HorizontalPodAutoscaler" => {
                let Autoscaler { scale_target_ref, min_replicas } = typed(&value, "/spec")?;
                manifests.floors.insert(scale_target_ref.beside(id), min_replicas.unwrap_or(1));
            }
            _ => {
                let workload = Workload::read(id, metadata, &value, subject, warnings)?;
                manifests.workloads.insert(id.clone(), workload);
            }
        }
        Ok(())
    }

    fn identify(&mut self, kind: &str, metadata: &Metadata, place: &str) -> Result<Id> {
        let name = match (&metadata.name, &metadata.generate_name) {
            (Some(name), _) => name.clone(),
            (None, Some(prefix)) => format!("{prefix}{}", self.objects),
            (None, None) => bail!("the {kind} has no metadata.name"),
        };
        let namespace = match kind {
            "QuotaPool" | "Namespace" | "PriorityClass" => "",
            _ if metadata.namespace.is_empty() => self.namespace,
            _ => &metadata.namespace,
        };
        let id = Id { namespace: namespace.to_owned(), name, kind: kind.to_owned() };
        if let Some(earlier) = self.places.insert(id.clone(), place.to_owned()) {
            let message = format!("{place}: {id} replaces the one at {earlier}.");
            self.warnings.add(Reason::DuplicateObject, message);
        }
        Ok(id)
    }

    /// Most other kinds are simply not our business, but some are slips of the pen.
    fn unrelated(&mut self, version: &str, group: &str, kind: &str, place: &str) {
        let known = OUR_KINDS.map(|kind| (OUR_GROUP, kind)).into_iter().chain(workload::KINDS);
        let is_slip = |&(known_group, known_kind): &(&str, &str)| match known_group == group {
            true => group == OUR_GROUP || fields::is_near(kind, known_kind),
            false => known_kind == kind && (group.is_empty() || known_group == OUR_GROUP),
        };
        let meant: Vec<_> = known.filter(is_slip).collect();
        let Some(&(meant_group, _)) = meant.first() else { return };
        let advice = match meant_group == group {
            true => hint(kind, meant.iter().map(|&(_, kind)| kind)),
            false => format!("; its group should be {meant_group:?}"),
        };
        let message =
            format!("{place}: left out the unknown kind {kind:?} of {version:?}{advice}.");
        self.warnings.add(Reason::UnknownKind, message);
    }
}
