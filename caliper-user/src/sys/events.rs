//! What selects a perf event, and whether this host has it.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use nix::sched::CpuSet;
use perf_event_open_sys::bindings::{
    PERF_ATTR_SIZE_VER7, PERF_FLAG_FD_CLOEXEC, PERF_SAMPLE_CALLCHAIN, perf_event_attr,
};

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
    pub user: bool,
    pub kernel: bool,
}

impl Trial {
    pub const SAMPLING: Self = Self {
        sampled: true,
        user: true,
        kernel: true,
    };
    pub const COUNTING: Self = Self {
        sampled: false,
        ..Self::SAMPLING
    };
}

/// Opens the event on our own thread, and closes it again. Without the right to watch the kernel
/// it tries user code alone, which tells as much about the hardware.
pub fn try_open(encoding: Encoding, trial: Trial) -> io::Result<()> {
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

/// The same on all that runs on one CPU, which takes the rights that a measurement does.
pub fn try_open_on_cpu(encoding: Encoding) -> io::Result<()> {
    let cpu = nix::sched::sched_getcpu()?;
    open(encoding, Trial::SAMPLING, -1, cpu as i32)
}

fn open(encoding: Encoding, trial: Trial, pid: i32, cpu: i32) -> io::Result<()> {
    let mut attr = encoding.attributes();
    if trial.sampled {
        attr.sample_period = 1 << 20;
    }
    attr.set_exclude_user((!trial.user).into());
    attr.set_exclude_kernel((!trial.kernel).into());
    // SAFETY: `attr` is initialized and states its own size.
    let fd = unsafe {
        perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC.into())
    };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new and nothing else owns it.
    drop(unsafe { OwnedFd::from_raw_fd(fd) });
    Ok(())
}
