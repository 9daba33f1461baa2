//! Rules on processes, and on time off the CPU.

use std::collections::HashMap;

use caliper_base::text::sql_literal;
use caliper_model::{EventKind, Run, Tally, ThreadState};
use caliper_profile::View;
use caliper_profile::ids::ProcessId;
use caliper_profile::totals::Context;
use caliper_profile::view::{ranked, sum};
use itertools::Itertools;

use super::subject::{FEW_SAMPLES, Finding, Subject, fraction, leaders};
use crate::numbers::{count, percent, span};

/// A process with less CPU time spends much of it on starting and ending.
const BRIEF_NS: u64 = 10_000_000;
const MANY_PROCESSES: u64 = 50;
const CHURN: f64 = 0.2;
/// Of one CPU.
const IDLE: f64 = 0.25;
const STARVED: f64 = 0.2;
const BLOCKED: f64 = 0.5;
/// In a shorter time, starting up explains any share.
const LEAST_NS: u64 = 200_000_000;

pub fn findings(subject: &Subject) -> Vec<Finding> {
    let [wall, waits] = [EventKind::WallClock, EventKind::Waits].map(|kind| subject.of_kind(kind));
    let found = [
        churn(subject),
        (wall.or(waits)).map_or_else(|| idle(subject), |view| starved(subject, view)),
        wall.and_then(|view| blocked(subject, view)),
    ];
    found.into_iter().flatten().collect()
}

fn churn(subject: &Subject) -> Option<Finding> {
    let (profile, catalog) = (subject.profile, &subject.profile.catalog);
    if !profile.selection.keeps_whole_processes() {
        return None;
    }
    // A fork and the exec that follows it are one process, which goes by its last name.
    let mut lives: HashMap<ProcessId, (&str, u64, bool)> = HashMap::new();
    for process in profile.measured_processes() {
        let image = &process.image;
        let replaced = (process.parent).filter(|&id| catalog.processes[id].image.pid == image.pid);
        let before = replaced.and_then(|parent| lives.remove(&parent));
        let cpu_ns = (image.cpu_ns.unwrap_or(0)).saturating_add(before.map_or(0, |life| life.1));
        let began_within = image.start >= catalog.runs[process.run].run.start;
        let within = began_within && image.exit_status.is_some();
        lives.insert(process.id, (&image.name, cpu_ns, within));
    }
    let whole = (lives.values().map(|life| life.1)).fold(0, u64::saturating_add);
    let brief = (lives.into_values()).filter(|life| life.2 && life.1 < BRIEF_NS);
    let rows = ranked(
        brief
            .sorted()
            .map(|(name, weight, _)| (name, Tally { samples: 1, weight })),
    );
    let (total, runs) = (sum(&rows), profile.runs().count() as u64);
    (total.samples >= MANY_PROCESSES * runs.max(1) && fraction(total.weight, whole) >= CHURN).then(|| Finding {
        rule: "process-churn",
        title: "Much time goes to short-lived processes",
        share: fraction(total.weight, whole),
        evidence: vec![
            format!("{} processes used under {} of CPU time each, and {} of it all together", count(total.samples), span(BRIEF_NS), percent(total.weight, whole)),
            format!("most of all {}", leaders(&rows, whole, |name| (*name).to_owned())),
        ],
        advice: "Each pays for a fork, an exec and loading its libraries. Give one process many inputs, or keep it running.",
        next: subject.report(&["--where", &format!("process = {}", sql_literal(rows[0].0))]),
    })
}

/// Only for a whole program from start to end: a server or a host may well be idle.
fn idle(subject: &Subject) -> Option<Finding> {
    let profile = subject.profile;
    let whole = profile.selection.typed.is_empty()
        && !profile.times_calls()
        && profile.runs().all(|Run { target, .. }| {
            target.exit_status.is_some() && !target.system_wide && target.filters.is_empty()
        });
    let lengths = profile.run_entries().map(|entry| entry.length_ns());
    let (cpu, elapsed) = (subject.cpu_ns(), lengths.fold(0, u64::saturating_add));
    let long = elapsed / profile.runs().count().max(1) as u64 >= LEAST_NS;
    (whole && long && fraction(cpu, elapsed) < IDLE).then(|| Finding {
        rule: "mostly-waiting",
        title: "The program is seldom on a CPU",
        share: 1.0 - fraction(cpu, elapsed),
        evidence: vec![format!(
            "it used {} of CPU time in {}, which is {} of one CPU",
            span(cpu),
            span(elapsed),
            percent(cpu, elapsed)
        )],
        advice: "Faster code would gain little. Find out what it waits for.",
        next: subject.measure(Some("cstack"), &[]),
    })
}

fn starved(subject: &Subject, view: &View) -> Option<Finding> {
    // Any wake-up takes a moment, even with CPUs to spare.
    let is_short = |context: &Context| context.wait.is_some_and(|wait| wait.is_sampled);
    let queued = view.sum(|context| context.state == ThreadState::Runnable && !is_short(context));
    let running = subject.running_ns(view)?;
    let wanted = queued.weight.saturating_add(running);
    (queued.samples >= FEW_SAMPLES && fraction(queued.weight, wanted) >= STARVED).then(|| Finding {
        rule: "cpu-starved",
        title: "Threads wait for a CPU",
        share: fraction(queued.weight, wanted),
        evidence: vec![format!("they ran for {}, and were ready but not running for {} ({} of both)", span(running), span(queued.weight), percent(queued.weight, wanted))],
        advice: "There is more work than CPUs. Run fewer threads, look at the CPU affinity and the cgroup's cpu.max, or see what else the host runs with `caliper -w`.",
        next: match view.event.kind {
            EventKind::Waits => subject.report(&["--where", "reason = 'runqueue'"]),
            _ => subject.measure(Some("offcpu"), &[]),
        },
    })
}

fn blocked(subject: &Subject, view: &View) -> Option<Finding> {
    let rows = view.rank_call_sites(|_, context| context.state == ThreadState::Blocked);
    let (total, whole) = (sum(&rows), view.total.weight);
    (total.samples >= FEW_SAMPLES && fraction(total.weight, whole) >= BLOCKED).then(|| Finding {
        rule: "mostly-blocked",
        title: "Threads are mostly blocked",
        share: fraction(total.weight, whole),
        evidence: vec![format!("{} of the threads' time: {}", percent(total.weight, whole), subject.leading(&rows, whole))],
        advice: "Idle workers are no problem. If these threads have work to do, find out why they wait and who ends each wait.",
        next: subject.measure(Some("offcpu"), &[]),
    })
}
