//! A profile, with the databases that it was loaded from.

use std::ops::Deref;
use std::sync::OnceLock;

use anyhow::Result;
use caliper_database::store::Depth;
use caliper_database::{Database, SampleBatch};
use caliper_model::{EventKind, HostReading, Note, ProbeMode, Run, Tally};
use caliper_plan::CgroupSelection;
use caliper_profile::catalog::Count;
use caliper_profile::counters::CounterTotals;
use caliper_profile::host::HostTotals;
use caliper_profile::ids::{CgroupId, EventId, Items, StackId, ThreadId};
use caliper_profile::queries::{Rows, Sample, Summary};
use caliper_profile::timeline::Timeline;
use caliper_profile::{Profile, Queries, View};
use itertools::Itertools;

use crate::condition::Condition;
use crate::id_map::RunIds;
use crate::loader::Loader;
use crate::reading_filter::ReadingFilter;
use crate::sample_columns::sample_rows;
use crate::selection::Selection;
use crate::waits::HoldingStacks;
use crate::{accumulator, summaries};

pub struct Dataset {
    profile: Profile,
    conditions: Vec<Condition>,
    cgroups: CgroupSelection,
    databases: Vec<Database>,
    /// For each run of the catalog: its database, its index in that, and its IDs.
    runs: Vec<(usize, usize, RunIds)>,
    timeline: OnceLock<Option<Timeline>>,
    depth: Depth,
    holding: HoldingStacks,
}

impl Dataset {
    /// Reads and checks every row of the tables that the selection needs.
    pub fn load(databases: Vec<Database>, selection: Selection) -> Result<Self> {
        let narrow =
            |database: Database| database.within(&selection.scope(), selection.snapshot.as_ref());
        let databases: Vec<_> = databases.into_iter().map(narrow).try_collect()?;
        let (mut loader, mut runs) = (Loader::default(), Vec::new());
        for (number, database) in databases.iter().enumerate() {
            for (index, stored) in database.manifest().runs.iter().enumerate() {
                if selection.hosts.matches(&stored.run.host) {
                    let ids = loader.add_run(database, index, &selection)?;
                    runs.push((number, index, ids));
                }
            }
        }
        let mut catalog = loader.finish();
        if selection.plain_runtime_names {
            catalog.drop_runtime_labels();
        }
        let profile = Profile {
            selection: selection.apply(&catalog),
            catalog,
            contexts: Items::default(),
            totals: Vec::new(),
            host: HostTotals::default(),
            notes: databases
                .iter()
                .flat_map(Database::notes)
                .cloned()
                .collect(),
        };
        let conditions = selection.conditions;
        let mut dataset = Self {
            profile,
            conditions,
            cgroups: selection.cgroups,
            databases,
            runs,
            timeline: OnceLock::new(),
            depth: selection.depth,
            holding: HoldingStacks::default(),
        };
        dataset.add_warnings();
        if selection.depth == Depth::Samples {
            dataset.holding = dataset.find_holding_stacks()?;
            let (contexts, totals) = accumulator::sum(|take| dataset.scan(false, take))?;
            dataset.profile.contexts = contexts;
            dataset.profile.totals = totals;
            let mut host = HostTotals::default();
            dataset.scan_host(|run, reading| host.add(&run.host, reading))?;
            dataset.profile.host = host;
        }
        Ok(dataset)
    }

    /// From all waits, so that no filter changes which are idle.
    fn find_holding_stacks(&self) -> Result<HoldingStacks> {
        HoldingStacks::find(&self.catalog, |take| {
            for (run, entry) in self.runs.iter().zip(self.catalog.runs.values()) {
                if (entry.run.events.iter()).any(|event| event.kind == EventKind::Waits) {
                    self.each_batch(run, true, |batch| {
                        take(batch);
                        Ok(())
                    })?;
                }
            }
            Ok(())
        })
    }

    /// All the samples of a run, with the catalog's IDs.
    fn each_batch(
        &self,
        (database, index, ids): &(usize, usize, RunIds),
        with_time_and_cpu: bool,
        take: impl FnMut(SampleBatch) -> Result<()>,
    ) -> Result<()> {
        let complete = |batch: &mut SampleBatch| {
            ids.renumber(batch)?;
            self.holding.complete(&self.catalog, &ids.locks, batch);
            Ok(())
        };
        self.databases[*database].each_batch(*index, with_time_and_cpu, complete, take)
    }

    pub fn warn(&mut self, kind: &str, message: impl Into<String>) {
        self.profile.notes.push(Note::warning(kind, message));
    }

    fn add_warnings(&mut self) {
        let runs = self.catalog.runs.values().map(|entry| &entry.run);
        let distinct = runs.unique_by(|run| (&run.host, run.start, run.end, &run.measurement));
        if let repeats @ 1.. = self.catalog.runs.len() - distinct.count() {
            let message = "a run was given more than once, and counts each time";
            self.warn("repeated_run", format!("{message} (repeats: {repeats})"));
        }
        if !self.catalog.counters.is_empty() && !self.selection.keeps_whole_processes() {
            let message = "a counter is one total for each process, so --since, --until, --where and --thread-include cannot divide it";
            self.warn("counters_not_narrowed", message);
        }
        let modes = Vec::from_iter(
            self.runs()
                .flat_map(|run| &run.probes)
                .map(|probes| probes.mode),
        );
        let divides_threads = !self.selection.time.is_unbounded() || !self.conditions.is_empty();
        if modes.contains(&ProbeMode::Coverage) && !self.selection.typed.is_empty() {
            let message = "coverage is of the whole run, as a probe is removed at its first hit; give the filters when measuring";
            self.warn("hits_not_narrowed", message);
        } else if !modes.is_empty() && divides_threads {
            let message = "a probe's count is one total for each thread, so --since, --until and --where cannot divide it";
            self.warn("hits_not_narrowed", message);
        }
    }

    /// Streams what is selected of the readings of the host.
    pub(crate) fn scan_host<'a>(
        &'a self,
        mut take: impl FnMut(&'a Run, HostReading),
    ) -> Result<()> {
        let filter = ReadingFilter::new(self, &self.cgroups);
        for ((database, index, _), (id, entry)) in self.runs.iter().zip(self.catalog.runs.iter()) {
            self.databases[*database].each_row(*index, |reading| {
                if let Some(reading) = filter.apply(id, reading) {
                    take(&entry.run, reading);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Streams the selected samples, with the catalog's IDs. No batch is empty, and there is none
    /// if the samples were not loaded.
    pub(crate) fn scan(
        &self,
        with_time_and_cpu: bool,
        mut take: impl FnMut(SampleBatch) -> Result<()>,
    ) -> Result<()> {
        if self.depth != Depth::Samples {
            return Ok(());
        }
        let selected = &self.selection;
        let timed =
            with_time_and_cpu || !selected.time.is_unbounded() || !self.conditions.is_empty();
        for (run, entry) in self.runs.iter().zip(self.catalog.runs.values()) {
            let range = selected.time.in_run(&entry.run);
            let narrow = |mut batch: SampleBatch| {
                let keep = (0..batch.len()).map(|i| {
                    selected.threads[ThreadId(batch.thread[i])]
                        && selected.matches_cgroup(batch.cgroup[i].map(CgroupId))
                        && batch.time.get(i).is_none_or(|time| range.contains(time))
                });
                batch.retain(&keep.collect_vec());
                for condition in &self.conditions {
                    let mut keep = Vec::with_capacity(batch.len());
                    for rows in sample_rows(&self.catalog, &batch, condition.columns()) {
                        keep.extend(condition.matches(rows?)?);
                    }
                    batch.retain(&keep);
                }
                (!batch.is_empty())
                    .then_some(batch)
                    .map_or(Ok(()), &mut take)
            };
            self.each_batch(run, timed, narrow)?;
        }
        Ok(())
    }
}

impl Deref for Dataset {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl Queries for Dataset {
    fn summarize(&self, views: &[View], summary: Summary) -> Result<Vec<Rows>> {
        summaries::summarize(self, views, summary)
    }

    fn sum_counts(&self, groups: &[Vec<&Count>]) -> Result<Vec<CounterTotals>> {
        summaries::sum_counts(self, groups)
    }

    fn timeline(&self) -> Result<Option<&Timeline>> {
        if let Some(made) = self.timeline.get() {
            return Ok(made.as_ref());
        }
        let made = Timeline::new(self, |event, take| self.each_sample(event, take))?;
        Ok(self.timeline.get_or_init(|| made).as_ref())
    }

    fn each_sample(&self, event: EventId, take: &mut dyn FnMut(Sample)) -> Result<()> {
        self.scan(true, |batch| {
            for i in (0..batch.len()).filter(|&i| batch.event[i] == event.0) {
                let (samples, weight) = (batch.count[i], batch.weight[i]);
                take(Sample {
                    time: batch.time[i],
                    tally: Tally { samples, weight },
                    cpu_ns: batch.cpu_ns[i],
                    state: batch.state[i],
                    thread: ThreadId(batch.thread[i]),
                    cgroup: batch.cgroup[i].map(CgroupId),
                    stack: StackId(batch.stack[i]),
                    wait: batch.wait.get(i).copied().flatten(),
                    is_idle: batch.idle.get(i) == Some(&true),
                });
            }
            Ok(())
        })
    }
}
