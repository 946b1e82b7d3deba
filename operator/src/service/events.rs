//! Writes the engine's notes as Kubernetes Events, at a bounded rate.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder};
use tokio::time::{Instant, timeout};

use crate::pacing::{Note, PodRef, Subject};

const WRITE_DEADLINE: Duration = Duration::from_secs(3);
/// Events of each type that may be written in one period. Status and metrics count every pod.
const EVENTS_PER_PERIOD: u32 = 30;
const EVENT_PERIOD: Duration = Duration::from_secs(30);
/// The API server refuses a longer note.
const MAX_EVENT_BYTES: usize = 1_024;

pub struct Events {
    recorder: Recorder,
    /// What Events about the operator itself are attached to.
    operator: ObjectReference,
    period_start: Instant,
    /// Normal Events and warnings in this period.
    written: [u32; 2],
}

impl Events {
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        let operator = ObjectReference {
            api_version: Some("apps/v1".to_owned()),
            kind: Some("Deployment".to_owned()),
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            ..ObjectReference::default()
        };
        let recorder = Recorder::new(client, "rampmeter".into());
        Self { recorder, operator, period_start: Instant::now(), written: [0; 2] }
    }

    pub fn publish(&mut self, Note { subject, is_warning, reason, mut message }: Note) {
        if self.period_start.elapsed() > EVENT_PERIOD {
            (self.period_start, self.written) = (Instant::now(), [0; 2]);
        }
        let count = &mut self.written[usize::from(is_warning)];
        *count += 1;
        let reference = match subject {
            Subject::Operator => self.operator.clone(),
            Subject::Pod(_) if *count > EVENTS_PER_PERIOD => return,
            Subject::Pod(PodRef { namespace, name, uid }) => ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Pod".to_owned()),
                namespace: Some(namespace),
                name: Some(name),
                uid: Some(uid),
                ..ObjectReference::default()
            },
        };
        if is_warning {
            tracing::warn!(
                namespace = reference.namespace,
                name = reference.name,
                reason,
                "{message}"
            );
        }
        message.truncate(message.floor_char_boundary(MAX_EVENT_BYTES));
        let event = Event {
            type_: if is_warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            note: Some(message),
            action: "Pace".to_owned(),
            secondary: None,
        };
        let recorder = self.recorder.clone();
        tokio::spawn(async move {
            if let Ok(Err(error)) =
                timeout(WRITE_DEADLINE, recorder.publish(&event, &reference)).await
            {
                tracing::debug!(%error, "cannot write an Event");
            }
        });
    }
}
