//! Reads the kernel's hit counters, and removes those that can rise no further.

use std::path::Path;

use aya::maps::{HashMap, MapData};
use caliper_common::probe::{HitCounter, HitKey};
use caliper_model::{Hits, SiteId};
use rustc_hash::FxHashMap;

use crate::process::Images;
use crate::source::ebpf::object::Plain;
use crate::source::interface::HitOwner;

pub type HitMap = HashMap<MapData, Plain<HitKey>, Plain<HitCounter>>;

pub struct HitRecorder {
    map: HitMap,
    /// With the hits that have been handed on.
    known: FxHashMap<HitKey, (HitOwner, u64)>,
    kept: u64,
    rejected: u64,
}

impl HitRecorder {
    pub fn new(map: HitMap) -> Self {
        Self {
            map,
            known: FxHashMap::default(),
            kept: 0,
            rejected: 0,
        }
    }

    /// The hits so far that were kept, and those that the filters rejected.
    pub fn totals(&self) -> (u64, u64) {
        (self.kept, self.rejected)
    }

    pub fn follow(&mut self, key: HitKey, owner: HitOwner) {
        self.known.insert(key, (owner, 0));
    }

    /// The new hits of the sites below `sites`, whose rows have been handed on.
    pub fn read(&mut self, images: &Images, sites: SiteId) -> Vec<Hits> {
        let (mut rows, mut lives) = (Vec::new(), FxHashMap::default());
        self.known.retain(|key, (owner, stored)| {
            if key.site >= sites {
                return true;
            }
            // Asked first: a thread that ends after the reading may have counted on.
            let lives = *lives.entry((key.image, key.tid)).or_insert_with(|| {
                let image = images.of_pid(key.image.pid);
                image.is_some_and(|image| image.key() == Some(key.image))
                    && Path::new(&format!("/proc/{}/task/{}", key.image.pid, key.tid)).exists()
            });
            let hits = self
                .map
                .get(&Plain(*key), 0)
                .map_or(*stored, |counter| counter.0.hits);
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

    /// The hits of the counters whose first records never arrived.
    pub fn unclaimed(&self) -> u64 {
        let counters = self.map.iter().flatten();
        let unknown = counters.filter(|(key, _)| !self.known.contains_key(&key.0));
        unknown.map(|(_, counter)| counter.0.hits).sum()
    }
}
