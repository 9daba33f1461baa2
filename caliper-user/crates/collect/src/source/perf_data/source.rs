//! Turns a recording's records into events, as the event processor asks for them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use caliper_binary::Root;
use caliper_model::{Micros, Note, Run, RunEvent, Tally, Unit};
use caliper_plan::Plan;
use caliper_symbolize::RecordedKernel;
use caliper_sys::clock::Epoch;
use caliper_sys::host;
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use super::files::{self, RecordedFiles};
use super::ordering::Entry;
use super::recording::Recording;
use crate::batch::Batch;
use crate::event::{Event, Kind, ProcessEvent, ThreadEvent};
use crate::files::{Identity, Mapping, Thread};
use crate::process::Images;
use crate::source::interface::{EventSource, Feedback};
use crate::source::perf_records::{Mmap, Mode, Process, RawSample, Record, Tasks, Walk};
use crate::source::statistics::Statistics;
use crate::stack::FrameInterner;

const EVENTS_AT_ONCE: usize = 256;
/// perf's name for its child, before that becomes the program.
const LAUNCHER: &[u8] = b"perf-exec";
/// Three days of a clock. Any sum of such weights fits a table's column.
const LARGEST_WEIGHT: u64 = 1 << 48;

pub struct RecordedSource {
    recording: Recording,
    name: String,
    pub plan: Arc<Plan>,
    pub epoch: Epoch,
    /// Whose perf maps are trusted.
    owner: u32,
    tasks: Tasks,
    files: RecordedFiles,
    /// By the file's events: its place among the plan's samplers.
    samplers: Vec<Option<u8>>,
    /// By sampler. What is `kept` here has been passed on.
    totals: Vec<RunEvent>,
    /// By event ID: the last count in the samples of a group.
    counts: FxHashMap<u64, u64>,
    first_ns: u64,
    time_ns: u64,
    /// Its copies of stacks are another architecture's.
    is_foreign: bool,
    /// The PID of the program that perf has launched, and whether that has ended.
    launched: Option<(u32, bool)>,
}

impl RecordedSource {
    /// `written` is when the file was last changed, and `owner` whose it is.
    pub fn new(recording: Recording, name: &str, (written, owner): (Micros, u32)) -> Result<Self> {
        let (features, ordering) = (&recording.features, &recording.ordering);
        let times = ordering
            .ready
            .iter()
            .chain(&ordering.held)
            .map(|entry| entry.time_ns);
        let first_ns = times.filter(|&time_ns| time_ns > 0).min().unwrap_or(0);
        let epoch = match features.clock_ns {
            Some([utc_ns, clock_ns]) => Epoch::of((utc_ns / 1000) as Micros, clock_ns),
            None => Epoch::of(written, features.last_sample_ns.unwrap_or(first_ns)),
        };
        let (plan, mut places) = (features.plan(), 0..=u8::MAX);
        let samplers = features
            .events
            .iter()
            .map(|event| (!event.is_dummy()).then(|| places.next())?);
        Ok(Self {
            name: name.to_owned(),
            epoch,
            owner,
            tasks: Tasks::default(),
            files: RecordedFiles::new(Root::host()?, written),
            samplers: samplers.collect(),
            totals: vec![RunEvent::default(); plan.samplers().count()],
            plan: Arc::new(plan),
            counts: FxHashMap::default(),
            first_ns,
            time_ns: first_ns,
            is_foreign: !features.arch.is_empty() && features.arch != host::uname().arch,
            launched: None,
            recording,
        })
    }

    /// Call it before any event is taken.
    pub fn describe(&self) -> (Run, RecordedKernel) {
        let Recording {
            features, ordering, ..
        } = &self.recording;
        let run = Run {
            start: self.epoch.micros(self.first_ns),
            ..features.run(&self.plan)
        };
        (
            run,
            files::kernel(features, ordering.ready.iter().chain(&ordering.held)),
        )
    }

    fn translate(
        &mut self,
        Entry {
            time_ns,
            event,
            record,
            ..
        }: Entry,
    ) {
        // What perf has made up has no time.
        self.time_ns = self.time_ns.max(time_ns);
        let time_ns = self.time_ns;
        while self.tasks.expire(time_ns).is_some() {}
        match record {
            Record::Sample(raw) => self.divide(*raw, event),
            Record::Mmap(mmap) if mmap.is_code && mmap.mode == Mode::User => self.map(&mmap),
            Record::Name { thread, name, .. } if name == LAUNCHER => {
                self.launched = Some((thread.0, false))
            }
            Record::Name {
                thread,
                name,
                is_exec: true,
            } => {
                if !self.tasks.is_running(thread.0) {
                    self.tasks.insert(Process::new(thread.0, 0, time_ns, &name));
                }
                self.tasks.begin_exec(thread.0, &name, time_ns);
            }
            Record::Name { thread, name, .. } => {
                self.announce(thread, &name);
                self.tasks.rename(thread, &name);
            }
            Record::Fork { child, parent } => {
                self.tasks.fork(child, parent, time_ns);
                // It may never map anything itself, and must still not be looked for on this host.
                self.emit_mapping(child.0, Mapping::new(0..0, 0, None));
            }
            Record::Exit(thread) => {
                let ended = self.tasks.exit(thread, time_ns, || (None, None));
                if let Some((pid, has_ended)) = &mut self.launched {
                    *has_ended |= ended.is_some() && *pid == thread.0;
                }
            }
            Record::Lost(records) => {
                let sampler = self.samplers[event].unwrap_or(0);
                if let Some(totals) = self.totals.get_mut(usize::from(sampler)) {
                    totals.lost.samples = totals
                        .lost
                        .samples
                        .saturating_add(records)
                        .min(u32::MAX.into());
                }
            }
            _ => {}
        }
    }

    /// Enters a process that was running before the recording began, unless it is known.
    fn announce(&mut self, (pid, tid): Thread, name: &[u8]) {
        if self.tasks.is_running(pid) {
            return;
        }
        let mut process = Process::new(pid, 0, self.time_ns, name);
        process.add_thread(tid, name);
        self.tasks.insert(process);
        self.tasks.announce(pid, self.time_ns);
    }

    fn map(&mut self, mmap: &Mmap) {
        let pid = mmap.thread.0;
        self.announce(mmap.thread, b"[unknown]");
        self.tasks.note_mapping(pid, &mmap.region, self.time_ns);
        let mapping = self.files.mapping(mmap, &self.recording.features);
        self.emit_mapping(pid, mapping);
    }

    fn emit_mapping(&mut self, pid: u32, mapping: Mapping) {
        let identity = Some(Identity::recorded(
            pid,
            self.owner,
            self.files.root().clone(),
        ));
        let event = ProcessEvent::Mmap {
            pid,
            mapping,
            identity,
        };
        self.tasks.emit(self.time_ns, Kind::Process(event));
    }

    /// The sample of a group's leader stands for what each member has counted since the last one.
    fn divide(&mut self, mut raw: RawSample, event: usize) {
        let members = std::mem::take(&mut raw.counts);
        if members.is_empty() {
            return self.sample(raw, event);
        }
        for (id, now) in members.into_iter().take(self.samplers.len()) {
            let Some(&member) = self.recording.features.event_ids.get(&id) else {
                continue;
            };
            raw.period = now
                .count
                .saturating_sub(self.counts.insert(id, now.count).unwrap_or(0));
            if raw.period > 0 {
                self.sample(raw.clone(), member);
            }
        }
    }

    fn sample(&mut self, mut raw: RawSample, event: usize) {
        let Some(sampler) = self.samplers[event] else {
            return;
        };
        let totals = &mut self.totals[usize::from(sampler)];
        if raw.period > LARGEST_WEIGHT {
            return self.recording.count_damaged();
        }
        match (raw.mode, raw.thread.0) {
            (Mode::Foreign, _) => return totals.outside.count(raw.period),
            (Mode::Kernel, 0) => return totals.idle.count(raw.period),
            _ => totals.kept.count(raw.period),
        }
        if raw.mode == Mode::User || self.tasks.get(raw.thread.0).is_none() {
            self.announce(raw.thread, b"[unknown]");
        }
        let layout = &self.recording.features.events[event].layout;
        let is_unwalkable = self.is_foreign && layout.has(abi::PERF_SAMPLE_STACK_USER);
        let has_stacks = self.plan.phases[0].samplers[usize::from(sampler)].stacks;
        let walk = if has_stacks && !is_unwalkable {
            Walk::Whole
        } else {
            Walk::Leaf
        };
        raw.user.take_if(|_| is_unwalkable);
        if let Some((task, sample)) = self.tasks.sample(raw, (sampler, walk), self.time_ns) {
            self.tasks.emit(
                self.time_ns,
                Kind::Thread(task, ThreadEvent::Sample(sample)),
            );
        }
    }

    fn notes(&self) -> Vec<Note> {
        let features = &self.recording.features;
        let any = |field| features.events.iter().any(|event| event.layout.has(field));
        let lacks_kernel = self
            .plan
            .samplers()
            .any(|sampler| !sampler.event.kernel && sampler.event.unit == Unit::Ns);
        let lacks = [
            (
                true,
                "cgroups, exit statuses and the frames of language runtimes are unknown",
            ),
            (
                features.clock_ns.is_none(),
                "the time of day is reckoned from when the file was written",
            ),
            (!any(abi::PERF_SAMPLE_CPU), "every sample counts for CPU 0"),
            (lacks_kernel, "time in the kernel was not sampled"),
            (
                self.totals.iter().any(|of| of.idle.samples > 0),
                "samples of idle CPUs are only counted",
            ),
            (
                self.is_foreign && any(abi::PERF_SAMPLE_STACK_USER),
                "stacks of another architecture are not walked",
            ),
        ];
        let lacks = Vec::from_iter(lacks.into_iter().filter(|lack| lack.0).map(|lack| lack.1));
        let imported = Note::info(
            Note::IMPORTED,
            format!("read from perf's recording: {}", lacks.join("; ")),
        );
        let notes = self
            .recording
            .notes(&self.name)
            .into_iter()
            .chain(self.files.note());
        notes.chain([imported]).collect()
    }
}

impl EventSource for RecordedSource {
    fn take_events(&mut self, _: Duration) -> Option<Vec<Event>> {
        while self.tasks.event_count() < EVENTS_AT_ONCE
            && let Some(entry) = self.recording.next()
        {
            self.translate(entry);
        }
        Some(self.tasks.take_events()).filter(|events| !events.is_empty())
    }

    fn feed_back(&mut self, _: Feedback, _: &Images) {}

    fn fill(&mut self, batch: &mut Batch, _: &Images, _: &mut FrameInterner, last: bool) {
        Statistics::new(&self.plan).fill(batch);
        let of_file = self
            .recording
            .features
            .events
            .iter()
            .filter(|event| !event.is_dummy());
        for ((event, own), recorded) in batch.events.iter_mut().zip(&self.totals).zip(of_file) {
            // A frequency leaves the period to the kernel, and a group's member has none.
            if recorded.attributes.freq() == 1 || recorded.layout.has(abi::PERF_SAMPLE_READ) {
                event.period = (own.kept.weight / own.kept.samples.max(1)).max(1);
            }
            (event.lost, event.idle, event.outside) = (own.lost, own.idle, own.outside);
            event.lost.weight = event
                .lost
                .samples
                .saturating_mul(event.period)
                .min(LARGEST_WEIGHT);
            event.count = [own.kept, event.lost, own.idle, own.outside]
                .into_iter()
                .sum::<Tally>()
                .weight;
            event.active_ns = self.time_ns - self.first_ns;
            event.cpus = self.recording.features.cpus;
        }
        if last {
            batch.notes.extend(self.notes());
            if let Some((_, true)) = self.launched {
                let message = "perf launched the program, and recorded it to its end";
                batch.notes.push(Note::info(Note::PROGRAM_ENDED, message));
            }
        }
    }
}
