//! Turns the kernel's sums of waits for a CPU into a bounded number of rows, with the same totals.

use std::cmp::Reverse;

use caliper_base::text;
use caliper_common::run_queue::{QueueKey, QueueSums, kind};
use caliper_model::{Contention, Delay, Holder, HostReading};
use rustc_hash::FxHashMap;

use crate::event::until_zero;
use crate::process::Cgroups;

/// So many of the largest sums are kept at each level of detail: in a reading, and until it.
const ROWS: usize = 32;
const PENDING_ROWS: usize = 256;

type Sums = Vec<(QueueKey, QueueSums)>;

#[derive(Default)]
pub struct Waits {
    sums: Sums,
}

impl Waits {
    pub fn add(&mut self, mut sums: Sums) {
        sums.append(&mut self.sums);
        self.sums = fold(sums, PENDING_ROWS);
    }

    pub fn fill(&mut self, reading: &mut HostReading, names: &mut Cgroups) {
        for (key, sums) in fold(std::mem::take(&mut self.sums), ROWS) {
            let known = |pid| (pid != 0).then_some(pid);
            let mut path = |cgroup, pid| {
                if pid != 0 && names.path(cgroup).is_none() {
                    names.of_process(pid);
                }
                names.path(cgroup).map(str::to_owned)
            };
            let (pid, cgroup) = (known(key.pid), path(key.cgroup, key.pid));
            let holder = match key.kind {
                kind::ACCOUNT => {
                    reading.delays.push(Delay {
                        pid,
                        cgroup,
                        run_ns: sums.run_ns,
                        wait_ns: sums.wait_ns,
                    });
                    continue;
                }
                kind::TARGET => Holder::Target,
                kind::NEIGHBOUR => Holder::Neighbour,
                _ => Holder::Outside,
            };
            let name = until_zero(&key.holder_name);
            reading.neighbours.push(Contention {
                pid,
                cgroup,
                holder,
                holder_process: (!name.is_empty()).then(|| text::from_bytes(name)),
                holder_pid: known(key.holder_pid),
                holder_cgroup: path(key.holder_cgroup, key.holder_pid),
                samples: sums.samples,
                wait_ns: sums.wait_ns,
            });
        }
    }
}

/// Past the `most` largest, sums give up their PIDs, then their holders, and then all but their kind.
fn fold(sums: Sums, most: usize) -> Sums {
    const LEVELS: [fn(&mut QueueKey); 4] = [
        |_| {},
        |key| (key.pid, key.holder_pid) = (0, 0),
        |key| (key.holder_name, key.holder_cgroup) = ([0; 16], 0),
        |key| key.cgroup = 0,
    ];
    let (accounts, ticks) = (sums.into_iter()).partition(|(key, _)| key.kind == kind::ACCOUNT);
    let mut kept = Vec::new();
    for mut rest in [accounts, ticks] {
        for blur in LEVELS {
            rest = merge(rest, blur);
            kept.extend(rest.drain(..most.min(rest.len())));
        }
    }
    merge(kept, |_| {})
}

/// The largest comes first.
fn merge(sums: Sums, blur: fn(&mut QueueKey)) -> Sums {
    let mut merged = FxHashMap::<QueueKey, QueueSums>::default();
    for (mut key, sums) in sums {
        blur(&mut key);
        let sum = merged.entry(key).or_default();
        sum.samples += sums.samples;
        sum.run_ns += sums.run_ns;
        sum.wait_ns += sums.wait_ns;
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_unstable_by_key(|(key, sums)| (Reverse(sums.run_ns + sums.wait_ns), *key));
    merged
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn folding_keeps_each_kinds_total_and_the_largest_row(
            rows in vec((0..4u32, 1..30u64, 1..30u8, 1..1000u64), 1..300),
        ) {
            let sums = Vec::from_iter((1..).zip(rows).map(|(pid, (kind, cgroup, name, wait_ns))| {
                let key = QueueKey { kind, cgroup, pid, holder_name: [name; 16], ..QueueKey::default() };
                (key, QueueSums { samples: 1, run_ns: 0, wait_ns })
            }));
            let totals = |sums: &Sums| [0, 1, 2, 3].map(|kind| {
                let own = sums.iter().filter(|(key, _)| key.kind == kind);
                own.fold((0, 0), |sum, (_, row)| (sum.0 + row.samples, sum.1 + row.wait_ns))
            });
            let folded = fold(sums.clone(), 4);
            prop_assert_eq!(totals(&folded), totals(&sums));
            prop_assert!(folded.len() <= 2 * 4 * 4);
            let largest = merge(sums, |_| {})[0];
            prop_assert!(folded.contains(&largest));
        }
    }
}
