//! A run on the model, and what a reader of its batches would find.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use caliper_model::{FrameId, Process, ProcessId, Segment};
use caliper_plan::{Phase, Plan, ProcessFilter, Sampler, SamplerKind, Target};
use caliper_symbolize::FrameAddress;
use caliper_sys::clock::Epoch;

use super::host::{Host, SharedHost};
use crate::batch::Batch;
use crate::files::Opener;
use crate::pipeline::processor::{Cut, EventProcessor, Step};
use crate::process::{Cgroups, ProcessTable, Procfs};

/// It runs `sh` before the run begins.
pub const SHELL: u32 = 1;

pub struct Run {
    host: SharedHost,
    processor: EventProcessor,
    rows: Rows,
}

/// The rows between two cuts.
#[derive(Default)]
pub struct Rows {
    segment: Segment,
    pub images: BTreeMap<ProcessId, Process>,
    pub frames: BTreeMap<FrameId, FrameAddress>,
    pub notes: Vec<String>,
    /// Since the start: the samples that were kept, and those that were filtered.
    pub totals: (u64, u64),
}

/// Attaches to [`SHELL`], with these `-p` patterns.
pub fn plan(patterns: &[&str]) -> Plan {
    let sampler = Sampler {
        kind: SamplerKind::Perf,
        event: caliper_plan::EventSpec::own("ticks"),
        period: 1,
        variation: 0,
        stacks: true,
        max_rate: None,
        data_addresses: false,
        rate_of: None,
    };
    let patterns = Vec::from_iter(patterns.iter().map(|&pattern| pattern.to_owned()));
    Plan {
        target: Target {
            pids: vec![SHELL],
            ..Target::default()
        },
        phases: vec![Phase {
            name: String::new(),
            samplers: vec![sampler],
        }],
        runtimes: true,
        processes: ProcessFilter::parse(&patterns).unwrap(),
        ..Plan::default()
    }
}

impl Run {
    pub fn start(plan: Plan, launched: Option<u32>) -> Self {
        let (host, plan) = (SharedHost::default(), Arc::new(plan));
        host.get().start(SHELL, "sh");
        let mut table =
            ProcessTable::new(plan.clone(), launched, Box::new(host.clone()), Epoch::now());
        table.add_running(vec![(SHELL, host.stat(SHELL).unwrap(), None)]);
        let (source, opener) = (Box::new(host.clone()), Arc::new(Opener::new(&plan)));
        let rules = Arc::new(caliper_unwind::Cache::new(0));
        Self {
            processor: EventProcessor::new(
                plan.clone(),
                source,
                table,
                Cgroups::new(None, 0),
                (opener, rules),
                crate::stack::ProcessRuntimes::new(&plan),
            ),
            host,
            rows: Rows::default(),
        }
    }

    pub fn attached() -> Self {
        Self::start(plan(&[]), None)
    }

    pub fn host(&self) -> MutexGuard<'_, Host> {
        self.host.get()
    }

    /// Has the collector handle all events so far. Until then, `/proc` is ahead of it.
    pub fn catch_up(&mut self) -> u64 {
        self.host().sleep(Duration::ZERO);
        let limit = self.processor.epoch().micros(self.host.now_ns());
        loop {
            match self.processor.advance(Some(limit)) {
                Step::Batch(batch) => self.rows.add(batch),
                Step::Reached(time_ns) => return time_ns,
                Step::Ended(_) => panic!("it went past its limit"),
            }
        }
    }

    pub fn cut(&mut self, kept_frames: usize, evicts: bool) -> Rows {
        let (time_ns, epoch) = (self.catch_up(), self.processor.epoch());
        self.rows.add(self.processor.cut(
            time_ns,
            Cut {
                epoch,
                kept_frames,
                evicts,
            },
        ));
        std::mem::take(&mut self.rows)
    }

    pub fn finish(&mut self) -> Rows {
        loop {
            match self.processor.advance(None) {
                Step::Batch(batch) => self.rows.add(batch),
                Step::Reached(_) => panic!("it has no limit"),
                Step::Ended(batch) => {
                    self.rows.add(batch);
                    return std::mem::take(&mut self.rows);
                }
            }
        }
    }
}

impl Rows {
    fn add(&mut self, batch: Batch) {
        self.segment.append(batch.rows);
        self.images.extend(
            batch
                .images
                .into_iter()
                .map(|image| (image.process.id, image.process)),
        );
        self.frames.extend(batch.frames);
        self.notes
            .extend(batch.notes.into_iter().map(|note| note.kind));
        self.totals = (
            batch.events[0].kept.samples,
            batch.events[0].filtered.samples,
        );
    }

    pub fn weights(&self) -> impl Iterator<Item = u64> {
        self.segment.samples.iter().map(|sample| sample.weight)
    }

    /// The image and the thread of the sample with this weight, and the file of its leaf.
    pub fn sample(&self, weight: u64) -> (&Process, u32, Option<&str>) {
        let sample = self
            .segment
            .samples
            .iter()
            .find(|sample| sample.weight == weight)
            .unwrap();
        let thread = &self.segment.threads[sample.thread as usize - 1];
        let stack = &self.segment.stacks[sample.stack as usize - 1];
        assert_eq!((thread.id, stack.id), (sample.thread, sample.stack));
        let file = match &self.frames[&stack.frames[0]] {
            FrameAddress::File { file, .. } => file.path().file_name().unwrap().to_str(),
            _ => None,
        };
        (&self.images[&thread.process], thread.tid, file)
    }

    /// Each image as `PID NAME ORIGIN`, then the name of its parent and how it ended, if it has those.
    pub fn story(&self) -> Vec<String> {
        let tell = |image: &Process| {
            let parent = image
                .parent
                .map(|id| format!(" of {}", self.images[&id].name));
            let end = image.end.map(|_| {
                image
                    .exit_status
                    .map_or(", ended".into(), |status| format!(", exit {status}"))
            });
            let rest: String = parent.into_iter().chain(end).collect();
            format!("{} {} {}{rest}", image.pid, image.name, image.origin.name())
        };
        self.images.values().map(tell).collect()
    }
}
