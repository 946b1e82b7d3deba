//! Property tests and worked examples for the core, all in virtual time.

mod aws_examples;
mod backoff;
mod bucket;
mod fairness;
mod feedback;
mod rig;
mod spread;

/// The same cases on every run.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
