//! `test`: all tests, in an order that keeps the CPUs busy and leaves the tests of accuracy alone.

use crate::arch::Arch;
use crate::binaries::{ALL_TESTS, Binaries, as_root, is_in};
use crate::failures::run_binary;
use crate::shell::{Result, at_once, timed};
use crate::{setup, vm};

pub fn run(args: &[&str]) -> Result {
    let (with_guests, filters) = match args {
        ["--host", filters @ ..] => (false, filters),
        filters => (true, filters),
    };
    if let Some(option) = filters.iter().find(|word| word.starts_with('-')) {
        return Err(format!("wrong use of `{option}`; see `cargo xtask help`").into());
    }
    setup::for_tests()?;
    let built = Binaries::build(Arch::X86_64, ALL_TESTS)?;
    let (for_guests, for_host): (Vec<_>, Vec<_>) = (built.list(filters)?.into_iter())
        .partition(|test| with_guests && vm::is_marked(Arch::X86_64, test));
    let (alone, together): (Vec<_>, Vec<_>) =
        (for_host.into_iter()).partition(|test| is_in("accuracy", test));

    // With no names, the binary would run every test.
    let end_to_end = |tests: &[String], options: &[&str]| {
        if tests.is_empty() {
            return Ok(());
        }
        run_binary(built.end_to_end().args(options).arg("--exact").args(tests))
    };
    let unit_tests = || {
        let results = built.unit.iter().map(|tests| {
            let mut run = as_root(&tests.binary);
            run_binary(run.current_dir(&tests.package).args(filters))
        });
        results.fold(Ok(()), Result::and)
    };
    let on_host = || {
        let unit = timed("unit tests", unit_tests);
        unit.and(timed("end-to-end tests", || end_to_end(&together, &[])))
    };
    let in_guests = || timed("guests", || vm::run_tests(&built, &for_guests));
    let results = [
        timed("the guests' tests on the host", || {
            vm::run_on_host(&built, Arch::X86_64, &for_guests)
                .map_or(Ok(()), |mut run| run_binary(&mut run))
        }),
        at_once(&[&on_host, &in_guests]),
        timed("tests of accuracy", || {
            end_to_end(&alone, &["--test-threads=1"])
        }),
    ];
    results.into_iter().collect()
}
