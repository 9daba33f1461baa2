//! Everything that samples point to, for all the runs of a profile together.

use caliper_binary::InstructionSet;
use caliper_model::{self as model, Caveat, Cgroup, Code, DataKind, EventKind, ProbeMode};
use caliper_model::{Run, RunEvent, SiteRole, StackStatus, Unit};

use crate::awaited::Awaited;
use crate::ids::*;
use crate::library::{Call, calling_index, own_calls};
pub use crate::module::Module;
use crate::runtimes::frames::Frames;

/// Every ID in here is a valid index into its list, and equal things have one ID, whichever runs
/// they came from. Only processes and their threads belong to a single run.
#[derive(Debug, Default)]
pub struct Catalog {
    pub runs: Items<RunId, RunEntry>,
    pub events: Items<EventId, MeasuredEvent>,
    pub modules: Items<ModuleId, Module>,
    pub functions: Items<FunctionId, Function>,
    pub files: Items<FileId, String>,
    pub frames: Items<FrameId, Frame>,
    pub stacks: Items<StackId, Stack>,
    pub code: Items<CodeId, CodeEntry>,
    /// A parent comes before its children.
    pub processes: Items<ProcessId, Process>,
    pub threads: Items<ThreadId, Thread>,
    pub cgroups: Items<CgroupId, Cgroup>,
    pub data: Items<DataId, Datum>,
    /// The events that were counted, not sampled.
    pub counters: Items<CounterId, MeasuredEvent>,
    /// In the order of processes, and then of counters.
    pub counts: Vec<Count>,
    /// Where the probes were. Each belongs to one run.
    pub sites: Items<SiteId, Site>,
    pub hits: Vec<Hits>,
    pub timings: Vec<Timing>,
    pub slow_calls: Vec<SlowCall>,
    /// Each inlined function, with the entry of a copy that is not inlined.
    pub inlined: Vec<(Position, Option<SiteId>)>,
    /// The choice of frames, if it left any out.
    pub frames_shown: Option<Frames>,
}

#[derive(Debug)]
pub struct RunEntry {
    pub run: Run,
    pub format_version: u64,
    /// The catalog's ID for each of `run.events`.
    pub events: Vec<EventId>,
    /// The same for `run.counters`.
    pub counters: Vec<CounterId>,
}

impl RunEntry {
    /// How this run sampled one of the catalog's events, if it did.
    pub fn sampled(&self, event: EventId) -> Option<&RunEvent> {
        let index = self.events.iter().position(|&id| id == event)?;
        Some(&self.run.events[index])
    }

    pub fn length_ns(&self) -> u64 {
        ((self.run.end - self.run.start).max(0) as u64).saturating_mul(1000)
    }

    /// The part of the run during which an event was sampled: less than 1 if phases took turns.
    pub fn active_share(&self, sampled: &RunEvent) -> f64 {
        if sampled.phase.is_none() || sampled.active_ns == 0 {
            return 1.0;
        }
        (sampled.active_ns as f64 / self.length_ns().max(1) as f64).min(1.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MeasuredEvent {
    pub name: String,
    pub unit: Unit,
    pub kind: EventKind,
}

/// As [`model::Data`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Datum {
    pub kind: DataKind,
    pub name: String,
    pub module: Option<String>,
}

/// One counter's total in one process image.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub process: ProcessId,
    pub counter: CounterId,
    pub count: u64,
    pub running_share: f64,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: ModuleId,
    /// As it is shown. Where others in the module have its plain name, it ends in a label: `f (a.c)`.
    pub name: String,
    /// The length of the name without that.
    pub plain_length: usize,
    /// As [`model::Symbol::definition`].
    pub definition: String,
}

impl Function {
    pub fn plain_name(&self) -> &str {
        &self.name[..self.plain_length]
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub module: ModuleId,
    /// `None` where there is no machine code to point to.
    pub address: Option<u64>,
    pub named: bool,
    /// The machine code around the address, if it was saved.
    pub code: Option<CodeId>,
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
    pub function: FunctionId,
    pub file: Option<FileId>,
    pub line: Option<u32>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Leaf first. Never empty.
    pub frames: Box<[FrameId]>,
    pub status: StackStatus,
    /// That of the last frame that was walked, whether or not the frame is shown.
    pub last_module: ModuleId,
    /// As [`model::Stack::lacks_runtime_frames`].
    pub lacks_runtime_frames: bool,
    /// By all of its frames, shown or not. It is known only in a run that looks at waiting threads.
    pub awaited: Awaited,
}

#[derive(Debug)]
pub struct CodeEntry {
    pub code: Code,
    /// `None` for code that cannot be disassembled.
    pub instruction_set: Option<InstructionSet>,
}

impl CodeEntry {
    /// Where in the source an instruction is.
    pub fn symbol_at(&self, address: u64) -> Option<&model::Symbol> {
        let begun = self.code.lines.partition_point(|line| line.0 <= address);
        Some(&self.code.lines[..begun].last()?.1)
    }
}

#[derive(Debug)]
pub struct Process {
    pub id: ProcessId,
    /// The `process_id` of the public tables. Unlike `id`, it holds while a run is written.
    pub public_id: i64,
    pub run: RunId,
    pub parent: Option<ProcessId>,
    pub cgroup: Option<CgroupId>,
    /// As it was stored, with the IDs of its run.
    pub image: model::Process,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    pub name: String,
}

#[derive(Debug)]
pub struct Site {
    pub frame: FrameId,
    pub role: SiteRole,
    pub entry: SiteId,
    pub caveat: Option<Caveat>,
    pub mode: ProbeMode,
}

#[derive(Clone, Copy, Debug)]
pub struct Hits {
    pub thread: ThreadId,
    pub site: SiteId,
    pub caller: Option<FrameId>,
    pub count: u64,
}

/// The calls in one bar of a histogram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bar {
    pub calls: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

impl std::ops::AddAssign for Bar {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
    }
}

/// As [`model::Timing`], for a whole run.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub thread: ThreadId,
    pub site: SiteId,
    pub from_ns: u64,
    pub bar: Bar,
}

/// As [`model::SlowCall`].
#[derive(Clone, Copy, Debug)]
pub struct SlowCall {
    pub time: model::Micros,
    pub thread: ThreadId,
    pub site: SiteId,
    pub stack: StackId,
    pub length_ns: u64,
    /// By [`ThreadState`](model::ThreadState).
    pub states_ns: Option<[u64; 3]>,
}

impl Catalog {
    pub fn is_system_wide(&self) -> bool {
        self.runs.values().any(|entry| entry.run.target.system_wide)
    }

    pub fn has_runtime_frames(&self) -> bool {
        (self.modules.values()).any(|module| module.language.is_runtime())
    }

    pub fn leaf(&self, stack: StackId) -> &Frame {
        &self.frames[self.stacks[stack].frames[0]]
    }

    /// Where the sample was taken, in the innermost inlined function.
    pub fn leaf_position(&self, stack: StackId) -> Position {
        self.leaf(stack).positions[0]
    }

    /// Why the walk of a stack stopped early, and in which module.
    pub fn cut_short(&self, stack: StackId) -> Option<(StackStatus, ModuleId)> {
        let Stack {
            status,
            last_module,
            ..
        } = self.stacks[stack];
        let is_cut = !matches!(status, StackStatus::Complete | StackStatus::NotWalked);
        is_cut.then_some((status, last_module))
    }

    /// The stack with inlined calls expanded, leaf first.
    pub fn positions(&self, stack: StackId) -> impl DoubleEndedIterator<Item = Position> + Clone {
        let frames = self.stacks[stack].frames.iter();
        frames.flat_map(|&frame| self.frames[frame].positions.iter().copied())
    }

    /// The functions of those positions.
    pub fn path(&self, stack: StackId) -> impl DoubleEndedIterator<Item = FunctionId> + Clone {
        self.positions(stack).map(|at| at.function)
    }

    /// The innermost place outside the kernel, if there is one.
    pub fn user_position(&self, stack: StackId) -> Option<Position> {
        self.positions(stack)
            .find(|at| !self.module_of(at.function).language.is_kernel())
    }

    /// Where the program's own code called on the system. Every wait ends in the scheduler, so this
    /// is what tells one from another.
    pub fn call_site(&self, stack: StackId) -> Position {
        self.calling_place(stack).1
    }

    /// The [`Self::call_site`], after its frame.
    pub fn calling_place(&self, stack: StackId) -> (FrameId, Position) {
        let frames = &self.stacks[stack].frames;
        let places = |&id: &FrameId| (self.frames[id].positions.iter()).map(move |&at| (id, at));
        let place = frames
            .iter()
            .flat_map(places)
            .nth(calling_index(self.calls(stack)));
        place.unwrap_or((frames[0], self.leaf_position(stack)))
    }

    /// The places in the program's own code, innermost first.
    pub fn own_positions(&self, stack: StackId) -> impl Iterator<Item = Position> {
        own_calls(self.calls(stack)).filter_map(move |index| self.positions(stack).nth(index))
    }

    fn calls(&self, stack: StackId) -> impl Iterator<Item = Call<'_>> + Clone {
        self.positions(stack).map(|at| Call {
            module: self.module_of(at.function),
            function: self.functions[at.function].plain_name(),
            file: self.file_of(at),
        })
    }

    pub fn drop_runtime_labels(&mut self) {
        for function in self.functions.values_mut() {
            if self.modules[function.module].language.is_runtime() {
                function.name.truncate(function.plain_length);
            }
        }
    }

    pub fn name_of(&self, function: FunctionId) -> &str {
        &self.functions[function].name
    }

    pub fn module_of(&self, function: FunctionId) -> &Module {
        &self.modules[self.functions[function].module]
    }

    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.threads[thread].process]
    }

    /// Saved code, if it can be disassembled.
    pub fn readable_code(&self, id: Option<CodeId>) -> Option<&CodeEntry> {
        Some(&self.code[id?]).filter(|entry| entry.instruction_set.is_some())
    }

    pub fn source_line(&self, position: Position) -> Option<(&str, u32)> {
        self.file_of(position).zip(position.line)
    }

    pub fn file_of(&self, position: Position) -> Option<&str> {
        position.file.map(|file| self.files[file].as_str())
    }

    /// The value of the `stack` column for functions given root first.
    pub fn stack_text(&self, functions: impl IntoIterator<Item = FunctionId>) -> String {
        let mut text = String::new();
        for function in functions {
            let kernel = self.module_of(function).language.is_kernel();
            caliper_base::text::push_stack_name(&mut text, self.name_of(function), kernel);
            text.push(';');
        }
        text.pop();
        text
    }
}
