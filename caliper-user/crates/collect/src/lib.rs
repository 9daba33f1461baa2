//! Samples, processes and their mappings, from the kernel.
//!
//! Several threads share the work, so that nothing slow stands between the kernel and its reader:
//!
//! - the [`pacer`] owns the sampling events and redraws their periods;
//! - the [`sweeper`] looks at waiting threads, in the measurements that do;
//! - the [`reader`] drains the rings, orders the records by time and opens each file as it is mapped;
//! - the [`assembler`] follows processes and mappings, walks copied stacks and interns frames;
//! - the builder in [`tables`] compiles unwind tables and loads them into the kernel;
//! - the lister in [`probes`] instruments files, in the precise measurements.

mod accounts;
mod assembler;
mod batch;
mod cgroups;
mod copies;
mod counting;
mod event;
mod files;
mod identity;
mod image;
mod intervals;
mod kernel;
mod lifecycle;
mod opener;
mod pacer;
mod phases;
mod probes;
mod processes;
mod programs;
mod publish;
mod reader;
mod samples;
mod sampling;
mod scan;
mod side_band;
mod space;
mod stacks;
mod sweeper;
mod tables;
mod totals;
mod touched;
mod user_stack;
mod variables;
mod wait_reasons;
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread::JoinHandle;

use anyhow::Result;
pub use batch::Batch;
use caliper_base::threads::{join, spawn};
use caliper_common::config::window;
use caliper_model::Micros;
use caliper_plan::{Plan, Sampler};
use caliper_sys::clock::{self, Epoch};
use caliper_sys::heap;
use crossbeam_channel::Sender;
pub use intervals::{Boundary, next_boundary};

/// Figures that other threads may read while the run lasts.
#[derive(Debug, Default)]
pub struct Gauges {
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    /// Images seen so far, and processes that are alive now.
    pub images: AtomicU64,
    pub live_processes: AtomicUsize,
    /// Setting it has the collector give up what it can at the end of the interval.
    pub short_of_memory: AtomicBool,
}

pub struct Collector {
    pub start: Micros,
    pub gauges: Arc<Gauges>,
    epoch: Epoch,
    windows: Arc<windows::Windows>,
    pacer: pacer::Handle,
    reader: reader::Handle,
    assembler: JoinHandle<()>,
    kernel: programs::Programs,
}

impl Collector {
    /// Sampling is on when this returns. `launched` is our child, held just before its exec.
    pub fn start(plan: &Plan, launched: Option<u32>, output: Sender<Batch>) -> Result<Self> {
        let plan = Arc::new(plan.clone());
        let (mut kernel, maps) = kernel::load(&plan)?;
        // Reading the kernel's types took much of the heap.
        heap::trim();
        let epoch = Epoch::now();
        let gauges = Arc::new(Gauges::default());
        let accounts = Arc::new(accounts::Accounts::new(&plan, gauges.clone()));
        let opener = Arc::new(opener::Opener::new(&plan));
        let (control, commands) = std::sync::mpsc::channel();
        let cgroups = cgroups::Cgroups::new(&plan, maps.cgroup_rules, control.clone())?;
        let (reader, queue) = reader::spawn(&plan, maps.rings, opener.clone(), accounts.clone())?;

        let context = processes::Context {
            plan: plan.clone(),
            launched,
            epoch,
            opener,
            gauges: gauges.clone(),
        };
        let mut assembler =
            assembler::Assembler::new(context, cgroups, maps.images, accounts.clone(), output)?;
        let scope = assembler.prepare(maps.probes)?;
        let events = sampling::Events::open(&plan, kernel.descriptor("sample")?, scope)?;
        let assembler = spawn("assembler", move || assembler.run(&queue))?;
        let start = epoch.micros(clock::now_ns());
        let (channel, signals) = ((control, commands), reader.signals.clone());
        let windows = Arc::new(windows::Windows::new(maps.windows));
        let sweeper = |(index, source): (usize, &Sampler)| {
            let sweeper = |link| sweeper::Sweeper {
                index,
                source: source.clone(),
                link,
                windows: windows.clone(),
                accounts: accounts.clone(),
            };
            kernel
                .iterator(source.kind)?
                .map(|link| sweeper(link).spawn())
                .transpose()
        };
        let instruments = pacer::Instruments {
            events,
            sweepers: plan
                .samplers()
                .enumerate()
                .map(sweeper)
                .collect::<Result<_>>()?,
            counting: kernel.counting(&plan, windows.clone())?,
            rota: phases::Rota::new(&plan),
        };
        let pacer = pacer::spawn(instruments, maps.counters, accounts, channel, signals)?;
        windows.open(window::PROBES, 0, 0)?;
        Ok(Self {
            windows,
            start,
            gauges,
            epoch,
            pacer,
            reader,
            assembler,
            kernel,
        })
    }

    /// Whether a thread has ended before its time, so that the run should be stopped.
    pub fn has_failed(&self) -> bool {
        self.assembler.is_finished() || self.pacer.has_ended()
    }

    /// Makes each period this many times as long as the plan's.
    pub fn slow_down(&self, factor: u32) {
        self.pacer.slow_down(factor);
    }

    /// Ends the sampling. Gives the time of that, once the last batch has been sent.
    pub fn stop(self) -> Result<Micros> {
        let closed = self.windows.close(window::PROBES);
        let mut paced = self.pacer.stop();
        let end = self.epoch.micros(clock::now_ns());
        let read = self
            .reader
            .stop(paced.as_mut().map(std::mem::take).unwrap_or_default());
        drop(self.kernel);
        join(self.assembler)?;
        paced.and(read).and(closed)?;
        Ok(end)
    }
}
