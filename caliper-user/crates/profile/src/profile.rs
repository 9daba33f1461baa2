//! The selected samples of one or several databases.

use std::collections::HashSet;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::{Handling, Note, Run, RunEvent};
use itertools::Itertools;

use crate::catalog::{Catalog, Count, Process, RunEntry};
use crate::host::HostTotals;
use crate::ids::{ContextId, EventId, Items, ProcessId, RunId};
use crate::selected::Selected;
use crate::totals::{Context, Total};

pub struct Profile {
    pub catalog: Catalog,
    pub selection: Selected,
    pub contexts: Items<ContextId, Context>,
    /// One for each stack and context, in the order of the stacks.
    pub totals: Vec<Total>,
    pub host: HostTotals,
    /// What the user should know about this reading of the data. Each run has notes of its own.
    pub notes: Vec<Note>,
}

impl Profile {
    /// The ID of the event with this name, or else of the first.
    pub fn event(&self, name: Option<&str>) -> Result<EventId> {
        let Catalog { events, .. } = &self.catalog;
        let found =
            events.find(|event| name.is_none_or(|name| name.eq_ignore_ascii_case(&event.name)));
        found.ok_or_else(|| {
            let names = events.values().map(|event| &event.name).join(", ");
            let hint = if !events.is_empty() {
                &format!("the sampled events are: {names}")
            } else if self.catalog.runs.is_empty() {
                "check --since, --until and --host"
            } else if self.catalog.sites.is_empty() {
                "this run only counted: `caliper export --table counters` has its totals"
            } else {
                "this run only counted: `caliper export --table functions`, `coverage` or `blocks` has its counts"
            };
            let name = name.unwrap_or("any event");
            usage(format!("there are no samples of {name}"), hint)
        })
    }

    /// The runs that overlap the selected time.
    pub fn numbered_runs(&self) -> impl Iterator<Item = (RunId, &RunEntry)> + Clone {
        let time = self.selection.time;
        let overlaps = move |run: &Run| time.overlaps(run, run.start, run.end.max(run.start));
        (self.catalog.runs.iter()).filter(move |(_, entry)| overlaps(&entry.run))
    }

    pub fn run_entries(&self) -> impl Iterator<Item = &RunEntry> + Clone {
        self.numbered_runs().map(|(_, entry)| entry)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.run_entries().map(|entry| &entry.run)
    }

    /// Whether any of those runs is a heap profile.
    pub fn has_heap(&self) -> bool {
        self.runs().any(|run| run.heap.is_some())
    }

    /// How each of those runs sampled an event.
    pub fn sampled(&self, event: EventId) -> impl Iterator<Item = &RunEvent> + Clone {
        (self.run_entries()).filter_map(move |entry| entry.sampled(event))
    }

    /// One figure of an event, summed over those runs.
    pub fn sum_sampled(&self, event: EventId, figure: fn(&RunEvent) -> u64) -> u64 {
        self.sampled(event).map(figure).fold(0, u64::saturating_add)
    }

    /// The shortest period with which an event was sampled.
    pub fn period(&self, event: EventId) -> u64 {
        self.sampled(event).map(|run| run.period).min().unwrap_or(0)
    }

    /// Whether samples of an event stand for such different amounts that only weights compare:
    /// runs had different periods, or a default rate slowed down.
    pub fn has_uneven_periods(&self, event: EventId) -> bool {
        let sampled = self.sampled(event).filter(|run| run.kept.samples > 0);
        let periods = sampled.flat_map(|run| [run.period, run.kept.weight / run.kept.samples]);
        let range = periods.minmax().into_option();
        range.is_some_and(|(least, most)| most - least > least / 4)
    }

    /// The event that this one is a share of, if every run that sampled either sampled both.
    pub fn rate_base(&self, event: EventId) -> Option<EventId> {
        let name = self.sampled(event).next()?.rate_of.as_deref()?;
        let base = self.event(Some(name)).ok().filter(|&base| base != event)?;
        let paired = |entry: &RunEntry| match entry.sampled(event) {
            Some(own) => own.rate_of.as_deref() == Some(name) && entry.events.contains(&base),
            None => !entry.events.contains(&base),
        };
        self.run_entries().all(paired).then_some(base)
    }

    /// The counts of the processes that pass the process, cgroup and time filters. Each covers all
    /// of its process.
    pub fn counts(&self) -> impl Iterator<Item = &Count> + Clone {
        (self.catalog.counts.iter()).filter(|count| self.matches(count.process))
    }

    /// How a process was handled: when measuring, and then by this selection.
    pub fn handling(&self, process: ProcessId) -> Handling {
        match self.selection.processes[process] {
            Handling::Measure => self.catalog.processes[process].image.handling,
            narrowed => narrowed,
        }
    }

    /// The processes that have a selected sample, and those that could have had one.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        let process = |context: &Context| self.catalog.threads[context.thread].process;
        let sampled: HashSet<_> = self.contexts.values().map(process).collect();
        self.catalog.processes.values().filter(move |process| {
            sampled.contains(&process.id) || !self.selection.by_sample && self.matches(process.id)
        })
    }

    /// Those of them that were measured, and not only tracked.
    pub fn measured_processes(&self) -> impl Iterator<Item = &Process> {
        (self.processes()).filter(|process| self.handling(process.id) == Handling::Measure)
    }

    /// Whether a process passes the filters that can do without samples.
    pub(crate) fn matches(&self, id: ProcessId) -> bool {
        let process = &self.catalog.processes[id];
        let run = &self.catalog.runs[process.run].run;
        let end = process.image.end.unwrap_or(run.end);
        self.selection.processes[id] == Handling::Measure
            && self.selection.matches_cgroup(process.cgroup)
            && self.selection.time.overlaps(run, process.image.start, end)
    }
}
