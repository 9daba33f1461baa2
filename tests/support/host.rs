//! Where the tests run, and waiting for things to happen there.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn in_guest() -> bool {
    std::env::var_os("CALIPER_TEST_GUEST").is_some()
}

/// Whether this test is in the module `perf_collector`, whose runs do without eBPF.
pub fn uses_perf_collector() -> bool {
    (std::thread::current().name()).is_some_and(|test| test.starts_with("perf_collector::"))
}

/// Where `cargo xtask setup` puts the tools that are not Debian's.
pub fn tools() -> PathBuf {
    Path::new(&std::env::var_os("HOME").unwrap()).join(".cache/caliper-dev")
}

/// Whether this host can sample cycles.
pub fn has_pmu() -> bool {
    // All else is zero, which means the hardware event `cycles`.
    let mut attributes = perf_event_open_sys::bindings::perf_event_attr::default();
    attributes.size = size_of_val(&attributes) as u32;
    attributes.sample_period = 1_000_000;
    // SAFETY: the attributes are valid, and the descriptor is ours to close.
    unsafe {
        let event = perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, -1, 0);
        event >= 0 && libc::close(event) == 0
    }
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Polls until `condition` holds. The limit is only there to end a test that hangs.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

pub fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(if in_guest() { 600 } else { 150 }) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
