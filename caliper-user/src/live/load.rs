//! How busy the host's CPUs have been, second by second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use caliper_model::CpuTimes;
use caliper_sys::load::cpu_times;

const MOST_READINGS: usize = 60;
/// The kernel counts in hundredths of a second, so a much shorter time says little.
const SHORTEST_READING: Duration = Duration::from_millis(800);

/// Each is a number of CPUs.
pub struct Load {
    pub busy: f32,
    pub steal: f32,
    pub iowait: f32,
}

#[derive(Default)]
pub struct HostLoad {
    pub cpus: usize,
    /// Oldest first.
    pub recent: VecDeque<Load>,
    last: Option<(Instant, CpuTimes)>,
}

impl HostLoad {
    pub fn update(&mut self) {
        if self
            .last
            .is_none_or(|(at, _)| at.elapsed() >= SHORTEST_READING)
            && let Some(times) = cpu_times()
        {
            self.add(times);
        }
    }

    pub fn add(&mut self, times: CpuTimes) {
        let Some((_, before)) = self.last.replace((Instant::now(), times)) else {
            return;
        };
        let spent = times.combine(before, u64::saturating_sub);
        let cpus = |ns: u64| ns as f32 / spent.total_ns().max(1) as f32 * times.cpus as f32;
        self.cpus = times.cpus as usize;
        if self.recent.len() == MOST_READINGS {
            self.recent.pop_front();
        }
        self.recent.push_back(Load {
            busy: cpus(spent.busy_ns()),
            steal: cpus(spent.steal_ns),
            iowait: cpus(spent.iowait_ns),
        });
    }
}
