//! Adds the counts of threads up by image.

use caliper_common::detail::Count;
use caliper_model::{Counter, ProcessId};
use rustc_hash::FxHashMap;

use crate::event::combine;

#[derive(Default)]
pub struct CountRecorder {
    totals: FxHashMap<ProcessId, Vec<Count>>,
    /// Those that have risen since the last batch.
    changed: FxHashMap<ProcessId, Vec<Count>>,
}

impl CountRecorder {
    /// There is one count for each of the plan's counters.
    pub fn add(&mut self, process: ProcessId, counts: &[Count]) {
        let totals = self.totals.entry(process).or_default();
        totals.resize(counts.len(), Count::default());
        for (total, more) in totals.iter_mut().zip(counts) {
            *total = combine(*total, *more, u64::saturating_add);
        }
        self.changed.insert(process, totals.clone());
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.totals.remove(&process);
    }

    pub fn take_rows(&mut self) -> Vec<Counter> {
        let rows_of = |(process, totals): (ProcessId, Vec<Count>)| {
            (0..)
                .zip(totals)
                .map(move |(event, total)| row(process, event, total))
        };
        self.changed.drain().flat_map(rows_of).collect()
    }
}

/// An event that had to share a hardware counter is scaled up to the whole time.
fn row(process: ProcessId, event: u8, total: Count) -> Counter {
    let (count, running_share) = match total.running_ns {
        running if running >= total.enabled_ns => (total.count, 1.0),
        0 => (0, 0.0),
        running => {
            let share = running as f64 / total.enabled_ns as f64;
            ((total.count as f64 / share).round() as u64, share)
        }
    };
    Counter {
        process,
        event,
        count,
        running_share,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multiplexed_count_is_scaled_and_says_so() {
        let scaled = |count, enabled_ns, running_ns| {
            let row = row(
                1,
                0,
                Count {
                    count,
                    enabled_ns,
                    running_ns,
                },
            );
            (row.count, row.running_share)
        };
        assert_eq!(scaled(u64::MAX, 80, 80), (u64::MAX, 1.0));
        assert_eq!(scaled(1000, 80, 20), (4000, 0.25));
        assert_eq!(scaled(0, 80, 0), (0, 0.0));
    }
}
