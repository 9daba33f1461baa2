//! What is compared, and whether the runs allow it.

use std::collections::BTreeSet;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_model::{EventKind, Note, Run, Unit};
use caliper_plan::event::EventName;
use clap::ValueEnum;

use super::counts;
use crate::catalog::Event;
use crate::{Profile, counters};

pub const SIDES: [&str; 2] = ["the base", "the new side"];
/// The name of the default metric, as of its column in `samples`.
pub const CPU_TIME: &str = "cpu_ns";

/// What a side's sums are divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Per {
    Run,
    Second,
}

impl Per {
    /// What one run adds to its side's divisor.
    pub(super) fn exposure(self, profile: &Profile, run: u32) -> f64 {
        let run = &profile.catalog.runs[run].run;
        match self {
            Self::Run => 1.0,
            Self::Second => profile.selection.time.measured(run).max(1) as f64 / 1e6,
        }
    }
}

/// Both sides sampled the metric, or counted it, or both.
pub struct Terms {
    /// [`CPU_TIME`], or an event's name.
    pub metric: String,
    pub unit: Unit,
    /// The event whose samples are read, in each side's catalog.
    pub events: Option<[u32; 2]>,
    /// The counter that gives the total.
    pub counters: Option<[u32; 2]>,
    pub per: Per,
}

/// What the reader must know about a comparison.
#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<Note>,
    /// Why no gate may rest on it, each with the remedy. They are among the notes too.
    pub objections: Vec<(String, String)>,
}

impl Remarks {
    pub fn object(&mut self, kind: &str, message: String, hint: &str) {
        self.notes.push(Note::warning(kind, &message));
        self.objections.push((message, hint.to_owned()));
    }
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
        if let Some(metric) = metric.filter(|it| !it.eq_ignore_ascii_case(CPU_TIME)) {
            return Self::of_event(profiles, metric, per);
        }
        let both = |[base, new]: [Option<u32>; 2]| Some([base?, new?]);
        let events = both(profiles.map(clocked_event));
        let counters = both(profiles.map(|it| counters::clock(&it.catalog)));
        let counters = counters.filter(|ids| counts::in_common(profiles).contains(ids));
        if events.is_none() && counters.is_none() {
            let base = &profiles[0].catalog;
            let first = base.events.0.iter().chain(&base.counters.0).next();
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
            remarks.object(
                "different_events",
                message,
                "measure both with the same measurement and -s",
            );
        }
        Ok(Self {
            metric: CPU_TIME.to_owned(),
            unit: Unit::Ns,
            events,
            counters,
            per,
        })
    }

    fn of_event(profiles: [&Profile; 2], typed: &str, per: Per) -> Result<Self> {
        let proper = EventName::parse(typed).map(|event| event.full_name());
        let is_it = |event: &Event| {
            [typed, proper.as_deref().unwrap_or(typed)]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(&event.name))
        };
        let sampled = |profile: &Profile| {
            profile
                .catalog
                .events
                .iter()
                .find(|it| is_it(it.1))
                .map(|it| it.0)
        };
        let events = sampled(profiles[0])
            .zip(sampled(profiles[1]))
            .map(<[u32; 2]>::from);
        let base = &profiles[0].catalog;
        let counters = counts::in_common(profiles)
            .into_iter()
            .find(|ids| is_it(&base.counters[ids[0]]));
        let event = match (counters, events) {
            (Some([id, _]), _) => &base.counters[id],
            (_, Some([id, _])) => &base.events[id],
            _ => {
                let [base, new] = profiles.map(measured);
                let hint = match profiles
                    .iter()
                    .all(|it| it.selection.keeps_whole_processes())
                {
                    _ if profiles.iter().all(|it| {
                        it.catalog.events.is_empty() && it.catalog.counters.is_empty()
                    }) =>
                    {
                        "diff compares samples and counters; to compare calls or coverage, export the table `functions` or `coverage` of each"
                    }
                    true => {
                        "measure both sides in the same way, and name one of their events with --metric"
                    }
                    false => {
                        "both must have sampled it: --since, --until, --where and --thread-include cannot divide a count"
                    }
                };
                return Err(failure(
                    format!("cannot compare {typed}: the base {base}, and the new side {new}"),
                    hint,
                ));
            }
        };
        Ok(Self {
            metric: event.name.clone(),
            unit: event.unit,
            events,
            counters,
            per,
        })
    }
}

/// The first event whose samples stand for CPU time, or would if there were any.
fn clocked_event(profile: &Profile) -> Option<u32> {
    let clocked = profile.totals.iter().filter(|total| total.cpu_ns > 0);
    let sampled = clocked
        .map(|total| profile.contexts[total.context].event)
        .min();
    let mut events = profile.catalog.events.iter();
    let clock = events.find(|(_, event)| {
        event.kind != EventKind::Waits
            && (event.unit == Unit::Ns || event.name.starts_with("cycles"))
    });
    sampled.or(clock.map(|(id, _)| id))
}

/// `sampled cycles and counted task-clock, page-faults`.
fn measured(profile: &Profile) -> String {
    let kinds = [
        ("sampled", &profile.catalog.events),
        ("counted", &profile.catalog.counters),
    ];
    let phrases = kinds
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(verb, events)| {
            let names: Vec<_> = events.0.iter().map(|it| it.name.as_str()).collect();
            format!("{verb} {}", names.join(", "))
        });
    match phrases.collect::<Vec<_>>() {
        phrases if phrases.is_empty() => "has only the counts of probes".to_owned(),
        phrases => phrases.join(" and "),
    }
}

fn check_runs(side: &str, profile: &Profile, remarks: &mut Remarks) {
    let runs = || profile.runs().map(|entry| &entry.run);
    if let Some(status) = runs().find_map(|run| run.target.exit_status.filter(|&it| it != 0)) {
        let message = format!("the program of {side} failed, with exit status {status}");
        remarks.object(
            "run_failed",
            message,
            "a run that fails may have skipped work: mend it, and measure again",
        );
    }
    if let Some(note) = runs()
        .flat_map(|run| &run.notes)
        .find(|it| it.kind == "repeat_stopped")
    {
        let message = format!("in {side}, {}", note.message);
        remarks.object(
            "run_failed",
            message,
            "mend what stopped it, and measure again",
        );
    }
    if runs().any(|run| !run.finished) {
        let message = format!("a run of {side} has not finished, or Caliper was killed");
        remarks.object("run_unfinished", message, "wait for it, or measure again");
    }
}

/// A program that ran to its end did a fixed amount of work. Any other run saw a stretch of time.
fn natural_basis(profiles: [&Profile; 2], remarks: &mut Remarks) -> Per {
    let runs = || profiles.iter().flat_map(|profile| profile.runs());
    let ended = runs()
        .filter(|entry| entry.run.target.exit_status.is_some())
        .count();
    if ended == runs().count() {
        return Per::Run;
    }
    if ended > 0 {
        remarks.object(
            "different_kinds",
            "some runs are of a program from start to end, and others of a stretch of time".into(),
            "measure both sides in the same way, or give --per run or --per second",
        );
    }
    Per::Second
}

fn note_differences(profiles: [&Profile; 2], remarks: &mut Remarks) {
    let differ = |of: fn(&Run) -> String| {
        let [base, new] = profiles.map(|it| {
            it.runs()
                .map(|entry| of(&entry.run))
                .collect::<BTreeSet<_>>()
        });
        !base.is_empty() && !new.is_empty() && base != new
    };
    if differ(|run| run.target.system_wide.to_string()) {
        let message = "one side is of the whole host or a cgroup, and the other of a program";
        remarks.object(
            "different_targets",
            message.into(),
            "measure both sides in the same way",
        );
    }
    if differ(|run| {
        let waits = run.events.iter().find(|it| it.kind == EventKind::Waits);
        waits.map(|it| it.period.to_string()).unwrap_or_default()
    }) {
        let message = "the sides did not keep the same waits";
        remarks.object(
            "different_waits",
            message.into(),
            "measure both with offcpu and the same --min-wait",
        );
    }
    if differ(|run| run.target.filters.join(" ")) {
        let message = "the sides were measured with different filters";
        remarks
            .notes
            .push(Note::warning("different_filters", message));
    }
    if differ(|run| format!("{} {} {}", run.host, run.kernel, run.arch)) {
        let message =
            "the sides ran on different hosts or kernels, which may itself make a difference";
        remarks.notes.push(Note::info("different_hosts", message));
    }
}
