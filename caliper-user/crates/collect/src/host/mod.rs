//! Reads the host's context: CPU times, pressure, throttling, and the target's waits for a CPU.
//!
//! It works on the event processor's thread, between batches, so it needs no wake-up of its own and
//! a slow file holds up no real-time thread.

mod cgroups;
mod waits;

use caliper_common::run_queue::{QueueKey, QueueSums};
use caliper_model::{CpuTimes, HostReading, Note, Pressure};
use caliper_plan::Plan;
use caliper_sys::{clock, load};

use self::cgroups::{CgroupMonitor, MAX_WATCHED};
use self::waits::Waits;
use crate::batch::Batch;
use crate::process::{Cgroups, Image, ProcessTable};

const SECOND_NS: u64 = 1_000_000_000;
/// The agent reads at the end of each interval, and this often within a long one.
const AGENT_PERIOD_NS: u64 = 90 * SECOND_NS;
/// How long the kernel's sums may grow.
const DRAIN_PERIOD_NS: u64 = 15 * SECOND_NS;
/// A run reads the cgroups less often, the more there are.
const PERIOD_PER_CGROUP_NS: u64 = SECOND_NS / 16;

pub struct HostMonitor {
    period_ns: u64,
    drained_ns: u64,
    last: Totals,
    cgroups: CgroupMonitor,
    cgroups_read_ns: u64,
    waits: Waits,
}

/// The kernel's counters at one time.
struct Totals {
    time_ns: u64,
    cpu: Option<CpuTimes>,
    pressure: Pressure,
}

impl Totals {
    fn read() -> Self {
        Self {
            time_ns: clock::now_ns(),
            cpu: load::cpu_times(),
            pressure: load::host_pressure(),
        }
    }
}

impl HostMonitor {
    /// The first reading counts from now.
    pub fn start(plan: &Plan, table: &ProcessTable, names: &Cgroups) -> Self {
        let last = Totals::read();
        let mut monitor = Self {
            period_ns: plan.continuous.map_or(SECOND_NS, |_| AGENT_PERIOD_NS),
            drained_ns: last.time_ns,
            cgroups: CgroupMonitor::new(plan.cgroups.hierarchy.clone()),
            cgroups_read_ns: last.time_ns,
            last,
            waits: Waits::default(),
        };
        monitor.watch(table.images().live(), names);
        monitor
    }

    fn watch<'a>(&mut self, images: impl Iterator<Item = &'a Image>, names: &Cgroups) {
        for image in images.filter(|image| image.is_measured() || image.is_launcher()) {
            if let Some(path) = image.cgroup().and_then(|id| names.path(id)) {
                self.cgroups.watch(path, image.row().pid);
            }
        }
    }

    /// Adds a reading to the batch if one is due, or if the batch `closes` a run or an interval.
    pub fn fill(
        &mut self,
        batch: &mut Batch,
        closes: bool,
        (table, names): (&ProcessTable, &mut Cgroups),
        take_sums: impl FnOnce(&mut Batch) -> Vec<(QueueKey, QueueSums)>,
    ) {
        let changed = batch.images.iter().map(|image| image.process.id);
        self.watch(changed.filter_map(|id| table.images().get(id)), names);
        let now_ns = clock::now_ns();
        let is_due = closes || now_ns >= self.last.time_ns + self.period_ns;
        if is_due || now_ns >= self.drained_ns + DRAIN_PERIOD_NS {
            self.drained_ns = now_ns;
            let sums = take_sums(batch);
            for (key, sums) in &sums {
                if let Some(path) = names.path(key.cgroup) {
                    (self.cgroups).note_activity(path, key.pid, sums.run_ns + sums.wait_ns);
                }
            }
            self.waits.add(sums);
        }
        if !is_due {
            return;
        }
        let (epoch, before) = (
            table.epoch(),
            std::mem::replace(&mut self.last, Totals::read()),
        );
        let now = &self.last;
        let mut reading = HostReading {
            start: epoch.micros(before.time_ns),
            end: epoch.micros(now.time_ns),
            // The time in I/O waits can go back.
            cpu: (now.cpu.zip(before.cpu)).map(|(now, old)| now.combine(old, u64::saturating_sub)),
            pressure: now.pressure.since(before.pressure),
            ..HostReading::default()
        };
        self.waits.fill(&mut reading, names);
        let pause_ns = self.cgroups.watched() as u64 * PERIOD_PER_CGROUP_NS;
        if closes || now_ns >= self.cgroups_read_ns + pause_ns {
            self.cgroups_read_ns = now_ns;
            if self.cgroups.fill(&mut reading, epoch) > MAX_WATCHED {
                let message = format!(
                    "pressure and throttling were read only for the {MAX_WATCHED} cgroups that wanted a CPU most"
                );
                batch.notes.push(Note::info("cgroups_unread", message));
            }
        }
        batch.rows.host.push(reading);
    }
}
