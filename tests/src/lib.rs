//! What rampmeter is tested against: a stand-in for AWS, a throw-away cluster and simulated nodes.

pub mod aws;
pub mod bench;
pub mod cluster;
pub mod envoy;
mod eventually;
pub mod nodes;
pub mod scenario;
pub mod team;
pub mod tls;
pub mod webhook;
pub mod workload;

use std::path::Path;

pub use eventually::eventually;

/// The root of the repository.
pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}
