//! Things in the manifests, or in the prediction, that their owner would want to change.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    NotAManifest,
    DuplicateKey,
    DuplicateObject,
    UnknownKind,
    UnknownField,
    UnknownAction,
    UnknownContainer,
    UnknownPolicy,
    InvalidPool,
    PoolNotFound,
    PoolForbidden,
    NoPolicy,
    NothingSelected,
    NothingDeclared,
    Conflict,
    Exempt,
    ObserveMode,
    MissingPolicyLabel,
    UnpacedVolume,
    CostExceedsBurst,
    MaxWait,
    ProgressDeadline,
    JobDeadline,
    HelmTimeout,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Warnings(pub Vec<Warning>);

impl Warnings {
    pub fn add(&mut self, reason: Reason, message: String) {
        self.0.push(Warning { reason, message });
    }
}

/// The end of a sentence that suggests one of `known` for `name`, if there is any.
pub fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = rampmeter_quota::nearest(name, known);
    nearest.map(|it| format!("; the nearest is {it:?}")).unwrap_or_default()
}
