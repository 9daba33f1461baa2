//! arm64: its files and databases on any host, and its stacks and counters on a machine of its own.
//! `cargo xtask vm --arch arm64` provides one, with an emulated PMU.

mod counts;
mod files;
mod stacks;

/// Ends the test unless it runs on arm64 with a PMU. Build the test's workloads before it.
macro_rules! arm64_only {
    () => {
        if !cfg!(target_arch = "aarch64") {
            $crate::support::skip!("it needs arm64; `cargo xtask vm --arch arm64` runs it");
        }
        assert!($crate::support::has_pmu(), "this machine has no PMU");
    };
}
use arm64_only;
