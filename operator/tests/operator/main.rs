//! The operator's logic, with no cluster.

mod engine;
mod facts;
mod patch;
mod stored;

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
