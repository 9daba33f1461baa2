//! Waits: the longest, which are idle, and what holds work up.

pub mod holdups;
pub mod idle;
mod locks;
pub mod releases;

use std::cmp::Reverse;

use anyhow::Result;

use crate::catalog::{Catalog, Process};
use crate::ids::{EventId, RunId};
use crate::queries::{Queries, Sample};

/// The longest selected waits of an event, longest first.
pub fn longest(
    queries: &dyn Queries,
    event: EventId,
    most: usize,
    with_idle: bool,
) -> Result<Vec<Sample>> {
    let mut found = Vec::new();
    let trim = |found: &mut Vec<Sample>| {
        found.sort_by_key(|wait| Reverse(wait.tally.weight / wait.tally.samples.max(1)));
        found.truncate(most);
    };
    queries.each_sample(event, &mut |sample| {
        let is_whole = sample.wait.is_some_and(|wait| wait.sampled.is_none());
        found.extend((is_whole && (with_idle || !sample.is_idle)).then_some(sample));
        if found.len() / 2 > most.max(1024) {
            trim(&mut found);
        }
    })?;
    trim(&mut found);
    Ok(found)
}

/// The name of a waker's thread, else that of its process, if the run knew either.
pub fn waker_name(catalog: &Catalog, run: RunId, (pid, tid): (u32, u32)) -> Option<&str> {
    let is_waker = |process: &Process| (process.image.pid, process.run) == (pid, run);
    let mut threads = catalog.threads.values().filter(|thread| thread.tid == tid);
    match threads.rfind(|thread| is_waker(&catalog.processes[thread.process])) {
        Some(thread) => Some(&thread.name),
        None => Some(
            &catalog
                .processes
                .values()
                .rfind(|process| is_waker(process))?
                .image
                .name,
        ),
    }
}
