//! Builds the JSON Patch. A patch that does not apply rejects the pod, so every operation is
//! written against what the pod is known to have.

use rampmeter_api::fit::items;
use rampmeter_api::marks::{self, Holding};
use rampmeter_host::MILLISECOND;
use serde_json::{Map, Value, json};

use super::shape::{Shape, is_injected, name};
use super::waiter::Waiter;
use crate::pacing::Ticket;

pub(super) struct Patch<'a> {
    pod: &'a Shape<'a>,
    operations: Vec<Value>,
}

impl<'a> Patch<'a> {
    pub fn new(pod: &'a Shape<'a>) -> Self {
        Self { pod, operations: Vec::new() }
    }

    /// The operations that leave the pod with exactly this hold, or with nothing of ours.
    pub fn holding(mut self, ticket: Option<&Ticket>, waiter_image: &str) -> Vec<Value> {
        let (pod, holding) = (self.pod, ticket.map(|ticket| ticket.holding));
        // What is in place stays as it is, with any changes that other webhooks made to it.
        let kept = holding.filter(|_| holding == pod.held_by());
        if kept != Some(Holding::Gate) {
            self.remove_from("schedulingGates", |gate| name(gate) == marks::GATE);
        }
        if kept != Some(Holding::Waiter) {
            self.remove_from("initContainers", is_injected);
            self.remove_from("volumes", |volume| pod.is_our_volume(volume));
        }
        match ticket.filter(|_| kept.is_none()) {
            Some(Ticket { holding: Holding::Gate, .. }) => {
                self.insert("schedulingGates", None, vec![json!({"name": marks::GATE})]);
            }
            Some(Ticket { holding: Holding::Waiter, stamp, .. }) => {
                let (position, caller) = pod.placement(stamp.container.as_deref());
                let waiter = Waiter::for_pod(pod, caller, waiter_image);
                self.insert("initContainers", Some(position), waiter.containers);
                self.insert("volumes", None, waiter.volumes);
            }
            None => {}
        }

        self.set("labels", vec![(marks::HOLD_LABEL, holding.map(|it| it.label().to_owned()))]);
        let stamp = ticket.map(|ticket| json!(ticket.stamp).to_string());
        let is_reinvocation = kept.is_some()
            && pod.annotation(marks::STAMP_ANNOTATION) == stamp.as_deref()
            && pod.annotation(marks::GRANT_ANNOTATION).is_none();
        if !is_reinvocation {
            let deadline = ticket.and_then(|ticket| ticket.deadline);
            let annotations = vec![
                (marks::STAMP_ANNOTATION, stamp),
                (marks::REASON_ANNOTATION, ticket.map(|ticket| ticket.reason.clone())),
                (marks::DEADLINE_ANNOTATION, deadline.map(|it| (it / MILLISECOND).to_string())),
                (marks::GRANT_ANNOTATION, None),
            ];
            self.set("annotations", annotations);
        }
        self.operations
    }

    fn remove_from(&mut self, list: &str, is_ours: impl Fn(&Value) -> bool) {
        let last_first = items(&self.pod.spec[list]).iter().enumerate().rev();
        for (index, _) in last_first.filter(|(_, item)| is_ours(item)) {
            self.operations.push(json!({"op": "remove", "path": format!("/spec/{list}/{index}")}));
        }
    }

    /// Inserts at `position`, or at the end.
    fn insert(&mut self, list: &str, position: Option<usize>, values: Vec<Value>) {
        if !self.pod.spec[list].is_array() {
            return self.add(format!("/spec/{list}"), values.into());
        }
        for (offset, value) in values.into_iter().enumerate() {
            let at = position.map_or("-".to_owned(), |position| (position + offset).to_string());
            self.add(format!("/spec/{list}/{at}"), value);
        }
    }

    /// Sets or removes keys of the labels or the annotations.
    fn set(&mut self, map: &str, entries: Vec<(&str, Option<String>)>) {
        let Some(present) = self.pod.metadata[map].as_object() else {
            let entry =
                |(key, value): (&str, Option<String>)| Some((key.to_owned(), value?.into()));
            let all: Map<_, _> = entries.into_iter().filter_map(entry).collect();
            if !all.is_empty() {
                self.add(format!("/metadata/{map}"), all.into());
            }
            return;
        };
        for (key, value) in entries {
            let path = format!("/metadata/{map}/{}", key.replace('/', "~1"));
            match (value, present.get(key)) {
                (None, Some(_)) => self.operations.push(json!({"op": "remove", "path": path})),
                (Some(new), old) if old.is_none_or(|old| *old != new) => self.add(path, new.into()),
                _ => {}
            }
        }
    }

    fn add(&mut self, path: String, value: Value) {
        self.operations.push(json!({"op": "add", "path": path, "value": value}));
    }
}
