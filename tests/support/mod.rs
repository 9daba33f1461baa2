//! What the end-to-end tests share.
//!
//! ```text
//! let spinner = Build::c("spinner.c").flag("-O0").path();
//! let scratch = Scratch::new();
//! scratch.ok(args!["fprof", spinner, 200]);
//! let samples = scratch.table("samples");
//! assert!(samples.share(|row| row.text("function") == "spin") > 0.9);
//! ```
//!
//! A test's module says where it runs. Those in a module called `smoke` run on the host and in
//! every guest. Those in a module called `guest` change the machine, and call [`guest_only!`].
//! A guest has BusyBox and no compilers: it gets the workloads that the same tests built on the host.

mod build;
mod cgroup;
mod process;
mod scratch;
mod stack;
mod table;

use std::ffi::OsString;
use std::io::Write;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use build::{Build, spinner, workload_source};
pub use cgroup::Cgroup;
pub use process::{Guard, Output, is_running, run, tool};
pub use scratch::{Scratch, binary};
pub use stack::assert_path;
pub use table::{Row, Table};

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

/// Ends the test, and says why it could not run.
macro_rules! skip {
    ($($reason:tt)*) => { return $crate::support::say_skipped(&format!($($reason)*)) };
}
pub(crate) use skip;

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

/// The time, over all CPUs, that interrupts and the hypervisor take. The clock events run on
/// through it, but a thread's own account leaves it out.
pub struct Withheld {
    before_ms: f64,
}

impl Withheld {
    pub fn from_now() -> Self {
        let before_ms = Self { before_ms: 0.0 }.ms();
        Self { before_ms }
    }

    pub fn ms(&self) -> f64 {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks = stat.split_whitespace().skip(6).take(3);
        let ticks: f64 = ticks.map(|it| it.parse::<f64>().unwrap()).sum();
        ticks * 10.0 - self.before_ms
    }
}

pub fn say_skipped(reason: &str) {
    let line = format!(
        "skipped {}: {reason}\n",
        std::thread::current().name().unwrap_or("a test")
    );
    // Unlike `eprintln!`, this gets past the test runner's capture.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Where `cargo xtask setup` puts the tools that are not Debian's.
pub fn tools() -> PathBuf {
    Path::new(&std::env::var_os("HOME").unwrap()).join(".cache/caliper-dev")
}

/// Whether this host has hardware counters.
pub fn has_pmu() -> bool {
    caliper_plan::Machine::this().has_pmu()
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
