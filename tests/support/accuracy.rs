//! Tests of sampled time against the truth. They are in modules called `accuracy`, which
//! `cargo xtask test` runs one at a time, with nothing else beside them.

use std::panic::{self, AssertUnwindSafe};

use super::{assert_near, skip};

const TOLERANCE: f64 = 0.05;
/// A smaller share of steal time is no excuse for a failure.
const NOTABLE_STEAL: f64 = 0.02;
const ATTEMPTS: usize = 4;

/// Asserts that `found` is within 5% of `truth`.
#[track_caller]
pub fn assert_accurate(what: &str, found: f64, truth: f64) {
    assert_near(what, found, truth, TOLERANCE * truth);
}

/// Runs a test again if it fails while the hypervisor holds up the CPUs. The clock events run on
/// through that steal time, but a thread's own account leaves it out. A machine that loses more
/// than the tolerance in every attempt cannot show accuracy at all.
pub fn retry_if_stolen(test: impl Fn()) {
    let mut least_steal = f64::MAX;
    for attempt in 1..=ATTEMPTS {
        let before = CpuTicks::now();
        let Err(failure) = panic::catch_unwind(AssertUnwindSafe(&test)) else {
            return;
        };
        let steal = CpuTicks::now().steal_share_since(&before);
        println!("attempt {attempt} had {:.1}% of steal time", 100.0 * steal);
        least_steal = least_steal.min(steal);
        if steal < NOTABLE_STEAL || (attempt == ATTEMPTS && least_steal < TOLERANCE) {
            panic::resume_unwind(failure);
        }
    }
    skip!(
        "steal time was at least {:.0}% in each of {ATTEMPTS} attempts",
        100.0 * least_steal
    );
}

/// The totals of all CPUs.
struct CpuTicks {
    busy: f64,
    steal: f64,
}

impl CpuTicks {
    fn now() -> Self {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let mut fields = stat.split_whitespace().skip(1);
        let [user, nice, system, _idle, _iowait, irq, softirq, steal] =
            std::array::from_fn(|_| fields.next().unwrap().parse::<f64>().unwrap());
        Self {
            busy: user + nice + system + irq + softirq + steal,
            steal,
        }
    }

    fn steal_share_since(&self, before: &Self) -> f64 {
        (self.steal - before.steal) / (self.busy - before.busy).max(1.0)
    }
}
