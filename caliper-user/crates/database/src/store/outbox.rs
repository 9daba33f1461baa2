//! Where an agent's intervals wait, whole and on the disk, until they are in the store.
//!
//! For a bucket it is the spool. For a folder it lies inside that, and is what makes an interval's
//! three files come together: after a crash, the next agent delivers the rest of them.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::threads::lock;

use super::handle::{Store, cannot};
use super::layout::{FileName, Partition, StoreTable};
use super::local::{make_below, make_private, size_of, unless_missing};
use crate::folder::Folder;

const DRAFT: &str = "draft";

pub struct Outbox {
    folder: Folder,
    host: String,
    most_bytes: u64,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// With the bytes of each. An agent's intervals are in the order of their numbers.
    waiting: BTreeMap<FileName, u64>,
    /// Part of this one may be in the store, so it is never given up.
    begun: Option<FileName>,
}

fn file_name(name: FileName, table: StoreTable) -> String {
    format!("{}.{}", name.stem(), table.name())
}

impl Outbox {
    /// It takes over what an earlier agent left in `place`, and locks out any other for this host.
    pub fn open(place: &Path, host: &str, most_bytes: u64) -> Result<Self> {
        let open = || make_below(&make_private(place)?, &format!(".outbox/{host}"));
        let folder = open().map_err(|error| cannot("write", place, &error))?;
        // An agent that was just killed may take a moment to let go.
        let mut pauses = (0..20).map(|turn| std::thread::sleep(Duration::from_millis(10 * turn)));
        if !pauses.any(|()| folder.try_lock()) {
            return Err(failure(
                format!("another agent writes as {host} to {}", place.display()),
                "stop that one, or give this one another name with --host",
            ));
        }
        let outbox = Self {
            folder,
            host: host.to_owned(),
            most_bytes,
            queue: Mutex::default(),
        };
        outbox.recover().map_err(|error| outbox.cannot(&error))?;
        Ok(outbox)
    }

    fn recover(&self) -> io::Result<()> {
        let names = self.folder.names()?;
        let mut queue = self.queue();
        let is_there = |name, table| size_of(&self.folder, &file_name(name, table)).is_ok();
        for text in &names {
            let name = text
                .split_once('.')
                .and_then(|(stem, _)| FileName::from_stem(stem));
            match name {
                Some(name) if is_there(name, StoreTable::Runs) => {
                    *queue.waiting.entry(name).or_default() += size_of(&self.folder, text)?;
                    queue.begun = queue
                        .begun
                        .or((!is_there(name, StoreTable::Samples)).then_some(name));
                }
                Some(_) => self.folder.remove(text)?,
                None => {}
            }
        }
        Ok(())
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    fn cannot(&self, error: &io::Error) -> anyhow::Error {
        cannot("write", self.folder.path(), error)
    }

    /// Whether its folder has been deleted, after which nothing can be added.
    pub fn is_gone(&self) -> bool {
        self.folder
            .metadata()
            .is_ok_and(|status| status.nlink() == 0)
    }

    /// How many intervals wait, and their bytes.
    pub fn backlog(&self) -> (usize, u64) {
        let queue = self.queue();
        (queue.waiting.len(), queue.waiting.values().sum())
    }

    /// Adds an interval's files, by [`StoreTable`], or leaves nothing. Gives those that it dropped, the
    /// oldest first, to stay within its size.
    pub fn add(&self, name: FileName, files: &[Vec<u8>; 3]) -> Result<Vec<FileName>> {
        let draft = format!("{}.{DRAFT}", name.stem());
        let write = || {
            self.folder
                .write(&file_name(name, StoreTable::Samples), &files[0])?;
            self.folder
                .write(&file_name(name, StoreTable::Processes), &files[1])?;
            self.folder.write(&draft, &files[2])?;
            self.folder
                .rename(&draft, &file_name(name, StoreTable::Runs))
        };
        if let Err(error) = write() {
            let _ = self.folder.remove(&draft);
            self.remove(name);
            return Err(self.cannot(&error));
        }
        let mut queue = self.queue();
        let mut dropped = Vec::new();
        (queue.waiting).insert(name, files.iter().map(|file| file.len() as u64).sum());
        while queue.waiting.values().sum::<u64>() > self.most_bytes {
            let others = queue.waiting.keys().copied();
            let others = others.filter(|&other| other != name && Some(other) != queue.begun);
            let Some(oldest) = others.min_by_key(|name| (name.start, name.first)) else {
                break;
            };
            queue.waiting.remove(&oldest);
            self.remove(oldest);
            dropped.push(oldest);
        }
        Ok(dropped)
    }

    fn remove(&self, name: FileName) {
        for table in StoreTable::ALL.into_iter().rev() {
            // The next agent clears away a file that stays.
            let _ = self.folder.remove(&file_name(name, table));
        }
    }

    /// Moves the next interval into the store, and gives it with its bytes. `None` if none waits.
    pub fn deliver(&self, store: &Store) -> Result<Option<(FileName, u64)>> {
        let mut queue = self.queue();
        queue.begun = queue.begun.or(queue.waiting.keys().next().copied());
        let Some(name) = queue.begun else {
            return Ok(None);
        };
        drop(queue);
        for table in StoreTable::ALL {
            let own = file_name(name, table);
            let path = Partition::of(&self.host, name).path(table, name);
            // One that is missing went at an earlier try.
            let size = unless_missing(size_of(&self.folder, &own));
            if size.map_err(|error| self.cannot(&error))?.is_some() {
                (store.backend.take(&self.folder, &own, &path))
                    .map_err(|error| store.cannot("write", &path, &error))?;
            }
        }
        let mut queue = self.queue();
        queue.begun = None;
        Ok(Some((name, queue.waiting.remove(&name).unwrap_or(0))))
    }
}
