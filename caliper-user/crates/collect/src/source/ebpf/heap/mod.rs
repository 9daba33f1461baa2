//! Heap profiles: probes in the allocators of the target's processes, and in no other process.

mod allocator;
mod blind_spots;
mod body;
mod budget;
mod functions;
mod fuzzing;
mod go;
mod installer;
mod sites;
mod supervisor;
mod totals;
mod tracer;

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use caliper_base::error::failure;
use caliper_base::threads::{join, lock, spawn};
use caliper_common::heap::{BlockKey, total};
use caliper_model::{Note, RunHeap};
use caliper_plan::Plan;
use caliper_sys::clock;

pub use self::fuzzing::exercise;
use self::installer::Installer;
use self::supervisor::{Command, Supervisor, Watch};
use self::totals::KernelTotals;
use super::object::{Plain, take};
use super::probes::Program;
use crate::batch::Batch;
use crate::event::Event;
use crate::files::Opener;
use crate::process::Images;
use crate::record::Blocks;
use crate::source::interface::Novelty;
use crate::source::statistics::Statistics;

pub const PROGRAM: &str = "heap_hit";
/// With no event from the kernel for so long, none that is older is still to come.
const QUIET_NS: u64 = 200_000_000;

/// The event processor's end.
pub struct HeapProbes {
    commands: Sender<Command>,
    /// Those that do not come from the kernel, in the order of time.
    events: (Receiver<Event>, VecDeque<Event>),
    blocks: HashMap<MapData, Plain<BlockKey>, u64>,
    totals: Arc<KernelTotals>,
    summary: Arc<Mutex<RunHeap>>,
    is_traced: bool,
    is_system_wide: bool,
    /// How often a process began, or began a program, with nothing to hold it.
    late_starts: u64,
}

/// The owner's end. Dropping it removes the probes.
pub struct Handle {
    commands: Sender<Command>,
    thread: Option<JoinHandle<Result<()>>>,
    installer: Arc<Mutex<Installer>>,
}

/// What the probes share with the rest of the source.
pub struct Peers {
    pub opener: Arc<Opener>,
    pub statistics: Arc<Statistics>,
    /// The bytes that wait for the event processor.
    pub backlog: Arc<AtomicUsize>,
}

/// The processes that are running have their probes when this returns.
pub fn start(
    ebpf: &mut Ebpf,
    program: Program,
    (plan, launched): (&Plan, Option<u32>),
    images: &Images,
    peers: Peers,
) -> Result<(HeapProbes, Handle)> {
    let (sender, events) = mpsc::channel();
    let installer = Arc::new(Mutex::new(Installer::new(program, peers.opener, sender)));
    let totals = Arc::new(KernelTotals::new(take(ebpf, "HEAP_TOTALS")?));
    let summary = Arc::<Mutex<RunHeap>>::default();
    let mut supervisor = Supervisor {
        plan: plan.heap().context("no allocator is to be probed")?,
        length: plan.duration,
        installer: installer.clone(),
        control: take(ebpf, "HEAP_CONTROL")?,
        totals: totals.clone(),
        backlog: peers.backlog,
        statistics: peers.statistics.clone(),
        summary: summary.clone(),
    };
    let hit_ns = supervisor.calibrate()?.ok_or_else(|| {
        failure(
            "the kernel refused a probe",
            "probes may need CAP_SYS_ADMIN: run Caliper with sudo",
        )
    })?;
    // Nothing counts until all are in place, so that no process's cost goes unwatched.
    supervisor.direct(Watch::Nothing)?;
    totals.reset();
    for pid in members(images) {
        let attached = lock(&installer).attach(pid);
        if let Some(error) = attached.err().filter(|_| plan.target.pids.contains(&pid)) {
            let hint = "its allocator's file system may not support uprobes";
            return Err(failure(
                format!("cannot probe process {pid}: {error}"),
                hint,
            ));
        }
    }
    supervisor.direct(Watch::All)?;
    let traced = launched.filter(|_| !plan.target.system_wide);
    let traced = traced.map(|pid| tracer::start(pid, Arc::downgrade(&installer)));
    if let Some(Err(error)) = &traced {
        let message = format!("cannot trace the program ({error}), so it runs ahead of its probes");
        peers.statistics.note(Note::warning("not_traced", message));
    }
    let (commands, waiting) = mpsc::channel();
    let thread = spawn("heap-supervisor", move || supervisor.run(hit_ns, &waiting))?;
    let probes = HeapProbes {
        commands: commands.clone(),
        events: (events, VecDeque::new()),
        blocks: take(ebpf, "HEAP_BLOCKS")?,
        totals,
        summary,
        is_traced: traced.is_some_and(|traced| traced.is_ok()),
        is_system_wide: plan.target.system_wide,
        late_starts: 0,
    };
    let thread = Some(thread);
    Ok((
        probes,
        Handle {
            commands,
            thread,
            installer,
        },
    ))
}

/// Caliper may be in the cgroup, and is never its own target.
fn members(images: &Images) -> impl Iterator<Item = u32> {
    let measured = images
        .live()
        .filter(|image| (image.is_measured() || image.is_in_exec()) && !image.is_launcher());
    measured
        .map(|image| image.row().pid)
        .filter(|&pid| pid != std::process::id())
}

impl HeapProbes {
    fn command(&self, command: Command) {
        // It fails only once the probes are out.
        let _ = self.commands.send(command);
    }

    pub fn on_new_code(&mut self, pid: u32, novelty: Novelty) {
        let is_new = novelty != Novelty::File;
        if pid == std::process::id() || (is_new && self.is_traced) {
            return;
        }
        self.late_starts += u64::from(is_new);
        if let Novelty::Program { has_new_leader } = novelty {
            self.command(Command::Exec {
                pid,
                has_new_leader,
            });
        }
        self.command(Command::Probe(pid));
    }

    /// Puts its own events among those of the kernel, which are `None` at their end.
    pub fn merge(&mut self, events: Option<Vec<Event>>) -> Option<Vec<Event>> {
        let (arriving, own) = &mut self.events;
        own.extend(arriving.try_iter());
        let Some(mut events) = events else {
            return (!own.is_empty()).then(|| own.drain(..).collect());
        };
        let quiet_ns = clock::now_ns().saturating_sub(QUIET_NS);
        let reached_ns = events.last().map_or(quiet_ns, |last| last.time_ns);
        if let due @ 1.. = own.partition_point(|event| event.time_ns <= reached_ns) {
            events.extend(own.drain(..due));
            events.sort_by_key(|event| event.time_ns);
        }
        Some(events)
    }

    pub fn fill(&self, batch: &mut Batch, images: &Images) {
        if self.is_system_wide {
            self.command(Command::Keep(members(images).collect()));
        }
        batch.heap = Some(lock(&self.summary).clone());
        if let times @ 1.. = self.late_starts {
            let message = format!(
                "{times} times a process or a program began during the run, and got its probes only \
                 some milliseconds later; its first allocations are missing, as are all of a very short one"
            );
            batch.notes.push(Note::info("probed_late", message));
        }
    }
}

impl Blocks for HeapProbes {
    fn release(&mut self, block: BlockKey, sample_ns: u64) -> bool {
        let key = Plain(block);
        self.blocks
            .get(&key, 0)
            .is_ok_and(|known| known == sample_ns)
            && self.blocks.remove(&key).is_ok()
    }

    fn has_lost_unmaps(&self) -> bool {
        self.totals.read()[total::LOST_UNMAPS] > 0
    }
}

impl Handle {
    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// No hit counts once this has returned.
    pub fn stop(&mut self) -> Result<()> {
        // It fails only if the thread has ended already.
        let _ = self.commands.send(Command::Stop);
        self.thread.take().map_or(Ok(()), |thread| join(thread)?)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Whoever wanted to know has called it before.
        let _ = self.stop();
        let mut installer = lock(&self.installer);
        installer.take_out();
        installer.closer.wait();
    }
}
