//! Reads the kernel's tallies, and removes those that can rise no further.

use std::path::Path;

use aya::maps::{HashMap, MapData};
use caliper_common::probe::{HitCounter, HitKey};
use caliper_model::{FrameId, Hits, SiteId, ThreadId};
use rustc_hash::FxHashMap;

use crate::kernel::Plain;
use crate::processes::Processes;

pub type TallyMap = HashMap<MapData, Plain<HitKey>, Plain<HitCounter>>;

/// Whose hits a tally holds.
#[derive(Clone, Copy)]
pub struct Owner {
    /// `None` if the filters reject it.
    pub thread: Option<ThreadId>,
    pub caller: Option<FrameId>,
}

pub struct Tallies {
    map: TallyMap,
    /// With the hits that have been handed on.
    known: FxHashMap<HitKey, (Owner, u64)>,
    pub kept: u64,
    pub rejected: u64,
}

impl Tallies {
    pub fn new(map: TallyMap) -> Self {
        Self {
            map,
            known: FxHashMap::default(),
            kept: 0,
            rejected: 0,
        }
    }

    pub fn follow(&mut self, key: HitKey, owner: Owner) {
        self.known.insert(key, (owner, 0));
    }

    /// The new hits of the sites below `sites`, whose rows have been handed on.
    pub fn read(&mut self, processes: &Processes, sites: SiteId) -> Vec<Hits> {
        let (mut rows, mut lives) = (Vec::new(), FxHashMap::default());
        self.known.retain(|key, (owner, stored)| {
            if key.site >= sites {
                return true;
            }
            // Asked first: a thread that ends after the reading may have counted on.
            let lives = *lives.entry((key.image, key.tid)).or_insert_with(|| {
                let image = processes.live.get(&key.image.pid);
                image.is_some_and(|image| image.key == Some(key.image))
                    && Path::new(&format!("/proc/{}/task/{}", key.image.pid, key.tid)).exists()
            });
            let hits = self
                .map
                .get(&Plain(*key), 0)
                .map_or(*stored, |it| it.0.hits);
            let count = hits.saturating_sub(std::mem::replace(stored, hits));
            match owner.thread.filter(|_| count > 0) {
                Some(thread) => {
                    self.kept += count;
                    rows.push(Hits {
                        thread,
                        site: key.site,
                        caller: owner.caller,
                        count,
                    });
                }
                None => self.rejected += count,
            }
            lives || self.map.remove(&Plain(*key)).is_err()
        });
        rows
    }

    /// The hits of the tallies whose first records never arrived.
    pub fn unclaimed(&self) -> u64 {
        let tallies = self.map.iter().flatten();
        let unknown = tallies.filter(|(key, _)| !self.known.contains_key(&key.0));
        unknown.map(|(_, tally)| tally.0.hits).sum()
    }
}
