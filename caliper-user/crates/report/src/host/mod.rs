//! What a report says of the host: a few lines for its summary, a timeline, and tables.

pub(crate) mod changes;
mod details;
mod timeline;
pub(crate) mod troubles;

use caliper_profile::Profile;
use caliper_profile::host::HostTotals;

pub use self::details::details;
pub use self::timeline::timeline;
use self::troubles::{Troubles, whole_percent};
use crate::numbers::counted;

/// A labelled line for each thing that is wrong.
pub fn troubles(host: &HostTotals) -> Vec<(&'static str, String)> {
    let troubles = Troubles::of(host);
    let lines = [
        (
            "Throttled",
            troubles.limits.first().map(|limit| limit.describe()),
        ),
        (
            "Waited",
            troubles.waiting.as_ref().map(|waiting| waiting.describe()),
        ),
        ("Pressure", troubles.describe_pressure()),
    ];
    let lines = lines.into_iter();
    lines
        .filter_map(|(label, text)| Some((label, text?)))
        .collect()
}

/// `2 CPUs, 93% busy, 4% steal`, unless nothing at all is known of the host.
pub fn load(profile: &Profile) -> Option<String> {
    /// The kernel counts in hundredths of a second, so less than this for each CPU says little.
    const LEAST_NS: u64 = 100_000_000;
    let host = &profile.host;
    if host.cpus.is_empty() {
        let events = profile.runs().flat_map(|run| &run.events);
        return Some(counted(
            events.map(|event| event.cpus).max()? as usize,
            "CPU",
        ));
    }
    let cpus: u64 = host.cpus.values().map(|&cpus| u64::from(cpus)).sum();
    let mut text = counted(cpus as usize, "CPU");
    if host.cpus.len() > 1 {
        text += &format!(" in {}", counted(host.cpus.len(), "host"));
    }
    let total = host.cpu.total_ns();
    if total >= cpus.saturating_mul(LEAST_NS) {
        text += &format!(", {} busy", whole_percent(host.cpu.busy_ns(), total));
        for (name, ns) in [
            ("I/O wait", host.cpu.iowait_ns),
            ("steal", host.cpu.steal_ns),
        ] {
            if ns > total / 100 {
                text += &format!(", {} {name}", whole_percent(ns, total));
            }
        }
    }
    Some(text)
}
