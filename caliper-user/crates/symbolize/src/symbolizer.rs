//! Names each frame once, soon after it is first seen, and lets go of files that nothing maps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caliper_binary::Root;
use caliper_model::{FrameId, Language, ModuleId, Note, Segment, Symbol};
use rustc_hash::FxHashMap;

use super::FrameAddress;
use super::debuginfod::Debuginfod;
use super::dwarf::DwarfReader;
use super::file::FileState;
use super::frame::{Output, ResolvedFrame};
use super::jit::{JitState, Room};
use super::kernel::Kernel;
use super::names::Context;
use super::recorded_kernel::RecordedKernel;
use super::warnings::{Warning, Warnings};

/// Past these, the names of the files that were used longest ago are dropped.
const MOST_LOADED: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Reading the names again would be most of an agent's cost.
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(900);

/// A function's code is stored once it has one in this many of the samples so far.
const HOT_ONE_IN: u64 = 1000;
/// For the whole run, in bytes.
const CODE_BUDGET: usize = 64 << 20;
/// Past this many, the oldest frames no longer count towards their functions' hotness.
const MOST_COUNTED_FRAMES: usize = 1 << 19;
/// Files that nothing maps, held open only for the sake of better names.
const MOST_WAITING_ORPHANS: usize = 64;

pub struct Symbolizer {
    context: Context,
    kernel: Kernel,
    /// By [`caliper_binary::MappedFile::id`].
    files: BTreeMap<u64, FileState>,
    /// By the address of the process, which the state keeps alive.
    processes: FxHashMap<usize, JitState>,
    /// The file and the function start of each frame.
    functions: FxHashMap<FrameId, (u64, u64)>,
    samples: u64,
    code_room: usize,
    names_memory: usize,
    generated_names: Room,
    idle_timeout: Duration,
}

impl Symbolizer {
    /// It keeps the names of files and those of generated code within so many bytes each. One that
    /// `is_continuous` stores no machine code.
    pub fn new(names_memory: usize, generated_names: usize, is_continuous: bool) -> Self {
        // The helper takes about as much again as the debug information that it parses.
        let budget = is_continuous.then_some(names_memory as u64 / 2);
        Self {
            context: Context {
                host: Root::host().ok(),
                dwarf: DwarfReader::new(budget),
                debuginfod: Debuginfod::from_environment(),
                warnings: Warnings::default(),
                output: Output::default(),
                most_symbol_bytes: names_memory,
            },
            kernel: Kernel::default(),
            files: BTreeMap::new(),
            processes: FxHashMap::default(),
            functions: FxHashMap::default(),
            samples: 0,
            code_room: if is_continuous { 0 } else { CODE_BUDGET },
            names_memory,
            generated_names: Room::new(generated_names),
            idle_timeout: if is_continuous {
                AGENT_IDLE_TIMEOUT
            } else {
                IDLE_TIMEOUT
            },
        }
    }

    /// Names the kernel's frames as those of a recording.
    pub fn with_kernel(mut self, kernel: RecordedKernel) -> Self {
        self.kernel = Kernel::of_recording(kernel);
        self
    }

    /// Whether an address in the kernel will always have the same name.
    pub fn is_core_kernel(&self, address: u64) -> bool {
        self.kernel.is_core(address)
    }

    /// Call it after a drain. It gives the notes since the last call. Of the frames from before it,
    /// it renames only those in files that are still `wanted`.
    pub fn end_interval(&mut self, wanted: impl Fn(FrameId) -> bool) -> Vec<Note> {
        for state in self.files.values_mut() {
            state.report(&mut self.context.warnings);
            state.retain_waiting(&wanted);
        }
        for process in self.processes.values_mut() {
            process.end_interval(&mut self.context.warnings);
        }
        self.kernel.forget_note();
        self.context.warnings.take_notes()
    }

    /// The modules that later frames may refer to without a new row.
    pub fn modules(&self) -> impl Iterator<Item = ModuleId> {
        let of_files = self.files.values().map(|state| state.module.id);
        of_files.chain(self.context.output.special_modules())
    }

    /// Drops all that can be read again.
    pub fn evict(&mut self) {
        self.context.dwarf.stop();
        self.files.values_mut().for_each(FileState::unload_names);
    }

    /// Reads the kernel's symbols now, so that the first kernel frame need not wait for them.
    pub fn warm_kernel(&mut self) {
        self.kernel.warm();
    }

    /// Takes new frames. Call it regularly, also with none, so that files can be released.
    pub fn add(&mut self, frames: Vec<(FrameId, FrameAddress)>, leaves: &[(FrameId, u32)]) {
        let mut in_files: BTreeMap<u64, Vec<(FrameId, u64)>> = BTreeMap::new();
        for (id, place) in frames {
            match place {
                FrameAddress::File {
                    file,
                    offset,
                    runtime,
                } => {
                    in_files.entry(file.id()).or_default().push((id, offset));
                    let state = self.files.entry(file.id());
                    state
                        .or_insert_with(|| FileState::new(file, runtime, &mut self.context.output));
                }
                FrameAddress::Kernel { address } => self.kernel.add(id, address),
                FrameAddress::Jit {
                    process,
                    address,
                    time_ns,
                } => {
                    let state = self.processes.entry(Arc::as_ptr(&process).addr());
                    state
                        .or_insert_with(|| JitState::new(process, self.generated_names.clone()))
                        .add(id, address, time_ns);
                }
                FrameAddress::Runtime { language, symbols } => {
                    let module = format!("[{}]", language.name());
                    super::named::add(&mut self.context.output, id, (&module, language), symbols);
                }
                FrameAddress::SystemCall { number } => {
                    let symbols = vec![Symbol::named(caliper_sys::system_calls::name(number))];
                    super::named::add(
                        &mut self.context.output,
                        id,
                        ("[syscall]", Language::Kernel),
                        symbols,
                    );
                }
                FrameAddress::Unknown { address } => {
                    let output = &mut self.context.output;
                    let module = output.special("[unknown]", Language::Native, None);
                    output.frame(
                        id,
                        module,
                        ResolvedFrame::unnamed(address, "[unknown]", address),
                    );
                }
            }
        }
        for (file, frames) in in_files {
            self.symbolize(file, &frames);
        }
        self.kernel.symbolize(&mut self.context, false);
        self.retry(false);
        // Before a file is released, since that stores the code of its hot functions.
        self.count_leaves(leaves);
        self.collect_downloads();
        self.release();
    }

    /// Has the machine code of these frames' functions stored, however cold they are.
    pub fn list(&mut self, frames: &[FrameId]) {
        for (file, start) in frames.iter().filter_map(|id| self.functions.get(id)) {
            if let Some(state) = self.files.get_mut(file) {
                state.list(*start);
            }
        }
    }

    /// Counts the samples that each frame was the leaf or the topmost user frame of.
    fn count_leaves(&mut self, hits: &[(FrameId, u32)]) {
        for (id, samples) in hits {
            if let Some((file, start)) = self.functions.get(id)
                && let Some(state) = self.files.get_mut(file)
            {
                state.count(*start, *samples);
                self.samples += u64::from(*samples);
            }
        }
    }

    /// Moves the rows for all frames so far into `segment`, and leaves machine code and upkeep to
    /// the next drain.
    pub fn drain_names(&mut self, segment: &mut Segment) {
        self.kernel.symbolize(&mut self.context, true);
        for process in self.processes.values_mut() {
            process.symbolize(&mut self.context.output);
        }
        self.context.output.move_to(segment);
    }

    /// Moves the rows for all frames so far into `segment`. The notes come with the `last` one.
    pub fn drain(&mut self, segment: &mut Segment, last: bool) -> Vec<Note> {
        self.kernel.symbolize(&mut self.context, true);
        self.retry(last);
        for process in self.processes.values_mut() {
            process.symbolize(&mut self.context.output);
        }
        if last {
            self.await_downloads();
        }
        let least = self.samples.div_ceil(HOT_ONE_IN);
        let states = self.files.values_mut();
        for state in states.filter(|state| last || !state.is_waiting()) {
            state.store_code(least, &mut self.code_room, &mut self.context);
        }
        self.forget_frames();
        self.context.output.move_to(segment);

        let mut notes = Vec::from_iter(self.kernel.take_note());
        if last {
            let warnings = &mut self.context.warnings;
            std::mem::take(&mut self.files)
                .into_values()
                .for_each(|state| state.close(warnings));
            self.processes
                .drain()
                .for_each(|(_, process)| process.close(warnings));
            notes.extend(warnings.take_notes());
        }
        notes
    }

    fn symbolize(&mut self, file: u64, frames: &[(FrameId, u64)]) {
        let Some(state) = self.files.get_mut(&file).filter(|_| !frames.is_empty()) else {
            return;
        };
        let before = state.memory();
        let starts = state.symbolize(frames, &mut self.context);
        let has_grown = state.memory() > before;
        if self.code_room > 0 {
            self.functions
                .extend(starts.into_iter().map(|(id, start)| (id, (file, start))));
        }
        if has_grown {
            self.trim_names();
        }
    }

    fn retry(&mut self, last: bool) {
        let (states, output) = (self.files.iter_mut(), &mut self.context.output);
        let waiting = states.filter(|(_, state)| state.is_waiting());
        let again =
            Vec::from_iter(waiting.map(|(id, state)| (*id, state.take_retries(last, output))));
        for (file, frames) in again {
            self.symbolize(file, &frames);
        }
    }

    /// Whether the last drain would wait for a download.
    pub fn awaits_downloads(&self) -> bool {
        self.files.values().any(|state| state.awaited().is_some())
    }

    fn trim_names(&mut self) {
        let mut loaded: Vec<_> = self.files.values_mut().collect();
        loaded.retain(|state| state.memory().is_some());
        loaded.sort_unstable_by_key(|state| std::cmp::Reverse(state.last_used));
        let mut memory = self.context.dwarf.limit_heap(self.names_memory / 2);
        for (rank, state) in loaded.into_iter().enumerate() {
            memory += state.memory().unwrap_or(0);
            let crowded = rank >= MOST_LOADED || (rank > 0 && memory > self.names_memory);
            if crowded || state.last_used.elapsed() > self.idle_timeout {
                state.unload_names();
            }
        }
    }

    fn forget_frames(&mut self) {
        self.trim_names();
        self.functions
            .retain(|_, (file, _)| self.files.contains_key(file));
        if self.functions.len() > MOST_COUNTED_FRAMES {
            let mut ids: Vec<_> = self.functions.keys().copied().collect();
            let oldest = *ids.select_nth_unstable(self.functions.len() / 2).1;
            self.functions.retain(|id, _| *id >= oldest);
        }
    }

    fn release(&mut self) {
        let mut waiting = 0;
        let done = self.files.extract_if(.., |_, state| {
            let waits = state.is_orphan() && state.is_waiting();
            waiting += usize::from(waits);
            state.is_orphan() && (!waits || waiting > MOST_WAITING_ORPHANS)
        });
        let least = self.samples.div_ceil(HOT_ONE_IN);
        for (_, mut state) in done {
            state.store_code(least, &mut self.code_room, &mut self.context);
            state.close(&mut self.context.warnings);
        }
        for (_, mut process) in self.processes.extract_if(|_, process| process.has_ended()) {
            process.symbolize(&mut self.context.output);
            process.close(&mut self.context.warnings);
        }
        self.processes.values_mut().for_each(JitState::watch);
    }

    /// Names frames again whose debug file has arrived.
    fn collect_downloads(&mut self) {
        let Some(debuginfod) = &mut self.context.debuginfod else {
            return;
        };
        for (build_id, arrived) in debuginfod.finished(&mut self.context.warnings) {
            let waiting = self
                .files
                .iter_mut()
                .filter(|(_, state)| state.awaited() == Some(&build_id));
            let again: Vec<_> = waiting
                .map(|(id, state)| {
                    if arrived.is_none() {
                        state.retry_later();
                    }
                    (*id, state.stop_waiting(arrived == Some(true)))
                })
                .collect();
            for (file, frames) in again {
                self.symbolize(file, &frames);
            }
        }
    }

    fn await_downloads(&mut self) {
        let started = std::time::Instant::now();
        if self.awaits_downloads() {
            log::info!("waiting for debuginfod; DEBUGINFOD_MAXTIME=SECONDS limits that");
        }
        while self.awaits_downloads() {
            let debuginfod = self.context.debuginfod.as_ref();
            if debuginfod.is_some_and(|client| client.wait(started)) {
                self.collect_downloads();
            } else {
                let case = "the run ended before the download did";
                self.context.warnings.add(Warning::Debuginfod, case);
                self.files
                    .values_mut()
                    .for_each(|state| drop(state.stop_waiting(false)));
            }
        }
    }
}
