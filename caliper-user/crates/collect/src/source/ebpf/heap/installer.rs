//! Places the probes of each of the target's processes, for that process alone.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::{io, mem};

use caliper_binary::Stamp;
use caliper_common::record::ImageKey;
use caliper_sys::process::Handle;
use caliper_sys::{clock, files, procfs};
use rustc_hash::FxHashMap;

use super::allocator::Allocator;
use super::blind_spots::{BlindSpot, BlindSpots};
use super::go::{self, GoHeap};
use crate::event::{Event, HeapEvent, Kind};
use crate::files::{CodeFile, Mapping, Opener};
use crate::source::ebpf::probes::arch::is_native;
use crate::source::ebpf::probes::{Closer, Program};
use crate::stack::{LiveMemory, Target};

/// Each hit of a probe passes the links of all processes that have the file. Without multi-uprobe
/// links, each probe also takes a descriptor, and a tenth of a second to remove.
const MOST_PROCESSES: usize = 512;
const MOST_PROCESSES_WITH_SINGLE_LINKS: usize = 16;

struct Probed {
    file: Arc<CodeFile>,
    allocator: Arc<Allocator>,
    /// Empty between windows.
    links: Vec<OwnedFd>,
    /// The process had another allocator already, and could run before this one had its probes.
    is_late: bool,
}

struct Process {
    handle: Handle,
    name: String,
    /// A link outlasts an exec, and applies again if the new program maps the file.
    probed: Vec<Probed>,
    /// The files that have been looked at since its last exec.
    examined: Vec<Stamp>,
    /// Whether any of those has an allocator, or has been noted as a blind spot.
    is_accounted_for: bool,
    go: Option<GoHeap>,
    /// Why that could not be read, the last time. `None` once it has been.
    go_failure: Option<&'static str>,
    cpu_ns: u64,
}

/// Which probes a process gets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placing {
    All,
    /// A window has no use for those in `free`.
    Allocations,
    Nothing,
}

pub struct Installer {
    pub program: Program,
    opener: Arc<Opener>,
    events: Sender<Event>,
    /// By file ID.
    allocators: FxHashMap<u64, Option<Arc<Allocator>>>,
    processes: FxHashMap<u32, Process>,
    memory: LiveMemory,
    placing: Placing,
    /// Of the processes so far, while they were known.
    cpu_ns: u64,
    pub held_ns: u64,
    pub blind_spots: BlindSpots,
    pub closer: Closer,
}

impl Installer {
    pub fn new(program: Program, opener: Arc<Opener>, events: Sender<Event>) -> Self {
        Self {
            program,
            opener,
            events,
            allocators: FxHashMap::default(),
            processes: FxHashMap::default(),
            memory: LiveMemory::default(),
            placing: Placing::All,
            cpu_ns: 0,
            held_ns: 0,
            blind_spots: BlindSpots::default(),
            closer: Closer::default(),
        }
    }

    pub fn send(&self, event: HeapEvent) {
        let (time_ns, kind) = (clock::now_ns(), Kind::Heap(event));
        // With the event processor gone, the run is about to be stopped.
        let _ = self.events.send(Event { time_ns, kind });
    }

    /// For a process that was running before the run. An error says why it has no probes.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        let probed = self.probe(pid);
        self.read_go(pid, pid, true);
        self.read_resident(pid, true);
        probed.map(drop)
    }

    /// For a process that waits meanwhile. Gives the number of files that it has mapped.
    pub fn hold_and_probe(&mut self, pid: u32) -> usize {
        let start_ns = clock::now_ns();
        let files = self.probe(pid).unwrap_or(usize::MAX);
        // The supervisor may have been first to see a file that the process is held for.
        if let Some(Process {
            probed, examined, ..
        }) = self.processes.get_mut(&pid)
        {
            for probed in probed {
                probed.is_late &= !examined.contains(&probed.file.mapped.stamp());
            }
        }
        self.held_ns += clock::now_ns() - start_ns;
        files
    }

    /// Looks at the files that are new in a process, and gives the number of all. A failure is noted too.
    pub fn probe(&mut self, pid: u32) -> io::Result<usize> {
        if self
            .processes
            .get(&pid)
            .is_some_and(|known| known.handle.has_exited())
        {
            self.remove(pid);
        }
        let Some((tid, stat)) = procfs::living_thread(pid) else {
            return Ok(0);
        };
        let name = caliper_base::text::from_bytes(&stat.name);
        if !self.processes.contains_key(&pid) && !self.add(pid, &name) {
            return Ok(0);
        }
        let found = |region| self.opener.found((pid, tid), &region);
        let mut mappings = procfs::executable_regions(tid, found).unwrap_or_default();
        mappings.retain(|of| {
            of.file
                .as_ref()
                .is_some_and(|file| file.mapped.path().is_absolute())
        });
        let Some(mut process) = self.processes.remove(&pid) else {
            return Ok(0);
        };
        process.name = name;
        let (is_late, known) = (process.is_accounted_for, process.probed.len());
        for mapping in &mappings {
            self.examine(&mut process, mapping);
        }
        (process.probed[known..].iter_mut()).for_each(|new| new.is_late = is_late);
        // Go forks only to exec, and until then the child has its parent's samples.
        if stat.is_fork {
            (process.go, process.go_failure) = (None, None);
        }
        let placed = self.place(pid, &mut process);
        self.processes.insert(pid, process);
        placed.map(|()| mappings.len())
    }

    fn add(&mut self, pid: u32, name: &str) -> bool {
        let most = if self.program.multi_links {
            MOST_PROCESSES
        } else {
            MOST_PROCESSES_WITH_SINGLE_LINKS
        };
        if self.processes.len() >= most {
            self.remove_ended();
        }
        if self.processes.len() >= most {
            self.blind_spots.add(BlindSpot::TooMany(most), name);
            return false;
        }
        let process = Handle::open(pid).map(|handle| Process {
            handle,
            name: name.to_owned(),
            probed: Vec::new(),
            examined: Vec::new(),
            is_accounted_for: false,
            go: None,
            go_failure: None,
            cpu_ns: clock::process_cpu_ns(pid).unwrap_or(0),
        });
        process
            .map(|process| self.processes.insert(pid, process))
            .is_ok()
    }

    fn examine(&mut self, process: &mut Process, mapping: &Mapping) {
        let Some(file) = &mapping.file else { return };
        let stamp = file.mapped.stamp();
        if process.examined.contains(&stamp) {
            return;
        }
        process.examined.push(stamp);
        let Ok(binary) = file.mapped.binary() else {
            return;
        };
        if !is_native(binary) {
            process.is_accounted_for = true;
            return self.blind_spots.add(BlindSpot::Foreign, &process.name);
        }
        if let Some(runtime) = file.runtime() {
            (self.blind_spots).add(BlindSpot::Runtime(runtime.language), &process.name);
        }
        if binary.is_go() {
            let found = GoHeap::find(file, binary, mapping);
            process.is_accounted_for = true;
            process.go_failure = Some(*found.as_ref().err().unwrap_or(&go::UNREADABLE));
            process.go = found.ok();
        }
        let find = || Allocator::find(binary).map(Arc::new);
        let Some(allocator) = self.allocators.entry(file.mapped.id()).or_insert_with(find) else {
            return;
        };
        process.is_accounted_for = true;
        if allocator.is_rusts_own {
            self.blind_spots.add(BlindSpot::Inlined, &process.name);
        }
        for function in &allocator.refused {
            self.blind_spots.add(BlindSpot::Function, function);
        }
        if !(process.probed.iter()).any(|known| known.file.mapped.stamp().same_file(&stamp)) {
            process.probed.push(Probed {
                file: file.clone(),
                allocator: allocator.clone(),
                links: Vec::new(),
                is_late: false,
            });
        }
    }

    fn place(&mut self, pid: u32, process: &mut Process) -> io::Result<()> {
        let mut outcome = Ok(());
        process.probed.retain_mut(|probed| {
            if self.placing == Placing::Nothing || !probed.links.is_empty() {
                return true;
            }
            match self.link(pid, probed) {
                Ok(()) => return true,
                Err(_) if process.handle.has_exited() => {}
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => {
                    let path = probed.file.mapped.path().display();
                    self.blind_spots
                        .add(BlindSpot::Refused, &format!("{path} ({error})"));
                    outcome = Err(error);
                }
            }
            self.closer.close_all(mem::take(&mut probed.links));
            false
        });
        outcome
    }

    fn link(&self, pid: u32, probed: &mut Probed) -> io::Result<()> {
        let handle = probed.file.mapped.handle().ok_or(io::ErrorKind::NotFound)?;
        let Allocator { probes, frees, .. } = &*probed.allocator;
        let probes = &probes[if self.placing == Placing::All {
            0
        } else {
            *frees
        }..];
        let size = if self.program.multi_links {
            probes.len().max(1)
        } else {
            1
        };
        for probes in probes.chunks(size) {
            let link = self
                .program
                .link(files::path_of(handle.as_fd()), probes, Some(pid))?;
            probed.links.push(link);
        }
        Ok(())
    }

    /// Call it before [`Self::probe`], for a process that has a new program.
    pub fn note_exec(&mut self, pid: u32, has_new_leader: bool) {
        if has_new_leader {
            // Its links were with the first thread, which is gone, so they place no more probes. But
            // until a multi-uprobe link is closed, it sees the hits of any new ones.
            self.remove(pid);
            if self.program.multi_links {
                self.closer.wait();
            }
        } else if let Some(process) = self.processes.get_mut(&pid) {
            process.close_account(&mut self.blind_spots);
            process.examined.clear();
            process.is_accounted_for = false;
            process.go = None;
        }
    }

    /// Removes all probes, and places no more.
    pub fn take_out(&mut self) {
        self.placing = Placing::Nothing;
        for probed in self.processes.values_mut().flat_map(|of| &mut of.probed) {
            self.closer.close_all(mem::take(&mut probed.links));
        }
    }

    pub fn place_for_window(&mut self) {
        self.placing = Placing::Allocations;
        // While an old link is still there, each hit would count twice.
        self.closer.wait();
        for (pid, mut process) in mem::take(&mut self.processes) {
            // It is among the blind spots.
            let _ = self.place(pid, &mut process);
            self.processes.insert(pid, process);
        }
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    pub fn remove(&mut self, pid: u32) {
        if let Some(mut process) = self.processes.remove(&pid) {
            process.close_account(&mut self.blind_spots);
            for probed in process.probed {
                if probed.is_late {
                    let path = probed.file.mapped.path().to_string_lossy();
                    self.blind_spots.add(BlindSpot::Late, &path);
                }
                self.closer.close_all(probed.links);
            }
        }
    }

    pub fn remove_ended(&mut self) {
        for pid in self.pids() {
            if self.processes[&pid].handle.has_exited() {
                self.remove(pid);
            }
        }
    }

    /// The target's CPU time so far.
    pub fn read_cpu_ns(&mut self) -> u64 {
        for (&pid, process) in &mut self.processes {
            let now = clock::process_cpu_ns(pid).unwrap_or(0).max(process.cpu_ns);
            self.cpu_ns += now - mem::replace(&mut process.cpu_ns, now);
        }
        self.cpu_ns
    }

    pub fn read_resident(&self, pid: u32, is_first: bool) {
        if let Some(kilobytes) = procfs::status_numbers(pid, "VmRSS").first() {
            let bytes = kilobytes << 10;
            self.send(HeapEvent::Resident {
                pid,
                bytes,
                is_first,
            });
        }
    }

    /// `tid` is one of its threads.
    pub fn read_go_heap(&mut self, pid: u32, tid: u32) {
        self.read_go(pid, tid, false);
    }

    fn read_go(&mut self, pid: u32, tid: u32, is_earlier: bool) {
        let Some(Process {
            go: Some(heap),
            go_failure,
            ..
        }) = self.processes.get_mut(&pid)
        else {
            return;
        };
        let (image, variables) = (
            ImageKey {
                pid,
                ..ImageKey::default()
            },
            heap.variables,
        );
        match self
            .memory
            .run(Target { image, tid }, move |memory| variables.read(memory))
        {
            Some(Ok((rate, buckets))) => {
                *go_failure = None;
                let stacks = heap.changes(rate, buckets, is_earlier);
                self.send(HeapEvent::Reported { pid, stacks });
            }
            // The runtime switches its sampling off only as it starts.
            Some(Err(go::SWITCHED_OFF)) => *go_failure = Some(go::SWITCHED_OFF),
            _ => {}
        }
    }
}

impl Process {
    /// Notes what could not be seen of the program that it has run so far.
    fn close_account(&mut self, blind_spots: &mut BlindSpots) {
        if let Some(why) = self.go_failure.take() {
            blind_spots.add(BlindSpot::Go(why), &self.name);
        }
        // A dynamic program may only have been seen before its libraries were.
        if !self.is_accounted_for && self.examined.len() == 1 {
            blind_spots.add(BlindSpot::NoAllocator, &self.name);
        }
    }
}
