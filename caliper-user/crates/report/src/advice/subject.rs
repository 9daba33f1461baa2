//! What the rules look at, and how they spell evidence and commands.

use anyhow::Result;
use caliper_base::text::{shell_words, sql_literal};
use caliper_model::{EventKind, Tally, ThreadState};
use caliper_profile::ids::{EventId, FunctionId};
use caliper_profile::waits::holdups::Holdups;
use caliper_profile::{Queries, View};
use itertools::{Itertools, chain};
use serde::Serialize;

use super::rerun;
use crate::numbers::percent;
use crate::shorten;

/// A share that rests on fewer samples is not worth acting on.
pub const FEW_SAMPLES: u64 = 10;

/// The keys of `advise --format json`, which are fixed for good: add, but never change.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub(super) rule: &'static str,
    pub(super) title: &'static str,
    /// What the rule measured, from 0 to 1.
    pub(super) share: f64,
    pub(super) evidence: Vec<String>,
    pub(super) advice: &'static str,
    /// A command for a shell.
    pub(super) next: String,
}

pub struct Subject<'a> {
    pub profile: &'a dyn Queries,
    /// All the samples of each event.
    pub views: Vec<(EventId, View<'a>)>,
    /// The databases and filters, as a shell would take them.
    pub(super) source: Vec<String>,
    /// Of the event of waits, if there is one.
    pub holdups: Option<Holdups<'a>>,
    cpu: Option<View<'a>>,
}

impl<'a> Subject<'a> {
    pub fn new(profile: &'a dyn Queries, source: Vec<String>) -> Result<Self> {
        let events = profile.catalog.events.iter();
        let views = Vec::from_iter(events.map(|(id, _)| (id, profile.view(id))));
        let timed = views.iter().find(|(_, view)| view.cpu_ns > 0);
        let parts = timed.map(|&(id, _)| profile.split(id, |of| of.state == ThreadState::Running));
        let mut parts = parts.into_iter().flatten();
        let cpu = parts.find_map(|(is_running, view)| is_running.then_some(view));
        let waits = views
            .iter()
            .find(|(_, view)| view.event.kind == EventKind::Waits);
        let holdups = waits.map(|(id, _)| Holdups::of(profile, *id)).transpose()?;
        Ok(Self {
            profile,
            views,
            source,
            holdups,
            cpu,
        })
    }

    /// The samples that stand for CPU time.
    pub fn cpu(&self) -> Option<&View<'a>> {
        self.cpu.as_ref()
    }

    pub fn of_kind(&self, kind: EventKind) -> Option<&View<'a>> {
        let mut views = self.views.iter().map(|(_, view)| view);
        views.find(|view| view.event.kind == kind && view.total.samples > 0)
    }

    /// The command that reports on the same data.
    pub fn report(&self, options: &[&str]) -> String {
        let options = Vec::from_iter(options.iter().map(ToString::to_string));
        let options = (!options.is_empty()).then(|| shell_words(&options));
        chain!(["caliper report".into()], self.source.clone(), options).join(" ")
    }

    /// The command that measures the same target in another way. `None` is the same measurement.
    pub fn measure(&self, measurement: Option<&str>, options: &[&str]) -> String {
        let Some(entry) = self.profile.run_entries().next() else {
            return self.report(&[]);
        };
        let given = self.source.iter().filter_map(|text| shlex::split(text));
        let given = Vec::from_iter(given.flatten());
        shell_words(&rerun::command(entry, measurement, options, &given))
    }

    /// The condition that a sample has a function on its stack.
    pub fn on_stack(&self, function: FunctionId) -> String {
        let name = self.profile.catalog.name_of(function).replace(';', ",");
        format!("stack LIKE {}", sql_literal(&format!("%{name}%")))
    }

    /// The CPU time of the selected processes by the scheduler's accounts.
    pub fn cpu_ns(&self) -> u64 {
        let times = (self.profile.processes()).filter_map(|process| process.image.cpu_ns);
        times.fold(0, u64::saturating_add)
    }

    /// For how long the threads of a view of the wall clock or of waits ran, if that is known.
    pub fn running_ns(&self, view: &View) -> Option<u64> {
        if view.event.kind == EventKind::WallClock {
            return Some(view.sum(|of| of.state == ThreadState::Running).weight);
        }
        (self.profile.selection.keeps_whole_processes()).then(|| self.cpu_ns())
    }

    /// [`leaders`], for functions.
    pub fn leading(&self, rows: &[(FunctionId, Tally)], whole: u64) -> String {
        leaders(rows, whole, |&function| self.name(function))
    }

    pub fn name(&self, function: FunctionId) -> String {
        shorten::function(self.profile.catalog.name_of(function), 80)
    }
}

pub fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// `parse (21.0%), main (3.2%)`, for the first few of some rows.
pub fn leaders<K>(rows: &[(K, Tally)], whole: u64, name: impl Fn(&K) -> String) -> String {
    let leader =
        |(key, tally): &(K, Tally)| format!("{} ({})", name(key), percent(tally.weight, whole));
    rows.iter().take(3).map(leader).join(", ")
}
