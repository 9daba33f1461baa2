//! What the precise measurements counted.

pub mod blocks;
mod counts;

use anyhow::{Result, ensure};
use caliper_database::Database;
use caliper_model::{self as model, Caveat, ProbeMode, SiteRole};
use rustc_hash::FxHashMap;

pub use self::counts::{CountedFunction, Counts};
use super::catalog::{Items, Position};
use super::ids::IdMap;

/// The part of a [`Catalog`](super::Catalog) that probes fill, with its IDs.
#[derive(Debug, Default)]
pub struct Probed {
    /// Each belongs to one run.
    pub sites: Items<Site>,
    pub hits: Vec<model::Hits>,
    /// Each inlined function, with the entry of a copy that is not inlined.
    pub inlined: Vec<(Position, Option<u32>)>,
}

#[derive(Debug)]
pub struct Site {
    pub frame: u32,
    pub role: SiteRole,
    pub entry: u32,
    pub caveat: Option<Caveat>,
    pub mode: ProbeMode,
}

impl Probed {
    /// `place` gives the position of a symbol in the module of a frame.
    pub(super) fn add_run(
        &mut self,
        (database, index): (&Database, usize),
        (frames, threads): (&IdMap, &IdMap),
        mut place: impl FnMut(u32, model::Symbol) -> Option<Position>,
    ) -> Result<()> {
        let Some(run) = &database.manifest().runs[index].run.probes else {
            return Ok(());
        };
        let mut ids = IdMap::default();
        database.each_row(index, |row: model::Site| {
            let id = ids.get(row.id, "site").unwrap_or(self.sites.len() as u32);
            ids.insert(row.id, id);
            let site = Site {
                frame: frames.get(row.frame, "frame")?,
                role: row.role,
                entry: ids.get(row.entry, "site")?,
                caveat: row.caveat.or((run.lost_hits > 0).then_some(Caveat::Lost)),
                mode: run.mode,
            };
            match self.sites.0.get_mut(id as usize) {
                Some(earlier) => *earlier = site,
                None => self.sites.0.push(site),
            }
            Ok(())
        })?;
        // A long run has a row for each commit.
        let (mut sums, mut total) = (FxHashMap::<_, u64>::default(), 0u64);
        database.each_row(index, |row: model::Hits| {
            let caller = row.caller.map(|id| frames.get(id, "frame")).transpose()?;
            let key = (
                threads.get(row.thread, "thread")?,
                ids.get(row.site, "site")?,
                caller,
            );
            total = total.saturating_add(row.count);
            ensure!(total < 1 << 48, "it has more hits than a run can have");
            *sums.entry(key).or_default() += row.count;
            Ok(())
        })?;
        self.hits.extend(
            sums.into_iter()
                .map(|((thread, site, caller), count)| model::Hits {
                    thread,
                    site,
                    caller,
                    count,
                }),
        );
        database.each_row(index, |row: model::Inlined| {
            let copy = row.copy.map(|id| ids.get(id, "site")).transpose()?;
            let position = place(frames.get(row.frame, "frame")?, row.symbol);
            self.inlined
                .extend(position.map(|position| (position, copy)));
            Ok(())
        })
    }
}

/// The graver of two caveats.
fn worse(one: Option<Caveat>, other: Option<Caveat>) -> Option<Caveat> {
    one.into_iter().chain(other).min()
}
