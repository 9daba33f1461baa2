//! Building a [`Catalog`] from stored rows, checking every reference on the way.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use caliper_binary::InstructionSet;
use caliper_database::Database;
use caliper_model::{self as model, Cgroup, Code, EventKind, StackStatus, Thread};
use rustc_hash::FxHashMap;

use super::catalog::*;
use super::ids::{IdMap, RunIds};
use super::interner::Interner;
use super::probes::Probed;
use super::selection::ModuleFilter;

#[derive(Default)]
pub struct Loader {
    runs: Vec<RunEntry>,
    events: Interner<Event>,
    module_ids: Interner<(String, bool, Option<String>)>,
    modules: Vec<Module>,
    functions: Interner<Function>,
    files: Interner<String>,
    frames: Interner<Frame>,
    /// The module of each frame.
    frame_modules: Vec<u32>,
    stacks: Interner<Stack>,
    code: Vec<CodeEntry>,
    /// By module and start, for modules whose build ID vouches that they are the same code.
    code_ids: FxHashMap<(u32, u64), u32>,
    processes: Vec<Process>,
    next_public_id: i64,
    thread_ids: Interner<(u32, u32, String)>,
    cgroup_ids: Interner<(String, [Option<String>; 3])>,
    data: Interner<Datum>,
    counters: Interner<Event>,
    counts: Vec<Count>,
    probed: Probed,
}

impl Loader {
    pub fn add_run(
        &mut self,
        database: &Database,
        index: usize,
        filter: &ModuleFilter,
    ) -> Result<RunIds> {
        let run = &database.manifest().runs[index].run;
        let mut ids = RunIds::default();
        let mut events = Vec::new();
        for (stored, event) in (0..).zip(&run.events) {
            let id = self.events.number(Event {
                name: event.name.clone(),
                unit: event.unit,
                kind: event.kind,
            });
            ids.events.insert(stored, id);
            events.push(id);
        }
        database.each_row(index, |row: Cgroup| {
            let key = (row.path, [row.container, row.pod, row.namespace]);
            ids.cgroups.insert(row.id, self.cgroup_ids.number(key));
            Ok(())
        })?;
        let processes = self.add_processes(database, index, &ids.cgroups)?;
        database.each_row(index, |row: Thread| {
            let key = (processes.get(row.process, "process")?, row.tid, row.name);
            ids.threads.insert(row.id, self.thread_ids.number(key));
            Ok(())
        })?;
        database.each_row(index, |row: model::Data| {
            let datum = Datum {
                kind: row.kind,
                name: row.name,
                module: row.module,
            };
            ids.data.insert(row.id, self.data.number(datum));
            Ok(())
        })?;
        let counters = self.add_counts(database, index, &processes)?;
        let frames = self.add_frames(database, index, filter)?;
        database.each_row(index, |mut row: model::Stack| {
            for frame in &mut row.frames {
                *frame = frames.get(*frame, "frame")?;
            }
            if !filter.is_empty() {
                let module = |frame: &u32| self.frame_modules[*frame as usize];
                row.frames.dedup_by(|a, b| {
                    module(a) == module(b) && self.modules[module(a) as usize].folded
                });
            }
            let stack = Stack {
                frames: row.frames.into(),
                status: row.status,
            };
            ids.stacks.insert(row.id, self.stacks.number(stack));
            Ok(())
        })?;
        let mut probed = std::mem::take(&mut self.probed);
        probed.add_run(
            (database, index),
            (&frames, &ids.threads),
            |frame, symbol| {
                let module = self.frame_modules[frame as usize];
                (!self.modules[module as usize].folded).then(|| self.position(module, symbol))
            },
        )?;
        self.probed = probed;
        self.runs.push(RunEntry {
            run: run.clone(),
            format_version: database.manifest().format_version,
            events,
            counters,
        });
        Ok(ids)
    }

    pub fn finish(self) -> Catalog {
        let threads = (0..).zip(self.thread_ids.into_values());
        let threads = threads.map(|(id, (process, tid, name))| Thread {
            id,
            process,
            tid,
            name,
        });
        let cgroups = (0..).zip(self.cgroup_ids.into_values());
        let cgroups = cgroups.map(|(id, (path, [container, pod, namespace]))| Cgroup {
            id,
            path,
            container,
            pod,
            namespace,
        });
        let mut catalog = Catalog {
            runs: Items(self.runs),
            events: Items(self.events.into_values()),
            modules: Items(self.modules),
            functions: Items(self.functions.into_values()),
            files: Items(self.files.into_values()),
            frames: Items(self.frames.into_values()),
            stacks: Items(self.stacks.into_values()),
            code: Items(self.code),
            processes: Items(self.processes),
            threads: Items(threads.collect()),
            cgroups: Items(cgroups.collect()),
            data: Items(self.data.into_values()),
            counters: Items(self.counters.into_values()),
            counts: self.counts,
            probed: self.probed,
        };
        mark_32_bit_code(&mut catalog);
        catalog
    }

    /// Returns the catalog's ID for each of the run's counters.
    fn add_counts(
        &mut self,
        database: &Database,
        index: usize,
        processes: &IdMap,
    ) -> Result<Vec<u32>> {
        let counted = database.manifest().runs[index].run.counters.iter();
        let counted = counted.map(|it| Event {
            name: it.name.clone(),
            unit: it.unit,
            kind: EventKind::Perf,
        });
        let ids: Vec<u32> = counted.map(|event| self.counters.number(event)).collect();
        let mut latest = BTreeMap::new();
        database.each_row(index, |row: model::Counter| {
            let counter = ids.get(usize::from(row.event));
            let counter = *counter.context("it refers to a counter that the run lacks")?;
            ensure!(
                (0.0..=1.0).contains(&row.running_share),
                "column running_share has a value out of range"
            );
            let process = processes.get(row.process, "process")?;
            let count = Count {
                process,
                counter,
                count: row.count,
                running_share: row.running_share,
            };
            latest.insert((process, counter), count);
            Ok(())
        })?;
        self.counts.extend(latest.into_values());
        Ok(ids)
    }

    fn add_processes(
        &mut self,
        database: &Database,
        index: usize,
        cgroups: &IdMap,
    ) -> Result<IdMap> {
        let mut latest = FxHashMap::default();
        database.each_row(index, |mut row: model::Process| {
            row.cgroup = row.cgroup.map(|id| cgroups.get(id, "cgroup")).transpose()?;
            latest.insert(row.id, row);
            Ok(())
        })?;
        let mut order: Vec<_> = latest.values().map(|row| (row.start, row.id)).collect();
        order.sort_unstable();
        let (first_public_id, mut ids) = (self.next_public_id, IdMap::default());
        for (_, id) in order {
            // Ancestors go first. A parent that is missing, or that closes a cycle, is dropped.
            let lineage = lineage_of(id, &mut latest);
            for mut image in lineage.into_iter().rev() {
                let public_id = first_public_id + i64::from(image.id);
                self.next_public_id = self.next_public_id.max(public_id + 1);
                let public_id = (database.stored_process_id(index, image.id)).unwrap_or(public_id);
                image.parent = image.parent.and_then(|parent| ids.get(parent, "").ok());
                ids.insert(image.id, self.processes.len() as u32);
                image.id = self.processes.len() as u32;
                self.processes.push(Process {
                    public_id,
                    run: self.runs.len() as u32,
                    image,
                });
            }
        }
        Ok(ids)
    }

    fn add_frames(
        &mut self,
        database: &Database,
        index: usize,
        filter: &ModuleFilter,
    ) -> Result<IdMap> {
        let mut modules = IdMap::default();
        database.each_row(index, |row: model::Module| {
            let identity = row.build_id.clone().or_else(|| row.path.clone());
            let id = self
                .module_ids
                .number((row.name.clone(), row.kernel, identity));
            if id as usize == self.modules.len() {
                self.modules.push(Module {
                    folded: !filter.details(&row.name, row.path.as_deref()),
                    name: row.name,
                    path: row.path,
                    build_id: row.build_id,
                    kernel: row.kernel,
                });
            }
            modules.insert(row.id, id);
            Ok(())
        })?;

        let instruction_set = InstructionSet::of_machine(&database.manifest().runs[index].run.arch);
        let mut own_code = FxHashMap::default();
        database.each_row(index, |mut code: Code| {
            let stored = (code.module, code.start);
            code.module = modules.get(code.module, "module")?;
            code.lines.sort_by_key(|&(address, _)| address);
            let next = self.code.len() as u32;
            let id = match self.modules[code.module as usize].build_id {
                Some(_) => *self
                    .code_ids
                    .entry((code.module, code.start))
                    .or_insert(next),
                None => *own_code.entry(stored).or_insert(next),
            };
            match self.code.get_mut(id as usize) {
                Some(entry) => entry.code = code,
                None => self.code.push(CodeEntry {
                    code,
                    instruction_set,
                }),
            }
            Ok(())
        })?;

        let mut frames = IdMap::default();
        database.each_row(index, |row: model::Frame| {
            let (stored, module) = (row.id, modules.get(row.module, "module")?);
            let code = row.function_start.and_then(|start| {
                own_code
                    .get(&(row.module, start))
                    .or(self.code_ids.get(&(module, start)))
                    .copied()
            });
            let frame = self.frame(row, module, code);
            frames.insert(stored, self.frames.number(frame));
            self.frame_modules.resize(self.frames.len(), module);
            Ok(())
        })?;
        Ok(frames)
    }

    fn frame(&mut self, mut row: model::Frame, module: u32, code: Option<u32>) -> Frame {
        let Module { name, folded, .. } = &self.modules[module as usize];
        if *folded {
            row.symbols = vec![model::Symbol {
                function: format!("[{}]", name.trim_matches(['[', ']'])),
                file: None,
                line: None,
            }];
        }
        let folded = *folded;
        let positions = row
            .symbols
            .into_iter()
            .map(|symbol| self.position(module, symbol));
        Frame {
            module,
            address: (!folded).then_some(row.address),
            named: row.named,
            code: code.filter(|_| !folded),
            positions: positions.collect(),
        }
    }

    fn position(&mut self, module: u32, symbol: model::Symbol) -> Position {
        Position {
            function: self.functions.number(Function {
                module,
                name: symbol.function,
            }),
            file: symbol.file.map(|file| self.files.number(file)),
            line: symbol.line,
        }
    }
}

/// Takes a process and those of its ancestors that are still in `waiting`, youngest first.
fn lineage_of(id: u32, waiting: &mut FxHashMap<u32, model::Process>) -> Vec<model::Process> {
    std::iter::successors(waiting.remove(&id), |child| waiting.remove(&child.parent?)).collect()
}

/// A stack is unsupported exactly when its user code is 32-bit.
fn mark_32_bit_code(catalog: &mut Catalog) {
    let unsupported = catalog
        .stacks
        .0
        .iter()
        .filter(|stack| stack.status == StackStatus::Unsupported);
    for &frame in unsupported.flat_map(|stack| &stack.frames) {
        let frame = &catalog.frames[frame];
        if let Some(code) = frame.code.filter(|_| !catalog.modules[frame.module].kernel) {
            let set = &mut catalog.code.0[code as usize].instruction_set;
            *set = set.and_then(InstructionSet::of_32_bits);
        }
    }
}
