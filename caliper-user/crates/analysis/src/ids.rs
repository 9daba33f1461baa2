//! Renumbering the IDs of a stored run.

use anyhow::{Context, Result};
use caliper_database::SampleBatch;
use rustc_hash::FxHashMap;

/// From the IDs of one run to those of the catalog.
#[derive(Default)]
pub struct IdMap {
    /// Collectors count from 0, so this holds nearly all. Gaps are `u32::MAX`.
    dense: Vec<u32>,
    sparse: FxHashMap<u32, u32>,
    inserted: usize,
}

impl IdMap {
    pub fn insert(&mut self, stored: u32, id: u32) {
        self.inserted += 1;
        let index = stored as usize;
        if index > 4 * self.inserted + 1024 {
            self.sparse.insert(stored, id);
            return;
        }
        if index >= self.dense.len() {
            self.dense.resize(index + 1, u32::MAX);
        }
        self.dense[index] = id;
    }

    pub fn get(&self, stored: u32, what: &str) -> Result<u32> {
        match self.dense.get(stored as usize) {
            Some(&id) if id != u32::MAX => Ok(id),
            _ => (self.sparse.get(&stored).copied())
                .with_context(|| format!("it refers to {what} {stored}, which the database lacks")),
        }
    }
}

/// What it takes to renumber the samples of one run.
#[derive(Default)]
pub struct RunIds {
    pub events: IdMap,
    pub stacks: IdMap,
    pub threads: IdMap,
    pub cgroups: IdMap,
    pub data: IdMap,
}

impl RunIds {
    pub fn renumber(&self, batch: &mut SampleBatch) -> Result<()> {
        for id in &mut batch.event {
            *id = self.events.get(*id, "event")?;
        }
        for id in &mut batch.stack {
            *id = self.stacks.get(*id, "stack")?;
        }
        for id in &mut batch.thread {
            *id = self.threads.get(*id, "thread")?;
        }
        for id in batch.cgroup.iter_mut().flatten() {
            *id = self.cgroups.get(*id, "cgroup")?;
        }
        for id in batch.data.iter_mut().flatten() {
            *id = self.data.get(*id, "data")?;
        }
        Ok(())
    }
}
