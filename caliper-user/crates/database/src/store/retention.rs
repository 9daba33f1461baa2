//! Deletes a store's oldest intervals. It never touches a file that is not Caliper's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use caliper_model::Micros;
use caliper_sys::clock;

use super::handle::Store;
use super::inventory::Scope;
use super::layout::{FileName, Partition, StoreTable};

/// Others may add and replace files, so the store is listed again once this many times as long
/// has passed as a listing takes, or else after an hour.
const RELIST_RATIO: u32 = 2000;
const LONGEST_UNLISTED: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub age: Option<Micros>,
    pub bytes: Option<u64>,
}

pub struct Retention {
    limits: Limits,
    /// The bytes of the files of each name, by their end.
    known: BTreeMap<(Micros, FileName, Arc<Partition>), u64>,
    relist_at: Instant,
}

impl Retention {
    /// `None` if there is no limit.
    pub fn new(limits: Limits) -> Option<Self> {
        (limits.age.is_some() || limits.bytes.is_some()).then(|| Self {
            limits,
            known: BTreeMap::new(),
            relist_at: Instant::now(),
        })
    }

    /// Call it for each interval that is added to the store.
    pub fn note(&mut self, host: &str, name: FileName, bytes: u64) {
        let partition = Arc::new(Partition::of(host, name));
        self.known.insert((name.end, name, partition), bytes);
    }

    /// Applies the limits to the hosts in scope, or to `only_host`. Gives the bytes that it freed.
    pub fn apply(&mut self, store: &Store, scope: &Scope, only_host: Option<&str>) -> Result<u64> {
        if self.relist_at <= Instant::now() {
            let began = Instant::now();
            let hours = store.inventory(scope, only_host)?.hours;
            self.known.clear();
            for hour in hours {
                for file in hour.files.iter().flatten() {
                    let key = (file.name.end, file.name, hour.partition.clone());
                    *self.known.entry(key).or_default() += file.bytes;
                }
            }
            self.relist_at = began + LONGEST_UNLISTED.min(began.elapsed() * RELIST_RATIO);
        }
        let oldest = (self.limits.age).map_or(Micros::MIN, |age| clock::utc_now() - age);
        let total: u64 = self.known.values().sum();
        let excess = total.saturating_sub(self.limits.bytes.unwrap_or(u64::MAX));
        let mut freed = 0;
        let mut expired = Vec::new();
        for (index, (key, bytes)) in self.known.iter().enumerate() {
            // A limit that is less than one interval would leave nothing to read.
            let is_newest = index + 1 == self.known.len();
            if key.0 > oldest && (freed >= excess || is_newest) {
                break;
            }
            freed += bytes;
            expired.push(key.clone());
        }
        // An interval stops counting when its run goes.
        for table in StoreTable::ALL
            .into_iter()
            .rev()
            .filter(|_| !expired.is_empty())
        {
            let paths: Vec<_> = expired
                .iter()
                .map(|(_, name, partition)| partition.path(table, *name))
                .collect();
            (store.backend.remove(&paths))
                .map_err(|error| store.cannot("delete from", table.name(), &error))?;
        }
        for key in &expired {
            self.known.remove(key);
        }
        Ok(freed)
    }
}
