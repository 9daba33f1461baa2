//! Probes in the code of a file. They hit in one process or in every one that maps it, for as long
//! as their descriptor is open.

use std::ffi::{CStr, c_void};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::perf::PerfEvent;
use super::{bpf, files, host};

const EVENT_TYPE: &str = "/sys/bus/event_source/devices/uprobe/type";

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// Into the file. Anything but the start of an instruction breaks the program.
    pub offset: u64,
    pub cookie: u64,
}

/// The type of the perf events that are probes, if the kernel has them.
pub fn event_type() -> Option<u32> {
    host::read_number(EVENT_TYPE)
}

/// Whether the kernel takes many probes in one link, as it does from Linux 6.6. It then finds fault
/// with the file, where an older one does not know the request.
pub fn has_multi_links(program: BorrowedFd) -> bool {
    let attempt = bpf::link_to_uprobes(program, c"/", &[0], &[0], 0);
    attempt.is_err_and(|error| error.raw_os_error() == Some(libc::EBADF))
}

/// Whether such a link can be scoped to a process. At first that meant only one of its threads. The
/// change that mended it, in Linux 6.10, also made a negative PID an error of its own.
pub fn has_scoped_multi_links(program: BorrowedFd) -> bool {
    let attempt = bpf::link_to_uprobes(program, c"/", &[0], &[0], -1);
    attempt.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
}

pub fn link_many(
    program: BorrowedFd,
    path: &CStr,
    probes: &[Probe],
    pid: Option<u32>,
) -> io::Result<OwnedFd> {
    let (offsets, cookies): (Vec<_>, Vec<_>) = probes
        .iter()
        .map(|probe| (probe.offset, probe.cookie))
        .unzip();
    bpf::link_to_uprobes(
        program,
        path,
        &offsets,
        &cookies,
        pid.unwrap_or(0).cast_signed(),
    )
}

/// The link keeps the event alive.
pub fn link_one(
    program: BorrowedFd,
    path: &CStr,
    probe: Probe,
    pid: Option<u32>,
) -> io::Result<OwnedFd> {
    let kind = event_type().ok_or(io::ErrorKind::Unsupported)?;
    let event = PerfEvent::uprobe(kind, path, probe.offset, pid)?;
    bpf::link_to_event(program, event.as_fd(), probe.cookie)
}

/// The kernel looks at an instruction only when it finds a mapping to put the probe in. If that is
/// later, in the target, a refusal goes unreported and the probe never hits. This mapping brings
/// the refusal forward. Nothing reads it, so a file that shrinks does no harm.
pub struct ProbeMapping {
    start: *mut c_void,
    length: usize,
}

impl ProbeMapping {
    pub fn map(handle: BorrowedFd, length: u64) -> io::Result<Self> {
        let file = files::reopen(handle)?;
        let length = length as usize;
        let null = std::ptr::null_mut();
        let fd = file.as_raw_fd();
        // SAFETY: the kernel chooses the place, so no memory of ours is replaced.
        match unsafe { libc::mmap(null, length, libc::PROT_READ, libc::MAP_PRIVATE, fd, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start, length }),
        }
    }
}

impl Drop for ProbeMapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing points into it.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
