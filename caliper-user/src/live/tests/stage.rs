//! A made-up run, and the screen that shows it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use caliper_base::threads::lock;
use caliper_model::*;
use caliper_profile::runtimes::frames::Frames;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;

use crate::live::Messages;
use crate::live::draw::{Scene, draw};
use crate::live::history::History;
use crate::live::load::HostLoad;
use crate::live::terminal::keys;
use crate::live::viewer::Viewer;

/// Each sample stands for 10 ms.
const PERIOD: u64 = 10_000_000;

pub struct Stage {
    pub history: &'static Mutex<History>,
    pub viewer: Viewer<'static>,
    pub run: Run,
    /// What the next second brings.
    pub rows: Segment,
    pub state: ThreadState,
    pub event: u8,
    pub messages: Messages,
    pub load: HostLoad,
    pub output: Vec<u8>,
    pub has_colour: bool,
    ids: HashMap<String, u32>,
}

impl Stage {
    pub fn new() -> Self {
        Self::showing(Frames::Folded)
    }

    pub fn showing(frames: Frames) -> Self {
        let mut run = Run {
            measurement: "scgprof".into(),
            ..Run::default()
        };
        run.target.system_wide = true;
        run.events.push(RunEvent {
            name: "cpu-clock".into(),
            period: PERIOD,
            ..RunEvent::default()
        });
        let history = &*Box::leak(Box::new(Mutex::new(History::new(run.clone(), frames))));
        Self {
            history,
            viewer: Viewer::new(history, &[]),
            run,
            rows: Segment::default(),
            state: ThreadState::Running,
            event: 0,
            messages: Messages::default(),
            load: HostLoad::default(),
            output: Vec::new(),
            has_colour: true,
            ids: HashMap::new(),
        }
    }

    /// `row` is called for a key that is new.
    fn id(&mut self, key: String, row: impl FnOnce(&mut Self, u32)) -> u32 {
        let (next, known) = (self.ids.len() as u32, self.ids.get(&key).copied());
        known.unwrap_or_else(|| {
            self.ids.insert(key, next);
            row(self, next);
            next
        })
    }

    /// `[MODULE!]FUNCTION[#DEFINITION][@FILE:LINE]`, with `+` before each call that is inlined.
    pub fn frame(&mut self, text: &str) -> FrameId {
        let (name, calls) = text.split_once('!').unwrap_or(("app", text));
        let module = self.id(format!("module {name}"), |stage, id| {
            let language = Language::from_name(name.trim_matches(['[', ']']));
            stage.rows.modules.push(Module {
                id,
                name: name.into(),
                path: None,
                build_id: None,
                language: language.unwrap_or(Language::Native),
                runtime: (name == "python3").then_some(Language::Python),
            });
        });
        let symbol = |call: &str| {
            let (call, place) = call.split_once('@').unwrap_or((call, ""));
            let (function, definition) = call.split_once('#').unwrap_or((call, ""));
            let (file, line) = place.split_once(':').unzip();
            Symbol {
                function: function.into(),
                definition: definition.into(),
                file: file.map(String::from),
                line: line.map(|line| line.parse().unwrap()),
            }
        };
        self.id(format!("frame {text}"), |stage, id| {
            stage.rows.frames.push(Frame {
                id,
                module,
                address: 0,
                function_start: None,
                named: true,
                symbols: calls.rsplit('+').map(symbol).collect(),
            });
        })
    }

    /// `owner` is `CGROUP PID NAME`, and `stack` has its frames from the root, between spaces.
    pub fn sample(&mut self, times: u64, owner: &str, stack: &str) {
        let [path, pid, name] = Vec::from_iter(owner.splitn(3, ' '))[..] else {
            panic!("{owner} is no owner");
        };
        let cgroup = self.id(format!("cgroup {path}"), |stage, id| {
            let (container, pod, namespace) = (None, None, None);
            stage.rows.cgroups.push(Cgroup {
                id,
                path: path.into(),
                container,
                pod,
                namespace,
            });
        });
        let thread = self.id(format!("process {pid}"), |stage, id| {
            let pid = pid.parse().unwrap();
            stage.rows.threads.push(Thread {
                id,
                process: id,
                tid: pid,
                name: name.into(),
            });
            stage.rows.processes.push(Process {
                ppid: 1,
                ..Process::root(id, pid, name.into(), 0)
            });
        });
        let stack = self.id(format!("stack {stack}"), |stage, id| {
            let frames = stack.rsplit(' ').map(|frame| stage.frame(frame)).collect();
            stage.rows.stacks.push(Stack {
                id,
                frames,
                status: StackStatus::Complete,
                lacks_runtime_frames: false,
            });
        });
        for _ in 0..times {
            self.run.events[usize::from(self.event)].kept.count(PERIOD);
            self.rows.samples.push(Sample {
                time: self.run.end,
                event: self.event,
                weight: PERIOD,
                cpu_ns: None,
                state: self.state,
                cpu: 0,
                thread,
                cgroup: Some(cgroup),
                stack,
                wait: None,
                data: None,
            });
        }
    }

    pub fn pass(&mut self, seconds: usize) {
        for _ in 0..seconds {
            self.run.end += 1_000_000;
            lock(self.history).add(&std::mem::take(&mut self.rows));
            lock(self.history).publish(&self.run);
        }
        self.viewer.refresh();
    }

    pub fn press(&mut self, typed: &str) -> &mut Self {
        for key in keys::parse(typed.as_bytes()) {
            self.viewer.press(key);
        }
        self
    }

    pub fn buffer(&mut self, columns: u16, rows: u16) -> Buffer {
        let scene = Scene {
            run: &self.viewer.run,
            page: &self.viewer.page,
            elapsed: Duration::from_micros(self.run.end as u64),
            limit: None,
            load: &self.load,
            log: &self.messages.log(),
            output: &self.output,
            has_colour: self.has_colour,
        };
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        let drawn = terminal.draw(|frame| draw(&scene, &mut self.viewer.state, frame.buffer_mut()));
        drawn.unwrap().buffer.clone()
    }

    /// The lines that are not empty, with one space between words.
    pub fn lines(&mut self, columns: u16, rows: u16) -> Vec<String> {
        let buffer = self.buffer(columns, rows);
        let lines = buffer.content.chunks(columns.into()).map(|cells| {
            let line = String::from_iter(cells.iter().map(|cell| cell.symbol()));
            Vec::from_iter(line.split_whitespace()).join(" ")
        });
        lines.filter(|line| !line.is_empty()).collect()
    }

    /// The panes, on a screen that is wide enough for only the shares and the names.
    pub fn panes(&mut self) -> Vec<String> {
        let lines = self.lines(50, 40);
        lines[3..lines.len() - 1].to_vec()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        let screen = self.lines(140, 40).join("\n");
        assert!(
            screen.contains(text),
            "the screen lacks {text:?}:\n{screen}"
        );
    }
}
