//! Databases made by hand through the real writer, so that every number in them is known.

use std::path::Path;

use caliper_database::store::layout::FileName;
use caliper_database::store::rows::{Image, Names, Row, Subject, Task};
use caliper_database::store::{self, Access, Outbox, Store};
use caliper_database::{Database, Writer};
use caliper_model::*;

/// 2026-03-01 12:00:00 UTC.
pub const START: Micros = 1_772_366_400_000_000;
pub const PERIOD_NS: u64 = 1_000_000;

/// The native modules that are runtimes. Their functions are in modules such as `[python]`.
const RUNTIMES: [(&str, Language); 5] = [
    ("libpython3.so", Language::Python),
    ("libjvm.so", Language::Java),
    ("node", Language::JavaScript),
    ("libruby.so", Language::Ruby),
    ("php", Language::Php),
];

/// A run with one sample each millisecond. Process, thread and stack IDs are indices into `rows`.
pub struct Recording {
    pub run: Run,
    pub rows: Segment,
    /// The event of the samples to come.
    event: u8,
}

impl Recording {
    pub fn new() -> Self {
        let event = RunEvent {
            name: "cpu-clock".into(),
            period: PERIOD_NS,
            cpus: 2,
            ..RunEvent::default()
        };
        let run = Run {
            host: "testhost".into(),
            kernel: "6.1.0".into(),
            arch: "x86_64".into(),
            measurement: "scgprof".into(),
            target: RunTarget {
                command: vec!["app".into()],
                exit_status: Some(0),
                ..RunTarget::default()
            },
            start: START,
            end: START,
            finished: true,
            unwind: Some("auto".into()),
            events: vec![event],
            ..Run::default()
        };
        Self {
            run,
            rows: Segment::default(),
            event: 0,
        }
    }

    /// One process, `app`, with so many samples of each stack.
    pub fn of(stacks: &[(&str, u64)]) -> Self {
        let mut recording = Self::new();
        let app = recording.process("app", None, Origin::Root);
        for (stack, count) in stacks {
            recording.sample(app, stack, *count);
        }
        recording
    }

    /// A measured process with PID 100 plus its ID; an exec keeps its parent's.
    pub fn process(&mut self, name: &str, parent: Option<ProcessId>, origin: Origin) -> ProcessId {
        let id = self.rows.processes.len() as u32;
        let (pid, ppid) = match parent.map(|parent| &self.rows.processes[parent as usize]) {
            Some(parent) if origin == Origin::Exec => (parent.pid, parent.ppid),
            parent => (100 + id, parent.map_or(1, |parent| parent.pid)),
        };
        self.rows.processes.push(Process {
            id,
            parent,
            pid,
            ppid,
            name: name.into(),
            path: Some(format!("/bin/{name}")),
            argv0: Some(name.into()),
            args: None,
            origin,
            handling: Handling::Measure,
            start: START,
            end: None,
            exit_status: Some(0),
            cpu_ns: Some(0),
            max_rss: None,
            cgroup: None,
        });
        id
    }

    /// A fork of `parent` that execs `name`.
    pub fn spawn(&mut self, parent: ProcessId, name: &str) -> ProcessId {
        let parent_name = self.rows.processes[parent as usize].name.clone();
        let fork = self.process(&parent_name, Some(parent), Origin::Fork);
        self.process(name, Some(fork), Origin::Exec)
    }

    pub fn move_to_cgroup(&mut self, process: ProcessId, path: &str) -> &mut Cgroup {
        let id = self.rows.cgroups.len() as u32;
        self.rows.processes[process as usize].cgroup = Some(id);
        self.rows.cgroups.push_mut(Cgroup {
            id,
            path: path.into(),
            container: None,
            pod: None,
            namespace: None,
        })
    }

    /// Samples of a process's main thread. `stack` is root first, as `main;libc.so!read;vfs_read_[k]`.
    pub fn sample(&mut self, process: ProcessId, stack: &str, count: u64) -> &mut Stack {
        let image = self.rows.processes[process as usize].clone();
        self.sample_thread(process, (image.pid, &image.name), stack, count)
    }

    pub fn sample_thread(
        &mut self,
        process: ProcessId,
        (tid, name): (u32, &str),
        stack: &str,
        count: u64,
    ) -> &mut Stack {
        let (thread, id) = (
            self.rows.threads.len() as u32,
            self.rows.stacks.len() as u32,
        );
        self.rows.threads.push(Thread {
            id: thread,
            process,
            tid,
            name: name.into(),
        });
        let image = &mut self.rows.processes[process as usize];
        let event = &mut self.run.events[usize::from(self.event)];
        let weight = event.period;
        let cpu_ns = (event.name == "cpu-clock").then_some(weight);
        image.cpu_ns = image.cpu_ns.map(|ns| ns + count * cpu_ns.unwrap_or(0));
        for _ in 0..count {
            self.rows.samples.push(Sample {
                time: self.run.end,
                event: self.event,
                weight,
                cpu_ns,
                state: ThreadState::Running,
                cpu: (event.kept.samples % 2) as u32,
                thread,
                cgroup: image.cgroup,
                stack: id,
                wait: None,
                data: None,
            });
            self.run.end += 1000;
            event.kept += Tally { samples: 1, weight };
            event.kernel_walked += 1;
            event.count += weight;
        }
        let frames = stack.rsplit(';').map(|name| self.frame(name)).collect();
        self.rows.stacks.push_mut(Stack {
            id,
            frames,
            status: StackStatus::Complete,
            lacks_runtime_frames: false,
        })
    }

    /// The samples to come are of this event. Before the first sample, it replaces the CPU clock.
    pub fn switch_to(&mut self, name: &str, kind: EventKind, period: u64) -> &mut RunEvent {
        if self.rows.samples.is_empty() {
            self.run.events.clear();
        }
        self.event = self.run.events.len() as u8;
        let is_time = kind != EventKind::Perf || name == "cpu-clock";
        self.run.events.push_mut(RunEvent {
            name: name.into(),
            unit: if is_time { Unit::Ns } else { Unit::Events },
            kind,
            period,
            cpus: 2,
            ..RunEvent::default()
        })
    }

    fn add(&mut self, process: ProcessId, stack: &str, count: u64) -> &mut [Sample] {
        let before = self.rows.samples.len();
        self.sample(process, stack, count);
        &mut self.rows.samples[before..]
    }

    /// Samples of the wall clock.
    pub fn glimpse(&mut self, process: ProcessId, stack: &str, state: ThreadState, count: u64) {
        for sample in self.add(process, stack, count) {
            sample.state = state;
            sample.cpu_ns = (state == ThreadState::Running).then_some(sample.weight);
        }
    }

    /// So many waits of so many milliseconds.
    pub fn wait(&mut self, process: ProcessId, stack: &str, wait: Wait, (count, ms): (u64, u64)) {
        for sample in self.add(process, stack, count) {
            (sample.weight, sample.wait) = (ms * 1_000_000, Some(wait));
            sample.state = match wait.reason {
                WaitReason::Runqueue => ThreadState::Runnable,
                _ => ThreadState::Blocked,
            };
        }
    }

    pub fn touch(
        &mut self,
        process: ProcessId,
        stack: &str,
        (kind, name): (DataKind, &str),
        count: u64,
    ) {
        let id = self.rows.data.len() as u32;
        let module = (kind == DataKind::Global).then(|| "app".into());
        self.rows.data.push(Data {
            id,
            kind,
            name: name.into(),
            module,
        });
        self.run.events[usize::from(self.event)].data_addresses = true;
        self.add(process, stack, count)
            .iter_mut()
            .for_each(|sample| sample.data = Some(id));
    }

    /// A run of one second that samples nothing, with one process that has these counts.
    pub fn counting(counts: &[(&str, u64)]) -> Self {
        let mut recording = Self::of(&[]);
        recording.run.events.clear();
        (recording.run.measurement, recording.run.unwind) = ("ecount".into(), None);
        recording.run.end += 1_000_000;
        recording.rows.processes[0].cpu_ns = Some(1_000_000_000);
        for (event, count) in counts {
            recording.count(0, event, *count);
        }
        recording
    }

    pub fn count(&mut self, process: ProcessId, name: &str, count: u64) -> &mut Counter {
        let counters = &mut self.run.counters;
        let event = counters
            .iter()
            .position(|event| event.name == name)
            .unwrap_or_else(|| {
                let unit = if name.ends_with("-clock") {
                    Unit::Ns
                } else {
                    Unit::Events
                };
                counters.push(RunCounter {
                    name: name.into(),
                    unit,
                });
                counters.len() - 1
            });
        self.rows.counters.push_mut(Counter {
            process,
            event: event as u8,
            count,
            running_share: 1.0,
        })
    }

    /// Each mention gets a frame and a module row of its own, as after a collector's cache has emptied.
    fn frame(&mut self, name: &str) -> FrameId {
        let (module, function) = match name.strip_suffix("_[k]") {
            Some(function) => ("[kernel]", function),
            None => name.split_once('!').unwrap_or(("app", name)),
        };
        let id = self.rows.frames.len() as u32;
        let is_named = |language: &Language| module == format!("[{}]", language.name());
        let language = Language::ALL
            .iter()
            .copied()
            .find(is_named)
            .unwrap_or(Language::Native);
        let runtime = RUNTIMES.iter().find(|(file, _)| *file == module);
        self.rows.modules.push(Module {
            id,
            name: module.into(),
            path: (language == Language::Native).then(|| format!("/lib/{module}")),
            build_id: None,
            language,
            runtime: runtime.map(|(_, language)| *language),
        });
        self.rows.frames.push(Frame {
            id,
            module: id,
            address: match language {
                Language::Kernel => 0xffff_ffff_8100_0000,
                Language::Native => 0x1000,
                _ => 0,
            },
            function_start: None,
            named: !function.contains("+0x"),
            symbols: vec![Symbol::named(function.into())],
        });
        id
    }

    /// Gives every frame of a function a place in the source.
    pub fn place(&mut self, function: &str, file: &str, line: u32) {
        for frame in &mut self.rows.frames {
            let is_script = self.rows.modules[frame.module as usize]
                .language
                .is_runtime();
            let symbols = frame
                .symbols
                .iter_mut()
                .filter(|symbol| symbol.file.is_none());
            for symbol in symbols.filter(|symbol| symbol.function == function) {
                (symbol.file, symbol.line) = (Some(file.into()), Some(line));
                if is_script {
                    symbol.definition = file.into();
                }
            }
        }
    }

    /// Adds it to a store, as an agent's interval.
    pub fn store(self, path: &Path) {
        let Self { run, rows, .. } = self;
        let task = |thread: &Thread| Task {
            process_id: thread.process.into(),
            pid: rows.processes[thread.process as usize].pid,
            process: rows.processes[thread.process as usize].name.clone(),
            tid: thread.tid,
            thread: thread.name.clone(),
        };
        let row = |sample: &Sample| Row {
            time: sample.time,
            subject: Subject {
                event: sample.event.into(),
                task: sample.thread,
                cgroup: sample.cgroup,
                state: sample.state,
                stack: sample.stack,
            },
            count: 1,
            weight: sample.weight,
            cpu_ns: sample.cpu_ns,
            cpu: sample.cpu,
        };
        let image = |process: &Process| Image {
            id: process.id.into(),
            parent: process.parent.map(Into::into),
            process: process.clone(),
        };
        let interval = store::Interval {
            number: 1,
            samples: rows.samples.iter().map(row).collect(),
            images: rows.processes.iter().map(image).collect(),
            names: Names {
                events: Vec::from_iter(
                    run.events
                        .iter()
                        .map(|event| (event.name.clone(), event.unit)),
                ),
                tasks: rows.threads.iter().map(task).collect(),
                cgroups: rows.cgroups,
                modules: rows.modules,
                frames: rows.frames,
                stacks: rows.stacks,
            },
            run,
            host_context: rows.host,
        };
        let store = Store::create(path, &Access::default()).unwrap();
        let outbox = Outbox::open(path, &interval.run.host, u64::MAX).unwrap();
        let name = FileName::of_interval(1, interval.number, interval.time());
        outbox.add(name, &interval.encode().unwrap()).unwrap();
        outbox.deliver(&store).unwrap();
    }

    pub fn save(&self, path: &Path) {
        // A child that another test has forked may still hold the lock of an earlier save.
        let _ = std::fs::remove_dir_all(path);
        let mut writer = Writer::create(path).unwrap().unlisted();
        writer.commit(&self.run, self.rows.clone()).unwrap();
    }
}

/// A script in `folder` whose three methods take 60%, 30% and 10% of the time: in the interpreter, in
/// an extension that calls the kernel, and in the collector.
pub fn python(folder: &str) -> Recording {
    let mut recording = Recording::of(&[]);
    for (method, callees, samples, line) in [
        (
            "six",
            "libpython3.so!PyNumber_Add;libpython3.so!libpython3.so+0x10",
            60,
            2,
        ),
        (
            "three",
            "libpython3.so!cfunction_call;zlib.so!deflate;libc.so.6!write;vfs_write_[k]",
            30,
            5,
        ),
        (
            "one",
            "libpython3.so!gc_collect_main;libpython3.so!visit_decref",
            10,
            8,
        ),
    ] {
        let callers = "libc.so.6!start;libpython3.so!_PyEval_EvalFrameDefault;[python]!<module>";
        recording.sample(
            0,
            &format!("{callers};[python]!Work.{method};{callees}"),
            samples,
        );
        recording.place(
            &format!("Work.{method}"),
            &format!("{folder}/work.py"),
            line,
        );
    }
    recording.place("<module>", &format!("{folder}/work.py"), 11);
    recording
}

/// Saves runs as `--repeat` does.
pub fn save_repeats(path: &Path, runs: impl IntoIterator<Item = Recording>) {
    let (folder, runs) = (tempfile::tempdir().unwrap(), Vec::from_iter(runs));
    let of = runs.len() as u32;
    let saved = (1..).zip(runs).map(|(number, mut recording)| {
        recording.run.repeat = Some(Repeat { number, of });
        recording.run.start -= Micros::from(number);
        recording.run.end -= Micros::from(number);
        let path = folder.path().join(number.to_string());
        recording.save(&path);
        Database::open(&path).unwrap()
    });
    let saved: Vec<_> = saved.collect();
    Writer::create(path)
        .unwrap()
        .unlisted()
        .merge(&saved)
        .unwrap();
}

/// The lines under a heading of a report, up to the next, each with its runs of spaces made one.
#[track_caller]
pub fn lines_under(report: &str, heading: &str) -> Vec<String> {
    let lines: Vec<&str> = report.lines().collect();
    let is_heading = |index: usize| {
        lines
            .get(index + 1)
            .is_some_and(|next| next.starts_with("---") || next.starts_with("==="))
    };
    let start = (0..lines.len()).find(|&index| lines[index] == heading && is_heading(index));
    let start = start.unwrap_or_else(|| panic!("no {heading} in:\n{report}"));
    let body = (start + 2..lines.len()).take_while(|&index| !is_heading(index));
    let body = body.map(|index| {
        lines[index]
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    });
    body.filter(|line| !line.is_empty()).collect()
}

/// A report without its last lines, which name its database.
#[track_caller]
pub fn without_commands(report: &str) -> &str {
    report.split_once("  Saved in ").unwrap().0
}
