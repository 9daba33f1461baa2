//! From the hits of sites to the calls of functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_model::{Caveat, ProbeMode, SiteRole};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::{Catalog, Hits, Position, Site};
use crate::ids::{FunctionId, SiteId, ThreadId};
use crate::profile::Profile;

/// Some of a profile's hits.
pub struct HitCounts<'a> {
    pub catalog: &'a Catalog,
    hits: Vec<Hits>,
    sums: FxHashMap<SiteId, u64>,
}

/// One function of the source, with all the copies that the compiler made of it.
#[derive(Clone, Copy, Debug)]
pub struct CountedFunction {
    pub position: Position,
    /// `None` if no probe could count them, or the run only asked whether there were any.
    pub calls: Option<u64>,
    /// `None` if it has no probe.
    pub reached: Option<bool>,
    pub caveat: Option<Caveat>,
}

#[derive(Clone, Copy, Debug)]
pub struct CountedCall {
    /// `None` if no code made the call, as for a program's first function.
    pub caller: Option<FunctionId>,
    pub callee: FunctionId,
    pub calls: u64,
}

impl Profile {
    pub fn hit_counts(&self) -> HitCounts<'_> {
        let all = self.split_hits(|_| ()).pop().map(|(_, counts)| counts);
        all.unwrap_or_else(|| HitCounts::new(&self.catalog, Vec::new()))
    }

    pub(super) fn has_thread(&self, thread: ThreadId) -> bool {
        self.selection.threads[thread] && self.matches(self.catalog.threads[thread].process)
    }

    /// Divides the selected hits by something that their thread tells. The most come first.
    pub fn split_hits<K: Ord>(&self, key: impl Fn(ThreadId) -> K) -> Vec<(K, HitCounts<'_>)> {
        let catalog = &self.catalog;
        let mut parts: BTreeMap<K, Vec<Hits>> = BTreeMap::new();
        for &hits @ Hits { site, thread, .. } in &catalog.hits {
            // The first process to reach a function takes its probe away from the others.
            if catalog.sites[site].mode == ProbeMode::Coverage || self.has_thread(thread) {
                parts.entry(key(thread)).or_default().push(hits);
            }
        }
        let parts = (parts.into_iter()).map(|(key, hits)| (key, HitCounts::new(catalog, hits)));
        Vec::from_iter(parts.sorted_by_cached_key(|(_, counts)| Reverse(counts.total())))
    }
}

impl<'a> HitCounts<'a> {
    fn new(catalog: &'a Catalog, hits: Vec<Hits>) -> Self {
        let mut sums: FxHashMap<SiteId, u64> = FxHashMap::default();
        for row in &hits {
            let sum = sums.entry(row.site).or_default();
            *sum = sum.saturating_add(row.count);
        }
        Self {
            catalog,
            hits,
            sums,
        }
    }

    pub(super) fn of_site(&self, site: SiteId) -> u64 {
        self.sums.get(&site).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.sums.values().copied().fold(0, u64::saturating_add)
    }

    /// The thread with the most hits of any one site.
    pub fn busiest_thread(&self) -> Option<ThreadId> {
        Some(
            self.hits
                .iter()
                .max_by_key(|hits| (hits.count, hits.thread))?
                .thread,
        )
    }

    /// The function whose own code a site is in.
    pub(super) fn position(&self, site: &Site) -> Position {
        self.catalog.frames[site.frame].outermost()
    }

    /// The function of each entry or part, and whether its hits are calls. Those of a part are not,
    /// unless the function has no entry of its own.
    pub(super) fn owners(&self) -> FxHashMap<SiteId, (Position, bool)> {
        let sites = |role| {
            let sites = (self.catalog.sites.iter()).filter(move |(_, site)| site.role == role);
            sites.map(|(id, site)| (id, self.position(site)))
        };
        let wholes = sites(SiteRole::Entry).map(|(_, at)| ((at.function, at.file), at));
        let wholes = FxHashMap::from_iter(wholes);
        let parts = sites(SiteRole::Part).map(|(id, own)| {
            let whole = wholes.get(&(own.function, own.file));
            (id, whole.map_or((own, true), |whole| (*whole, false)))
        });
        let entries = sites(SiteRole::Entry).map(|(id, at)| (id, (at, true)));
        entries.chain(parts).collect()
    }

    /// What the hits of a site add to the calls of its function.
    fn calls_in(site: &Site, hits: u64) -> i128 {
        match site.role {
            SiteRole::Entry | SiteRole::Part => hits.into(),
            SiteRole::Reentry => -i128::from(hits),
            SiteRole::Block | SiteRole::MidBlock => 0,
        }
    }

    /// Every function that was to be probed, called or not. The most called come first.
    pub fn functions(&self) -> Vec<CountedFunction> {
        #[derive(Default)]
        struct Sum {
            calls: i128,
            reached: Option<bool>,
            is_coverage: bool,
            caveat: Option<Caveat>,
        }

        let (catalog, owners) = (self.catalog, self.owners());
        let mut sums: BTreeMap<Position, Sum> = BTreeMap::new();
        for (id, site) in catalog.sites.iter() {
            let Some(&(position, are_calls)) = owners.get(&site.entry) else {
                continue;
            };
            let (sum, hits) = (sums.entry(position).or_default(), self.of_site(id));
            if are_calls {
                sum.calls += Self::calls_in(site, hits);
            }
            sum.is_coverage |= site.mode == ProbeMode::Coverage;
            if id == site.entry {
                sum.caveat = worse(sum.caveat, site.caveat);
                if site.caveat.is_none_or(Caveat::leaves_a_count) {
                    *sum.reached.get_or_insert(false) |= hits > 0;
                }
            }
        }

        let has_site: FxHashSet<_> = sums.keys().map(|at| at.function).collect();
        let mut inlined_names = FxHashSet::default();
        for &(position, copy) in &catalog.inlined {
            let owner = copy.and_then(|copy| owners.get(&copy)).map(|owner| owner.0);
            if owner.is_none() && has_site.contains(&position.function) {
                inlined_names.insert(position.function);
            } else {
                let sum = sums.entry(owner.unwrap_or(position)).or_default();
                sum.caveat = worse(sum.caveat, Some(Caveat::Inlined));
            }
        }
        let inlined = |at: Position| inlined_names.get(&at.function).map(|_| Caveat::Inlined);
        let rows = sums.into_iter().map(|(position, sum)| CountedFunction {
            position,
            calls: (sum.reached.is_some() && !sum.is_coverage).then(|| whole_calls(sum.calls)),
            reached: sum.reached,
            caveat: worse(sum.caveat, inlined(position)),
        });
        let name = |row: &CountedFunction| catalog.name_of(row.position.function);
        Vec::from_iter(rows.sorted_by_key(|row| (Reverse(row.calls), name(row))))
    }

    /// The same by name, as samples are summed: each function's calls, and its caveat.
    pub fn calls_by_name(&self) -> Vec<(FunctionId, u64, Option<Caveat>)> {
        let mut sums: BTreeMap<_, (Option<u64>, Option<Caveat>)> = BTreeMap::new();
        for row in self.functions() {
            let (calls, caveat) = sums.entry(row.position.function).or_default();
            *calls = itertools::chain(*calls, row.calls).reduce(u64::saturating_add);
            *caveat = worse(*caveat, row.caveat);
        }
        let rows =
            (sums.into_iter()).filter_map(|(id, (calls, caveat))| Some((id, calls?, caveat)));
        Vec::from_iter(rows.sorted_by_key(|row| (Reverse(row.1), self.catalog.name_of(row.0))))
    }

    /// The calls of the runs that counted callers. The most frequent come first.
    pub fn arcs(&self) -> Vec<CountedCall> {
        let (catalog, owners) = (self.catalog, self.owners());
        let mut sums: BTreeMap<_, i128> = BTreeMap::new();
        for hits in &self.hits {
            let site = &catalog.sites[hits.site];
            if let (ProbeMode::Arcs, Some((callee, true))) = (site.mode, owners.get(&site.entry)) {
                let caller = hits
                    .caller
                    .map(|id| catalog.frames[id].positions[0].function);
                let sum = sums.entry((caller, callee.function)).or_default();
                *sum += Self::calls_in(site, hits.count);
            }
        }
        let row = |((caller, callee), calls)| CountedCall {
            caller,
            callee,
            calls: whole_calls(calls),
        };
        let rows = sums.into_iter().map(row).filter(|row| row.calls > 0);
        rows.sorted_by_key(|row| Reverse(row.calls)).collect()
    }
}

/// The graver of two caveats.
pub(super) fn worse(one: Option<Caveat>, other: Option<Caveat>) -> Option<Caveat> {
    one.into_iter().chain(other).min()
}

/// A run can end between a jump back to a function's start and the hit that it cancels.
fn whole_calls(sum: i128) -> u64 {
    sum.clamp(0, i64::MAX.into()) as u64
}
