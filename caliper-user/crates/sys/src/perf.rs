//! Perf events that watch one CPU, or one thread and its descendants.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use perf_event_open_sys::{bindings as abi, ioctls};

use super::events::{Encoding, open_attributes};

pub struct PerfEvent(File);

/// What to sample.
#[derive(Clone, Copy, Debug)]
pub struct Sampled {
    pub encoding: Encoding,
    pub period: u64,
    pub user: bool,
    pub kernel: bool,
}

/// Whose work an event counts.
#[derive(Clone, Copy, Debug)]
pub enum Watched<'a> {
    /// Everything, or only this cgroup.
    All(Option<BorrowedFd<'a>>),
    Thread(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub count: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
}

impl PerfEvent {
    /// What [`Self::read`] expects.
    pub const READ_FORMAT: u64 =
        (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;

    /// A disabled sampling event, which counts only inside `cgroup` if there is one.
    pub fn sampling(sampled: Sampled, cpu: u32, cgroup: Option<BorrowedFd>) -> io::Result<Self> {
        Self::open(Self::describe(sampled), cpu, cgroup)
    }

    /// A disabled event that only counts. A `pinned` one never shares its counter.
    pub fn counting(counted: Sampled, cpu: u32, pinned: bool) -> io::Result<Self> {
        let mut attr = Self::describe(counted);
        attr.set_pinned(pinned.into());
        Self::open(attr, cpu, None)
    }

    /// An enabled event that counts nothing, and keeps the kernel's clock of `cgroup` going.
    ///
    /// If a CPU's first cgroup event is enabled while that cgroup runs there, the kernel may add all
    /// the time since the clock last ran, or since boot, to the event's times. This one takes that leap.
    pub fn cgroup_anchor(cpu: u32, cgroup: BorrowedFd) -> io::Result<Self> {
        let anchor = Self::open(dummy(), cpu, Some(cgroup))?;
        anchor.enable()?;
        Ok(anchor)
    }

    /// The attributes of a disabled event.
    pub fn describe(sampled: Sampled) -> abi::perf_event_attr {
        let mut attr = attributes(sampled.encoding);
        attr.__bindgen_anon_1.sample_period = sampled.period;
        attr.read_format = Self::READ_FORMAT;
        attr.set_exclude_user((!sampled.user).into());
        attr.set_exclude_kernel((!sampled.kernel).into());
        attr
    }

    /// A probe in a file. Its program runs on every CPU, whichever the event is on.
    pub fn uprobe(kind: u32, path: &CStr, offset: u64, pid: Option<u32>) -> io::Result<Self> {
        let mut attr = attributes(Encoding::new(kind, 0));
        attr.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
        attr.__bindgen_anon_4.probe_offset = offset;
        match pid {
            Some(pid) => Self::open_for(attr, Watched::Thread(pid), None),
            None => Self::open(attr, nix::sched::sched_getcpu()? as u32, None),
        }
    }

    fn open(attr: abi::perf_event_attr, cpu: u32, cgroup: Option<BorrowedFd>) -> io::Result<Self> {
        Self::open_for(attr, Watched::All(cgroup), Some(cpu))
    }

    /// Only a thread can be watched on any CPU.
    pub fn open_for(
        attr: abi::perf_event_attr,
        watched: Watched,
        cpu: Option<u32>,
    ) -> io::Result<Self> {
        let (target, scope) = match watched {
            Watched::All(Some(folder)) => (folder.as_raw_fd(), abi::PERF_FLAG_PID_CGROUP),
            Watched::All(None) => (-1, 0),
            Watched::Thread(tid) => (tid as i32, 0),
        };
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        open_attributes(attr, (target, cpu), None, scope).map(Self)
    }

    /// An event that counts whenever this one does, which must watch the whole CPU.
    pub fn open_member(&self, mut attr: abi::perf_event_attr, cpu: u32) -> io::Result<Self> {
        attr.set_disabled(0);
        open_attributes(attr, (-1, cpu as i32), Some(self.as_fd()), 0).map(Self)
    }

    /// Has its records, and those of the events that inherit from it, go to another event's buffer.
    pub fn send_to(&self, owner: &Self) -> io::Result<()> {
        let owner = owner.0.as_raw_fd();
        // SAFETY: both descriptors are perf events, and the argument no pointer.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner) })
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument no pointer.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) })
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument no pointer.
        check(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) })
    }

    /// Also restarts the countdown to the next sample.
    pub fn set_period(&self, period: u64) -> io::Result<()> {
        let request = abi::PERIOD as libc::Ioctl;
        // SAFETY: the descriptor is a perf event, and the kernel reads eight bytes.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw const period) })
    }

    pub fn read(&self) -> io::Result<Reading> {
        let mut words = [0u64; 3];
        (&self.0).read_exact(bytemuck::bytes_of_mut(&mut words))?;
        let [count, enabled_ns, running_ns] = words;
        Ok(Reading {
            count,
            enabled_ns,
            running_ns,
        })
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives `None` if the event could not be opened because its CPU has just gone offline.
pub fn unless_offline<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        opened => opened.map(Some),
    }
}

fn attributes(encoding: Encoding) -> abi::perf_event_attr {
    let mut attr = encoding.attributes();
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr
}

/// The attributes of a disabled event that counts nothing.
pub fn dummy() -> abi::perf_event_attr {
    let config = abi::PERF_COUNT_SW_DUMMY.into();
    attributes(Encoding::new(abi::PERF_TYPE_SOFTWARE, config))
}

/// Those of one that only reports executable mappings and execs. Its records end in their process,
/// thread and time.
pub fn side_band() -> abi::perf_event_attr {
    let mut attr = dummy();
    attr.sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
    attr.set_sample_id_all(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr
}

/// Has the event's buffer wake its reader for each `wake_bytes`.
pub fn waking(mut attr: abi::perf_event_attr, wake_bytes: u32) -> abi::perf_event_attr {
    attr.set_watermark(1);
    attr.__bindgen_anon_2.wakeup_watermark = wake_bytes;
    attr
}

fn check(result: libc::c_int) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}
