//! Reads the kernel's hit counters, and removes those that can rise no further.

use std::path::Path;

use aya::maps::{HashMap, MapData};
use bytemuck::Zeroable;
use caliper_common::probe::{HitCounter, HitKey};
use caliper_model::{Hits, Segment, SiteId, Timing};
use rustc_hash::FxHashMap;

use crate::process::Images;
use crate::source::ebpf::object::Plain;
use crate::source::interface::HitOwner;

pub type HitMap = HashMap<MapData, Plain<HitKey>, Plain<HitCounter>>;

pub struct HitRecorder {
    map: HitMap,
    /// With the hits and the time that have been handed on.
    known: FxHashMap<HitKey, (HitOwner, HitCounter)>,
    /// The sites before it are of system calls, which take no probe.
    first_probed: SiteId,
    kept: u64,
    rejected: u64,
}

impl HitRecorder {
    pub fn new(map: HitMap, first_probed: SiteId) -> Self {
        Self {
            map,
            known: FxHashMap::default(),
            first_probed,
            kept: 0,
            rejected: 0,
        }
    }

    /// The hits of probes so far that were kept, and those that the filters rejected.
    pub fn totals(&self) -> (u64, u64) {
        (self.kept, self.rejected)
    }

    pub fn follow(&mut self, key: HitKey, owner: HitOwner) {
        self.known.insert(key, (owner, HitCounter::zeroed()));
    }

    /// Adds the new hits of the sites below `sites`, whose rows have been handed on.
    pub fn read(&mut self, images: &Images, sites: SiteId, rows: &mut Segment) {
        let mut lives = FxHashMap::default();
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
            let now = (self.map.get(&Plain(*key), 0)).map_or(*stored, |counter| counter.0);
            let before = std::mem::replace(stored, now);
            let (count, site) = (now.hits.saturating_sub(before.hits), key.site);
            let total = if owner.thread.is_some() {
                &mut self.kept
            } else {
                &mut self.rejected
            };
            *total += count * u64::from(site >= self.first_probed);
            match owner.thread.filter(|_| now != before) {
                Some(thread) if key.bar_ns != 0 => rows.timings.push(Timing {
                    thread,
                    site,
                    from_ns: key.bar_ns,
                    calls: count,
                    total_ns: now.total_ns.saturating_sub(before.total_ns),
                    max_ns: now.max_ns,
                }),
                Some(thread) => rows.hits.push(Hits {
                    thread,
                    site,
                    caller: owner.caller,
                    count,
                }),
                None => {}
            }
            lives || self.map.remove(&Plain(*key)).is_err()
        });
    }

    /// The hits of the counters whose first records never arrived.
    pub fn unclaimed(&self) -> u64 {
        let counters = self.map.iter().flatten();
        let unknown = counters.filter(|(key, _)| !self.known.contains_key(&key.0));
        unknown.map(|(_, counter)| counter.0.hits).sum()
    }
}
