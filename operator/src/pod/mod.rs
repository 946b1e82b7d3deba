//! Pods as the operator reads them: a slim view of the object, and the facts drawn from it.

mod facts;
mod view;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use facts::{Facts, Stage};
pub use view::PodView;

/// A number that stands for a UID or a name inside the wasm core.
pub fn id_of(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}
