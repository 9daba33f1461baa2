//! Starts the eBPF programs and the threads around them, and passes the feedback on to those.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use caliper_common::config::window;
use caliper_common::record::ImageKey;
use caliper_common::run_queue::{QueueKey, QueueSums};
use caliper_plan::{Plan, Unwind};
use caliper_sys::clock;
use caliper_unwind::Cache;

use super::controller::{self, Command};
use super::heap::{self, HeapProbes};
use super::loader::Loaded;
use super::mapping_uploader::MappingUploader;
use super::object::{ErrorCounters, Plain, descriptor, take};
use super::perf_events::PerfEvents;
use super::probes::{self, Probes};
use super::reader;
use super::run_queues::{KernelSums, QueueTimers};
use super::runtime_uploader::RuntimeUploader;
use super::target::Target;
use super::windows::Windows;
use crate::batch::Batch;
use crate::event::Event;
use crate::files::Opener;
use crate::process::{Cgroups, Change, Images, ProcessTable};
use crate::record::Blocks;
use crate::source::interface::{EventSource, Feedback, Sampling, Started};
use crate::source::queue::{self, queue};
use crate::source::statistics::Statistics;
use crate::stack::{FrameInterner, ProcessRuntimes};

struct EbpfSource {
    events: queue::Receiver,
    statistics: Arc<Statistics>,
    commands: Sender<Command>,
    target: Target,
    muted: HashMap<MapData, Plain<ImageKey>, u8>,
    mappings: MappingUploader,
    runtimes: RuntimeUploader,
    walks_in_kernel: bool,
    probes: Option<Probes>,
    heap: Option<HeapProbes>,
    queue_sums: KernelSums,
}

struct EbpfSampling {
    heap: Option<heap::Handle>,
    windows: Arc<Windows>,
    controller: controller::Handle,
    reader: reader::Handle,
    /// It keeps the programs attached.
    _ebpf: Ebpf,
}

/// Sampling is on when this returns. `launched` is our child, held just before its exec.
pub fn start(
    Loaded(mut ebpf, rings): Loaded,
    plan: &Plan,
    launched: Option<u32>,
    table: &mut ProcessTable,
    cgroups: &mut Cgroups,
    (opener, rules): (&Arc<Opener>, &Arc<Cache>),
    runtimes: &mut ProcessRuntimes,
) -> Result<Started> {
    let program = plan
        .probing
        .as_ref()
        .map(|_| probes::Program::load(&ebpf, probes::program(plan), false))
        .transpose()?;
    let heap_program = plan
        .heap()
        .map(|_| probes::Program::load(&ebpf, heap::PROGRAM, true));
    let heap_program = heap_program.transpose()?;
    // Reading the kernel's types took much of the heap.
    caliper_sys::heap::trim();
    let statistics = Arc::new(Statistics::new(plan));
    let errors = Arc::new(ErrorCounters::take(&mut ebpf)?);
    let queue_sums = KernelSums::new(&mut ebpf, plan, errors.clone())?;
    let mut target = Target::new(&mut ebpf, plan, cgroups)?;
    let (output, events) = queue(statistics.clone(), plan.limits().queue);
    let shared = reader::Shared {
        opener: opener.clone(),
        followed: target.followed(),
        statistics: statistics.clone(),
        errors: errors.clone(),
    };
    let reader = reader::spawn(&mut ebpf, &rings, plan, shared, output)?;

    let scope = target.scan(plan, launched, table, cgroups)?;
    let mut mappings = MappingUploader::new(&mut ebpf, plan, rules.clone())?;
    let walks_in_kernel = plan.unwind == Unwind::Auto;
    let takes_stacks = plan.times_calls() || plan.samplers().any(|sampler| sampler.stacks);
    if walks_in_kernel && !plan.target.system_wide && takes_stacks {
        mappings.preload(plan, table.images(), opener);
    }
    let mut runtime_uploader = RuntimeUploader::new(&mut ebpf)?;
    runtimes.expect(plan, table.images(), opener, |pid, found| {
        runtime_uploader.add(pid, found)
    });
    let probes = program
        .map(|program| Probes::start(&mut ebpf, program, errors, plan, table.images(), opener));
    let probes = probes.transpose()?;

    let timers = QueueTimers::new(&ebpf, plan);
    let perf_events = PerfEvents::open(plan, descriptor(&ebpf, "sample")?, scope, timers)?;
    let windows = Arc::new(Windows::new(take(&mut ebpf, "WINDOWS")?));
    let (commands, waiting) = mpsc::channel();
    let peers = controller::Peers {
        commands: (commands.clone(), waiting),
        reader: reader.signals(),
        statistics: statistics.clone(),
        windows: windows.clone(),
    };
    let heap = heap_program.map(|program| {
        let peers = heap::Peers {
            opener: opener.clone(),
            statistics: statistics.clone(),
            backlog: events.backlog(),
        };
        heap::start(&mut ebpf, program, (plan, launched), table.images(), peers)
    });
    let (heap, heap_handle) = heap.transpose()?.unzip();
    let start_ns = clock::now_ns();
    let controller = controller::spawn(&mut ebpf, plan, perf_events, peers)?;
    windows.open(window::PROBES, 0, 0)?;
    Ok(Started {
        source: Box::new(EbpfSource {
            events,
            statistics,
            commands,
            target,
            muted: take(&mut ebpf, "MUTED")?,
            mappings,
            runtimes: runtime_uploader,
            walks_in_kernel,
            probes,
            heap,
            queue_sums,
        }),
        sampling: Box::new(EbpfSampling {
            heap: heap_handle,
            windows,
            controller,
            reader,
            _ebpf: ebpf,
        }),
        start_ns,
    })
}

impl EbpfSource {
    fn command(&self, command: Command) {
        // It fails only once the sampling has ended.
        let _ = self.commands.send(command);
    }
}

impl EventSource for EbpfSource {
    fn take_events(&mut self, timeout: Duration) -> Option<Vec<Event>> {
        let events = self.events.take(timeout);
        match &mut self.heap {
            Some(heap) => heap.merge(events),
            None => events,
        }
    }

    fn feed_back(&mut self, feedback: Feedback, images: &Images) {
        match (feedback, &mut self.probes) {
            // If this fails, its samples are dropped in user space instead.
            (Feedback::Changed(Change::Rejected(key)), _) => {
                drop(self.muted.insert(Plain(key), 1, 0))
            }
            (Feedback::Changed(Change::Remapped(id, time_ns)), _) => {
                if let Some(image) = images.get(id) {
                    self.mappings.update(image, time_ns);
                }
            }
            (Feedback::Changed(Change::Unmapped(id)), _) => self.mappings.remove(id),
            (Feedback::Changed(Change::Vanished { pid }), _) => {
                _ = self.target.followed().remove(pid)
            }
            (Feedback::Changed(Change::Escaped { since_ns }), _) => {
                self.target.drop_scope();
                self.command(Command::Widen { since_ns });
            }
            (
                Feedback::Unwound {
                    image,
                    frames,
                    time_ns,
                },
                _,
            ) if self.walks_in_kernel => {
                self.mappings.add(image, frames, time_ns);
            }
            (Feedback::CgroupMade { id, path, time_ns }, _)
                if self.target.follow_cgroup(id, path) =>
            {
                self.command(Command::Widen { since_ns: time_ns });
            }
            (Feedback::Runtimes { pid, runtimes }, _) => self.runtimes.add(pid, runtimes),
            (Feedback::RuntimesEnded { pid }, _) => self.runtimes.remove(pid),
            (Feedback::FlushAt(time_ns), _) => self.command(Command::FlushAt(time_ns)),
            (Feedback::NewCode { pid, novelty }, _) if let Some(heap) = &mut self.heap => {
                heap.on_new_code(pid, novelty)
            }
            (Feedback::Mapped(file), Some(probes)) => probes.on_mapping(file),
            (Feedback::FirstHit(key, owner), Some(probes)) => probes.on_first_hit(key, owner),
            _ => {}
        }
    }

    fn fill(&mut self, batch: &mut Batch, images: &Images, frames: &mut FrameInterner, last: bool) {
        if let Some(note) = self.mappings.maintain() {
            self.statistics.note(note);
        }
        self.statistics.fill(batch);
        if let Some(probes) = &mut self.probes {
            probes.fill(batch, images, frames, last);
        }
        if let Some(heap) = &self.heap {
            heap.fill(batch, images);
        }
    }

    fn blocks(&mut self) -> Option<&mut dyn Blocks> {
        Some(self.heap.as_mut()?)
    }

    fn take_queue_sums(&mut self, batch: &mut Batch) -> Vec<(QueueKey, QueueSums)> {
        let (sums, note) = self.queue_sums.take();
        batch.notes.extend(note);
        sums
    }
}

impl Sampling for EbpfSampling {
    fn has_failed(&self) -> bool {
        self.controller.has_ended() || self.heap.as_ref().is_some_and(heap::Handle::has_ended)
    }

    fn slow_down(&self, factor: u32) {
        self.controller.slow_down(factor);
    }

    fn stop(mut self: Box<Self>) -> Result<u64> {
        let unprobed = self.heap.as_mut().map_or(Ok(()), heap::Handle::stop);
        let closed = self.windows.close(window::PROBES).and(unprobed);
        let mut last_counts = self.controller.stop();
        let end_ns = clock::now_ns();
        let read = self
            .reader
            .stop(last_counts.as_mut().map(std::mem::take).unwrap_or_default());
        last_counts.and(read).and(closed).map(|()| end_ns)
    }
}
