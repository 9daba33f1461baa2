//! Building a [`Catalog`] from stored rows, checking every reference on the way.

use std::collections::BTreeMap;
use std::iter::successors;

use anyhow::{Context, Result, ensure};
use caliper_binary::InstructionSet;
use caliper_database::Database;
use caliper_database::store::Depth;
use caliper_model::{
    self as model, Caveat, Cgroup, Code, DataKind, EventKind, Language, StackStatus,
};
use caliper_profile::catalog::*;
use caliper_profile::identity::{self, Mention};
use caliper_profile::ids::*;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::id_map::{IdMap, RunIds};
use crate::selection::{ModuleFilter, Selection};
use crate::stack_filter::StackFilter;
use crate::timings;
use crate::waits::Cues;

#[derive(Default)]
pub struct Loader {
    /// It lacks what is still being interned.
    catalog: Catalog,
    events: Interner<MeasuredEvent>,
    counters: Interner<MeasuredEvent>,
    /// Until the end, a position's function is one of these.
    functions: Interner<Mention>,
    files: Interner<String>,
    frames: Interner<Frame>,
    stacks: Interner<Stack>,
    threads: Interner<Thread>,
    data: Interner<Datum>,
    module_ids: FxHashMap<(String, Language, Option<String>), ModuleId>,
    cgroup_ids: FxHashMap<(String, [Option<String>; 3]), CgroupId>,
    /// By module and start, for modules whose build ID vouches that they are the same code.
    code_ids: FxHashMap<(ModuleId, u64), CodeId>,
    next_public_id: i64,
}

/// A database, and the index of one of its runs.
type StoredRun<'a> = (&'a Database, usize);

impl Loader {
    pub fn add_run(
        &mut self,
        database: &Database,
        index: usize,
        selection: &Selection,
    ) -> Result<RunIds> {
        let run = &database.manifest().runs[index].run;
        let mut ids = RunIds::default();
        let mut events = Vec::new();
        for (stored, event) in (0..).zip(&run.events) {
            let (name, unit, kind) = (event.name.clone(), event.unit, event.kind);
            let id = EventId(self.events.intern(MeasuredEvent { name, unit, kind }));
            ids.events.insert(stored, id);
            events.push(id);
        }
        database.each_row(index, |row: Cgroup| {
            let owners = [&row.container, &row.pod, &row.namespace].map(Clone::clone);
            let (stored, known) = (row.id, self.cgroup_ids.entry((row.path.clone(), owners)));
            let id = known.or_insert_with(|| self.catalog.cgroups.push(row));
            ids.cgroups.insert(stored, *id);
            Ok(())
        })?;
        let processes = self.add_processes((database, index), &ids.cgroups)?;
        database.each_row(index, |row: model::Thread| {
            let (process, tid, name) = (processes.get(row.process)?, row.tid, row.name);
            let id = self.threads.intern(Thread { process, tid, name });
            ids.threads.insert(row.id, ThreadId(id));
            Ok(())
        })?;
        database.each_row(index, |row: model::Data| {
            let (kind, name, module) = (row.kind, row.name, row.module);
            let id = self.data.intern(Datum { kind, name, module });
            ids.data.insert(row.id, DataId(id));
            Ok(())
        })?;
        let counters = self.add_counts((database, index), &processes)?;
        if selection.depth == Depth::Samples {
            self.add_stacks((database, index), selection, &mut ids)?;
        }
        self.catalog.runs.push(RunEntry {
            run: run.clone(),
            format_version: database.manifest().format_version,
            events,
            counters,
        });
        Ok(ids)
    }

    /// With the frames, and the probes, which are at frames.
    fn add_stacks(
        &mut self,
        (database, index): StoredRun,
        selection: &Selection,
        ids: &mut RunIds,
    ) -> Result<()> {
        let run = &database.manifest().runs[index].run;
        let (filter, mut shown) = (&selection.modules, StackFilter::new(selection.frames, run));
        let mut cues = Cues::new(run);
        let frames = self.add_frames((database, index), filter, |frame, module| {
            shown.add_frame(frame, module);
            cues.add_frame(frame, module);
        })?;
        database.each_row(index, |mut row: model::Stack| {
            let last = frames.get(row.frames[row.frames.len() - 1])?;
            let last_module = self.frames[last.index()].module;
            let awaited = cues.awaited(&row);
            if let Some(name) = awaited.name() {
                let (kind, name, module) = (DataKind::Futex, name.to_owned(), None);
                (ids.locks).insert(
                    awaited,
                    DataId(self.data.intern(Datum { kind, name, module })),
                );
            }
            if shown.apply(&mut row) {
                self.catalog.frames_shown = Some(selection.frames);
            }
            let mut path = Vec::with_capacity(row.frames.len());
            for frame in row.frames {
                path.push(frames.get(frame)?);
            }
            if path.is_empty() {
                path.push(self.stand_in(last_module));
            }
            if !filter.is_empty() {
                let module = |frame: &FrameId| self.frames[frame.index()].module;
                path.dedup_by(|a, b| {
                    module(a) == module(b) && self.catalog.modules[module(a)].folded
                });
            }
            let id = self.stacks.intern(Stack {
                frames: path.into(),
                status: row.status,
                last_module,
                lacks_runtime_frames: row.lacks_runtime_frames,
                awaited,
            });
            ids.stacks.insert(row.id, StackId(id));
            Ok(())
        })?;
        self.add_probes((database, index), &frames, ids)
    }

    pub fn finish(mut self) -> Catalog {
        self.mark_32_bit_code();
        let (functions, ids) = identity::functions(&Vec::from_iter(self.functions));
        let settle = |at: &mut Position| at.function = ids[at.function.index()];
        self.catalog
            .inlined
            .iter_mut()
            .for_each(|(at, _)| settle(at));
        let frames = self.frames.into_iter().map(|mut frame| {
            frame.positions.iter_mut().for_each(settle);
            frame
        });
        Catalog {
            events: Items::from_iter(self.events),
            counters: Items::from_iter(self.counters),
            functions,
            files: Items::from_iter(self.files),
            frames: frames.collect(),
            stacks: Items::from_iter(self.stacks),
            threads: Items::from_iter(self.threads),
            data: Items::from_iter(self.data),
            ..self.catalog
        }
    }

    /// Returns the catalog's ID for each of the run's counters.
    fn add_counts(
        &mut self,
        (database, index): StoredRun,
        processes: &IdMap<ProcessId>,
    ) -> Result<Vec<CounterId>> {
        let mut ids = Vec::new();
        for counter in &database.manifest().runs[index].run.counters {
            let (name, unit, kind) = (counter.name.clone(), counter.unit, EventKind::Perf);
            ids.push(CounterId(self.counters.intern(MeasuredEvent {
                name,
                unit,
                kind,
            })));
        }
        let mut latest = BTreeMap::new();
        database.each_row(index, |row: model::Counter| {
            let counter = ids.get(usize::from(row.event));
            let counter = *counter.context("it refers to a counter that the run lacks")?;
            let is_share = (0.0..=1.0).contains(&row.running_share);
            ensure!(is_share, "column running_share has a value out of range");
            let process = processes.get(row.process)?;
            let count = Count {
                process,
                counter,
                count: row.count,
                running_share: row.running_share,
            };
            latest.insert((process, counter), count);
            Ok(())
        })?;
        self.catalog.counts.extend(latest.into_values());
        Ok(ids)
    }

    fn add_processes(
        &mut self,
        (database, index): StoredRun,
        cgroups: &IdMap<CgroupId>,
    ) -> Result<IdMap<ProcessId>> {
        let mut latest = FxHashMap::default();
        database.each_row(index, |row: model::Process| {
            row.cgroup.map(|id| cgroups.get(id)).transpose()?;
            latest.insert(row.id, row);
            Ok(())
        })?;
        let (first_public_id, mut ids) = (self.next_public_id, IdMap::default());
        for (_, id) in latest.values().map(|row| (row.start, row.id)).sorted() {
            // Ancestors go first. A parent that is missing, or that closes a cycle, is dropped.
            let lineage = successors(latest.remove(&id), |child| latest.remove(&child.parent?));
            for image in lineage.collect_vec().into_iter().rev() {
                let (stored, public_id) = (image.id, first_public_id + i64::from(image.id));
                self.next_public_id = self.next_public_id.max(public_id + 1);
                let process = Process {
                    id: ProcessId::new(self.catalog.processes.len()),
                    public_id: (database.stored_process_id(index, stored)).unwrap_or(public_id),
                    run: RunId::new(self.catalog.runs.len()),
                    parent: image.parent.and_then(|parent| ids.find(parent)),
                    cgroup: image.cgroup.and_then(|cgroup| cgroups.find(cgroup)),
                    image,
                };
                ids.insert(stored, self.catalog.processes.push(process));
            }
        }
        Ok(ids)
    }

    fn add_frames(
        &mut self,
        (database, index): StoredRun,
        filter: &ModuleFilter,
        mut inspect: impl FnMut(&model::Frame, &Module),
    ) -> Result<IdMap<FrameId>> {
        let mut modules = IdMap::default();
        database.each_row(index, |row: model::Module| {
            let identity = row.build_id.clone().or_else(|| row.path.clone());
            let key = (row.name.clone(), row.language, identity);
            let id = self.module_ids.entry(key).or_insert_with(|| {
                self.catalog.modules.push(Module {
                    folded: !filter.details(&row.name, row.path.as_deref()),
                    name: row.name,
                    path: row.path,
                    build_id: row.build_id,
                    language: row.language,
                    runtime: None,
                })
            });
            let runtime = &mut self.catalog.modules[*id].runtime;
            *runtime = row.runtime.or(*runtime);
            modules.insert(row.id, *id);
            Ok(())
        })?;

        let instruction_set = InstructionSet::of_machine(&database.manifest().runs[index].run.arch);
        let mut own_code = FxHashMap::default();
        database.each_row(index, |mut code: Code| {
            let module = modules.get(code.module)?;
            code.lines.sort_by_key(|&(address, _)| address);
            let next = CodeId::new(self.catalog.code.len());
            let id = match self.catalog.modules[module].build_id {
                Some(_) => *self.code_ids.entry((module, code.start)).or_insert(next),
                None => *own_code.entry((code.module, code.start)).or_insert(next),
            };
            if id == next {
                self.catalog.code.push(CodeEntry {
                    code,
                    instruction_set,
                });
            } else {
                self.catalog.code[id].code = code;
            }
            Ok(())
        })?;

        let mut frames = IdMap::default();
        database.each_row(index, |row: model::Frame| {
            let (stored, module) = (row.id, modules.get(row.module)?);
            let code = row.function_start.and_then(|start| {
                let own = own_code.get(&(row.module, start));
                own.or(self.code_ids.get(&(module, start))).copied()
            });
            inspect(&row, &self.catalog.modules[module]);
            let frame = self.frame(row, module, code);
            frames.insert(stored, FrameId(self.frames.intern(frame)));
            Ok(())
        })?;
        Ok(frames)
    }

    fn add_probes(
        &mut self,
        (database, index): StoredRun,
        frames: &IdMap<FrameId>,
        run_ids: &RunIds,
    ) -> Result<()> {
        let threads = &run_ids.threads;
        let Some(run) = &database.manifest().runs[index].run.probes else {
            return Ok(());
        };
        let (sites, mut ids) = (&mut self.catalog.sites, IdMap::default());
        database.each_row(index, |row: model::Site| {
            let earlier = ids.find(row.id);
            ids.insert(row.id, earlier.unwrap_or(SiteId::new(sites.len())));
            let site = Site {
                frame: frames.get(row.frame)?,
                role: row.role,
                entry: ids.get(row.entry)?,
                caveat: row.caveat.or((run.lost_hits > 0).then_some(Caveat::Lost)),
                mode: run.mode,
            };
            match earlier {
                Some(id) => sites[id] = site,
                None => _ = sites.push(site),
            }
            Ok(())
        })?;
        // A long run has a row for each commit.
        let (mut sums, mut total) = (FxHashMap::<_, u64>::default(), 0u64);
        database.each_row(index, |row: model::Hits| {
            let caller = row.caller.map(|id| frames.get(id)).transpose()?;
            let key = (threads.get(row.thread)?, ids.get(row.site)?, caller);
            total = total.saturating_add(row.count);
            ensure!(total < 1 << 48, "it has more hits than a run can have");
            *sums.entry(key).or_default() += row.count;
            Ok(())
        })?;
        for ((thread, site, caller), count) in sums {
            self.catalog.hits.push(Hits {
                thread,
                site,
                caller,
                count,
            });
        }
        timings::add(&mut self.catalog, (database, index), run_ids, &ids)?;
        database.each_row(index, |row: model::Inlined| {
            let copy = row.copy.map(|id| ids.get(id)).transpose()?;
            let module = self.frames[frames.get(row.frame)?.index()].module;
            if !self.catalog.modules[module].folded {
                let position = self.position(module, row.symbol);
                self.catalog.inlined.push((position, copy));
            }
            Ok(())
        })
    }

    fn frame(&mut self, mut row: model::Frame, module: ModuleId, code: Option<CodeId>) -> Frame {
        let Module {
            ref name,
            folded,
            language,
            ..
        } = self.catalog.modules[module];
        if folded {
            row.symbols = vec![model::Symbol::named(format!(
                "[{}]",
                name.trim_matches(['[', ']'])
            ))];
        }
        let position = |symbol| self.position(module, symbol);
        Frame {
            module,
            address: (!folded && !language.is_runtime()).then_some(row.address),
            named: row.named,
            code: code.filter(|_| !folded),
            positions: row.symbols.into_iter().map(position).collect(),
        }
    }

    /// For a stack of which no frame is shown: one that has the name of a module.
    fn stand_in(&mut self, module: ModuleId) -> FrameId {
        let symbol = model::Symbol::named(self.catalog.modules[module].name.clone());
        let frame = Frame {
            module,
            address: None,
            named: true,
            code: None,
            positions: [self.position(module, symbol)].into(),
        };
        FrameId(self.frames.intern(frame))
    }

    fn position(&mut self, module: ModuleId, symbol: model::Symbol) -> Position {
        let mention = (module, symbol.function, symbol.definition);
        Position {
            function: FunctionId(self.functions.intern(mention)),
            file: symbol.file.map(|file| FileId(self.files.intern(file))),
            line: symbol.line,
        }
    }

    /// A stack is unsupported exactly when its user code is 32-bit.
    fn mark_32_bit_code(&mut self) {
        let is_32_bit = |stack: &&Stack| stack.status == StackStatus::Unsupported;
        for frame in self
            .stacks
            .iter()
            .filter(is_32_bit)
            .flat_map(|stack| &stack.frames)
        {
            let Frame { code, module, .. } = self.frames[frame.index()];
            if let Some(code) = code.filter(|_| !self.catalog.modules[module].language.is_kernel())
            {
                let set = &mut self.catalog.code[code].instruction_set;
                *set = set.and_then(InstructionSet::of_32_bits);
            }
        }
    }
}
