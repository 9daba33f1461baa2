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
mod bounds;
mod build;
mod cgroup;
mod host;
mod nobody;
mod process;
mod scratch;
mod skips;
mod stack;
mod table;
mod words;

pub use accuracy::{assert_accurate, retry_if_stolen};
pub use build::{Build, spinner, workload_source};
pub use cgroup::Cgroup;
pub use nobody::{NOBODY, as_nobody, nobodys_folder};
pub use process::{Guard, Output, is_running, run, tool};
pub use scratch::{Scratch, binary};
pub use skips::report_skip;
pub(crate) use skips::skip;
pub use stack::assert_path;
pub use table::{FAULTS, Row, Table};
pub use words::Word;
pub(crate) use words::args;

/// Ends the test unless it runs in a guest. Build the test's workloads before it.
macro_rules! guest_only {
    () => {
        if !$crate::support::in_guest() {
            $crate::support::skip!("it needs a machine of its own; `cargo xtask vm` runs it");
        }
    };
}

/// Ends the test unless it can keep Caliper and its target on different CPUs.
macro_rules! needs_two_cpus {
    () => {
        if std::thread::available_parallelism().unwrap().get() < 2 {
            $crate::support::skip!("it needs two CPUs");
        }
    };
}

/// Ends a test that runs under both collectors, if it cannot hold for the one without eBPF.
macro_rules! needs_ebpf {
    ($why:literal) => {
        if $crate::support::uses_perf_collector() {
            $crate::support::skip!("without eBPF, {}", $why);
        }
    };
}
pub use bounds::{assert_near, assert_within};
pub(crate) use guest_only;
pub use host::{
    has_pmu, holds_in_time, in_guest, repository, tools, uses_perf_collector, wait_until,
};
pub(crate) use needs_ebpf;
pub(crate) use needs_two_cpus;
