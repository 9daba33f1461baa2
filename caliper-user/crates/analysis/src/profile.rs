//! The selected samples of one or several databases.

use std::collections::HashSet;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_database::{Database, SampleBatch};
use caliper_model::{Handling, Note, ProbeMode, RunEvent};

use super::catalog::{Catalog, Count, Items, Process, RunEntry};
use super::ids::RunIds;
use super::loader::Loader;
use super::selection::{Selection, Verdicts};
use super::tables;
use super::totals::{self, Context, Total};
use super::view::View;

pub struct Profile {
    pub catalog: Catalog,
    pub selection: Selection,
    pub contexts: Items<Context>,
    /// One for each stack and context, in the order of the stacks.
    pub totals: Vec<Total>,
    /// What the user should know about this reading of the data. Each run has notes of its own.
    pub notes: Vec<Note>,
    databases: Vec<Database>,
    sources: Vec<Source>,
    verdicts: Verdicts,
}

/// Where a run of the catalog is stored.
struct Source {
    database: usize,
    index: usize,
    ids: RunIds,
}

impl Profile {
    /// Reads and checks every row.
    pub fn load(databases: Vec<Database>, selection: Selection) -> Result<Self> {
        let narrowed = databases
            .into_iter()
            .map(|it| it.within(&selection.scope()));
        let databases = narrowed.collect::<Result<Vec<_>>>()?;
        let mut loader = Loader::default();
        let mut sources = Vec::new();
        for (database, stored) in databases.iter().enumerate() {
            let runs = stored.manifest().runs.iter().enumerate();
            for (index, _) in runs.filter(|(_, it)| selection.hosts.matches(&it.run.host)) {
                let ids = loader.add_run(stored, index, &selection.modules)?;
                sources.push(Source {
                    database,
                    index,
                    ids,
                });
            }
        }
        let catalog = loader.finish();
        let mut profile = Self {
            verdicts: Verdicts::new(&selection, &catalog),
            notes: (databases.iter().flat_map(Database::notes).cloned())
                .chain(repeated_runs(&catalog))
                .collect(),
            catalog,
            selection,
            contexts: Items(Vec::new()),
            totals: Vec::new(),
            databases,
            sources,
        };
        if !profile.catalog.counters.is_empty() && !profile.selection.keeps_whole_processes() {
            let message = "a counter is one total for each process, so --since, --until, --where and --thread-include cannot divide it";
            profile
                .notes
                .push(Note::warning("counters_not_narrowed", message));
        }
        profile.notes.extend(profile.undivided_hits());
        (profile.contexts.0, profile.totals) = totals::sum(|take| profile.scan(false, take))?;
        Ok(profile)
    }

    /// Streams the selected samples, with the catalog's IDs. They come run by run, and within a
    /// run in about the order of time.
    pub fn each_batch(&self, take: impl FnMut(SampleBatch) -> Result<()>) -> Result<()> {
        self.scan(true, take)
    }

    /// The ID of the event with this name, or else of the first.
    pub fn event(&self, name: Option<&str>) -> Result<u32> {
        let events = &self.catalog.events;
        let found = (events.iter())
            .find(|(_, event)| name.is_none_or(|name| name.eq_ignore_ascii_case(&event.name)));
        found.map(|(id, _)| id).ok_or_else(|| {
            let names: Vec<_> = events.0.iter().map(|it| it.name.as_str()).collect();
            let hint = match names[..] {
                [] if self.catalog.runs.is_empty() => {
                    "check --since, --until and --host".to_owned()
                }
                [] if !self.catalog.probed.sites.is_empty() => "this run only counted: `caliper export --table functions`, `coverage` or `blocks` has its counts".to_owned(),
                [] => "this run only counted: `caliper export --table counters` has its totals"
                    .to_owned(),
                _ => format!("the sampled events are: {}", names.join(", ")),
            };
            usage(
                format!("there are no samples of {}", name.unwrap_or("any event")),
                hint,
            )
        })
    }

    /// All the selected samples of one event.
    pub fn view(&self, event: u32) -> View<'_> {
        let whole = self.split(event, |context| context.event).pop();
        whole.map_or_else(|| View::empty(self, event), |(_, view)| view)
    }

    /// Divides the samples of one event by a key, in one pass. The heaviest part comes first.
    pub fn split<K: Ord>(&self, event: u32, key: impl FnMut(&Context) -> K) -> Vec<(K, View<'_>)> {
        View::split(self, event, key)
    }

    /// The runs that overlap the selected time.
    pub fn runs(&self) -> impl Iterator<Item = &RunEntry> + Clone {
        self.numbered_runs().map(|(_, entry)| entry)
    }

    pub fn numbered_runs(&self) -> impl Iterator<Item = (u32, &RunEntry)> + Clone {
        self.catalog
            .runs
            .iter()
            .filter(|(_, RunEntry { run, .. })| {
                self.selection
                    .time
                    .overlaps(run, run.start, run.end.max(run.start))
            })
    }

    /// How each of those runs sampled an event.
    pub fn sampled(&self, event: u32) -> impl Iterator<Item = &RunEvent> + Clone {
        self.runs().filter_map(move |entry| entry.sampled(event))
    }

    /// One figure of an event, summed over those runs.
    pub fn sum_sampled(&self, event: u32, figure: fn(&RunEvent) -> u64) -> u64 {
        self.sampled(event).map(figure).fold(0, u64::saturating_add)
    }

    /// The shortest period with which an event was sampled.
    pub fn period(&self, event: u32) -> u64 {
        self.sampled(event).map(|it| it.period).min().unwrap_or(0)
    }

    /// Whether samples of an event stand for such different amounts that only weights compare:
    /// runs had different periods, or a default rate slowed down.
    pub fn has_uneven_periods(&self, event: u32) -> bool {
        let sampled = self.sampled(event).filter(|it| it.kept.samples > 0);
        let periods = sampled.flat_map(|it| [it.period, it.kept.weight / it.kept.samples]);
        let (least, most) = (periods.clone().min(), periods.max());
        least
            .zip(most)
            .is_some_and(|(least, most)| most - least > least / 4)
    }

    /// The event that this one is a share of, if every run that sampled either sampled both.
    pub fn rate_base(&self, event: u32) -> Option<u32> {
        let name = self.sampled(event).next()?.rate_of.as_deref()?;
        let base = self.event(Some(name)).ok().filter(|&base| base != event)?;
        let paired = |entry: &RunEntry| match entry.sampled(event) {
            Some(sampled) => {
                sampled.rate_of.as_deref() == Some(name) && entry.events.contains(&base)
            }
            None => !entry.events.contains(&base),
        };
        self.runs().all(paired).then_some(base)
    }

    /// The counts of the processes that pass the process, cgroup and time filters. Each covers all
    /// of its process.
    pub fn counts(&self) -> impl Iterator<Item = &Count> + Clone {
        (self.catalog.counts.iter()).filter(|it| self.admits(&self.catalog.processes[it.process]))
    }

    /// How a process was handled: when measuring, and then by this selection.
    pub fn handling(&self, process: u32) -> Handling {
        match self.verdicts.processes[process as usize] {
            Handling::Measure => self.catalog.processes[process].image.handling,
            narrowed => narrowed,
        }
    }

    /// The processes that have a selected sample, and those that could have had one.
    pub fn processes(&self) -> Vec<&Process> {
        let sampled = self
            .contexts
            .0
            .iter()
            .map(|context| self.catalog.threads[context.thread].process);
        let sampled: HashSet<u32> = sampled.collect();
        let by_sample_only =
            !self.selection.conditions.is_empty() || !self.selection.threads.is_empty();
        let selected = |process: &&Process| {
            sampled.contains(&process.image.id) || !by_sample_only && self.admits(process)
        };
        self.catalog.processes.0.iter().filter(selected).collect()
    }

    /// Whether a thread passes the filters that can do without samples.
    pub(super) fn admits_thread(&self, thread: u32) -> bool {
        self.verdicts.threads[thread as usize] && self.admits(self.catalog.process_of(thread))
    }

    fn undivided_hits(&self) -> Option<Note> {
        let (selection, mut probes) = (&self.selection, self.runs().flat_map(|it| &it.run.probes));
        let message = if probes.clone().any(|it| it.mode == ProbeMode::Coverage)
            && !selection.typed.is_empty()
        {
            "coverage is of the whole run, as a probe is removed at its first hit; give the filters when measuring"
        } else if probes.next().is_some()
            && !(selection.time.is_unbounded() && selection.conditions.is_empty())
        {
            "a probe's count is one total for each thread, so --since, --until and --where cannot divide it"
        } else {
            return None;
        };
        Some(Note::warning("hits_not_narrowed", message))
    }

    fn admits(&self, Process { image, run, .. }: &Process) -> bool {
        let run = &self.catalog.runs[*run].run;
        let end = image.end.unwrap_or(run.end);
        self.verdicts.processes[image.id as usize] == Handling::Measure
            && self.verdicts.admits_cgroup(image.cgroup)
            && self.selection.time.overlaps(run, image.start, end)
    }

    fn scan(
        &self,
        with_time_and_cpu: bool,
        mut take: impl FnMut(SampleBatch) -> Result<()>,
    ) -> Result<()> {
        let Selection {
            time, conditions, ..
        } = &self.selection;
        let with_time_and_cpu = with_time_and_cpu || !time.is_unbounded() || !conditions.is_empty();
        for (source, entry) in self.sources.iter().zip(&self.catalog.runs.0) {
            let range = time.in_run(&entry.run);
            let narrow = |mut batch: SampleBatch| {
                let keep = (0..batch.len()).map(|i| {
                    self.verdicts.threads[batch.thread[i] as usize]
                        && self.verdicts.admits_cgroup(batch.cgroup[i])
                        && batch.time.get(i).is_none_or(|time| range.contains(time))
                });
                batch.retain(&keep.collect::<Vec<_>>());
                for condition in conditions {
                    let mut keep = Vec::with_capacity(batch.len());
                    for rows in tables::sample_rows(&self.catalog, &batch, condition.columns()) {
                        keep.extend(condition.judge(rows?)?);
                    }
                    batch.retain(&keep);
                }
                if batch.is_empty() {
                    Ok(())
                } else {
                    take(batch)
                }
            };
            let renumber = |batch: &mut SampleBatch| source.ids.renumber(batch);
            self.databases[source.database].each_batch(
                source.index,
                with_time_and_cpu,
                renumber,
                narrow,
            )?;
        }
        Ok(())
    }
}

fn repeated_runs(catalog: &Catalog) -> Option<Note> {
    let distinct = catalog
        .runs
        .0
        .iter()
        .map(|RunEntry { run, .. }| (&run.host, run.start, run.end, &run.measurement));
    let repeats = catalog.runs.len() - distinct.collect::<HashSet<_>>().len();
    let message =
        format!("a run was given more than once, and counts each time (repeats: {repeats})");
    (repeats > 0).then(|| Note::warning("repeated_run", message))
}
