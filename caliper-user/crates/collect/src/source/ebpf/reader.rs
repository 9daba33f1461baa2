//! The thread that drains the kernel's buffers. It never reads a file's contents, waits for
//! nothing for long, and runs ahead of ordinary work: a short process's files must be opened before it
//! exits.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use caliper_base::threads::{self, lock};
use caliper_common::config::{MAX_MEMBERS, MAX_THREADS};
use caliper_common::statistics::error_counter;
use caliper_model::Note;
use caliper_plan::{Continuous, Plan};
use caliper_sys::{clock, priority};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashMap;

use super::decode::Decoder;
use super::object::{ErrorCounters, take};
use super::outsiders::Outsiders;
use super::side_band::{LOST, Record, SideBand};
use super::target::Followed;
use crate::event::{Event, Kind, ProcessEvent};
use crate::files::Opener;
use crate::source::queue;
use crate::source::statistics::Statistics;

const POLL_MS: u16 = 50;
/// How long after an exit the kernel may take to close the process's CPU account.
const RELEASE_NS: u64 = 100_000_000;
/// The most records taken from one ring in a pass, so that a busy one cannot starve the rest.
const MAX_RECORDS_PER_PASS: usize = 1 << 16;

/// What the reader shares with other threads.
pub struct Shared {
    pub opener: Arc<Opener>,
    pub followed: Followed,
    pub statistics: Arc<Statistics>,
    pub errors: Arc<ErrorCounters>,
}

pub struct Signals {
    wake: EventFd,
    stop: AtomicBool,
    cpus_changed: AtomicBool,
    tick: AtomicBool,
    last_records: Mutex<Vec<Vec<u8>>>,
}

impl Signals {
    pub fn cpus_changed(&self) {
        self.raise(&self.cpus_changed);
    }

    /// Has all records so far passed on at once, and a [`Kind::Tick`] after them.
    pub fn tick(&self) {
        self.raise(&self.tick);
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Ordering::Release);
        // It fails only if the counter is full, and then the reader is awake anyway.
        let _ = self.wake.write(1);
    }
}

/// Dropping it ends the thread.
pub struct Handle {
    signals: Arc<Signals>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Handle {
    pub fn signals(&self) -> Arc<Signals> {
        self.signals.clone()
    }

    /// `last_records` did not come through a ring, and are passed on as if they had.
    pub fn stop(mut self, last_records: Vec<Vec<u8>>) -> Result<()> {
        *lock(&self.signals.last_records) = last_records;
        let thread = self.thread.take();
        drop(self);
        thread.map_or(Ok(()), |thread| threads::join(thread)?)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.signals.raise(&self.signals.stop);
    }
}

struct Reader {
    samples: Vec<RingBuf<MapData>>,
    lifecycle: RingBuf<MapData>,
    log: EbpfLogger<&'static dyn log::Log>,
    side_band: SideBand,
    decoder: Decoder,
    signals: Arc<Signals>,
    shared: Shared,
    output: queue::Sender,
    follows_tree: bool,
    outsiders: Outsiders,
    /// Read, but not yet known to be next in time.
    pending: Vec<(u64, Record)>,
    /// By PID: when a process that the kernel has yet to release exited.
    exits: FxHashMap<u32, u64>,
    lost_records: u64,
}

pub fn spawn(
    ebpf: &mut Ebpf,
    rings: &[String],
    plan: &Plan,
    shared: Shared,
    output: queue::Sender,
) -> Result<Handle> {
    let side_band = SideBand::open(plan)?;
    side_band.enable()?;
    let signals = Arc::new(Signals {
        wake: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        stop: AtomicBool::new(false),
        cpus_changed: AtomicBool::new(false),
        tick: AtomicBool::new(false),
        last_records: Mutex::default(),
    });
    let samples = rings.iter().map(|name| take(ebpf, name));
    let reader = Reader {
        samples: samples.collect::<Result<_>>()?,
        lifecycle: take(ebpf, "LIFECYCLE")?,
        log: EbpfLogger::init(ebpf)?,
        side_band,
        decoder: Decoder::new(plan),
        signals: signals.clone(),
        shared,
        output,
        follows_tree: !plan.target.system_wide,
        outsiders: Outsiders::new(),
        pending: Vec::new(),
        exits: FxHashMap::default(),
        lost_records: 0,
    };
    let poll_ms =
        (plan.continuous).map_or(POLL_MS, |_| Continuous::POLL_INTERVAL.as_millis() as u16);
    let thread = Some(threads::spawn("reader", move || reader.run(poll_ms))?);
    Ok(Handle { signals, thread })
}

impl Reader {
    fn run(mut self, poll_ms: u16) -> Result<()> {
        let priority = priority::set_realtime_priority();
        log::debug!("reading at {priority} priority");
        let mut is_stalled = false;
        while !self.signals.stop.load(Ordering::Acquire) {
            let is_idle = self.pending.is_empty() && !is_stalled;
            let is_ring_ready = self.wait(if is_idle { poll_ms } else { 1 }, !is_stalled);
            if self.signals.cpus_changed.swap(false, Ordering::Acquire) {
                self.reopen_side_band()?;
            }
            if self.signals.tick.swap(false, Ordering::Acquire) {
                self.pending
                    .push((clock::now_ns(), Record::Event(Kind::Tick)));
            }
            // A ring is ready as soon as a record is begun. Its writer may need this very CPU to
            // finish it, so the next wait leaves the rings out.
            is_stalled = self.pass(u64::MAX) == 0 && is_ring_ready;
        }
        let end_ns = clock::now_ns();
        for record in lock(&self.signals.last_records).drain(..) {
            self.pending.extend(self.decoder.decode(&record).map(timed));
        }
        self.note_errors();
        self.pass(end_ns);
        while !self.exits.is_empty() {
            std::thread::sleep(Duration::from_millis(2));
            self.pass(end_ns);
        }
        Ok(())
    }

    /// Gives whether a ring is ready.
    fn wait(&self, milliseconds: u16, watches_rings: bool) -> bool {
        let watch = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut watched = Vec::new();
        if watches_rings {
            let rings = self.samples.iter().chain([&self.lifecycle]);
            watched.extend(rings.map(AsFd::as_fd).map(watch));
        }
        let rings = watched.len();
        watched.extend(self.side_band.descriptors().map(watch));
        watched.push(watch(self.signals.wake.as_fd()));
        // An interrupted wait is only a short one.
        let _ = poll(&mut watched, milliseconds);
        if watched.last().and_then(PollFd::any) == Some(true) {
            let _ = self.signals.wake.read();
        }
        // The event of a CPU that has gone offline may report a hang-up for ever.
        let hung_up = |fd: &PollFd| fd.revents().is_some_and(|e| e.contains(PollFlags::POLLHUP));
        if watched.iter().any(hung_up) {
            std::thread::sleep(Duration::from_millis(1));
        }
        watched[..rings].iter().any(|fd| fd.any() == Some(true))
    }

    fn reopen_side_band(&mut self) -> Result<()> {
        let time_ns = clock::now_ns();
        let fresh = self.side_band.open_anew()?;
        self.side_band.drain(&mut self.pending);
        self.side_band = fresh;
        self.pending.push((time_ns, LOST));
        self.side_band.enable()
    }

    /// Passes on what happened before this call. A record that one of those depends on, such as the
    /// mapping that a sample fell in, was written earlier still, so it has been read too.
    /// Gives the number of records that the rings had.
    fn pass(&mut self, end_ns: u64) -> usize {
        let now_ns = clock::now_ns();
        self.side_band.drain(&mut self.pending);
        let taken = self.drain_rings();
        self.log.flush();
        self.pending.sort_by_key(|(time_ns, _)| *time_ns);
        let due = self
            .pending
            .partition_point(|(time_ns, _)| *time_ns <= now_ns);
        let later = self.pending.split_off(due);
        let records = std::mem::replace(&mut self.pending, later).into_iter();
        let events = records.filter_map(|(time_ns, record)| {
            let kind = self.filter(record, time_ns, time_ns > end_ns)?;
            Some(Event { time_ns, kind })
        });
        let events = events.collect();
        self.output.send(events);
        self.exits
            .retain(|_, exit_ns| *exit_ns + RELEASE_NS > now_ns);
        taken
    }

    fn drain_rings(&mut self) -> usize {
        let mut taken = 0;
        let mut last_ns = None;
        while let Some(record) = self.lifecycle.next() {
            taken += 1;
            self.pending.extend(self.decoder.decode(&record).map(timed));
            last_ns = self.pending.last().map(|(time_ns, _)| *time_ns);
        }
        // A ring that has refused a record was not empty.
        if let Some(time_ns) = last_ns {
            let lost = self.shared.errors.count(error_counter::LOST_RECORD);
            if std::mem::replace(&mut self.lost_records, lost) != lost {
                self.pending.push((time_ns, LOST));
            }
            if let processes @ 1.. = self.shared.errors.count(error_counter::UNTRACKED_PROCESS) {
                let message = format!(
                    "{processes} processes and their descendants were not measured: Caliper follows \
                     {MAX_MEMBERS} at once; use --cgroup for a larger tree"
                );
                self.shared
                    .statistics
                    .note(Note::warning("untracked_processes", message));
            }
        }
        for ring in &mut self.samples {
            for _ in 0..MAX_RECORDS_PER_PASS {
                let Some(record) = ring.next() else { break };
                taken += 1;
                if let Some(event) = self.decoder.decode(&record) {
                    add(&mut self.pending, event);
                }
            }
        }
        taken
    }

    /// Keeps track of whose mappings matter, and opens their files. `None` if the record does not
    /// concern the run, as most do not that come after its end.
    fn filter(&mut self, record: Record, time_ns: u64, is_late: bool) -> Option<Kind> {
        let followed = &self.shared.followed;
        let mut kind = match record {
            Record::Event(kind) => kind,
            Record::Mmap { .. } if is_late => return None,
            Record::Mmap { pid, region, .. } if !followed.contains(pid) => {
                self.outsiders.add(pid, time_ns, region);
                return None;
            }
            Record::Mmap { pid, tid, region } => {
                let (mapping, identity) =
                    self.shared.opener.just_mapped((pid, tid), &region, time_ns);
                Kind::Process(ProcessEvent::Mmap {
                    pid,
                    mapping,
                    identity,
                })
            }
        };
        match &kind {
            Kind::Thread(task, _) if task.main_stack != 0 => followed.insert(task.key.pid),
            Kind::Thread(..) | Kind::Waking(_) | Kind::NewFunctions(_) | Kind::Heap(_) => {}
            Kind::Process(ProcessEvent::Freed { key, .. }) => drop(self.exits.remove(&key.pid)),
            _ if is_late => return None,
            Kind::Process(ProcessEvent::ExecBegan { pid, .. }) if !followed.contains(*pid) => {
                if !self.follows_tree {
                    self.outsiders.begin_exec(*pid);
                }
                return None;
            }
            Kind::Process(ProcessEvent::Exit(task, ..)) => {
                self.exits.insert(task.key.pid, time_ns);
                followed.remove(task.key.pid);
            }
            Kind::Process(event) if let Some(task) = event.task() => {
                if self.follows_tree || !task.is_outside {
                    followed.insert(task.key.pid);
                } else if !followed.remove(task.key.pid) {
                    return None;
                }
            }
            _ => {}
        }
        if let Kind::Process(ProcessEvent::Moved(task, past)) = &mut kind {
            let (opener, pid) = (&self.shared.opener, task.key.pid);
            let open = |(time_ns, region)| opener.just_mapped((pid, pid), &region, time_ns).0;
            let regions = self.outsiders.take(task.key, past.parent);
            (past.mappings).extend(regions.into_iter().map(open));
        }
        Some(kind)
    }

    fn note_errors(&self) {
        let Shared {
            errors, statistics, ..
        } = &self.shared;
        if let times @ 1.. = errors.count(error_counter::LOST_COUNTS) + self.output.dropped_counts()
        {
            let message = format!(
                "the counts are too low: {times} times, what a thread had counted found no room in \
                 the kernel, which holds {MAX_THREADS} threads; narrow the run with --cgroup or -p"
            );
            statistics.note(Note::warning("counts_lost", message));
        }
        if let times @ 1.. = errors.count(error_counter::UNSEEN_SWITCH) {
            let message = format!(
                "the counts are not exact: {times} times, the kernel did not report that a measured \
                 thread came or went; each spoils that thread's counts for one stay on a CPU"
            );
            statistics.note(Note::warning("switches_unseen", message));
        }
        if let times @ 1.. = errors.count(error_counter::UNSEEN_WAKE_UP) {
            let message = format!(
                "{times} times, the kernel did not report a wake-up; those waits have no waker, and \
                 count as blocked until the thread had a CPU"
            );
            statistics.note(Note::info("wake_ups_unseen", message));
        }
    }
}

/// The new functions of one stack become one event, so that they are read together.
fn add(pending: &mut Vec<(u64, Record)>, mut event: Event) {
    if let Kind::NewFunctions(later) = &mut event.kind
        && let Some((time_ns, Record::Event(Kind::NewFunctions(earlier)))) = pending.last_mut()
        && *time_ns == event.time_ns
        && earlier[0].image == later[0].image
    {
        return earlier.append(later);
    }
    pending.push(timed(event));
}

fn timed(event: Event) -> (u64, Record) {
    (event.time_ns, Record::Event(event.kind))
}
