//! Tests that cannot run here. With `CALIPER_TEST_STRICT` set, as in CI, only the skips that are
//! listed here pass.

use std::env;
use std::io::Write;
use std::path::Path;

use super::{has_pmu, in_guest};

/// A part of a test's name, a part of the reason that it gives, and when CI expects that.
type Expected = (&'static str, &'static str, fn() -> bool);

const EXPECTED: [Expected; 16] = [
    ("perf_collector::", "without eBPF", || true),
    ("::guest::", "a machine of its own", || !in_guest()),
    ("arm64::", "needs arm64", || cfg!(target_arch = "x86_64")),
    ("arm64::", "no pointer authentication", || is_guest("6.1")),
    ("::smoke::", "no v1 hierarchy", || !is_guest("cgroup-v1")),
    ("accuracy::", "steal time", || !in_guest()),
    // A virtual machine may have no PMU, and a PMU may lack some events.
    ("events::hardware::", "cannot sample", || true),
    ("events::hardware::", "has all the events", has_pmu),
    ("usage::", "has hardware counters", has_pmu),
    ("events::search::", "no msr/tsc/", || !has_device("msr")),
    ("events::encodings::", "hybrid", || has_device("cpu_core")),
    ("agent::s3::", "micromamba", lacks_micromamba),
    ("agent::packaging::", "micromamba", lacks_micromamba),
    ("imports::", "micromamba", lacks_micromamba),
    ("names::", "micromamba", lacks_micromamba),
    ("runtimes::", "micromamba", lacks_micromamba),
];

/// Ends the test, and says why it could not run.
macro_rules! skip {
    ($($reason:tt)*) => { return $crate::support::report_skip(&format!($($reason)*)) };
}
pub(crate) use skip;

#[track_caller]
pub fn report_skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let is_expected = EXPECTED
        .iter()
        .any(|(name, why, applies)| test.contains(name) && reason.contains(why) && applies());
    assert!(
        is_expected || env::var_os("CALIPER_TEST_STRICT").is_none(),
        "CI does not expect this test to be skipped: {reason}"
    );
    // Unlike `eprintln!`, this gets past the test runner's capture.
    let line = format!("skipped {test}: {reason}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

fn is_guest(name: &str) -> bool {
    env::var("CALIPER_TEST_GUEST").is_ok_and(|guest| guest == name)
}

fn has_device(pmu: &str) -> bool {
    Path::new("/sys/bus/event_source/devices")
        .join(pmu)
        .exists()
}

fn lacks_micromamba() -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    !env::split_paths(&path).any(|folder| folder.join("micromamba").exists())
}
