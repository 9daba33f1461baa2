//! The thread that drains the kernel's buffers. It never reads a file's contents or waits for
//! another thread, and runs ahead of ordinary work: a short process's files must be opened before it
//! exits.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use caliper_base::threads::{self, lock};
use caliper_common::record::{Header, StackPage, flag, kind};
use caliper_common::statistics::error_counter;
use caliper_plan::Plan;
use caliper_sys::{clock, priority};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashMap;

use super::accounts::Accounts;
use super::copies::Copies;
use super::event::{Event, What, split};
use super::intervals::LEISURE;
use super::kernel::Rings;
use super::opener::Opener;
use super::side_band::SideBand;

const POLL_MS: u16 = 50;
/// Past this much in the queue, samples give up their stack copies and keep only the leaf.
const MAX_BYTES_WITH_COPIES: usize = 64 << 20;
/// Samples that would lengthen the queue past this are lost; past twice this, all records are.
const MAX_QUEUED_BYTES: usize = 96 << 20;
/// How long after an exit the kernel may take to close the process's CPU account.
const RELEASE_NS: u64 = 100_000_000;
/// The most records taken from one ring in a pass, so that a busy one cannot starve the rest.
const MAX_RECORDS_PER_PASS: usize = 1 << 16;

/// The assembler's end of the queue.
pub struct Queue {
    batches: Receiver<(Vec<Event>, usize)>,
    bytes: Arc<AtomicUsize>,
}

impl Queue {
    /// `None` once the reader has ended and all is taken.
    pub fn take(&self, timeout: Duration) -> Option<Vec<Event>> {
        match self.batches.recv_timeout(timeout) {
            Ok((events, bytes)) => {
                self.bytes.fetch_sub(bytes, Ordering::Relaxed);
                Some(events)
            }
            Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }
}

pub struct Signals {
    wake: EventFd,
    stop: AtomicBool,
    cpus_changed: AtomicBool,
    tick: AtomicBool,
    last_events: Mutex<Vec<Event>>,
}

impl Signals {
    pub fn cpus_changed(&self) {
        self.raise(&self.cpus_changed);
    }

    /// Has all records so far passed on at once, and a [`What::Tick`] after them.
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
    pub signals: Arc<Signals>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Handle {
    /// `last_events` did not come through a ring, and are passed on as if they had.
    pub fn stop(mut self, last_events: Vec<Event>) -> Result<()> {
        *lock(&self.signals.last_events) = last_events;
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
    rings: Rings,
    side_band: SideBand,
    signals: Arc<Signals>,
    opener: Arc<Opener>,
    accounts: Arc<Accounts>,
    output: Sender<(Vec<Event>, usize)>,
    queued_bytes: Arc<AtomicUsize>,
    /// Read, but not yet known to be next in time.
    pending: Vec<Event>,
    copies: Copies,
    /// By PID: when a process that the kernel has yet to release exited.
    exits: FxHashMap<u32, u64>,
    lost_records: u64,
    dropped_records: bool,
    dropped_counts: u64,
}

pub fn spawn(
    plan: &Plan,
    rings: Rings,
    opener: Arc<Opener>,
    accounts: Arc<Accounts>,
) -> Result<(Handle, Queue)> {
    let side_band = SideBand::open(plan)?;
    side_band.enable()?;
    let signals = Arc::new(Signals {
        wake: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        stop: AtomicBool::new(false),
        cpus_changed: AtomicBool::new(false),
        tick: AtomicBool::new(false),
        last_events: Mutex::default(),
    });
    // A receiver of crossbeam's would spin and yield before each sleep, which costs more than its work.
    let (output, batches) = mpsc::channel();
    let bytes = Arc::new(AtomicUsize::new(0));
    let reader = Reader {
        rings,
        side_band,
        signals: signals.clone(),
        opener,
        accounts,
        output,
        queued_bytes: bytes.clone(),
        pending: Vec::new(),
        copies: Copies::default(),
        exits: FxHashMap::default(),
        lost_records: 0,
        dropped_records: false,
        dropped_counts: 0,
    };
    let poll_ms = (plan.continuous).map_or(POLL_MS, |_| LEISURE.as_millis() as u16);
    let thread = Some(threads::spawn("reader", move || reader.run(poll_ms))?);
    Ok((Handle { signals, thread }, Queue { batches, bytes }))
}

impl Reader {
    fn run(mut self, poll_ms: u16) -> Result<()> {
        let priority = priority::set_realtime_priority();
        log::debug!("reading at {priority} priority");
        while !self.signals.stop.load(Ordering::Acquire) {
            self.wait(if self.pending.is_empty() { poll_ms } else { 1 });
            if self.signals.cpus_changed.swap(false, Ordering::Acquire) {
                self.reopen_side_band()?;
            }
            if self.signals.tick.swap(false, Ordering::Acquire) {
                let (time_ns, what) = (clock::now_ns(), What::Tick);
                self.pending.push(Event { time_ns, what });
            }
            self.pass(u64::MAX);
        }
        let end_ns = clock::now_ns();
        self.pending.append(&mut lock(&self.signals.last_events));
        let lost = self.rings.troubles.count(error_counter::LOST_COUNTS) + self.dropped_counts;
        self.accounts.set_lost_counts(lost);
        let unseen = self.rings.troubles.count(error_counter::UNSEEN_SWITCH);
        self.accounts.set_unseen_switches(unseen);
        let unseen = self.rings.troubles.count(error_counter::UNSEEN_WAKE_UP);
        self.accounts.set_unseen_wake_ups(unseen);
        self.pass(end_ns);
        while !self.exits.is_empty() {
            std::thread::sleep(Duration::from_millis(2));
            self.pass(end_ns);
        }
        Ok(())
    }

    fn wait(&self, milliseconds: u16) {
        let buffers = self.side_band.buffers.iter().map(|b| b.event.as_fd());
        let rings = self.rings.samples.iter().map(AsFd::as_fd);
        let others = [self.rings.lifecycle.as_fd(), self.signals.wake.as_fd()];
        let watched = buffers.chain(rings).chain(others);
        let mut watched: Vec<_> = watched
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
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
    }

    fn reopen_side_band(&mut self) -> Result<()> {
        let (time_ns, what) = (clock::now_ns(), What::Gap);
        let fresh = self.side_band.open_anew()?;
        self.side_band.drain(&mut self.pending);
        self.side_band = fresh;
        self.pending.push(Event { time_ns, what });
        self.side_band.enable()
    }

    /// Passes on what happened before this call. A record that one of those depends on, such as the
    /// mapping that a sample fell in, was written earlier still, so it has been read too.
    fn pass(&mut self, end_ns: u64) {
        let now_ns = clock::now_ns();
        self.side_band.drain(&mut self.pending);
        self.drain_rings();
        self.rings.log.flush();
        self.pending.sort_by_key(|event| event.time_ns);
        let due = self
            .pending
            .partition_point(|event| event.time_ns <= now_ns);
        let later = self.pending.split_off(due);
        let mut events = std::mem::replace(&mut self.pending, later);

        let queued = self.queued_bytes.load(Ordering::Relaxed);
        let mut bytes = 0;
        events.retain_mut(|event| {
            let admitted = self.admit(event, queued + bytes, end_ns);
            bytes += if admitted { event.size() } else { 0 };
            admitted
        });
        self.exits
            .retain(|_, exit_ns| *exit_ns + RELEASE_NS > now_ns);
        if queued > 2 * MAX_QUEUED_BYTES {
            self.dropped_records |= !events.is_empty();
        } else if !events.is_empty() {
            if std::mem::take(&mut self.dropped_records) {
                let (time_ns, what) = (events[0].time_ns, What::Gap);
                events.insert(0, Event { time_ns, what });
            }
            self.queued_bytes.fetch_add(bytes, Ordering::Relaxed);
            // With the assembler gone, the run is about to be stopped.
            let _ = self.output.send((events, bytes));
        }
    }

    fn drain_rings(&mut self) {
        let mut last_ns = None;
        while let Some(record) = self.rings.lifecycle.next() {
            self.pending.extend(Event::decode(&record));
            last_ns = self.pending.last().map(|event| event.time_ns);
        }
        // A ring that has refused a record was not empty.
        if let Some(time_ns) = last_ns {
            let lost = self.rings.troubles.count(error_counter::LOST_RECORD);
            if std::mem::replace(&mut self.lost_records, lost) != lost {
                let what = What::Gap;
                self.pending.push(Event { time_ns, what });
            }
            self.accounts
                .set_untracked(self.rings.troubles.count(error_counter::UNTRACKED_PROCESS));
        }
        for ring in &mut self.rings.samples {
            for _ in 0..MAX_RECORDS_PER_PASS {
                let Some(record) = ring.next() else { break };
                let Some((header, body)) = split::<Header>(&record) else {
                    continue;
                };
                if header.kind == kind::STACK_PAGE && record.len() == size_of::<StackPage>() {
                    if let Some((address, bytes)) = split(body) {
                        self.copies.of(&header).add(address, bytes);
                    }
                } else if let Some(mut event) = Event::decode(&record) {
                    if let What::Sample(sample) = &mut event.what
                        && sample.has(flag::COPIED)
                    {
                        sample.copy = self.copies.take(&header);
                    }
                    self.pending.push(event);
                }
            }
        }
    }

    /// Keeps track of whose mappings matter, opens their files, and says whether to pass it on.
    fn admit(&mut self, event: &mut Event, queued: usize, end_ns: u64) -> bool {
        let in_time = event.time_ns <= end_ns;
        if let What::Sample(sample) = &mut event.what
            && queued > MAX_BYTES_WITH_COPIES
        {
            sample.shed_copy();
        }
        match &event.what {
            What::Sample(sample) => {
                if sample.head.main_stack != 0 {
                    self.opener.follow(sample.head.image.pid);
                }
                if sample.has(flag::COUNTS) {
                    self.dropped_counts += u64::from(queued > 2 * MAX_QUEUED_BYTES);
                    return true;
                }
                if queued > MAX_QUEUED_BYTES && sample.is_counted() {
                    self.accounts.drop_sample(&sample.head);
                }
                queued <= MAX_QUEUED_BYTES
            }
            What::Lifecycle(process, _) if process.header.kind == kind::FREED => {
                self.exits.remove(&process.image.pid);
                true
            }
            _ if !in_time => false,
            What::Lifecycle(process, _) => {
                if process.header.kind == kind::EXIT {
                    self.exits.insert(process.image.pid, event.time_ns);
                }
                self.opener.note(process)
            }
            What::ExecBegan { pid, .. } => self.opener.follows(*pid),
            &What::Region { pid, .. } if !self.opener.follows(pid) => false,
            &What::Region {
                pid,
                tid,
                ref region,
            } => {
                let mapping = self.opener.just_mapped(tid, region, event.time_ns);
                event.what = What::Mapped { pid, mapping };
                true
            }
            What::CgroupMade(_) | What::Mapped { .. } | What::Gap | What::Tick => true,
        }
    }
}
