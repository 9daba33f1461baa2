//! The thread that gives new processes their probes, keeps the cost of those within the budget, and
//! reads what only the processes know.

use std::iter::once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{Array, MapData};
use caliper_base::threads::lock;
use caliper_common::heap::{Control, Cookie, NO_REGISTER, Totals, role, total};
use caliper_common::probe::condition;
use caliper_model::{Note, RunHeap};
use caliper_plan::heap::HeapPlan;
use caliper_sys::{clock, host};
use rustc_hash::FxHashSet;

use super::budget::{Budget, Reading, Slice};
use super::installer::Installer;
use super::totals::KernelTotals;
use crate::event::HeapEvent;
use crate::source::ebpf::object::Plain;
use crate::source::ebpf::probes::arch::STACK_POINTER;
use crate::source::ebpf::probes::cost;
use crate::source::statistics::Statistics;

/// The least time between two looks at the budget. A window is about as short, where the probes cost most.
const TICK: Duration = Duration::from_millis(7);
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);
/// Go's samples have no time but that at which they are read. That is after each fiftieth of the run so
/// far, within these limits, unless the reading would take more than a fiftieth of the time.
const GO_INTERVALS: [Duration; 2] = [TICK, Duration::from_secs(2)];
/// With more than this waiting for the event processor, samples are held up.
const MOST_BACKLOG_BYTES: usize = 8 << 20;

pub enum Command {
    /// The process is new, or has mapped a file.
    Probe(u32),
    /// It has a new program, and no tracer has seen to that.
    Exec {
        pid: u32,
        has_new_leader: bool,
    },
    /// All others have left the target.
    Keep(FxHashSet<u32>),
    Stop,
}

/// What the probes are to do.
#[derive(Clone, Copy)]
pub enum Watch {
    Nothing,
    All,
    /// Its samples are as much closer as they will be scaled up, so that sums keep their usual error.
    Window {
        scale: f64,
    },
}

pub struct Supervisor {
    pub plan: HeapPlan,
    pub length: Option<Duration>,
    pub installer: Arc<Mutex<Installer>>,
    pub control: Array<MapData, Plain<Control>>,
    pub totals: Arc<KernelTotals>,
    pub backlog: Arc<AtomicUsize>,
    pub statistics: Arc<Statistics>,
    pub summary: Arc<Mutex<RunHeap>>,
}

/// What the thread keeps as it runs.
struct Accounts {
    /// Of an emulated and of a stepped instruction.
    hit_ns: [u64; 2],
    first: Reading,
    budget: Option<Budget>,
}

impl Accounts {
    fn measured_share(&self) -> Option<f64> {
        self.budget.as_ref()?.measured_share()
    }
}

impl Supervisor {
    /// The least and the most nanoseconds of a hit that does what one at an allocator's start does.
    /// Call it before any other probe is placed.
    pub fn calibrate(&mut self) -> Result<Option<[u64; 2]>> {
        let cookie = Cookie {
            role: role::ALLOCATE,
            condition: condition::ALWAYS,
            operands: [NO_REGISTER; 3],
            frame_register: STACK_POINTER,
            frame_offset: 0,
        };
        // Its requests are for no bytes, which at this period are never picked.
        let control = Control {
            period: 2,
            ..Control::default()
        };
        self.control.set(0, Plain(control), 0)?;
        let installer = &mut *lock(&self.installer);
        let own = Some(std::process::id());
        let rounds = match self.plan.max_slowdown {
            Some(_) => cost::MANY_ROUNDS,
            None => cost::FEW_ROUNDS,
        };
        Ok(cost::of_one_hit(
            &installer.program,
            bytemuck::cast(cookie),
            own,
            rounds,
            &mut installer.closer,
        ))
    }

    pub fn direct(&mut self, watch: Watch) -> Result<()> {
        let control = Control {
            period: match watch {
                Watch::Nothing => 0,
                Watch::All => self.plan.period,
                Watch::Window { scale } => (self.plan.period as f64 / scale).ceil() as u64,
            },
            tracks_blocks: matches!(watch, Watch::All).into(),
            may_wait: self.plan.max_slowdown.is_none().into(),
            is_behind: (self.backlog.load(Ordering::Relaxed) > MOST_BACKLOG_BYTES).into(),
        };
        Ok(self.control.set(0, Plain(control), 0)?)
    }

    /// The probes are on their way out when this returns.
    pub fn run(mut self, hit_ns: [u64; 2], commands: &Receiver<Command>) -> Result<()> {
        let first = self.read(hit_ns);
        let length_ns = self.length.map(|length| length.as_nanos() as f64);
        let budget = (self.plan.max_slowdown).map(|share| Budget::new(share, length_ns, first));
        let mut accounts = Accounts {
            hit_ns,
            first,
            budget,
        };
        let began = Instant::now();
        let (mut upkeep_at, mut go_at) = (began, began);
        while self.obey(commands, Instant::now() + clock::until_after_tick(TICK)) {
            self.keep_budget(&mut accounts)?;
            if upkeep_at <= Instant::now() {
                upkeep_at = Instant::now() + UPKEEP_INTERVAL;
                self.sum_up(&accounts);
                lock(&self.installer).remove_ended();
            }
            if go_at <= Instant::now() {
                let (start, mut installer) = (Instant::now(), lock(&self.installer));
                (installer.pids().into_iter()).for_each(|pid| installer.read_go_heap(pid, pid));
                let interval = (began.elapsed() / 50).clamp(GO_INTERVALS[0], GO_INTERVALS[1]);
                go_at = start + interval.max(50 * start.elapsed());
            }
        }
        self.keep_budget(&mut accounts)?;
        self.direct(Watch::Nothing)?;
        self.sum_up(&accounts);
        let mut installer = lock(&self.installer);
        installer.take_out();
        for pid in installer.pids() {
            installer.read_go_heap(pid, pid);
            installer.read_resident(pid, false);
            installer.remove(pid);
        }
        if let Some(Slice { until_ns, scale }) = accounts.budget.as_mut().map(Budget::finish) {
            installer.send(HeapEvent::Scale { until_ns, scale });
        }
        (installer.blind_spots.notes().into_iter()).for_each(|note| self.statistics.note(note));
        Ok(())
    }

    /// Gives false if the run is over.
    fn obey(&self, commands: &Receiver<Command>, until: Instant) -> bool {
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let goes_on = match commands.recv_timeout(left) {
                Ok(first) => self.carry_out(once(first).chain(commands.try_iter())),
                Err(error) => error == RecvTimeoutError::Timeout,
            };
            if !goes_on {
                return false;
            }
        }
        true
    }

    /// Gives false at a [`Command::Stop`].
    fn carry_out(&self, commands: impl Iterator<Item = Command>) -> bool {
        let (mut installer, mut changed) = (lock(&self.installer), FxHashSet::default());
        for command in commands {
            match command {
                Command::Probe(pid) => _ = changed.insert(pid),
                Command::Exec {
                    pid,
                    has_new_leader,
                } => installer.note_exec(pid, has_new_leader),
                Command::Keep(members) => {
                    let others = installer
                        .pids()
                        .into_iter()
                        .filter(|pid| !members.contains(pid));
                    others.for_each(|pid| installer.remove(pid));
                }
                Command::Stop => return false,
            }
        }
        // A failure is among the blind spots.
        changed
            .into_iter()
            .for_each(|pid| drop(installer.probe(pid)));
        true
    }

    fn read(&self, hit_ns: [u64; 2]) -> Reading {
        self.reading(&self.totals.read(), hit_ns)
    }

    fn reading(&self, totals: &Totals, hit_ns: [u64; 2]) -> Reading {
        Reading {
            time_ns: clock::now_ns(),
            cpu_ns: lock(&self.installer).read_cpu_ns(),
            probe_ns: probe_ns(totals, hit_ns),
        }
    }

    fn keep_budget(&mut self, accounts: &mut Accounts) -> Result<()> {
        let Some(budget) = &mut accounts.budget else {
            return self.direct(Watch::All);
        };
        let was_open = budget.is_open();
        if let Some(Slice { until_ns, scale }) = budget.update(self.read(accounts.hit_ns)) {
            lock(&self.installer).send(HeapEvent::Scale { until_ns, scale });
        }
        match (was_open, budget.is_open()) {
            (true, false) => {
                self.direct(Watch::Nothing)?;
                let mut installer = lock(&self.installer);
                installer.send(HeapEvent::Gap);
                installer.take_out();
            }
            (false, true) => {
                lock(&self.installer).place_for_window();
                // A CPU time that is a tick old would be far off for so short a window.
                std::thread::sleep(clock::until_after_tick(Duration::ZERO));
                budget.pass(self.read(accounts.hit_ns));
                let scale = budget.expected_scale();
                self.direct(Watch::Window { scale })?;
            }
            _ => {}
        }
        Ok(())
    }

    fn sum_up(&self, accounts: &Accounts) {
        let totals = self.totals.read();
        let (now, first) = (self.reading(&totals, accounts.hit_ns), accounts.first);
        let spent_ns = now.probe_ns - first.probe_ns;
        let whole_ns = (now.time_ns - first.time_ns).max(now.cpu_ns - first.cpu_ns);
        let own_ns = whole_ns.saturating_sub(spent_ns).max(whole_ns / 100).max(1);
        let summary = RunHeap {
            calls: totals[total::CALLS],
            probe_ns: spent_ns,
            held_ns: lock(&self.installer).held_ns,
            slowdown: spent_ns as f64 / own_ns as f64,
            max_slowdown: self.plan.max_slowdown,
            measured_share: accounts.measured_share(),
            page_bytes: host::page_size(),
            residents: Vec::new(),
        };
        (self.statistics).update(0, |event| event.count = totals[total::BYTES]);
        notes(&totals, &summary).for_each(|note| self.statistics.note(note));
        if accounts.budget.as_ref().is_some_and(Budget::is_scale_rough) {
            let message = "the target allocates so fast that nearly all of each window was the probes' own time, \
                           so the scaled bytes may be off by a factor of two or more";
            (self.statistics).note(Note::warning("heap_scale_rough", message));
        }
        *lock(&self.summary) = summary;
    }
}

fn probe_ns(totals: &Totals, [emulated, stepped]: [u64; 2]) -> u64 {
    totals[total::HITS] * emulated
        + totals[total::STEPPED_HITS] * stepped
        + totals[total::SAMPLING_NS]
}

fn notes(totals: &Totals, summary: &RunHeap) -> impl Iterator<Item = Note> {
    let windowed = summary.measured_share.and(summary.max_slowdown).map(|most| {
        let message = format!(
            "the probes would have slowed the target by more than {}%, so `allocated` is scaled up from \
             short windows and `live` was given up; --max-slowdown none sees every call",
            (most * 1e3).round() / 10.0
        );
        Note::warning("heap_windowed", message)
    });
    let unfollowed = (totals[total::UNFOLLOWED] > 0).then(|| {
        let message = format!(
            "{} allocations are missing, as the kernel had no room for their threads",
            totals[total::UNFOLLOWED]
        );
        Note::warning("allocations_missed", message)
    });
    let unseen = (totals[total::UNSEEN_FREES] > 0 && summary.knows_live()).then(|| {
        let message = format!(
            "{} sampled blocks were handed out again with no call that frees them, as when that is \
             inlined or a whole arena is dropped; other blocks in `live` may be free too",
            totals[total::UNSEEN_FREES]
        );
        Note::warning(Note::FREES_UNSEEN, message)
    });
    [windowed, unfollowed, unseen].into_iter().flatten()
}
