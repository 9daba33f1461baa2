//! Opens the events of every thread of the processes to attach to, and of their descendants.

use std::io;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_model::Note;
use caliper_sys::procfs::{self, Stat};
use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::Counters;
use super::events::Events;
use super::rings::Timed;
use crate::source::perf_records::Record;

/// Each listing finds only the threads that were made while the one before was being worked through.
const MOST_LISTINGS: usize = 8;

pub struct Tree {
    pub processes: FxHashMap<u32, Stat>,
    /// What the events have recorded meanwhile.
    pub records: Vec<Timed>,
    pub note: Option<Note>,
}

/// A launched program has neither threads nor descendants yet.
pub fn watch(
    roots: &[u32],
    is_launched: bool,
    events: &mut Events,
    counters: &mut Counters,
) -> Result<Tree> {
    let (mut processes, mut records) = (FxHashMap::default(), Vec::new());
    let (mut watched, mut refused) = (FxHashSet::default(), FxHashSet::default());
    for _ in 0..if is_launched { 1 } else { MOST_LISTINGS } {
        let members = if is_launched {
            roots.to_vec()
        } else {
            with_descendants(roots)
        };
        let of_process = |&pid| procfs::threads(pid).into_iter().map(move |tid| (pid, tid));
        let mut threads = Vec::from_iter(members.iter().flat_map(of_process));
        // A thread that a watched one has made has inherited its events.
        events
            .rings
            .iter()
            .for_each(|ring| _ = ring.drain(&mut records));
        watched.extend(records.iter().filter_map(|(.., record)| match record {
            Record::Fork { child, .. } => Some(child.1),
            _ => None,
        }));
        threads.retain(|&(_, tid)| watched.insert(tid));
        if threads.is_empty() {
            break;
        }
        for (pid, tid) in threads {
            match counters
                .watch((pid, tid))
                .and_then(|()| events.watch_thread(tid))
            {
                Ok(()) if processes.contains_key(&pid) => {}
                Ok(()) => processes.extend(procfs::living_thread(pid).map(|(_, stat)| (pid, stat))),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) if is_forbidden(&error) && !roots.contains(&pid) => {
                    _ = refused.insert(pid)
                }
                Err(error) => return Err(explain(pid, &error)),
            }
        }
    }
    let note = (!refused.is_empty()).then(|| {
        let message = format!(
            "descendants that were not measured, as they are not this user's to trace: {}; run Caliper with sudo",
            refused.len()
        );
        Note::warning("processes_forbidden", message)
    });
    Ok(Tree {
        processes,
        records,
        note,
    })
}

fn with_descendants(roots: &[u32]) -> Vec<u32> {
    let below = |&root| caliper_sys::process::descendants(root, &[std::process::id()]);
    let descendants = roots.iter().flat_map(below).map(|(pid, _)| pid);
    roots.iter().copied().chain(descendants).collect()
}

fn is_forbidden(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

fn explain(pid: u32, error: &io::Error) -> anyhow::Error {
    let (reason, hint) = match error.raw_os_error() {
        _ if is_forbidden(error) => (
            "it is another user's, or has more rights than this one".to_owned(),
            "run Caliper with sudo, or as the user that the process runs as",
        ),
        Some(libc::EMFILE) => (
            "each of its threads takes descriptors on each CPU, and there are too few".to_owned(),
            "raise the hard limit on open files (`ulimit -Hn`), or run Caliper with sudo",
        ),
        _ => (
            format!("perf_event_open: {error}"),
            "`caliper info` says what this host and user can do",
        ),
    };
    failure(format!("cannot measure process {pid}: {reason}"), hint)
}
