//! What `/proc` tells when no event did: of processes that ran before the run, that came into its
//! cgroups later, or whose events were lost.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use caliper_base::text;
use caliper_binary::deadline::{self, Awaited};
use caliper_common::record::{MAX_ARGS_BYTES, MAX_PATH_BYTES};
use caliper_plan::Plan;
use caliper_sys::clock;
use caliper_sys::procfs::{self, Stat};

use crate::event::Arguments;
use crate::files::{Mapping, Opener, without_deleted};

/// A process can hold the lock on its mappings for as long as its file server is silent.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The processes as they are now, which may be well after the event at hand. An answer is `None`
/// if the process is gone, or if its first stack is no longer `main_stack`, as after an exec.
pub trait Procfs: Send {
    fn now_ns(&self) -> u64;
    fn stat(&self, pid: u32) -> Option<Stat>;
    fn cpu_ns(&self, pid: u32) -> Option<u64>;
    fn max_rss(&self, pid: u32) -> Option<u64>;
    fn program(&self, pid: u32, main_stack: u64) -> Option<Program>;
    fn mappings(&self, pid: u32, main_stack: u64) -> Option<Vec<Mapping>>;
    /// Where it has anything, in rising order. A runtime makes its code writable for a while, and not
    /// executable, though stacks still lead through it.
    fn mapped_ranges(&self, pid: u32, main_stack: u64) -> Option<Vec<Range<u64>>>;
    /// Whether there are descriptors for the files of a process that has yet to be sampled.
    fn has_spare_descriptors(&self) -> bool;
}

pub struct Program {
    pub path: String,
    /// The path that exec was given. Empty if unknown.
    pub given: Vec<u8>,
    pub arguments: Arguments,
}

pub struct HostProcfs {
    pub opener: Arc<Opener>,
    pub args_limit: usize,
}

/// How much of a process's arguments is read: all, or enough for the first two.
pub fn args_limit(plan: &Plan) -> usize {
    if plan.record_args {
        MAX_ARGS_BYTES
    } else {
        MAX_PATH_BYTES
    }
}

impl Procfs for HostProcfs {
    fn now_ns(&self) -> u64 {
        clock::now_ns()
    }

    fn stat(&self, pid: u32) -> Option<Stat> {
        Some(procfs::living_thread(pid)?.1)
    }

    fn cpu_ns(&self, pid: u32) -> Option<u64> {
        clock::process_cpu_ns(pid)
    }

    fn max_rss(&self, pid: u32) -> Option<u64> {
        procfs::peak_resident_bytes(pid)
    }

    fn program(&self, pid: u32, main_stack: u64) -> Option<Program> {
        let limit = self.args_limit;
        read_image(pid, main_stack, move |tid| {
            let bytes = procfs::arguments(tid, limit);
            let is_cut = bytes.len() == limit;
            let path = without_deleted(&procfs::executable(tid)?);
            Some(Program {
                path: text::from_bytes(path.as_os_str().as_encoded_bytes()),
                given: procfs::exec_path(tid).unwrap_or_default(),
                arguments: Arguments { bytes, is_cut },
            })
        })
    }

    fn mappings(&self, pid: u32, main_stack: u64) -> Option<Vec<Mapping>> {
        let opener = self.opener.clone();
        read_image(pid, main_stack, move |tid| {
            procfs::executable_regions(tid, |region| opener.found((pid, tid), &region))
        })
    }

    fn mapped_ranges(&self, pid: u32, main_stack: u64) -> Option<Vec<Range<u64>>> {
        read_image(pid, main_stack, procfs::mapped_ranges)
    }

    fn has_spare_descriptors(&self) -> bool {
        !self.opener.cache().is_half_full()
    }
}

/// For a recording, whose PIDs mean other processes by now.
pub struct NoProcfs;

impl Procfs for NoProcfs {
    /// It is later than all events, so no check of the processes ever falls due.
    fn now_ns(&self) -> u64 {
        u64::MAX / 2
    }

    fn stat(&self, _: u32) -> Option<Stat> {
        None
    }

    fn cpu_ns(&self, _: u32) -> Option<u64> {
        None
    }

    fn max_rss(&self, _: u32) -> Option<u64> {
        None
    }

    fn program(&self, _: u32, _: u64) -> Option<Program> {
        None
    }

    fn mappings(&self, _: u32, _: u64) -> Option<Vec<Mapping>> {
        None
    }

    fn mapped_ranges(&self, _: u32, _: u64) -> Option<Vec<Range<u64>>> {
        None
    }

    fn has_spare_descriptors(&self) -> bool {
        false
    }
}

/// Runs `read` on a thread of the process, if that is still the image with this stack afterwards.
pub fn read_image<T: Send + 'static>(
    pid: u32,
    main_stack: u64,
    read: impl FnOnce(u32) -> Option<T> + Send + 'static,
) -> Option<T> {
    let job = move || {
        let (tid, _) = procfs::living_thread(pid)?;
        let found = read(tid)?;
        (procfs::stat(tid)?.main_stack == main_stack).then_some(found)
    };
    (main_stack != 0).then(|| deadline::run_awaiting(Awaited::Process(pid), TIMEOUT, job))??
}
