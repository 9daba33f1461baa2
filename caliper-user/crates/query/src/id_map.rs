//! Renumbering the IDs of a stored run.

use anyhow::{Context, Result};
use caliper_database::SampleBatch;
use caliper_profile::ids::{CgroupId, DataId, EventId, Id, StackId, ThreadId};
use rustc_hash::FxHashMap;

use crate::waits::RuntimeLocks;

/// From the IDs of one run to those of the catalog.
#[derive(Default)]
pub struct IdMap<I> {
    /// Collectors count from 0, so this holds nearly all.
    dense: Vec<Option<I>>,
    sparse: FxHashMap<u32, I>,
    inserted: usize,
}

impl<I: Id> IdMap<I> {
    pub fn insert(&mut self, stored: u32, id: I) {
        self.inserted += 1;
        let index = stored as usize;
        if index > 4 * self.inserted + 1024 {
            self.sparse.insert(stored, id);
            return;
        }
        self.dense.resize(self.dense.len().max(index + 1), None);
        self.dense[index] = Some(id);
    }

    pub fn find(&self, stored: u32) -> Option<I> {
        let dense = self.dense.get(stored as usize).copied().flatten();
        dense.or_else(|| self.sparse.get(&stored).copied())
    }

    pub fn get(&self, stored: u32) -> Result<I> {
        let lacking = || {
            format!(
                "it refers to {} {stored}, which the database lacks",
                I::NOUN
            )
        };
        self.find(stored).with_context(lacking)
    }

    fn renumber<'a>(&self, ids: impl IntoIterator<Item = &'a mut u32>) -> Result<()> {
        for id in ids {
            *id = self.get(*id)?.index() as u32;
        }
        Ok(())
    }
}

/// What it takes to renumber the samples of one run.
#[derive(Default)]
pub struct RunIds {
    pub events: IdMap<EventId>,
    pub stacks: IdMap<StackId>,
    pub threads: IdMap<ThreadId>,
    pub cgroups: IdMap<CgroupId>,
    pub data: IdMap<DataId>,
    pub locks: RuntimeLocks,
}

impl RunIds {
    pub fn renumber(&self, batch: &mut SampleBatch) -> Result<()> {
        self.events.renumber(&mut batch.event)?;
        self.stacks.renumber(&mut batch.stack)?;
        self.threads.renumber(&mut batch.thread)?;
        self.cgroups.renumber(batch.cgroup.iter_mut().flatten())?;
        for wait in batch.wait.iter_mut().flatten() {
            (self.data).renumber(wait.object.iter_mut().chain(&mut wait.waker_process))?;
            self.stacks.renumber(&mut wait.waker_stack)?;
        }
        self.data.renumber(batch.data.iter_mut().flatten())
    }
}
