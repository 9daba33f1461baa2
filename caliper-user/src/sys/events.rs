//! Which perf events this host can sample.

use std::fs;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

/// Whom a trial event would watch.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Our own user code, which takes the fewest rights.
    OwnUserCode,
    /// All that runs on one CPU, as a measurement does.
    WholeCpu,
}

/// Opens a sampling event, disabled, and closes it again.
pub fn try_open((kind, config): (u32, u64), scope: Scope) -> io::Result<()> {
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: kind,
        config,
        ..perf_event_attr::default()
    };
    attr.sample_period = 1_000_000;
    attr.set_disabled(1);
    let (pid, cpu) = match scope {
        Scope::OwnUserCode => {
            attr.set_exclude_kernel(1);
            attr.set_exclude_hv(1);
            (0, -1)
        }
        Scope::WholeCpu => (-1, nix::sched::sched_getcpu()? as i32),
    };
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

/// The perf type of each core type's PMU on a hybrid CPU; nothing on any other.
pub fn hybrid_pmus() -> Vec<u32> {
    let devices = fs::read_dir("/sys/bus/event_source/devices")
        .into_iter()
        .flatten()
        .flatten();
    // A core PMU that serves only some CPUs lists them in `cpus`; uncore ones have `cpumask`.
    let mut types: Vec<u32> = devices
        .filter(|device| device.path().join("cpus").exists())
        .filter_map(|device| super::host::read_number(device.path().join("type")))
        .collect();
    types.sort_unstable();
    if types.len() > 1 { types } else { Vec::new() }
}
