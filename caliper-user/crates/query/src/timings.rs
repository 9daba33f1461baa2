//! Loads the times of a run's calls.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_database::Database;
use caliper_model as model;
use caliper_profile::catalog::{Bar, Catalog, SlowCall, Timing};
use caliper_profile::ids::SiteId;

use crate::id_map::{IdMap, RunIds};

pub fn add(
    catalog: &mut Catalog,
    (database, index): (&Database, usize),
    ids: &RunIds,
    sites: &IdMap<SiteId>,
) -> Result<()> {
    // A long run has a row for each commit.
    let mut bars: BTreeMap<_, Bar> = BTreeMap::new();
    database.each_row(index, |row: model::Timing| {
        let key = (
            ids.threads.get(row.thread)?,
            sites.get(row.site)?,
            row.from_ns,
        );
        *bars.entry(key).or_default() += Bar {
            calls: row.calls,
            total_ns: row.total_ns,
            max_ns: row.max_ns,
        };
        Ok(())
    })?;
    let timing = |((thread, site, from_ns), bar)| Timing {
        thread,
        site,
        from_ns,
        bar,
    };
    catalog.timings.extend(bars.into_iter().map(timing));
    database.each_row(index, |row: model::SlowCall| {
        let states = |(runnable, blocked): (u64, u64)| {
            [
                row.length_ns
                    .saturating_sub(runnable.saturating_add(blocked)),
                runnable,
                blocked,
            ]
        };
        catalog.slow_calls.push(SlowCall {
            time: row.time,
            thread: ids.threads.get(row.thread)?,
            site: sites.get(row.site)?,
            stack: ids.stacks.get(row.stack)?,
            length_ns: row.length_ns,
            states_ns: row.runnable_ns.zip(row.blocked_ns).map(states),
        });
        Ok(())
    })
}
