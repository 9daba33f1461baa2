//! What the end-to-end tests share.
//!
//! ```text
//! let spinner = Build::c("spinner.c").flag("-O0").path();
//! let scratch = Scratch::new();
//! scratch.ok(args!["fprof", "-s", FAULTS, spinner, 200]);
//! scratch.table("samples").assert_faults("spin", 200);
//! ```
//!
//! A test's module says where it runs. Those in a module called `smoke` run on the host and in
//! every guest. Those in a module called `guest` change the machine, and call [`guest_only!`].
//! Those in a module called `accuracy` run alone.
//! A guest has BusyBox and no compilers: it gets the workloads that the same tests built on the host.

mod accuracy;
mod build;
mod cgroup;
mod process;
mod scratch;
mod skips;
mod stack;
mod table;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use accuracy::{assert_accurate, retry_if_stolen};
pub use build::{Build, spinner, workload_source};
pub use cgroup::Cgroup;
pub use process::{Guard, Output, is_running, run, tool};
pub use scratch::{Scratch, binary};
pub use skips::report_skip;
pub(crate) use skips::skip;
pub use stack::assert_path;
pub use table::{FAULTS, Row, Table};

/// Anything that can be a word of a command line.
pub trait Word {
    fn word(&self) -> OsString;
}

macro_rules! words_from {
    ($convert:expr, $($kind:ty),*) => {$(
        impl Word for $kind {
            fn word(&self) -> OsString {
                $convert(self).into()
            }
        }
    )*};
}
words_from!(ToString::to_string, str, String, i32, u32, u64, usize, f64);
words_from!(ToOwned::to_owned, Path, PathBuf, OsString, std::ffi::OsStr);

impl<T: Word + ?Sized> Word for &T {
    fn word(&self) -> OsString {
        (**self).word()
    }
}

/// A command line out of strings, paths and numbers, which it only borrows.
macro_rules! args {
    ($($word:expr),* $(,)?) => { vec![$($crate::support::Word::word(&$word)),*] };
}
pub(crate) use args;

/// Ends the test unless it runs in a guest. Build the test's workloads before it.
macro_rules! guest_only {
    () => {
        if !$crate::support::in_guest() {
            $crate::support::skip!("it needs a machine of its own; `cargo xtask vm` runs it");
        }
    };
}
pub(crate) use guest_only;

pub fn in_guest() -> bool {
    std::env::var_os("CALIPER_TEST_GUEST").is_some()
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

#[track_caller]
pub fn assert_near(what: &str, found: f64, expected: f64, tolerance: f64) {
    assert_within(what, found, expected - tolerance..=expected + tolerance);
}

#[track_caller]
pub fn assert_within(what: &str, found: f64, range: RangeInclusive<f64>) {
    // `--nocapture` shows how near it was.
    println!("{}: {what} is {found}, for {range:?}", Location::caller());
    assert!(range.contains(&found), "{what} is {found}, not {range:?}");
}
