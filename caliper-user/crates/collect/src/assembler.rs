//! The thread that takes the reader's events, in order, and makes batches of rows from them.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use caliper_model::{Handling, Note, ProcessId};
use caliper_plan::Unwind;
use caliper_sys::clock;
use crossbeam_channel::Sender;
use rustc_hash::FxHashMap;

use super::accounts::Accounts;
use super::batch::Batch;
use super::cgroups::Cgroups;
use super::event::{Event, What};
use super::files::CodeFile;
use super::image::Stage;
use super::intervals::{Boundary, Intervals, LEISURE};
use super::kernel::ImageMaps;
use super::probes::{self, Probes};
use super::processes::{Context, Processes};
use super::publish::Publisher;
use super::reader::Queue;
use super::samples::Samples;
use super::tables::Tables;

const BATCH_INTERVAL: Duration = Duration::from_millis(100);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long the start of a run waits for the tables of a target that is known beforehand, and how
/// much unwind data that may be. Other tables are loaded when a sample needs them.
const PRELOAD_LIMIT: Duration = Duration::from_secs(1);
const PRELOAD_BYTES: u64 = 4 << 20;
/// How often the processes are checked for ones that ended unreported, unless records were lost.
const CENSUS_INTERVAL_NS: u64 = 30_000_000_000;

pub struct Assembler {
    processes: Processes,
    samples: Samples,
    probes: Option<Probes>,
    accounts: Arc<Accounts>,
    output: Sender<Batch>,
    gaps: u64,
    census_ns: u64,
    /// What the last census missed, and when it was taken.
    vanished: Option<(Vec<(u32, ProcessId)>, u64)>,
    kept_up: Instant,
    intervals: Option<Intervals>,
}

impl Assembler {
    pub fn new(
        context: Context,
        cgroups: Cgroups,
        maps: ImageMaps,
        accounts: Arc<Accounts>,
        output: Sender<Batch>,
    ) -> Result<Self> {
        Ok(Self {
            samples: Samples::new(&context.plan),
            processes: Processes {
                context,
                cgroups,
                publisher: Publisher::new(maps.mappings, Tables::new(maps.nodes)?),
                members: maps.members,
                muted: maps.muted,
                live: FxHashMap::default(),
                exited: FxHashMap::default(),
                released: Vec::new(),
                finished_rows: Vec::new(),
                ids: Default::default(),
            },
            probes: None,
            accounts,
            output,
            gaps: 0,
            census_ns: clock::now_ns() + CENSUS_INTERVAL_NS,
            vanished: None,
            kept_up: Instant::now(),
            intervals: None,
        })
    }

    /// Learns what is running already, and places any probes. Gives the cgroup to scope the events to.
    pub fn prepare(&mut self, loaded: Option<probes::Loaded>) -> Result<Option<File>> {
        let scope = self.processes.survey()?;
        self.update_gauge();
        let plan = &self.processes.context.plan;
        let takes_stacks = plan.samplers().any(|source| source.stacks);
        if takes_stacks && plan.unwind == Unwind::Auto && !plan.target.system_wide {
            self.preload();
        }
        if let Some((probing, loaded)) = plan.probing.as_ref().zip(loaded) {
            self.probes = Some(Probes::start(probing, loaded, &self.processes)?);
        }
        Ok(scope)
    }

    /// The launcher is a fork of Caliper, whose libraries most programs use too.
    fn preload(&self) {
        let Processes { context, live, .. } = &self.processes;
        let program = context.plan.target.program.as_ref();
        let program = program.and_then(|program| context.opener.program(&program.path));
        let own = std::env::current_exe().ok().filter(|_| program.is_some());
        let images = live.values().filter(|image| {
            matches!(image.stage, Stage::Launcher) || image.row.handling == Handling::Measure
        });
        let mapped = images.flat_map(|image| image.space.files());
        let mut files: Vec<_> = program.iter().chain(mapped).collect();
        files.retain(|file| Some(file.mapped.path()) != own.as_deref());
        let size = |file: &Arc<CodeFile>| {
            let section = file
                .mapped
                .binary()
                .ok()
                .and_then(|b| b.section(".eh_frame"));
            section.map_or(0, |section| section.size)
        };
        files.sort_by_cached_key(|file| (size(file), file.mapped.id()));
        files.dedup_by_key(|file| file.mapped.id());
        let mut total = 0u64;
        for file in files {
            total = total.saturating_add(size(file));
            if total <= PRELOAD_BYTES {
                self.processes.publisher.tables.request(file);
            }
        }
        self.processes.publisher.tables.wait(PRELOAD_LIMIT);
    }

    /// Ends when the reader has, or when nobody takes the batches.
    pub fn run(mut self, queue: &Queue) {
        let (mut sent, mut time_ns) = (Instant::now(), 0);
        let continuous = self.processes.context.plan.continuous;
        self.intervals = continuous.map(|it| Intervals::new(it, &self.processes));
        // The agent's reader has a pace of its own, and this thread only follows it.
        let (pause, patience) = match continuous {
            Some(_) => (LEISURE, 5 * LEISURE),
            None => (BATCH_INTERVAL, BATCH_INTERVAL),
        };
        while let Some(events) = queue.take(patience) {
            time_ns = events
                .last()
                .map_or_else(clock::now_ns, |last| last.time_ns);
            events.into_iter().for_each(|event| self.handle(event));
            self.take_census(time_ns);
            self.update_gauge();
            if sent.elapsed() >= pause {
                self.keep_up();
                if !self.send(time_ns, false, None) {
                    return;
                }
                sent = Instant::now();
            }
        }
        for (pid, mut image) in std::mem::take(&mut self.processes.live) {
            self.processes.finish_exec(&mut image);
            self.processes.live.insert(pid, image);
        }
        self.take_in_released();
        self.send(time_ns, true, None);
    }

    fn handle(&mut self, Event { time_ns, what }: Event) {
        self.close_intervals(time_ns);
        match what {
            What::Sample(sample) => self.samples.take_in(*sample, &mut self.processes),
            What::Lifecycle(record, text) => self.processes.apply(&record, &text),
            What::CgroupMade(made) => self.processes.cgroups.made(&made),
            What::ExecBegan { pid, name } => self.processes.exec_began(pid, &name, time_ns),
            What::Mapped { pid, mapping } => {
                if let Some((probes, file)) = self.probes.as_mut().zip(mapping.file.as_ref()) {
                    probes.on_mapping(file);
                }
                self.processes.mapped(pid, mapping, time_ns);
            }
            What::Region { .. } | What::Tick => {}
            What::Gap => self.bridge_gap(),
        }
        self.take_in_released();
    }

    /// Those that ended before this time.
    fn close_intervals(&mut self, time_ns: u64) {
        if let Some(mut intervals) = self.intervals.take() {
            while let Some(boundary) = intervals.boundary_before(time_ns, &mut self.processes) {
                self.send(time_ns, false, Some(boundary));
                intervals.renew(&mut self.samples, &mut self.processes);
            }
            self.intervals = Some(intervals);
        }
    }

    fn take_in_released(&mut self) {
        for sample in std::mem::take(&mut self.processes.released) {
            self.samples.take_in(sample, &mut self.processes);
        }
        if let Some(probes) = &mut self.probes {
            let first_hits = self.samples.first_hits.drain(..);
            first_hits.for_each(|(key, owner)| probes.on_first_hit(key, owner));
        }
    }

    fn bridge_gap(&mut self) {
        for image in self.processes.live.values_mut() {
            image.needs_scan = image.main_stack != 0;
        }
        self.census_ns = self.census_ns.min(clock::now_ns());
        self.gaps += 1;
        let message = format!(
            "records of processes or mappings were lost (times: {}), and Caliper read /proc \
             instead; processes that ended meanwhile may be missing or unnamed",
            self.gaps
        );
        self.accounts.note(Note::warning("records_lost", message));
    }

    /// A missing process is given up only once the records have passed the time of the census.
    fn take_census(&mut self, time_ns: u64) {
        if let Some((vanished, taken_ns)) =
            self.vanished.take_if(|(_, taken_ns)| *taken_ns < time_ns)
        {
            self.processes.give_up(&vanished, taken_ns);
        }
        if self.vanished.is_none() && self.census_ns <= time_ns {
            self.vanished = Some((self.processes.vanished(), clock::now_ns()));
            self.census_ns = time_ns + CENSUS_INTERVAL_NS;
        }
    }

    fn update_gauge(&self) {
        let gauge = &self.processes.context.gauges.live_processes;
        gauge.store(self.processes.live.len(), Ordering::Relaxed);
    }

    fn keep_up(&mut self) {
        let opener = Arc::clone(&self.processes.context.opener);
        let expired = opener.files().sweep();
        drop(expired);
        if self.kept_up.elapsed() < UPKEEP_INTERVAL {
            return;
        }
        self.kept_up = Instant::now();
        // Libraries that have been closed since may be what holds the descriptors.
        if std::mem::take(&mut opener.files().overflowed) {
            let images = self.processes.live.values_mut();
            images.for_each(|image| image.needs_scan = image.main_stack != 0);
        }
        let publisher = &self.processes.publisher;
        log::debug!(
            "holding {} processes, {} files, {} mapping lists and {} table nodes",
            self.processes.live.len(),
            opener.files().len(),
            publisher.listed(),
            publisher.tables.usage.nodes.load(Ordering::Relaxed),
        );
    }

    /// Gives false if nobody takes it.
    fn send(&mut self, time_ns: u64, last: bool, boundary: Option<Boundary>) -> bool {
        let refused = &self.processes.publisher.tables.usage.refused;
        if let files @ 1.. = refused.load(Ordering::Relaxed) {
            let message = format!(
                "the unwind tables of {files} files did not fit in the kernel; their stacks were \
                 copied, which costs more"
            );
            self.accounts.note(Note::info("tables_full", message));
        }
        self.accounts.set_received(&self.samples.received);
        let mut rows = std::mem::take(&mut self.samples.rows);
        rows.stacks = std::mem::take(&mut self.samples.interner.new_stacks);
        rows.processes = self.processes.take_rows(time_ns, last);
        rows.cgroups = std::mem::take(&mut self.processes.cgroups.new_rows);
        rows.data = std::mem::take(&mut self.samples.data.new_rows);
        rows.counters = self.samples.totals.take_rows();
        let mut batch = Batch {
            rows,
            leaves: self.samples.leaves.drain().collect(),
            notes: self.accounts.take_notes(),
            events: self.accounts.events(),
            time: self.processes.context.epoch.micros(time_ns),
            boundary,
            ..Batch::default()
        };
        if let Some(probes) = &mut self.probes {
            probes.fill(
                &mut batch,
                &self.processes,
                &mut self.samples.interner,
                last,
            );
        }
        batch.places = std::mem::take(&mut self.samples.interner.new_places);
        self.intervals.iter_mut().for_each(|it| it.weigh(&batch));
        self.output.send(batch).is_ok()
    }
}
