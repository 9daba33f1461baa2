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

/// Runs a program that must succeed, and returns its stdout.
#[track_caller]
pub fn output_of(command: &mut std::process::Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
