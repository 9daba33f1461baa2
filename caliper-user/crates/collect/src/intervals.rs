//! Cuts a run that has no end into intervals. After each, the collector forgets every frame, stack,
//! thread and cgroup that it has handed on, so nothing grows with the length of the run.

use std::sync::atomic::Ordering;
use std::time::Duration;

use caliper_model::{Micros, Note};
use caliper_plan::Continuous;
use caliper_plan::quantity::format_ns;
use caliper_sys::clock::HOUR;
use caliper_sys::clock::{self, Epoch};
use caliper_sys::procfs;

use super::batch::Batch;
use super::image::Stage;
use super::processes::Processes;
use super::samples::Samples;

/// How often the threads wake by themselves. Most of an idle agent's cost is in waking up.
pub const LEISURE: Duration = Duration::from_secs(2);
/// A smaller change of the wall clock is left until it has added up.
pub const LEAST_STEP: Micros = 1000;

/// The end of an interval, which is where the next one starts unless the clock was stepped.
#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pub end: Micros,
    pub next_start: Micros,
}

/// Intervals end at whole multiples of their length after each hour, and at the hour.
pub fn next_boundary(time: Micros, interval: Duration) -> Micros {
    let (length, hour) = (interval.as_micros() as Micros, time - time % HOUR);
    hour + (((time - hour) / length + 1) * length).min(HOUR)
}

pub struct Intervals {
    length: Duration,
    end: Micros,
    /// About how much memory the rows of this interval take. Past the most, it ends early.
    bytes: usize,
    most_bytes: usize,
}

impl Intervals {
    pub fn new(continuous: Continuous, processes: &Processes) -> Self {
        processes.publisher.tables.limit(continuous.share(8));
        let now = processes.context.epoch.micros(clock::now_ns());
        Self {
            length: continuous.interval,
            end: next_boundary(now, continuous.interval),
            bytes: 0,
            most_bytes: continuous.share(8),
        }
    }

    pub fn weigh(&mut self, Batch { rows, places, .. }: &Batch) {
        let frames: usize = rows.stacks.iter().map(|stack| stack.frames.len()).sum();
        self.bytes += 128 * (rows.samples.len() + rows.threads.len() + rows.stacks.len())
            + 512 * places.len()
            + 512 * rows.processes.iter().filter(|it| it.end.is_some()).count()
            + 8 * frames;
    }

    /// Call it before each event. If the interval ends before that, the batch that closes it must
    /// be sent next, and [`Self::renew`] called.
    pub fn boundary_before(&mut self, time_ns: u64, processes: &mut Processes) -> Option<Boundary> {
        let epoch = &mut processes.context.epoch;
        let time = epoch.micros(time_ns);
        if time < self.end && self.bytes <= self.most_bytes {
            return None;
        }
        let (end, fresh) = (self.end.min(time), Epoch::now());
        let mut next_start = end;
        if let step = fresh.micros(time_ns) - time
            && step.abs() >= LEAST_STEP
        {
            (*epoch, next_start) = (fresh, end + step);
        }
        self.end = next_boundary(next_start, self.length);
        processes.touch_all();
        Some(Boundary { end, next_start })
    }

    pub fn renew(&mut self, samples: &mut Samples, processes: &mut Processes) {
        self.bytes = 0;
        let short_of_memory = &processes.context.gauges.short_of_memory;
        if short_of_memory.swap(false, Ordering::Relaxed) {
            processes.evict_idle();
        }
        samples.renew();
        processes.cgroups.renew();
        let exited = processes.exited.values_mut().map(|(image, _)| image);
        for image in processes.live.values_mut().chain(exited) {
            image.threads = Default::default();
        }
    }
}

impl Boundary {
    pub fn note(self) -> Option<Note> {
        let step = self.next_start - self.end;
        let message = format!(
            "the host's clock went {} by {} during this interval, whose times are by the old clock",
            if step < 0 { "back" } else { "forward" },
            format_ns(step.abs() as f64 * 1e3),
        );
        (step != 0).then(|| Note::info("clock_stepped", message))
    }
}

impl Processes {
    /// Has the next batch hold the row of every image, with its usage so far.
    fn touch_all(&mut self) {
        for image in self.live.values_mut() {
            let before = image.row.cpu_ns.unwrap_or(0);
            if let Some(cpu_ns) = clock::process_cpu_ns(image.row.pid) {
                image.set_cpu_ns(cpu_ns);
            }
            if image.row.cpu_ns > Some(before) {
                image.row.max_rss = procfs::peak_resident_bytes(image.row.pid);
            }
            image.is_dirty = true;
        }
        for (image, _) in self.exited.values_mut() {
            image.is_dirty = true;
        }
    }

    /// The images that had no sample give up their mappings, and with those the files and tables
    /// that no other needs. Their next sample has `/proc` read again.
    fn evict_idle(&mut self) {
        for image in self.live.values_mut() {
            if image.threads.is_empty() && matches!(image.stage, Stage::Running) {
                image
                    .key
                    .into_iter()
                    .for_each(|it| self.publisher.withdraw(it));
                (image.space, image.published) = Default::default();
                (image.jit, image.needs_scan) = (None, image.main_stack != 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_interval_crosses_an_hour() {
        let next = |seconds: i64, length| {
            next_boundary(seconds * 1_000_000, Duration::from_secs(length)) / 1_000_000
        };
        assert_eq!([next(7200, 60), next(7259, 60)], [7260, 7260]);
        assert_eq!([next(3000, 420), next(3400, 420)], [3360, 3600]);
        assert_eq!(next(3600, 420), 4020);
    }
}
