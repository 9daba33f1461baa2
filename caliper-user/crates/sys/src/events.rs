//! What selects a perf event, and whether this host has it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::CpuSet;
use perf_event_open_sys::bindings::{
    PERF_ATTR_SIZE_VER7, PERF_FLAG_FD_CLOEXEC, PERF_FORMAT_TOTAL_TIME_RUNNING,
    PERF_SAMPLE_CALLCHAIN, perf_event_attr,
};
use perf_event_open_sys::{ioctls, perf_event_open};

/// An event as the kernel knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding {
    /// perf's `type`.
    pub kind: u32,
    /// perf's `config`, `config1` and `config2`.
    pub config: [u64; 3],
    /// perf's `precise_ip`. It is 0 unless the event is to be sampled.
    pub precise: u8,
    /// On a hybrid CPU, those of the core type that it is for.
    pub cpus: Option<CpuSet>,
}

impl Encoding {
    pub fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config: [config, 0, 0],
            ..Self::default()
        }
    }

    pub fn serves(&self, cpu: u32) -> bool {
        self.cpus
            .is_none_or(|cpus| cpus.is_set(cpu as usize) == Ok(true))
    }

    /// The attributes of a disabled event.
    pub fn attributes(&self) -> perf_event_attr {
        let mut attr = perf_event_attr {
            type_: self.kind,
            size: PERF_ATTR_SIZE_VER7,
            config: self.config[0],
            ..perf_event_attr::default()
        };
        attr.__bindgen_anon_3.config1 = self.config[1];
        attr.__bindgen_anon_4.config2 = self.config[2];
        attr.set_disabled(1);
        if self.precise > 0 {
            attr.set_precise_ip(self.precise.into());
            // Without it the kernel refuses to attach a program that calls `bpf_get_stack`.
            attr.sample_type = PERF_SAMPLE_CALLCHAIN.into();
        }
        attr
    }
}

/// How an event would be used.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// Some events can only be counted.
    pub sampled: bool,
    /// The shortest that it would have. A CPU may refuse it, or grant less precision with it.
    pub period: u64,
    pub user: bool,
    pub kernel: bool,
}

impl Trial {
    pub const SAMPLING: Self = Self {
        sampled: true,
        period: 1 << 20,
        user: true,
        kernel: true,
    };
    pub const COUNTING: Self = Self {
        sampled: false,
        ..Self::SAMPLING
    };
}

/// Opens the event on our own thread, and closes it again.
pub fn try_open(encoding: Encoding, trial: Trial) -> io::Result<()> {
    open_on_self(encoding, trial).map(drop)
}

/// The same with the kernel's code, which takes more rights.
pub fn try_open_with_kernel(encoding: Encoding) -> io::Result<()> {
    open(encoding, Trial::SAMPLING, 0, -1).map(drop)
}

/// The same on all that runs on one CPU, which takes the most rights.
pub fn try_open_on_cpu(encoding: Encoding) -> io::Result<()> {
    let cpu = nix::sched::sched_getcpu()?;
    open(encoding, Trial::SAMPLING, -1, cpu as i32).map(drop)
}

/// How often a second the event comes while this thread spins for a moment.
pub fn rate_while_busy(encodings: &[Encoding]) -> Option<f64> {
    let opened = encodings
        .iter()
        .map(|encoding| open_on_self(*encoding, Trial::COUNTING).ok());
    let events: Vec<File> = opened.collect::<Option<_>>()?;
    for event in &events {
        // SAFETY: the descriptor is a perf event, and the argument no pointer.
        unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) };
    }
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(2) {
        // Reading the clock may enter the kernel, whose share is not always counted.
        (0..10_000).for_each(|turn| _ = std::hint::black_box(turn));
    }
    let mut count = 0;
    let mut running_ns = 0;
    for mut event in &events {
        let mut words = [0u64; 2];
        event.read_exact(bytemuck::bytes_of_mut(&mut words)).ok()?;
        count += words[0];
        running_ns += words[1];
    }
    (count > 0 && running_ns > 0).then(|| 1e9 * count as f64 / running_ns as f64)
}

/// Without the right to watch the kernel it takes user code alone, which tells as much about the
/// hardware.
fn open_on_self(encoding: Encoding, trial: Trial) -> io::Result<File> {
    let user_code = Trial {
        user: true,
        kernel: false,
        ..trial
    };
    open(encoding, trial, 0, -1).or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => open(encoding, user_code, 0, -1),
        _ => Err(error),
    })
}

fn open(encoding: Encoding, trial: Trial, pid: i32, cpu: i32) -> io::Result<File> {
    let mut attr = encoding.attributes();
    if trial.sampled {
        attr.sample_period = trial.period;
    }
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING.into();
    attr.set_exclude_user((!trial.user).into());
    attr.set_exclude_kernel((!trial.kernel).into());
    open_attributes(attr, (pid, cpu), None, 0)
}

pub(super) fn open_attributes(
    mut attr: perf_event_attr,
    (target, cpu): (i32, i32),
    leader: Option<BorrowedFd>,
    flags: u32,
) -> io::Result<File> {
    let flags = (flags | PERF_FLAG_FD_CLOEXEC).into();
    let leader = leader.map_or(-1, |leader| leader.as_raw_fd());
    // SAFETY: `attr` is initialized and states its own size.
    let fd = Errno::result(unsafe { perf_event_open(&mut attr, target, cpu, leader, flags) })?;
    // SAFETY: the descriptor is new and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd) })
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::{PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_SOFTWARE};

    use super::*;

    #[test]
    fn the_task_clock_runs_at_a_billion_counts_a_second() {
        let clock = Encoding::new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK.into());
        match try_open(clock, Trial::COUNTING) {
            Ok(()) => assert!((0.9e9..1.1e9).contains(&rate_while_busy(&[clock]).unwrap())),
            Err(_) => assert_eq!(rate_while_busy(&[clock]), None),
        }
    }
}
