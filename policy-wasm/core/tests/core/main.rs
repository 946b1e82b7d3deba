//! Property tests and worked examples for the core, all in virtual time.

mod aws_examples;
mod backoff;
mod bucket;
mod fairness;
mod feedback;
mod rig;
mod spread;
