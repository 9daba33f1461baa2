//! Exact counts for a tree of processes, and the CPU time of those that are gone before it can be read.
//!
//! Each thread that the run starts with, a *root*, has counters that its descendants inherit. The kernel
//! reports a descendant's counts when that ends. What is left of the total at the end is the root's own.

use std::io;

use caliper_common::detail::Count;
use caliper_common::record::ImageKey;
use caliper_model::{Note, Unit};
use caliper_plan::{EventSpec, Plan};
use caliper_sys::events::Encoding;
use caliper_sys::perf::{PerfEvent, Watched};
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use super::attributes::Attributes;
use super::rings::{Ring, Shape, Stream, Timed};
use crate::event::{Kind, ProcessEvent, Task, ThreadEvent, combine};
use crate::files::Thread;
use crate::source::perf_records::{Layout, Tasks};

/// Rings take locked memory. The descendants of a root that has none count for that root.
const MOST_RINGS: usize = 1024;
const RING_BYTES: usize = 16 << 10;

pub struct Counters {
    attributes: Attributes,
    cpus: Vec<u32>,
    /// The plan's, and after them a clock if the plan has none.
    events: Vec<EventSpec>,
    planned: usize,
    clock: usize,
    starts_at_exec: bool,
    open: Vec<Counter>,
    rings: Vec<Ring>,
    /// By PID: the processes of the roots, and those that were forked during the run.
    roots: FxHashMap<u32, Root>,
    forked: FxHashMap<u32, Forked>,
    /// Forked processes that have gone with no report of their counts.
    unreported: u64,
    has_overflowed: bool,
}

struct Counter {
    thread: Thread,
    index: usize,
    /// An event has a counter for each CPU, or each type of core. The first has its time.
    is_first: bool,
    /// It never has to wait for a hardware counter.
    is_software: bool,
    event: PerfEvent,
    /// The sum of the descendants that have ended.
    reported: Count,
}

struct Root {
    /// What the process had used before the run, and what its ended threads have since.
    cpu_ns: u64,
    /// Once it has exited: what it was, and whether its CPU time could be read.
    ending: Option<(Task, bool)>,
}

#[derive(Default)]
struct Forked {
    cpu_ns: Option<u64>,
    has_clock_reading: bool,
}

impl Counters {
    pub fn new(plan: &Plan, attributes: Attributes, cpus: Vec<u32>, starts_at_exec: bool) -> Self {
        let mut events = plan.counters.clone();
        let clock = events.iter().position(|event| event.unit == Unit::Ns);
        let task_clock = Encoding::new(
            abi::PERF_TYPE_SOFTWARE,
            abi::PERF_COUNT_SW_TASK_CLOCK.into(),
        );
        events.extend(clock.is_none().then(|| EventSpec {
            encodings: vec![task_clock],
            kernel: false,
            ..EventSpec::own("task-clock")
        }));
        Self {
            attributes,
            cpus,
            planned: plan.counters.len(),
            clock: clock.unwrap_or(plan.counters.len()),
            events,
            starts_at_exec,
            open: Vec::new(),
            rings: Vec::new(),
            roots: FxHashMap::default(),
            forked: FxHashMap::default(),
            unreported: 0,
            has_overflowed: false,
        }
    }

    /// Makes a thread a root, and starts to count.
    pub fn watch(&mut self, thread @ (pid, tid): Thread) -> io::Result<()> {
        for (index, spec) in self.events.iter().enumerate() {
            // A counter can report only if it is bound to a CPU. The kernel writes each report from
            // wherever the thread ends, and keeps only those of one counter from colliding.
            let on_cpus = self
                .cpus
                .iter()
                .filter_map(|&cpu| Some((cpu, spec.encoding_on(cpu)?)));
            let with_ring = |(rank, (cpu, encoding))| {
                let stream = Stream::Counter(self.open.len() + rank);
                let ring = Ring::open(stream, (tid, cpu), Shape::plain(RING_BYTES));
                Some((encoding, Some(ring.ok()?)))
            };
            let has_room = self.rings.len() + self.cpus.len() <= MOST_RINGS;
            let reporting = has_room.then(|| on_cpus.enumerate().map(with_ring).collect());
            let silent = || Vec::from_iter(spec.encodings.iter().map(|&encoding| (encoding, None)));
            let counters: Vec<_> = reporting.flatten().unwrap_or_else(silent);
            for (rank, (encoding, ring)) in counters.into_iter().enumerate() {
                let mut attr = self.attributes.counting(spec, encoding);
                attr.set_enable_on_exec(self.starts_at_exec.into());
                attr.set_disabled(self.starts_at_exec.into());
                let cpu = ring.as_ref().map(|ring| ring.cpu);
                let event = PerfEvent::open_for(attr, Watched::Thread(tid), cpu)?;
                if let Some(ring) = ring {
                    ring.receive_from(&event, Layout::of(&attr))?;
                    self.rings.push(ring);
                }
                self.open.push(Counter {
                    thread,
                    index,
                    is_first: rank == 0,
                    is_software: encoding.kind == abi::PERF_TYPE_SOFTWARE,
                    event,
                    reported: Count::default(),
                });
            }
        }
        self.roots.entry(pid).or_insert_with(|| Root {
            cpu_ns: caliper_sys::clock::process_cpu_ns(pid).unwrap_or(0),
            ending: None,
        });
        Ok(())
    }

    pub fn drain(&mut self, records: &mut Vec<Timed>) {
        for ring in &self.rings {
            self.has_overflowed |= ring.drain(records);
        }
    }

    pub fn note_fork(&mut self, pid: u32) {
        self.forked.insert(pid, Forked::default());
    }

    pub fn note_exit(&mut self, task: Task, has_clock_reading: bool) {
        if let Some(forked) = self.forked.get_mut(&task.key.pid) {
            forked.has_clock_reading = has_clock_reading;
        } else if let Some(root) = self.roots.get_mut(&task.key.pid) {
            root.ending.get_or_insert((task, has_clock_reading));
        }
    }

    /// Takes the report of a thread that has ended.
    pub fn add(
        &mut self,
        number: usize,
        (thread, count): (Thread, Count),
        time_ns: u64,
        tasks: &mut Tasks,
    ) {
        let Some(task) = tasks.task(thread) else {
            return;
        };
        let reported = &mut self.open[number].reported;
        *reported = combine(*reported, count, u64::saturating_add);
        self.credit(number, task, count, time_ns, tasks);
    }

    fn credit(
        &mut self,
        number: usize,
        task: Task,
        mut count: Count,
        time_ns: u64,
        tasks: &mut Tasks,
    ) {
        let (
            Counter {
                index,
                is_first,
                is_software,
                ..
            },
            pid,
        ) = (&self.open[number], task.key.pid);
        if *index == self.clock {
            let of_fork = self
                .forked
                .get_mut(&pid)
                .map(|of| of.cpu_ns.get_or_insert(0));
            if let Some(cpu_ns) = of_fork.or(self.roots.get_mut(&pid).map(|of| &mut of.cpu_ns)) {
                *cpu_ns += count.count;
            }
        }
        if *index < self.planned {
            let mut counts = vec![Count::default(); self.planned];
            count.enabled_ns *= u64::from(*is_first && !is_software);
            counts[*index] = count;
            tasks.emit(time_ns, Kind::Thread(task, ThreadEvent::Counts(counts)));
        }
    }

    /// No more will be heard of this process.
    pub fn expire(&mut self, key: ImageKey, time_ns: u64, tasks: &mut Tasks) {
        // Its PID may be another's by now.
        if tasks.get(key.pid).is_some() {
            return;
        }
        match self.forked.remove(&key.pid) {
            Some(Forked { cpu_ns: None, .. }) => self.unreported += 1,
            Some(Forked {
                cpu_ns: Some(cpu_ns),
                has_clock_reading: false,
            }) => tasks.emit(time_ns, Kind::Process(ProcessEvent::Freed { key, cpu_ns })),
            _ => {}
        }
    }

    /// Call it each second. It keeps the roots that have exited from being forgotten before the end.
    pub fn remind(&self, time_ns: u64, tasks: &mut Tasks) {
        for (task, _) in self.roots.values().filter_map(|root| root.ending) {
            let nothing = ThreadEvent::Counts(vec![Count::default(); self.planned]);
            tasks.emit(time_ns, Kind::Thread(task, nothing));
        }
    }

    pub fn stop(&self) {
        self.open
            .iter()
            .for_each(|counter| drop(counter.event.disable()));
    }

    /// Gives each root what no descendant has reported. Call it once all that have exited have expired.
    pub fn finish(&mut self, time_ns: u64, tasks: &mut Tasks) -> Option<Note> {
        for number in 0..self.open.len() {
            let Counter {
                thread,
                event,
                reported,
                ..
            } = &self.open[number];
            let exited = self.roots.get(&thread.0).and_then(|root| root.ending);
            let task = exited.map(|(task, _)| task).or_else(|| tasks.task(*thread));
            if let Some((task, total)) = task.zip(event.read().ok()) {
                let total = Count {
                    count: total.count,
                    enabled_ns: total.enabled_ns,
                    running_ns: total.running_ns,
                };
                let rest = combine(total, *reported, u64::saturating_sub);
                self.credit(number, task, rest, time_ns, tasks);
            }
        }
        let unreported = self.unreported + self.forked.len() as u64;
        let is_merged = unreported > 0 || self.has_overflowed;
        for root in self.roots.values().filter(|_| !is_merged) {
            if let Some((Task { key, .. }, false)) = root.ending {
                let cpu_ns = root.cpu_ns;
                tasks.emit(time_ns, Kind::Process(ProcessEvent::Freed { key, cpu_ns }));
            }
        }
        let message = format!(
            "the totals of the counts are exact, but those of {unreported}{} processes are listed under \
             their first ancestor: they were still running, or the kernel did not report them as they ended",
            if self.has_overflowed { " or more" } else { "" }
        );
        (is_merged && self.planned > 0).then(|| Note::warning("counts_merged", message))
    }
}
