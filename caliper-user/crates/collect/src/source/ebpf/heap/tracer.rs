//! Holds each new process of a launched program until it has its probes.
//!
//! A probe is scoped to one process, and the kernel passes none on at a fork. Nor is it known before an
//! exec which allocator the program has. So a thread traces the tree, and steps through the system calls
//! of each dynamic loader. Unlike a stop by a signal, that is hidden from a shell, and ends with Caliper.

use std::ops::Range;
use std::sync::{Mutex, Weak, mpsc};
use std::time::Duration;

use anyhow::Result;
use caliper_base::threads::{lock, spawn};
use caliper_sys::process::Status;
use caliper_sys::procfs;
use caliper_sys::ptrace::{self, Stop};
use rustc_hash::FxHashMap;

use super::installer::Installer;

/// musl's loader is also its C library. So a loader is taken to be done once it has made so many
/// system calls without mapping code.
const MOST_IDLE_CALLS: u32 = 300;

struct Loading {
    /// Where the loader is, once it has made a system call.
    loader: Option<Range<u64>>,
    idle_calls: u32,
    is_mapping_code: bool,
}

struct Tracee {
    pid: u32,
    loading: Option<Loading>,
}

/// The thread ends with the tree, or at its first stop after the installer is gone.
pub fn start(launched: u32, installer: Weak<Mutex<Installer>>) -> Result<()> {
    let (report, outcome) = mpsc::channel();
    spawn("tracer", move || {
        let seized = ptrace::seize(launched);
        let is_tracing = seized.is_ok();
        if report.send(seized).is_ok() && is_tracing {
            follow(launched, &installer);
        }
    })?;
    Ok(outcome.recv()??)
}

fn follow(launched: u32, installer: &Weak<Mutex<Installer>>) {
    let mut tracees = FxHashMap::default();
    while let Some((tid, stop)) = ptrace::next_stop()
        && let Some(installer) = installer.upgrade()
    {
        if stop == Stop::Gone {
            tracees.remove(&tid);
            // Its exit status is the main thread's to take.
            if tid == launched {
                std::thread::sleep(Duration::from_millis(1));
            } else {
                ptrace::resume(tid, stop, false);
            }
            continue;
        }
        let former = (stop == Stop::Exec).then(|| ptrace::former_id(tid));
        let has_new_leader = former.is_some_and(|former| former != tid);
        if let Some(former) = former.filter(|_| has_new_leader) {
            tracees.remove(&former);
        }
        let tracee = tracees.entry(tid).or_insert_with(|| {
            let pid = Status::of(tid).map_or(tid, |status| status.pid);
            if pid == tid && pid != launched {
                lock(&installer).hold_and_probe(pid);
            }
            Tracee { pid, loading: None }
        });
        match stop {
            Stop::Exec => {
                let mut installer = lock(&installer);
                installer.note_exec(tid, has_new_leader);
                // A static program is the only file that its process has.
                tracee.loading = (installer.hold_and_probe(tid) > 1).then_some(Loading {
                    loader: None,
                    idle_calls: 0,
                    is_mapping_code: false,
                });
            }
            Stop::SystemCall => {
                let probe = || _ = lock(&installer).hold_and_probe(tracee.pid);
                tracee.loading.take_if(|loading| !loading.step(tid, probe));
            }
            Stop::Exiting => lock(&installer).read_go_heap(tracee.pid, tid),
            _ => {}
        }
        ptrace::resume(tid, stop, tracee.loading.is_some());
    }
}

impl Loading {
    /// Gives whether the loader is still at work.
    fn step(&mut self, tid: u32, probe: impl FnOnce()) -> bool {
        let Some(call) = ptrace::system_call(tid) else {
            if std::mem::take(&mut self.is_mapping_code) {
                self.idle_calls = 0;
                probe();
            }
            return true;
        };
        self.idle_calls += 1;
        self.is_mapping_code =
            call.number == libc::SYS_mmap && call.arguments[2] & libc::PROT_EXEC as u64 != 0;
        let loader = self.loader.get_or_insert_with(|| {
            let code = procfs::executable_regions(tid, |region| region.range);
            let mut code = code.into_iter().flatten();
            code.find(|range| range.contains(&call.pc))
                .unwrap_or_default()
        });
        loader.contains(&call.pc) && self.idle_calls < MOST_IDLE_CALLS
    }
}
