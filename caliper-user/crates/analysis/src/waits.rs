//! Waits by length, and one by one.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use caliper_model::{Micros, Wait};

use super::{Catalog, Profile};

/// A bar of the histogram. The bars start at 0, 1, 2, 5, 10, 20, 50 ns and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lengths(pub u8);

impl Lengths {
    pub fn of(ns: u64) -> Self {
        let Some(decade) = ns.checked_ilog10() else {
            return Self(0);
        };
        let step = match ns / 10u64.pow(decade) {
            1 => 1,
            2..5 => 2,
            _ => 3,
        };
        Self(3 * decade as u8 + step)
    }

    pub fn range(self) -> Range<u64> {
        let start = |bar: u8| match bar.checked_sub(1) {
            Some(bar) => 10u64
                .saturating_pow(u32::from(bar / 3))
                .saturating_mul([1, 2, 5][usize::from(bar % 3)]),
            None => 0,
        };
        start(self.0)..start(self.0 + 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SingleWait {
    pub start: Micros,
    pub ns: u64,
    pub thread: u32,
    pub stack: u32,
    pub wait: Wait,
}

/// The longest selected waits of an event, longest first.
pub fn longest(profile: &Profile, event: u32, most: usize) -> Result<Vec<SingleWait>> {
    let mut found: Vec<SingleWait> = Vec::new();
    profile.each_batch(|batch| {
        let waits = batch
            .wait
            .iter()
            .enumerate()
            .filter(|&(i, _)| batch.event[i] == event);
        found.extend(waits.filter_map(|(i, wait)| {
            Some(SingleWait {
                start: batch.time[i],
                ns: batch.weight[i] / batch.count[i].max(1),
                thread: batch.thread[i],
                stack: batch.stack[i],
                wait: (*wait)?,
            })
        }));
        found.sort_by_key(|it| Reverse(it.ns));
        found.truncate(most);
        Ok(())
    })?;
    Ok(found)
}

/// The name of a waker's thread, else that of its process, if the run knew either.
pub fn waker_name(catalog: &Catalog, run: u32, (pid, tid): (u32, u32)) -> Option<&str> {
    let mut threads = catalog.threads.0.iter().rev();
    let thread = threads.find(|it| {
        let process = &catalog.processes[it.process];
        (it.tid, process.image.pid, process.run) == (tid, pid, run)
    });
    let process = || {
        catalog
            .processes
            .0
            .iter()
            .rfind(|it| (it.image.pid, it.run) == (pid, run))
    };
    (thread.map(|it| it.name.as_str())).or_else(|| Some(&process()?.image.name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Lengths;

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn a_length_lies_in_its_bar(bits in 0..i64::MAX as u64, shift in 0..64) {
            prop_assert!(Lengths::of(bits >> shift).range().contains(&(bits >> shift)));
        }
    }
}
