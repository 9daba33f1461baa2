//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run, and write no files.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
