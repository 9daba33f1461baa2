//! What a heap profile found live at the end, by call path and by when it was made.

use std::cmp::Reverse;

use anyhow::Result;
use caliper_model::{Micros, Tally};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::catalog::Catalog;
use crate::ids::{EventId, StackId, ThreadId};
use crate::queries::Queries;

/// The time for which a process was measured is divided into so many parts. What it made in the
/// last one may only have had no time to be freed.
const PARTS: usize = 10;

/// The live samples of one stack in one program.
#[derive(Clone, Debug)]
pub struct Leak<'a> {
    pub program: &'a str,
    pub stack: StackId,
    /// What was made in the last part of the time, and what before.
    pub recent: Tally,
    pub old: Tally,
    /// The old bytes, by part.
    made: [u64; PARTS - 1],
    /// Over the old samples: the sums of their bytes times their age, and over their process's time.
    byte_micros: f64,
    bytes_per_micro: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    /// It was made all through the time, as a leak is.
    Growing,
    /// It was made in the first third, as tables and caches are.
    Early,
    Occasional,
}

impl<'a> Leak<'a> {
    fn new(program: &'a str, stack: StackId) -> Self {
        Self {
            program,
            stack,
            recent: Tally::default(),
            old: Tally::default(),
            made: [0; PARTS - 1],
            byte_micros: 0.0,
            bytes_per_micro: 0.0,
        }
    }

    fn add(&mut self, tally: Tally, time: Micros, (start, end): (Micros, Micros)) {
        let length = end.saturating_sub(start).max(1) as f64;
        let part = (time.saturating_sub(start) as f64 / length * PARTS as f64) as usize;
        let Some(made) = self.made.get_mut(part) else {
            self.recent += tally;
            return;
        };
        *made += tally.weight;
        self.old += tally;
        self.byte_micros += tally.weight as f64 * end.saturating_sub(time) as f64;
        self.bytes_per_micro += tally.weight as f64 / (length - length / PARTS as f64);
    }

    /// Of an old byte, on average.
    pub fn age_ns(&self) -> u64 {
        (1e3 * self.byte_micros / self.old.weight.max(1) as f64) as u64
    }

    pub fn bytes_per_second(&self) -> u64 {
        (1e6 * self.bytes_per_micro) as u64
    }

    pub fn trend(&self) -> Trend {
        let thirds = Vec::from_iter(self.made.chunks(3).map(|parts| parts.iter().sum::<u64>()));
        let is_fair = |bytes: &u64| *bytes > 0 && *bytes >= self.old.weight / 10;
        // It may have begun late, as a server's work does.
        let parts = self.made.iter().filter(|&&bytes| bytes > 0).count();
        if thirds.iter().all(is_fair) || (parts > PARTS / 2 && thirds[1..].iter().all(is_fair)) {
            Trend::Growing
        } else if thirds[1..].iter().any(is_fair) {
            Trend::Occasional
        } else {
            Trend::Early
        }
    }
}

/// The most old bytes first. `live` is that event.
pub fn find(queries: &dyn Queries, live: EventId) -> Result<Vec<Leak<'_>>> {
    let catalog = &queries.catalog;
    let mut leaks = IndexMap::<_, Leak, FxBuildHasher>::default();
    queries.each_sample(live, &mut |sample| {
        let program = catalog.process_of(sample.thread).image.name.as_str();
        let leak = leaks.entry((program, sample.stack));
        let leak = leak.or_insert_with(|| Leak::new(program, sample.stack));
        leak.add(
            sample.tally,
            sample.time,
            measured_time(catalog, sample.thread),
        );
    })?;
    let mut leaks = Vec::from_iter(leaks.into_values());
    leaks.sort_by_key(|leak| Reverse((leak.old.weight, leak.recent.weight)));
    Ok(leaks)
}

/// Sums those with the same key, into the first of them. The most old bytes come first.
pub fn group<'a, K: std::hash::Hash + Eq>(
    leaks: &[Leak<'a>],
    key: impl Fn(&Leak<'a>) -> K,
) -> Vec<Leak<'a>> {
    let mut groups = IndexMap::<K, Leak, FxBuildHasher>::default();
    for leak in leaks {
        let sum = groups
            .entry(key(leak))
            .or_insert_with(|| Leak::new(leak.program, leak.stack));
        sum.recent += leak.recent;
        sum.old += leak.old;
        (sum.made.iter_mut().zip(leak.made)).for_each(|(sum, bytes)| *sum += bytes);
        sum.byte_micros += leak.byte_micros;
        sum.bytes_per_micro += leak.bytes_per_micro;
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|leak| Reverse((leak.old.weight, leak.recent.weight)));
    groups
}

fn measured_time(catalog: &Catalog, thread: ThreadId) -> (Micros, Micros) {
    let process = catalog.process_of(thread);
    let run = &catalog.runs[process.run].run;
    (
        process.image.start.max(run.start),
        process.image.end.unwrap_or(run.end),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A megabyte at each of these seconds, of a process that ran for 100.
    fn leak(seconds: impl IntoIterator<Item = i64>) -> Leak<'static> {
        let mut leak = Leak::new("", StackId(0));
        let tally = Tally {
            samples: 1,
            weight: 1_000_000,
        };
        (seconds.into_iter()).for_each(|at| leak.add(tally, at * 1_000_000, (0, 100_000_000)));
        leak
    }

    #[test]
    fn a_steady_leak_grows_at_its_rate_and_its_last_tenth_is_left_out() {
        let steady = leak(0..100);
        assert_eq!((steady.old.samples, steady.recent.samples), (90, 10));
        assert_eq!(steady.trend(), Trend::Growing);
        assert!(steady.bytes_per_second().abs_diff(1_000_000) <= 1);
        assert_eq!(steady.age_ns(), 55_500_000_000);
    }

    #[test]
    fn what_is_made_at_the_start_in_a_burst_or_lately_does_not_grow() {
        assert_eq!(leak(0..20).trend(), Trend::Early);
        assert_eq!(leak(45..55).trend(), Trend::Occasional);
        // A queue that holds the last 40 seconds.
        assert_eq!(leak(60..100).trend(), Trend::Occasional);
        assert_eq!(leak(32..100).trend(), Trend::Growing);
    }
}
