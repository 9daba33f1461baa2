//! The latest forks and execs of the processes outside the measured cgroups.
//!
//! A fork that joins a cgroup often goes on to an exec at once, before `/proc` can be read. Until then
//! it has the mappings of its parent, which is still there.

use std::num::NonZero;

use lru::LruCache;

const MOST_PROCESSES: NonZero<usize> = NonZero::new(1024).unwrap();

/// By PID: the time of its last fork or exec, and for a fork its parent.
pub struct Outsiders(LruCache<u32, (u64, Option<u32>)>);

impl Default for Outsiders {
    fn default() -> Self {
        Self(LruCache::new(MOST_PROCESSES))
    }
}

impl Outsiders {
    pub fn note_fork(&mut self, child: u32, parent: u32, time_ns: u64) {
        self.0.put(child, (time_ns, Some(parent)));
    }

    pub fn note_exec(&mut self, pid: u32, time_ns: u64) {
        self.0.put(pid, (time_ns, None));
    }

    /// The parent of a process, if both still run the program that they ran at the fork.
    pub fn twin_of(&self, pid: u32) -> Option<u32> {
        let &(forked_ns, parent) = self.0.peek(&pid)?;
        parent.filter(|parent| {
            (self.0.peek(parent)).is_none_or(|&(since_ns, _)| since_ns < forked_ns)
        })
    }
}
