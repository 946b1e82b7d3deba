//! The rampmeter operator and its command line.
//!
//! [`admission`] holds a new pod, [`pacing`] decides when it goes, and [`service`] connects both
//! to the cluster.

pub mod admission;
pub mod catalog;
pub mod cli;
pub mod clock;
pub mod metrics;
pub mod pacing;
pub mod pod;
pub mod service;
