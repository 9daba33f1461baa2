//! What it takes to find a process's perf map. It is read as soon as the process maps memory for
//! generated code, since the process may be gone by the time that its samples are handled.

use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use caliper_base::threads::lock;
use caliper_binary::Root;
use caliper_symbolize::JitProcess;
use caliper_sys::procfs;

pub struct Identity {
    inner_pid: u32,
    uid: u32,
    root: Arc<Root>,
    /// Its PID means another process by now.
    is_recorded: bool,
}

impl Identity {
    /// `None` if the thread has ended.
    pub fn read(tid: u32) -> Option<Arc<Self>> {
        let last = |key| Some(*procfs::status_numbers(tid, key).last()? as u32);
        Some(Arc::new(Self {
            root: Root::open(tid).ok()?,
            inner_pid: last("NStgid")?,
            // The last of the four is the one that owns the files that it makes.
            uid: last("Uid")?,
            is_recorded: false,
        }))
    }

    /// For a process in a recording, which this user made.
    pub fn recorded(pid: u32, uid: u32, root: Arc<Root>) -> Arc<Self> {
        Arc::new(Self {
            inner_pid: pid,
            uid,
            root,
            is_recorded: true,
        })
    }

    /// A JIT maps memory in bursts, and one reading will do for all of a burst.
    pub fn recent(tid: u32) -> Option<Arc<Self>> {
        static LAST: Mutex<(u32, Weak<Identity>)> = Mutex::new((0, Weak::new()));
        let mut last = lock(&LAST);
        let known = last.1.upgrade().filter(|_| last.0 == tid);
        let identity = known.or_else(|| Self::read(tid))?;
        *last = (tid, Arc::downgrade(&identity));
        Some(identity)
    }
}

/// Prefers the present identity to the `earlier` one, as the process may have changed its user.
pub fn jit_process(pid: u32, start: SystemTime, earlier: Option<Arc<Identity>>) -> Arc<JitProcess> {
    let present = || procfs::living_thread(pid).and_then(|(tid, _)| Identity::read(tid));
    let recorded = earlier.clone().filter(|earlier| earlier.is_recorded);
    let Some(found) = recorded.or_else(present).or(earlier) else {
        return JitProcess::new(pid, 0, start, None);
    };
    JitProcess::new(found.inner_pid, found.uid, start, Some(found.root.clone()))
}
