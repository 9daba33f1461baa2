//! From the hits of sites to the calls of functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use caliper_model::{Caveat, Hits, ProbeMode, SiteRole};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Site, worse};
use crate::Profile;
use crate::catalog::{Catalog, Position};

/// Some of a profile's hits.
pub struct Counts<'a> {
    pub catalog: &'a Catalog,
    hits: Vec<Hits>,
    /// By site.
    pub(super) sums: FxHashMap<u32, u64>,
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
    pub caller: Option<u32>,
    pub callee: u32,
    pub calls: u64,
}

impl Profile {
    pub fn hit_counts(&self) -> Counts<'_> {
        let all = self.split_hits(|_| 0).pop();
        all.map_or_else(
            || Counts::new(&self.catalog, Vec::new()),
            |(_, counts)| counts,
        )
    }

    /// Divides the selected hits by something that their thread tells. The most come first.
    pub fn split_hits<K: Ord>(&self, mut key: impl FnMut(u32) -> K) -> Vec<(K, Counts<'_>)> {
        let catalog = &self.catalog;
        // The first process to reach a function takes its probe away from the others.
        let is_selected = |it: &&Hits| {
            catalog.probed.sites[it.site].mode == ProbeMode::Coverage
                || self.admits_thread(it.thread)
        };
        let mut parts: BTreeMap<K, Vec<Hits>> = BTreeMap::new();
        for hits in catalog.probed.hits.iter().filter(is_selected) {
            parts.entry(key(hits.thread)).or_default().push(*hits);
        }
        let parts = parts
            .into_iter()
            .map(|(key, hits)| (key, Counts::new(catalog, hits)));
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_cached_key(|(_, counts)| Reverse(counts.total()));
        parts
    }
}

impl<'a> Counts<'a> {
    fn new(catalog: &'a Catalog, hits: Vec<Hits>) -> Self {
        let mut sums: FxHashMap<u32, u64> = FxHashMap::default();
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

    pub fn total(&self) -> u64 {
        self.sums
            .values()
            .fold(0, |total, sum| total.saturating_add(*sum))
    }

    /// The thread with the most hits of any one site.
    pub fn busiest_thread(&self) -> Option<u32> {
        self.hits
            .iter()
            .max_by_key(|it| (it.count, it.thread))
            .map(|it| it.thread)
    }

    /// The function whose own code a site is in.
    pub(super) fn position(&self, site: &Site) -> Position {
        self.catalog.frames[site.frame].outermost()
    }

    /// The function of each entry or part, and whether its hits are calls. Those of a part are not,
    /// unless the function has no entry of its own.
    fn owners(&self) -> FxHashMap<u32, (Position, bool)> {
        let sites = |role| {
            self.catalog
                .probed
                .sites
                .iter()
                .filter(move |it| it.1.role == role)
        };
        let entries = sites(SiteRole::Entry).map(|(id, site)| (id, self.position(site)));
        let wholes: FxHashMap<_, _> = entries
            .clone()
            .map(|(_, at)| ((at.function, at.file), at))
            .collect();
        let parts = sites(SiteRole::Part).map(|(id, site)| {
            let own = self.position(site);
            (
                id,
                wholes
                    .get(&(own.function, own.file))
                    .map_or((own, true), |whole| (*whole, false)),
            )
        });
        entries
            .map(|(id, at)| (id, (at, true)))
            .chain(parts)
            .collect()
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

        let (probed, owners) = (&self.catalog.probed, self.owners());
        let mut sums: BTreeMap<Position, Sum> = BTreeMap::new();
        for (id, site) in probed.sites.iter() {
            let Some(&(position, are_calls)) = owners.get(&site.entry) else {
                continue;
            };
            let (sum, hits) = (
                sums.entry(position).or_default(),
                *self.sums.get(&id).unwrap_or(&0),
            );
            sum.calls += if are_calls {
                Self::calls_in(site, hits)
            } else {
                0
            };
            sum.is_coverage |= site.mode == ProbeMode::Coverage;
            if id == site.entry {
                sum.caveat = worse(sum.caveat, site.caveat);
                if site.caveat.is_none_or(Caveat::leaves_a_count) {
                    *sum.reached.get_or_insert(false) |= hits > 0;
                }
            }
        }

        let has_site: FxHashSet<u32> = sums.keys().map(|at| at.function).collect();
        let mut inlined_names = FxHashSet::default();
        for &(position, copy) in &probed.inlined {
            let owner = copy.and_then(|copy| owners.get(&copy)).map(|owner| owner.0);
            if owner.is_none() && has_site.contains(&position.function) {
                inlined_names.insert(position.function);
            } else {
                let sum = sums.entry(owner.unwrap_or(position)).or_default();
                sum.caveat = worse(sum.caveat, Some(Caveat::Inlined));
            }
        }
        let rows = sums.into_iter().map(|(position, sum)| CountedFunction {
            position,
            calls: (sum.reached.is_some() && !sum.is_coverage).then(|| whole_calls(sum.calls)),
            reached: sum.reached,
            caveat: worse(
                sum.caveat,
                inlined_names
                    .contains(&position.function)
                    .then_some(Caveat::Inlined),
            ),
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| {
            (
                Reverse(row.calls),
                &self.catalog.functions[row.position.function].name,
            )
        });
        rows
    }

    /// The same by name, as samples are summed: each function's calls, and its caveat.
    pub fn calls_by_name(&self) -> Vec<(u32, u64, Option<Caveat>)> {
        let mut sums: BTreeMap<u32, (Option<u64>, Option<Caveat>)> = BTreeMap::new();
        for row in self.functions() {
            let (calls, caveat) = sums.entry(row.position.function).or_default();
            *calls = calls
                .iter()
                .copied()
                .chain(row.calls)
                .reduce(u64::saturating_add);
            *caveat = worse(*caveat, row.caveat);
        }
        let rows = sums
            .into_iter()
            .filter_map(|(function, (calls, caveat))| Some((function, calls?, caveat)));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (Reverse(row.1), &self.catalog.functions[row.0].name));
        rows
    }

    /// The calls of the runs that counted callers. The most frequent come first.
    pub fn arcs(&self) -> Vec<CountedCall> {
        let (catalog, owners) = (self.catalog, self.owners());
        let mut sums: BTreeMap<(Option<u32>, u32), i128> = BTreeMap::new();
        for hits in &self.hits {
            let site = &catalog.probed.sites[hits.site];
            if let (ProbeMode::Arcs, Some((callee, true))) = (site.mode, owners.get(&site.entry)) {
                let caller = hits
                    .caller
                    .map(|frame| catalog.frames[frame].positions[0].function);
                *sums.entry((caller, callee.function)).or_default() +=
                    Self::calls_in(site, hits.count);
            }
        }
        let rows = sums
            .into_iter()
            .map(|((caller, callee), calls)| CountedCall {
                caller,
                callee,
                calls: whole_calls(calls),
            });
        let mut rows: Vec<_> = rows.filter(|row| row.calls > 0).collect();
        rows.sort_by_key(|row| Reverse(row.calls));
        rows
    }
}

/// A run can end between a jump back to a function's start and the hit that it cancels.
fn whole_calls(sum: i128) -> u64 {
    sum.clamp(0, i64::MAX.into()) as u64
}
