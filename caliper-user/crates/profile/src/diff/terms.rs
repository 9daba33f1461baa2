//! What is compared, and whether the runs allow it.

use std::collections::BTreeSet;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_model::{ALLOCATED, EventKind, LIVE, Note, ProbeMode, Run, RunHeap, Unit};
use caliper_plan::event::EventName;
use clap::ValueEnum;
use itertools::Itertools;

use crate::catalog::MeasuredEvent;
use crate::counters;
use crate::ids::{CounterId, EventId, RunId};
use crate::profile::Profile;
use crate::runtimes::frames::Frames;

pub const SIDES: [&str; 2] = ["the base", "the new side"];
/// The name of the default metric, as of its column in `samples`.
pub const CPU_TIME: &str = "cpu_ns";
/// The label of runs that were measured by turns. Its value is the same in all of them.
pub const PAIRING: &str = "pairing";
/// The metric of probes.
const CALLS: &str = "calls";

/// What a side's sums are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Per {
    Run,
    Second,
}

impl Per {
    /// What one run adds to its side's divisor.
    pub(super) fn exposure(self, profile: &Profile, run: RunId) -> f64 {
        let run = &profile.catalog.runs[run].run;
        match self {
            Self::Run => 1.0,
            Self::Second => profile.selection.time.measured(run).max(1) as f64 / 1e6,
        }
    }
}

/// Both sides sampled the metric, or counted it, or both. With neither events nor counters, it is
/// the calls that probes counted.
pub struct Terms {
    /// [`CPU_TIME`], or an event's name.
    pub metric: String,
    pub unit: Unit,
    /// The event whose samples are read, in each side's catalog.
    pub events: Option<[EventId; 2]>,
    /// The counter that gives the total.
    pub counters: Option<[CounterId; 2]>,
    pub per: Per,
    /// If the sides were measured by turns, the number of runs of each.
    pub pairs: Option<usize>,
}

/// What the reader must know about a comparison.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<Note>,
    /// Why no gate may rest on it, each with the remedy. They are among the notes too.
    pub objections: Vec<(String, String)>,
}

impl Remarks {
    pub fn info(&mut self, kind: &str, message: impl Into<String>) {
        self.notes.push(Note::info(kind, message));
    }

    pub fn warning(&mut self, kind: &str, message: impl Into<String>) {
        self.notes.push(Note::warning(kind, message));
    }

    pub fn object(&mut self, kind: &str, message: impl ToString, hint: &str) {
        self.warning(kind, message.to_string());
        self.objections.push((message.to_string(), hint.to_owned()));
    }
}

fn both<T>([base, new]: [Option<T>; 2]) -> Option<[T; 2]> {
    Some([base?, new?])
}

/// The IDs on each side of the events that both counted in the selected time.
pub fn common_counters(profiles: [&Profile; 2]) -> Vec<[CounterId; 2]> {
    let counted = |side: &Profile, event: &MeasuredEvent| {
        let id = side.catalog.counters.find(|own| own == event)?;
        let is_counted = side.run_entries().any(|entry| entry.counters.contains(&id));
        (is_counted && side.selection.keeps_whole_processes()).then_some(id)
    };
    let events = profiles[0].catalog.counters.values();
    Vec::from_iter(events.filter_map(|event| both(profiles.map(|side| counted(side, event)))))
}

/// The runs that counted calls, unless a range of time would have to divide their counts.
pub fn counting_runs(profile: &Profile) -> Vec<RunId> {
    let runs = profile.catalog.runs.iter().filter(|(_, entry)| {
        let probes = entry.run.probes.as_ref();
        probes.is_some_and(|probes| probes.mode != ProbeMode::Coverage)
    });
    let is_whole = profile.selection.time.is_unbounded();
    runs.map(|(id, _)| id).filter(|_| is_whole).collect()
}

impl Terms {
    pub fn agree(
        profiles: [&Profile; 2],
        metric: Option<&str>,
        per: Option<Per>,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        for (side, profile) in SIDES.iter().zip(profiles) {
            check_runs(side, profile, remarks);
        }
        note_differences(profiles, remarks);
        let per = per.unwrap_or_else(|| natural_basis(profiles, remarks));
        let has_only_probes = || profiles.iter().any(|side| measured(side).is_none());
        if metric.map_or_else(has_only_probes, |name| name.eq_ignore_ascii_case(CALLS))
            && profiles.iter().all(|side| !counting_runs(side).is_empty())
        {
            return Ok(Self {
                metric: CALLS.to_owned(),
                unit: Unit::Events,
                events: None,
                counters: None,
                per,
                pairs: pairs(profiles, per),
            });
        }
        let are_heaps = profiles.iter().all(|side| side.has_heap());
        let metric = metric.or(are_heaps.then_some(ALLOCATED));
        note_windows(profiles, metric, remarks);
        if let Some(metric) = metric.filter(|name| !name.eq_ignore_ascii_case(CPU_TIME)) {
            return Self::of_event(profiles, metric, per);
        }

        let events = both(profiles.map(clocked_event));
        let counters = both(profiles.map(|side| counters::clock(&side.catalog)));
        let counters = counters.filter(|ids| common_counters(profiles).contains(ids));
        if events.is_none() && counters.is_none() {
            let base = &profiles[0].catalog;
            let first = base.events.values().chain(base.counters.values()).next();
            let first = first.map_or(CPU_TIME, |event| &event.name);
            let message = format!("not both sides have a CPU time, so {first} is compared");
            remarks.object("no_cpu_time", message, &format!("give --metric {first}"));
            return Self::of_event(profiles, first, per);
        }
        let name = |side: usize| Some(&profiles[side].catalog.events[events?[side]].name);
        if let (Some(base), Some(new), None) = (name(0), name(1), counters)
            && base != new
        {
            let message = format!(
                "the base sampled {base} and the new side {new}, whose CPU times may not agree"
            );
            let hint = "measure both with the same measurement and -s";
            remarks.object("different_events", message, hint);
        }
        Ok(Self {
            metric: CPU_TIME.to_owned(),
            unit: Unit::Ns,
            events,
            counters,
            per,
            pairs: pairs(profiles, per),
        })
    }

    fn of_event(profiles: [&Profile; 2], typed: &str, per: Per) -> Result<Self> {
        let proper = EventName::parse(typed).map(|event| event.full_name());
        let names = [typed, proper.as_deref().unwrap_or(typed)];
        let is_metric = |event: &MeasuredEvent| {
            (names.iter()).any(|name| name.eq_ignore_ascii_case(&event.name))
        };
        let events = both(profiles.map(|side| side.catalog.events.find(is_metric)));
        let base = &profiles[0].catalog;
        let mut counters = common_counters(profiles).into_iter();
        let counters = counters.find(|ids| is_metric(&base.counters[ids[0]]));
        let event = match (counters, events) {
            (Some([id, _]), _) => &base.counters[id],
            (_, Some([id, _])) => &base.events[id],
            _ => return Err(incomparable(profiles, typed)),
        };
        Ok(Self {
            metric: event.name.clone(),
            unit: event.unit,
            events,
            counters,
            per,
            pairs: pairs(profiles, per),
        })
    }
}

/// The number of pairs, if each run of the base was measured next to its like on the new side.
fn pairs(profiles: [&Profile; 2], per: Per) -> Option<usize> {
    let place = |run: &Run| Some((run.labels.get(PAIRING)?.clone(), run.repeat?.number));
    let [base, new] =
        both(profiles.map(|side| side.runs().map(place).collect::<Option<Vec<_>>>()))?;
    (base == new && per == Per::Run).then_some(base.len())
}

/// The first event whose samples stand for CPU time, or would if there were any.
fn clocked_event(profile: &Profile) -> Option<EventId> {
    let clocked = profile.totals.iter().filter(|total| total.cpu_ns > 0);
    let sampled = clocked.map(|total| profile.contexts[total.context].event);
    let clock = profile.catalog.events.find(|event| {
        event.kind != EventKind::Waits
            && (event.unit == Unit::Ns || event.name.starts_with("cycles"))
    });
    sampled.min().or(clock)
}

fn incomparable(profiles: [&Profile; 2], metric: &str) -> anyhow::Error {
    let [base, new] = profiles.map(measured);
    let hint = if base.is_none() && new.is_none() {
        "diff compares samples, counters and the calls of whole runs; to compare coverage, export the table `coverage` of each"
    } else if (profiles.iter()).all(|side| side.selection.keeps_whole_processes()) {
        "measure both sides in the same way, and name one of their events with --metric"
    } else {
        "both must have sampled it: --since, --until, --where and --thread-include cannot divide a count"
    };
    let [base, new] =
        [base, new].map(|side| side.unwrap_or("has only the counts of probes".into()));
    let message = format!("cannot compare {metric}: the base {base}, and the new side {new}");
    failure(message, hint)
}

/// `sampled cycles and counted task-clock, page-faults`.
fn measured(Profile { catalog, .. }: &Profile) -> Option<String> {
    let kinds = [
        ("sampled", catalog.events.values()),
        ("counted", catalog.counters.values()),
    ];
    let kinds = kinds.into_iter().filter(|(_, events)| events.len() > 0);
    let phrases = kinds
        .map(|(verb, events)| format!("{verb} {}", events.map(|event| &event.name).join(", ")));
    phrases.reduce(|sampled, counted| format!("{sampled} and {counted}"))
}

fn check_runs(side: &str, profile: &Profile, remarks: &mut Remarks) {
    let runs = || profile.runs();
    if let Some(status) = runs().find_map(|run| run.target.exit_status.filter(|&code| code != 0)) {
        let message = format!("the program of {side} failed, with exit status {status}");
        let hint = "a run that fails may have skipped work: mend it, and measure again";
        remarks.object("run_failed", message, hint);
    }
    let mut notes = runs().flat_map(|run| &run.notes);
    if let Some(note) = notes.find(|note| note.kind == "repeat_stopped") {
        let message = format!("in {side}, {}", note.message);
        let hint = "mend what stopped it, and measure again";
        remarks.object("run_failed", message, hint);
    }
    if runs().any(|run| !run.finished) {
        let message = format!("a run of {side} has not finished, or Caliper was killed");
        remarks.object("run_unfinished", message, "wait for it, or measure again");
    }
}

fn note_windows(profiles: [&Profile; 2], metric: Option<&str>, remarks: &mut Remarks) {
    let mut heaps = (profiles.iter().flat_map(|side| side.runs())).flat_map(|run| &run.heap);
    if heaps.all(RunHeap::knows_live) {
        return;
    }
    let message = if metric.is_some_and(|name| name.eq_ignore_ascii_case(LIVE)) {
        "a run gave up `live` to keep within its budget"
    } else {
        "a run's bytes are scaled up from short windows, which the noise does not cover"
    };
    remarks.object("heap_windowed", message, "measure with --max-slowdown none");
}

/// A program that ran to its end did a fixed amount of work. Any other run saw a stretch of time.
fn natural_basis(profiles: [&Profile; 2], remarks: &mut Remarks) -> Per {
    let runs = || profiles.iter().flat_map(|profile| profile.runs());
    let ended = runs().filter(|run| run.has_whole_program()).count();
    if ended == runs().count() {
        return Per::Run;
    }
    if ended > 0 {
        remarks.object(
            "different_kinds",
            "some runs are of a program from start to end, and others of a stretch of time",
            "measure both sides in the same way, or give --per run or --per second",
        );
    }
    Per::Second
}

fn note_differences(profiles: [&Profile; 2], remarks: &mut Remarks) {
    let differ = |of: fn(&Run) -> String| {
        let [base, new] = profiles.map(|side| BTreeSet::from_iter(side.runs().map(of)));
        !base.is_empty() && !new.is_empty() && base != new
    };
    if differ(|run| run.target.system_wide.to_string()) {
        let message = "one side is of the whole host or a cgroup, and the other of a program";
        let hint = "measure both sides in the same way";
        remarks.object("different_targets", message, hint);
    }
    if differ(|run| {
        let waits = run
            .events
            .iter()
            .find(|event| event.kind == EventKind::Waits);
        waits
            .map(|event| format!("{} {}", event.period, event.samples_short_waits))
            .unwrap_or_default()
    }) {
        let message = "the sides did not keep the same waits";
        let hint = "measure both with offcpu and the same --min-wait";
        remarks.object("different_waits", message, hint);
    }
    let is_unread = |side: &Profile, other: &Profile| {
        let mut runtimes =
            (other.catalog.modules.values()).filter(|module| module.runtime.is_some());
        let is_here =
            |name: &String| (side.catalog.modules.values()).any(|module| module.name == *name);
        !side.catalog.has_runtime_frames()
            && other.catalog.has_runtime_frames()
            && other.catalog.frames_shown != Some(Frames::Native)
            && runtimes.any(|module| is_here(&module.name))
    };
    if is_unread(profiles[0], profiles[1]) || is_unread(profiles[1], profiles[0]) {
        let message = "only one side has a runtime's frames, so their functions differ; --frames native compares what both have";
        remarks.warning("different_frames", message);
    }
    if differ(|run| run.target.filters.join(" ")) {
        let message = "the sides were measured with different filters";
        remarks.warning("different_filters", message);
    }
    if differ(|run| format!("{} {} {}", run.host, run.kernel, run.arch)) {
        let message =
            "the sides ran on different hosts or kernels, which may itself make a difference";
        remarks.info("different_hosts", message);
    }
}
