//! Compiles unwind tables and loads them into the kernel, on a thread of its own: a large one takes
//! a good part of a second, during which its samples are walked from copies.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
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

use super::files::CodeFile;
use super::kernel::Plain;

/// A table in the kernel, shared by all files with the same rows. It leaves with the last of them.
pub struct Table {
    pub id: u32,
    digest: u128,
    nodes: u32,
    builder: Sender<Job>,
}

impl Drop for Table {
    fn drop(&mut self) {
        // With the builder gone, so is the map.
        let _ = self
            .builder
            .send(Job::Unload(self.id, self.nodes, self.digest));
    }
}

#[derive(Default)]
pub struct TableSlot {
    requested: AtomicBool,
    /// `None` inside for a file that cannot have one.
    table: OnceLock<Option<Arc<Table>>>,
}

impl TableSlot {
    pub fn get(&self) -> Option<&Table> {
        self.table.get()?.as_deref()
    }
}

enum Job {
    Load(Weak<CodeFile>),
    Unload(u32, u32, u128),
    Confirm(Sender<()>),
    Stop,
}

#[derive(Default)]
pub struct Usage {
    pub nodes: AtomicU32,
    /// Files whose table is too large, or did not fit.
    pub refused: AtomicU32,
    /// Nodes that the map has room for, but that may not be used.
    withheld: AtomicU32,
}

pub struct Tables {
    jobs: Sender<Job>,
    pub usage: Arc<Usage>,
}

impl Tables {
    pub fn new(map: HashMap<MapData, Plain<NodeKey>, Plain<Node>>) -> Result<Self> {
        let (jobs, waiting) = crossbeam_channel::unbounded();
        let usage = Arc::new(Usage::default());
        let builder = Builder {
            map,
            jobs: jobs.clone(),
            loaded: FxHashMap::default(),
            last_id: 0,
            seed: rand::random(),
            usage: usage.clone(),
        };
        threads::spawn("tables", move || builder.run(&waiting))?;
        Ok(Self { jobs, usage })
    }

    /// Keeps the tables within this much of the kernel's memory.
    pub fn limit(&self, bytes: usize) {
        let withheld = (MAX_NODES as usize).saturating_sub(bytes / size_of::<Node>());
        (self.usage.withheld).store(withheld as u32, Ordering::Relaxed);
    }

    pub fn request(&self, file: &Arc<CodeFile>) {
        if !file.table.requested.swap(true, Ordering::Relaxed) {
            let _ = self.jobs.send(Job::Load(Arc::downgrade(file)));
        }
    }

    /// Waits until what has been requested is loaded.
    pub fn wait(&self, limit: Duration) {
        let (done, confirmed) = crossbeam_channel::bounded(1);
        let _ = self.jobs.send(Job::Confirm(done));
        let _ = confirmed.recv_timeout(limit);
    }
}

impl Drop for Tables {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
    }
}

struct Builder {
    map: HashMap<MapData, Plain<NodeKey>, Plain<Node>>,
    jobs: Sender<Job>,
    loaded: FxHashMap<u128, Weak<Table>>,
    last_id: u32,
    /// Random, so that nobody can make a file whose digest is another's.
    seed: u64,
    usage: Arc<Usage>,
}

impl Builder {
    fn run(mut self, jobs: &Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Load(file) => {
                    if let Some(file) = file.upgrade() {
                        file.table.table.get_or_init(|| self.load(&file));
                    }
                }
                Job::Unload(table, nodes, digest) => self.unload(table, nodes, digest),
                Job::Confirm(done) => drop(done),
                Job::Stop => break,
            }
        }
    }

    fn load(&mut self, file: &CodeFile) -> Option<Arc<Table>> {
        let began = Instant::now();
        let (binary, info) = file.unwind()?;
        let rows = info.rows(binary);
        let table = rows.as_deref().and_then(|rows| self.share_or_upload(rows));
        if table.is_none() {
            self.usage.refused.fetch_add(1, Ordering::Relaxed);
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

    fn share_or_upload(&mut self, rows: &[Row]) -> Option<Arc<Table>> {
        let digest = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(rows), self.seed);
        if let Some(table) = self.loaded.get(&digest).and_then(Weak::upgrade) {
            return Some(table);
        }
        let usable = MAX_NODES - self.usage.withheld.load(Ordering::Relaxed);
        let free = usable.saturating_sub(self.usage.nodes.load(Ordering::Relaxed));
        if rows.len() / ROWS_PER_NODE >= free as usize {
            return None;
        }
        self.last_id = self.last_id.checked_add(1)?;
        let mut table = Table {
            id: self.last_id,
            digest,
            nodes: 0,
            builder: self.jobs.clone(),
        };
        let uploaded = nodes::for_each(table.id, rows, |node| {
            insert_patiently(|| self.map.insert(Plain(node.key), Plain(*node), 0))?;
            table.nodes += 1;
            self.usage.nodes.fetch_add(1, Ordering::Relaxed);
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
        self.usage.nodes.fetch_sub(nodes, Ordering::Relaxed);
        if self
            .loaded
            .get(&digest)
            .is_some_and(|t| t.strong_count() == 0)
        {
            self.loaded.remove(&digest);
        }
    }
}

/// The kernel allocates map values from a small cache that it refills in the background.
pub fn insert_patiently<E>(mut insert: impl FnMut() -> Result<(), E>) -> Result<(), E> {
    insert().or_else(|_| {
        std::thread::sleep(Duration::from_millis(1));
        insert()
    })
}
