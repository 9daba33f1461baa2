//! Rules on what the host did to the target.

use caliper_model::Holder;

use super::subject::{Finding, Subject};
use crate::host::troubles::{
    Resource, Stall, Throttled, Troubles, cgroup_name, fraction, holder_name, whole_percent,
};
use crate::numbers::span;

/// Of the time that the target was runnable.
const TAKEN: f64 = 0.1;
const MOST_LINES: usize = 3;

pub fn findings(subject: &Subject) -> Vec<Finding> {
    let troubles = Troubles::of(&subject.profile.host);
    let found = [
        throttled(subject, &troubles),
        neighbour(subject, &troubles),
        steal(subject, &troubles),
        pressure(subject, &troubles, Resource::Cpu),
        pressure(subject, &troubles, Resource::Memory),
        pressure(subject, &troubles, Resource::Io),
    ];
    found.into_iter().flatten().collect()
}

fn table(subject: &Subject, name: &str) -> String {
    subject.query(&format!("SELECT * FROM {name}"))
}

fn throttled(subject: &Subject, troubles: &Troubles) -> Option<Finding> {
    let limits = troubles.limits.iter().take(MOST_LINES);
    Some(Finding {
        rule: "cpu-throttled",
        title: "A cgroup's CPU limit holds the target back",
        share: troubles.limits.first()?.share(),
        evidence: limits.map(Throttled::describe).collect(),
        advice: "Once a cgroup has used its quota, all its threads stop until the next period, even beside idle CPUs. Raise the limit (cpu.max, CPUQuota=, or limits.cpu in Kubernetes), or run no more threads than it has CPUs.",
        next: table(subject, "throttling"),
    })
}

fn neighbour(subject: &Subject, troubles: &Troubles) -> Option<Finding> {
    let waiting = troubles.waiting.as_ref()?;
    let share = fraction(waiting.others_ns, waiting.whole_ns)
        * fraction(waiting.delay.wait_ns, waiting.delay.runnable_ns());
    let others = waiting
        .holders
        .iter()
        .filter(|(key, _)| key.holder != Holder::Target);
    let mut evidence = vec![format!("the target waited {}", waiting.describe_delay())];
    evidence.extend(others.take(MOST_LINES).map(|(key, held)| {
        let pid = held.pid.map(|pid| format!(" (PID {pid})"));
        let cgroup = key
            .cgroup
            .as_deref()
            .map(|path| format!(" in {}", cgroup_name(path)));
        format!(
            "{}{}{} had the CPU for {} of that",
            holder_name(key),
            pid.unwrap_or_default(),
            cgroup.unwrap_or_default(),
            whole_percent(held.wait_ns, waiting.whole_ns),
        )
    }));
    (share >= TAKEN).then(|| Finding {
        rule: "noisy-neighbour",
        title: "Other programs take the CPU that the target waits for",
        share,
        evidence,
        advice: "Move them or the target to other CPUs or another host, or give the target more weight (cpu.weight, nice). Until then, its elapsed time says little about its code.",
        next: subject.query("SELECT holder, holder_process, holder_cgroup, SUM(wait_ns) AS ns FROM neighbours GROUP BY 1, 2, 3 ORDER BY ns DESC"),
    })
}

fn steal(subject: &Subject, troubles: &Troubles) -> Option<Finding> {
    let cpu = subject.profile.host.cpu;
    Some(Finding {
        rule: "steal-time",
        title: "The hypervisor takes CPU time from this machine",
        share: troubles.steal?,
        evidence: vec![format!(
            "its CPUs were ready but not running for {}, which is {} of their time",
            span(cpu.steal_ns),
            whole_percent(cpu.steal_ns, cpu.total_ns())
        )],
        advice: "The physical host is overcommitted, or a burstable instance has spent its credits. Move to another host or instance type. Clock samples include the stolen time, so code looks slower than it is.",
        next: table(subject, "hosts"),
    })
}

fn pressure(subject: &Subject, troubles: &Troubles, resource: Resource) -> Option<Finding> {
    let stalls = troubles
        .stalls
        .iter()
        .filter(|stall| stall.resource == resource);
    let worst = stalls.clone().next()?;
    let (rule, title, advice, next) = match resource {
        Resource::Cpu => (
            "cpu-pressure",
            "Tasks wait for a CPU",
            "There is more work than CPUs. Run less at once, or add CPUs.",
            table(
                subject,
                if worst.cgroup.is_some() {
                    "pressure"
                } else {
                    "hosts"
                },
            ),
        ),
        Resource::Memory => (
            "memory-pressure",
            "Tasks stall for lack of memory",
            "They wait for reclaim, for swap, or for pages that were evicted and are needed again. Raise the cgroup's memory.high or memory.max, add memory, or use less.",
            subject.measure(Some("traps"), &[]),
        ),
        Resource::Io => (
            "io-pressure",
            "Tasks stall on I/O",
            "The disk is slow or shared, or the cgroup's io.max holds them back. Find out which calls wait for it.",
            subject.measure(Some("offcpu"), &[]),
        ),
    };
    Some(Finding {
        rule,
        title,
        share: fraction(worst.ns, worst.length_ns),
        evidence: stalls.take(MOST_LINES).map(Stall::describe).collect(),
        advice,
        next,
    })
}
