//! The host's context during the selected time, summed.

use std::collections::BTreeMap;
use std::ops::Range;

use caliper_model::{CpuTimes, Holder, HostReading, Micros, Pressure, Throttling};

#[derive(Debug, Default)]
pub struct HostTotals {
    /// The most CPUs that each host had.
    pub cpus: BTreeMap<String, u32>,
    pub cpu: CpuTimes,
    pub pressure: Stalls,
    /// Both by the path of the cgroup.
    pub cgroups: BTreeMap<String, Stalls>,
    pub limits: BTreeMap<String, Limit>,
    /// The scheduler's account of the selected processes, by cgroup.
    pub delays: BTreeMap<Option<String>, Delays>,
    pub holders: BTreeMap<HolderKey, Held>,
    /// What each reading found, for the timeline.
    pub points: Vec<Point>,
}

/// Pressure, and the time that it is a part of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stalls {
    pub length_ns: u64,
    pub pressure: Pressure,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limit {
    /// The latest quota, in CPUs.
    pub cpus: f64,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_ns: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Delays {
    pub run_ns: u64,
    pub wait_ns: u64,
}

/// A program that had a CPU while a selected process waited for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HolderKey {
    pub holder: Holder,
    pub process: Option<String>,
    pub cgroup: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Held {
    /// `None` unless it was one process.
    pub pid: Option<u32>,
    pub samples: u64,
    pub wait_ns: u64,
}

/// A figure of the host's that can change. Each is a share, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gauge {
    /// Of the time, for the limit that throttled in most periods.
    Throttled,
    Steal,
    MemoryPressure,
    IoPressure,
    /// Of the time that the selected processes were runnable.
    Waiting,
}

/// One gauge during one reading, as a fraction.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: Micros,
    pub gauge: Gauge,
    pub part: u64,
    pub whole: u64,
}

fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

fn length_ns(time: &Range<Micros>) -> u64 {
    ((time.end - time.start) as u64).saturating_mul(1000)
}

impl Stalls {
    fn add(&mut self, time: &Range<Micros>, pressure: Pressure) {
        // The time for which the kernel gave no figure must not dilute the rest.
        if pressure != Pressure::default() {
            add(&mut self.length_ns, length_ns(time));
            let plus = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
            self.pressure = self.pressure.combine(pressure, plus);
        }
    }
}

impl Delays {
    pub fn runnable_ns(self) -> u64 {
        self.run_ns.saturating_add(self.wait_ns)
    }

    fn add(&mut self, run_ns: u64, wait_ns: u64) {
        add(&mut self.run_ns, run_ns);
        add(&mut self.wait_ns, wait_ns);
    }
}

impl HostTotals {
    pub fn add(&mut self, host: &str, reading: HostReading) {
        let (time, end) = (reading.start..reading.end, reading.end);
        let mut point = |start: Micros, gauge, part: Option<u64>, whole| {
            let time = start.midpoint(end);
            let point = part.map(|part| Point {
                time,
                gauge,
                part,
                whole,
            });
            self.points.extend(point.filter(|_| whole > 0));
        };
        if let Some(cpu) = reading.cpu {
            let cpus = self.cpus.entry(host.to_owned()).or_default();
            *cpus = cpu.cpus.max(*cpus);
            self.cpu = self.cpu.combine(cpu, u64::saturating_add);
            point(time.start, Gauge::Steal, Some(cpu.steal_ns), cpu.total_ns());
        }
        let (pressure, length) = (reading.pressure, length_ns(&time));
        self.pressure.add(&time, pressure);
        point(
            time.start,
            Gauge::MemoryPressure,
            pressure.memory_some_ns,
            length,
        );
        point(time.start, Gauge::IoPressure, pressure.io_some_ns, length);
        // The cgroups are not read each time that the host is.
        if !reading.cgroups.is_empty() || !reading.throttling.is_empty() {
            let throttled = |row: &Throttling| row.throttled_periods.saturating_mul(row.period_ns);
            let worst = reading.throttling.iter().max_by_key(|row| throttled(row));
            let start = worst.map_or(time.start, |row| row.start);
            let whole = length_ns(&(start..end));
            point(
                start,
                Gauge::Throttled,
                Some(worst.map_or(0, throttled).min(whole)),
                whole,
            );
        }
        for row in reading.cgroups {
            let stalls = self.cgroups.entry(row.cgroup).or_default();
            stalls.add(&(row.start..end), row.pressure);
        }
        for row in reading.throttling {
            let limit = self.limits.entry(row.cgroup).or_default();
            limit.cpus = row.quota_ns as f64 / row.period_ns.max(1) as f64;
            add(&mut limit.periods, row.periods);
            add(&mut limit.throttled_periods, row.throttled_periods);
            add(&mut limit.throttled_ns, row.throttled_ns);
        }
        let mut all = Delays::default();
        for row in reading.delays {
            all.add(row.run_ns, row.wait_ns);
            (self.delays.entry(row.cgroup).or_default()).add(row.run_ns, row.wait_ns);
        }
        point(
            time.start,
            Gauge::Waiting,
            Some(all.wait_ns),
            all.runnable_ns(),
        );
        for row in reading.neighbours {
            let key = HolderKey {
                holder: row.holder,
                process: row.holder_process,
                cgroup: row.holder_cgroup,
            };
            let held = self.holders.entry(key).or_insert(Held {
                pid: row.holder_pid,
                samples: 0,
                wait_ns: 0,
            });
            held.pid = held.pid.filter(|_| held.pid == row.holder_pid);
            add(&mut held.samples, row.samples);
            add(&mut held.wait_ns, row.wait_ns);
        }
    }

    /// Of all the selected processes.
    pub fn delay(&self) -> Delays {
        let mut all = Delays::default();
        (self.delays.values()).for_each(|delays| all.add(delays.run_ns, delays.wait_ns));
        all
    }
}
