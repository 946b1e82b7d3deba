//! Marks and holds a new pod, as a JSON Patch. It spends no tokens and rejects nothing.

mod patch;
mod shape;
mod waiter;

use serde_json::Value;

use self::patch::Patch;
use self::shape::Shape;
use crate::pacing::{Applicant, Ticket};

/// What admission needs to know about this installation.
#[derive(Clone, Debug)]
pub struct Settings {
    pub own_namespace: String,
    pub waiter_image: String,
}

/// The JSON Patch operations for a pod that is being created. `decide` says how to hold it, if at
/// all. Whatever of ours the pod already has is kept where it fits, and removed where not.
pub fn mutate(
    settings: &Settings,
    namespace: &str,
    pod: &Value,
    decide: impl FnOnce(&Applicant) -> Option<Ticket>,
) -> Vec<Value> {
    let Some(shape) = Shape::of(pod) else { return Vec::new() };
    let exempt = shape.is_exempt(namespace)
        || !shape.has_room_for_marks()
        || namespace == settings.own_namespace;
    let ticket = (!exempt).then(|| decide(&shape.applicant(namespace))).flatten();
    Patch::new(&shape).holding(ticket.as_ref(), &settings.waiter_image)
}
