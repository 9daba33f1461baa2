//! One side of a comparison, run by run.

use std::collections::BTreeMap;

use caliper_model::{EventKind, RunHeap, Tally, ThreadState, Unit};

use super::runs::RunTotal;
use super::sum::{SideStats, Sum};
use super::terms::{CPU_TIME, Terms};
use crate::ids::{EventId, RunId};
use crate::profile::Profile;
use crate::view::View;

pub struct RunPart<'a> {
    pub view: View<'a>,
    /// Its samples are mostly of threads in the scheduler, so each counts for its call site.
    pub waits: bool,
    exposure: f64,
    /// From the weight of kept samples to the metric, with lost and missed samples and the time of
    /// other phases made up for.
    scale: f64,
}

impl RunPart<'_> {
    /// Call it once for a run and a sum.
    pub fn add_to(&self, sum: &mut Sum, tally: Tally) {
        let [value, total] = [tally, self.view.total].map(|tally| tally.weight as f64 * self.scale);
        sum.add_run(tally.samples, value, total, self.exposure);
    }

    pub fn total(&self) -> RunTotal {
        RunTotal {
            value: self.view.total.weight as f64 * self.scale / self.exposure,
            samples: self.view.total.samples,
        }
    }
}

/// The runs that sampled the event in the selected time, even those with no sample to show.
pub fn runs<'a>(
    profile: &'a Profile,
    event: EventId,
    terms: &Terms,
) -> (Vec<RunPart<'a>>, SideStats) {
    let (catalog, is_cpu_time) = (&profile.catalog, terms.metric == CPU_TIME);
    let by_run = profile.split(event, |context| {
        let counts = !is_cpu_time || context.state == ThreadState::Running;
        counts.then(|| catalog.process_of(context.thread).run)
    });
    let mut views: BTreeMap<_, View> = by_run.into_iter().collect();
    let accounts = scheduler_accounts(profile);
    let (mut parts, mut stats) = (Vec::new(), SideStats::default());
    for (id, entry) in catalog.runs.iter() {
        let view = views.remove(&Some(id));
        let is_out = view.is_none() && profile.selection.time.measured(&entry.run) == 0;
        let Some(sampled) = entry.sampled(event).filter(|_| !is_out) else {
            continue;
        };
        let view = view.unwrap_or_else(|| View::empty(profile, &catalog.events[event]));
        let weight = view.total.weight.max(1) as f64;
        let samples = view.total.samples.max(1) as f64;
        let gone = sampled.lost.weight as f64 + sampled.missed.weight as f64;
        let gone = gone / sampled.kept.weight.max(1) as f64;
        let kept = if is_cpu_time {
            view.cpu_ns
        } else {
            view.total.weight
        };
        let kept = kept as f64 / entry.active_share(sampled);
        let part = RunPart {
            waits: !is_cpu_time && sampled.kind != EventKind::Perf,
            exposure: terms.per.exposure(profile, id),
            scale: kept / weight * (1.0 + gone),
            view,
        };
        part.add_to(&mut stats.total, part.view.total);
        stats.absent += kept * gone;
        // A total is a Poisson count at worst. But a timer that ticks through a busy program is far
        // steadier, and the gap to the scheduler's own account of the same time shows by how much.
        let mut error = samples.sqrt();
        if let Some(&accounted) = accounts.get(&id).filter(|_| is_cpu_time && kept > 0.0) {
            error = error.min((accounted as f64 / kept - 1.0).abs() * samples + 2.0);
        }
        // A runtime's own samples, and those of windows, have other periods.
        let is_plain = |heap: &RunHeap| heap.knows_live() && heap.calls >= sampled.kept.samples;
        if sampled.unit == Unit::Bytes && entry.run.heap.as_ref().is_some_and(is_plain) {
            let period = sampled.period as f64;
            error = error.min(samples * (period / weight).sqrt());
            stats.largest_grain = Some(stats.largest_grain.unwrap_or(0.0).max(period));
        }
        stats.total_variance += (error * kept * (1.0 + gone) / samples).powi(2);
        stats.exposure += part.exposure;
        parts.push(part);
    }
    stats.runs = parts.len();
    stats.absent /= stats.total.value.max(1.0);
    if parts.is_empty() {
        stats.exposure = 1.0;
    }
    (parts, stats)
}

/// The CPU time of the selected processes, by run.
fn scheduler_accounts(profile: &Profile) -> BTreeMap<RunId, u64> {
    let mut accounts = BTreeMap::new();
    for process in profile.measured_processes() {
        let sum: &mut u64 = accounts.entry(process.run).or_default();
        *sum = sum.saturating_add(process.image.cpu_ns.unwrap_or(0));
    }
    accounts
}
