//! `soak`: the tests that run for minutes, on a release build.

use crate::arch::Arch;
use crate::binaries::{Binaries, END_TO_END};
use crate::shell::{Result, Run};
use crate::{bench, engines, runtimes, setup};

pub fn run(filters: &[&str]) -> Result {
    setup::for_tests()?;
    let mut built = Binaries::build(Arch::X86_64, END_TO_END)?;
    built.caliper = bench::release_binary()?;
    let options = ["--ignored", "--nocapture", "--test-threads=1"];
    let mut tests = built.end_to_end();
    tests
        .args(options)
        .args(["--skip", engines::TEST, "--skip", runtimes::TESTS]);
    tests.args(filters).run()
}
