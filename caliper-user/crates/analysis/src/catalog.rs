//! Everything that samples point to, for all the runs of a profile together.

use std::ops::Index;

use caliper_binary::InstructionSet;
use caliper_model::{
    self, Cgroup, Code, DataKind, EventKind, Run, RunEvent, StackStatus, Thread, ThreadState, Unit,
};

use super::probes::Probed;
use super::totals::Context;

/// A list that is indexed by the IDs of a [`Catalog`].
#[derive(Debug)]
pub struct Items<T>(pub Vec<T>);

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Index<u32> for Items<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.0[id as usize]
    }
}

impl<T> Items<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each item with its ID.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, &T)> + Clone {
        self.0
            .iter()
            .enumerate()
            .map(|(id, item)| (id as u32, item))
    }
}

/// Every ID in here is a valid index into its list, and equal things have one ID, whichever runs
/// they came from. Only processes and their threads belong to a single run.
#[derive(Debug)]
pub struct Catalog {
    pub runs: Items<RunEntry>,
    pub events: Items<Event>,
    pub modules: Items<Module>,
    pub functions: Items<Function>,
    pub files: Items<String>,
    pub frames: Items<Frame>,
    pub stacks: Items<Stack>,
    pub code: Items<CodeEntry>,
    /// A parent comes before its children.
    pub processes: Items<Process>,
    pub threads: Items<Thread>,
    pub cgroups: Items<Cgroup>,
    pub data: Items<Datum>,
    /// The events that were counted, not sampled.
    pub counters: Items<Event>,
    /// In the order of processes, and then of counters.
    pub counts: Vec<Count>,
    pub probed: Probed,
}

#[derive(Debug)]
pub struct RunEntry {
    pub run: Run,
    pub format_version: u64,
    /// The catalog's ID for each of `run.events`.
    pub events: Vec<u32>,
    /// The same for `run.counters`.
    pub counters: Vec<u32>,
}

impl RunEntry {
    /// How this run sampled one of the catalog's events, if it did.
    pub fn sampled(&self, event: u32) -> Option<&RunEvent> {
        let index = self.events.iter().position(|&id| id == event)?;
        Some(&self.run.events[index])
    }

    pub fn length_ns(&self) -> u64 {
        ((self.run.end - self.run.start).max(0) as u64).saturating_mul(1000)
    }

    /// The part of the run during which an event was sampled: less than 1 if phases took turns.
    pub fn active_share(&self, sampled: &RunEvent) -> f64 {
        match sampled.phase.is_some() && sampled.active_ns > 0 {
            true => (sampled.active_ns as f64 / self.length_ns().max(1) as f64).min(1.0),
            false => 1.0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Event {
    pub name: String,
    pub unit: Unit,
    pub kind: EventKind,
}

/// What a page fault touched.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Datum {
    pub kind: DataKind,
    pub name: String,
    pub module: Option<String>,
}

/// One counter's total in one process image.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub process: u32,
    pub counter: u32,
    pub count: u64,
    pub running_share: f64,
}

/// One build of a load module: known by name and build ID, or by name and path if it has none.
#[derive(Debug)]
pub struct Module {
    pub name: String,
    pub path: Option<String>,
    pub build_id: Option<String>,
    pub kernel: bool,
    /// The module filters replaced all its code by one function, `[NAME]`, with no address.
    pub folded: bool,
}

impl Module {
    /// Whether it is the kernel or a library that every program has, and so nobody's own code.
    pub fn is_system(&self) -> bool {
        const STARTS: [&str; 10] = [
            "libc.so",
            "libc-2.",
            "libpthread",
            "libstdc++",
            "libc++",
            "libgcc_s",
            "ld-linux",
            "ld-musl",
            "ld-2.",
            "[vdso]",
        ];
        self.kernel || STARTS.iter().any(|start| self.name.starts_with(start))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: u32,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub module: u32,
    pub address: Option<u64>,
    pub named: bool,
    /// The machine code around the address, if it was saved.
    pub code: Option<u32>,
    /// The innermost inlined call first. Never empty.
    pub positions: Box<[Position]>,
}

impl Frame {
    /// The place in the function that the others were inlined into, whose machine code this is.
    pub fn outermost(&self) -> Position {
        self.positions[self.positions.len() - 1]
    }
}

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub function: u32,
    pub file: Option<u32>,
    pub line: Option<u32>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Leaf first. Never empty.
    pub frames: Box<[u32]>,
    pub status: StackStatus,
}

#[derive(Debug)]
pub struct CodeEntry {
    pub code: Code,
    /// `None` for code that cannot be disassembled.
    pub instruction_set: Option<InstructionSet>,
}

#[derive(Debug)]
pub struct Process {
    /// The `process_id` of the public tables. Unlike `image.id`, it holds while a run is written.
    pub public_id: i64,
    pub run: u32,
    pub image: caliper_model::Process,
}

impl Catalog {
    pub fn leaf(&self, stack: u32) -> &Frame {
        &self.frames[self.stacks[stack].frames[0]]
    }

    /// Where the sample was taken, in the innermost inlined function.
    pub fn leaf_position(&self, stack: u32) -> Position {
        self.leaf(stack).positions[0]
    }

    /// The stack with inlined calls expanded, leaf first.
    pub fn positions(&self, stack: u32) -> impl DoubleEndedIterator<Item = Position> + Clone {
        let frames = self.stacks[stack].frames.iter();
        frames.flat_map(|&frame| self.frames[frame].positions.iter().copied())
    }

    /// The innermost place outside the kernel, if there is one.
    pub fn user_position(&self, stack: u32) -> Option<Position> {
        self.positions(stack)
            .find(|at| !self.module_of(at.function).kernel)
    }

    /// Where the program's own code called on the system. Every wait ends in the scheduler, so this
    /// is what tells one from another.
    pub fn call_site(&self, stack: u32) -> Position {
        (self
            .positions(stack)
            .find(|at| !self.module_of(at.function).is_system()))
        .or_else(|| self.user_position(stack))
        .unwrap_or_else(|| self.leaf_position(stack))
    }

    /// Where a thread ran, or else its call site.
    pub fn own_position(&self, stack: u32, context: &Context) -> Position {
        match context.state {
            ThreadState::Running => self.leaf_position(stack),
            _ => self.call_site(stack),
        }
    }

    pub fn module_of(&self, function: u32) -> &Module {
        &self.modules[self.functions[function].module]
    }

    pub fn process_of(&self, thread: u32) -> &Process {
        &self.processes[self.threads[thread].process]
    }

    pub fn file_of(&self, position: Position) -> Option<&str> {
        position.file.map(|file| self.files[file].as_str())
    }

    /// Adds a function's name as the `stack` column spells it.
    pub fn push_stack_name(&self, text: &mut String, function: u32) {
        let kernel = self.module_of(function).kernel;
        caliper_base::text::push_stack_name(text, &self.functions[function].name, kernel);
    }

    /// The value of the `stack` column for functions given root first.
    pub fn stack_text(&self, functions: impl IntoIterator<Item = u32>) -> String {
        let mut text = String::new();
        for function in functions {
            self.push_stack_name(&mut text, function);
            text.push(';');
        }
        text.pop();
        text
    }
}
