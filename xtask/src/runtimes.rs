//! `runtimes`: the tests of language runtimes on a release build, with every version and with real programs.

use crate::arch::Arch;
use crate::binaries::{Binaries, END_TO_END};
use crate::shell::{Result, Run};
use crate::{bench, conda, setup};

/// The start of their names.
pub const TESTS: &str = "runtimes::";

pub fn run(filters: &[&str]) -> Result {
    setup::for_tests()?;
    setup::packages("php-codesniffer python3-django rubocop")?;
    conda::install_runtimes(true)?;
    conda::install_peers()?;
    let mut built = Binaries::build(Arch::X86_64, END_TO_END)?;
    built.caliper = bench::release_binary()?;
    let mut names = built.list(filters)?;
    names.retain(|name| name.starts_with(TESTS));
    if names.is_empty() {
        return Err("no test matches".into());
    }
    let mut tests = built.end_to_end();
    tests.args([
        "--include-ignored",
        "--show-output",
        "--test-threads=1",
        "--exact",
    ]);
    tests
        .env("CALIPER_TEST_ALL_RUNTIMES", "1")
        .args(names)
        .run()
}
