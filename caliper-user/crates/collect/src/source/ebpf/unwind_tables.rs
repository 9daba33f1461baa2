//! Compiles unwind tables and loads them into the kernel, on a thread of its own: a large one takes
//! a good part of a second, during which its samples are walked from copies.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{HashMap, MapData};
use caliper_base::threads;
use caliper_common::config::MAX_NODES;
use caliper_common::table::{Node, NodeKey, ROWS_PER_NODE, Row};
use caliper_unwind::nodes;
use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashMap;

use super::object::Plain;
use crate::files::CodeFile;

/// A table in the kernel, shared by all files with the same rows. It leaves with the last of them.
struct LoadedTable {
    id: u32,
    digest: u128,
    nodes: u32,
    builder: Sender<Job>,
}

impl Drop for LoadedTable {
    fn drop(&mut self) {
        // With the builder gone, so is the map.
        let _ = self
            .builder
            .send(Job::Unload(self.id, self.nodes, self.digest));
    }
}

/// Set by the builder, to `None` for a file that cannot have a table.
type Slot = Arc<OnceLock<Option<Arc<LoadedTable>>>>;

enum Job {
    Load(Weak<CodeFile>, Slot),
    Unload(u32, u32, u128),
    Confirm(Sender<()>),
    Stop,
}

pub struct UnwindTables {
    jobs: Sender<Job>,
    /// By the ID of the file.
    requested: FxHashMap<u64, (Weak<CodeFile>, Slot)>,
    refused: Arc<AtomicU32>,
}

impl UnwindTables {
    /// They take at most `bytes` of the kernel's memory.
    pub fn new(map: HashMap<MapData, Plain<NodeKey>, Plain<Node>>, bytes: usize) -> Result<Self> {
        let (jobs, waiting) = crossbeam_channel::unbounded();
        let refused = Arc::<AtomicU32>::default();
        let builder = Builder {
            map,
            jobs: jobs.clone(),
            loaded: FxHashMap::default(),
            last_id: 0,
            seed: rand::random(),
            nodes: 0,
            max_nodes: (bytes / size_of::<Node>()).min(MAX_NODES as usize),
            refused: refused.clone(),
        };
        threads::spawn("unwind-tables", move || builder.run(&waiting))?;
        let requested = FxHashMap::default();
        Ok(Self {
            jobs,
            requested,
            refused,
        })
    }

    pub fn request(&mut self, file: &Arc<CodeFile>) {
        self.requested.entry(file.mapped.id()).or_insert_with(|| {
            let slot = Slot::default();
            let _ = self
                .jobs
                .send(Job::Load(Arc::downgrade(file), slot.clone()));
            (Arc::downgrade(file), slot)
        });
    }

    /// The number of the file's table, once it is in the kernel.
    pub fn id_of(&self, file: &CodeFile) -> Option<u32> {
        let (_, slot) = self.requested.get(&file.mapped.id())?;
        Some(slot.get()?.as_ref()?.id)
    }

    /// Waits until what has been requested is loaded.
    pub fn wait(&self, timeout: Duration) {
        let (done, confirmed) = crossbeam_channel::bounded(1);
        let _ = self.jobs.send(Job::Confirm(done));
        let _ = confirmed.recv_timeout(timeout);
    }

    pub fn unload_those_of_closed_files(&mut self) {
        self.requested
            .retain(|_, (file, _)| file.strong_count() > 0);
    }

    /// How many files had a table that was too large, or did not fit.
    pub fn refused(&self) -> u32 {
        self.refused.load(Ordering::Relaxed)
    }
}

impl Drop for UnwindTables {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
    }
}

struct Builder {
    map: HashMap<MapData, Plain<NodeKey>, Plain<Node>>,
    jobs: Sender<Job>,
    loaded: FxHashMap<u128, Weak<LoadedTable>>,
    last_id: u32,
    /// Random, so that nobody can make a file whose digest is another's.
    seed: u64,
    nodes: usize,
    max_nodes: usize,
    refused: Arc<AtomicU32>,
}

impl Builder {
    fn run(mut self, jobs: &Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Load(file, slot) => {
                    if let Some(file) = file.upgrade() {
                        slot.get_or_init(|| self.load(&file));
                    }
                }
                Job::Unload(table, nodes, digest) => self.unload(table, nodes, digest),
                Job::Confirm(done) => drop(done),
                Job::Stop => break,
            }
        }
    }

    fn load(&mut self, file: &CodeFile) -> Option<Arc<LoadedTable>> {
        let began = Instant::now();
        let (binary, info) = file.unwind()?;
        let rows = info.rows(binary);
        let table = rows.as_deref().and_then(|rows| self.share_or_upload(rows));
        if table.is_none() {
            self.refused.fetch_add(1, Ordering::Relaxed);
        }
        log::debug!(
            "unwind table of {}: {} rows, {} in {:.1?}",
            file.mapped.path().display(),
            rows.map_or(0, |rows| rows.len()),
            if table.is_some() { "loaded" } else { "refused" },
            began.elapsed(),
        );
        table
    }

    fn share_or_upload(&mut self, rows: &[Row]) -> Option<Arc<LoadedTable>> {
        let digest = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(rows), self.seed);
        if let Some(table) = self.loaded.get(&digest).and_then(Weak::upgrade) {
            return Some(table);
        }
        if self.nodes + rows.len() / ROWS_PER_NODE >= self.max_nodes {
            return None;
        }
        self.last_id = self.last_id.checked_add(1)?;
        let mut table = LoadedTable {
            id: self.last_id,
            digest,
            nodes: 0,
            builder: self.jobs.clone(),
        };
        let uploaded = nodes::for_each(table.id, rows, |node| {
            insert_with_retry(|| self.map.insert(Plain(node.key), Plain(*node), 0))?;
            table.nodes += 1;
            self.nodes += 1;
            Ok::<_, aya::maps::MapError>(())
        });
        uploaded.ok()?;
        let table = Arc::new(table);
        self.loaded.insert(digest, Arc::downgrade(&table));
        Some(table)
    }

    fn unload(&mut self, table: u32, nodes: u32, digest: u128) {
        // The root is 0 and went in last, so a table that did not fit has one number more.
        for node in 0..=nodes {
            let _ = self.map.remove(&Plain(NodeKey { table, node }));
        }
        self.nodes -= nodes as usize;
        if self
            .loaded
            .get(&digest)
            .is_some_and(|table| table.strong_count() == 0)
        {
            self.loaded.remove(&digest);
        }
    }
}

/// The kernel allocates map values from a small cache that it refills in the background.
pub fn insert_with_retry<E>(mut insert: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    insert().or_else(|_| {
        std::thread::sleep(Duration::from_millis(1));
        insert()
    })
}
