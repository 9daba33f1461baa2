//! The kernel's monotonic clock, which stamps every record, and its relation to UTC.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

pub use caliper_model::Micros;
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

pub const HOUR: Micros = 3_600_000_000;
/// The unit of times in `/proc`.
pub const TICK_NS: u64 = 10_000_000;

fn read_ns(clock: ClockId) -> Option<u64> {
    Some(Duration::from(clock.now().ok()?).as_nanos() as u64)
}

/// A time namespace shifts our monotonic clock, but not that of eBPF and perf.
static NAMESPACE_SHIFT_NS: LazyLock<i64> = LazyLock::new(|| {
    let shift = || {
        let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
        let line = offsets.lines().find_map(|l| l.strip_prefix("monotonic"))?;
        let mut numbers = line.split_whitespace().map(str::parse::<i64>);
        Some(numbers.next()?.ok()? * 1_000_000_000 + numbers.next()?.ok()?)
    };
    shift().unwrap_or(0)
});

pub fn now_ns() -> u64 {
    let ours = read_ns(ClockId::CLOCK_MONOTONIC).unwrap_or(0);
    ours.wrapping_add_signed(-*NAMESPACE_SHIFT_NS)
}

/// The CPU time of all threads of a process, living and dead.
pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    read_ns(clock_getcpuclockid(Pid::from_raw(pid as i32)).ok()?)
}

/// How long it is until just after the first of the scheduler's ticks that is `least` away. Only
/// then is [`process_cpu_ns`] up to date for threads that are running.
pub fn until_after_tick(least: Duration) -> Duration {
    let tick = ClockId::CLOCK_MONOTONIC_COARSE.res().map(Duration::from);
    let tick_ns = tick.map_or(TICK_NS, |tick| tick.as_nanos().max(1) as u64);
    let now_ns = now_ns();
    let at_ns = (now_ns + least.as_nanos() as u64).next_multiple_of(tick_ns);
    Duration::from_nanos(at_ns + tick_ns / 16 - now_ns)
}

/// Ties the monotonic clock to UTC once, so that a step of the wall clock cannot reorder a run.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    utc_at_zero_ns: i64,
    utc_at_boot_ns: i64,
}

impl Epoch {
    pub fn now() -> Self {
        // Losing the CPU between two clocks can only make a reading too early.
        let later = |a, b| std::cmp::max_by_key(a, b, |epoch: &Self| epoch.utc_at_zero_ns);
        later(Self::read(), later(Self::read(), Self::read()))
    }

    /// For another clock than ours, which showed `clock_ns` at that time.
    pub fn of(utc: Micros, clock_ns: u64) -> Self {
        let utc_at_zero_ns = utc.saturating_mul(1000).saturating_sub_unsigned(clock_ns);
        Self {
            utc_at_zero_ns,
            utc_at_boot_ns: utc_at_zero_ns,
        }
    }

    fn read() -> Self {
        let utc = read_ns(ClockId::CLOCK_REALTIME).unwrap_or(0) as i64;
        Self {
            utc_at_zero_ns: utc - now_ns() as i64,
            utc_at_boot_ns: utc - read_ns(ClockId::CLOCK_BOOTTIME).unwrap_or(0) as i64,
        }
    }

    pub fn micros(self, monotonic_ns: u64) -> Micros {
        self.utc_at_zero_ns.saturating_add_unsigned(monotonic_ns) / 1000
    }

    /// For a start time in `/proc`, which is in hundredths of a second since boot.
    pub fn micros_of_ticks(self, ticks: u64) -> Micros {
        self.utc_at_boot_ns / 1000 + ticks as i64 * 10_000
    }

    /// The same on the monotonic clock.
    pub fn ns_of_ticks(self, ticks: u64) -> u64 {
        (ticks * TICK_NS).saturating_add_signed(self.utc_at_boot_ns - self.utc_at_zero_ns)
    }
}

pub fn utc_now() -> Micros {
    read_ns(ClockId::CLOCK_REALTIME).unwrap_or(0) as Micros / 1000
}

pub fn system_time(time: Micros) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(time.max(0) as u64)
}
