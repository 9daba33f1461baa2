//! Reads files of `samples` back into rows that point to their names.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use caliper_model::{Cgroup, Frame, Language, Module, Stack, Symbol};
use rustc_hash::FxHashMap;

use super::definitions::Definitions;
use super::rows::{NO_CPU, Names, Row, Subject, Task};
use crate::columns::{Fields, by_name};

/// The others can be derived from these.
pub fn columns() -> Vec<&'static str> {
    let names = "time event count weight unit cpu_ns state cpu process_id pid tid process thread \
                 cgroup container pod namespace stack_status frames addresses modules \
                 lacks_runtime_frames languages runtimes";
    names.split(' ').collect()
}

/// Equal things get one ID, whichever files they are in.
#[derive(Default)]
pub struct Decoder {
    pub names: Names,
    ids: Ids,
}

/// By a digest of the value, so that nothing is copied to look it up.
#[derive(Default)]
struct Ids {
    known: FxHashMap<u128, u32>,
    bytes: Vec<u8>,
}

impl Hasher for Ids {
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.bytes)
    }
}

impl Ids {
    /// The value's place in `list`. `make` is given that if it is new.
    fn intern<T>(
        &mut self,
        list: &mut Vec<T>,
        value: impl Hash,
        make: impl FnOnce(&mut Self, u32) -> Result<T>,
    ) -> Result<u32> {
        self.bytes.clear();
        (std::any::type_name::<T>(), value).hash(self);
        let digest = xxhash_rust::xxh3::xxh3_128(&self.bytes);
        if let Some(&id) = self.known.get(&digest) {
            return Ok(id);
        }
        let id = u32::try_from(list.len())?;
        list.push(make(self, id)?);
        self.known.insert(digest, id);
        Ok(id)
    }
}

/// The entries of `frames` and `addresses`, for all rows together.
struct Calls<'a> {
    module: Vec<&'a str>,
    function: Vec<&'a str>,
    file: Vec<Option<&'a str>>,
    line: Vec<Option<u32>>,
    /// Format 1 has none.
    language: Vec<Option<Language>>,
    address: Vec<Option<u64>>,
    definitions: &'a Definitions,
}

impl Calls<'_> {
    fn key(&self, at: &Range<usize>) -> impl Hash {
        let names = (&self.function[at.clone()], &self.file[at.clone()]);
        (names, &self.line[at.clone()], &self.address[at.clone()])
    }

    /// The calls at one address.
    fn frame(&self, id: u32, module: &Module, at: Range<usize>) -> Result<Frame> {
        let symbol = |index: usize| Symbol {
            function: self.function[index].to_owned(),
            file: self.file[index].map(Into::into),
            line: self.line[index],
            definition: String::new(),
        };
        let after_module = self.function[at.start].strip_prefix(&module.name);
        let mut frame = Frame {
            id,
            module: module.id,
            address: self.address[at.start].context("an inlined call has no caller")?,
            function_start: None,
            named: !after_module.is_some_and(|rest| rest.starts_with("+0x")),
            symbols: at.rev().map(symbol).collect(),
        };
        self.definitions.fill_in(module, &mut frame);
        Ok(frame)
    }
}

impl Decoder {
    pub fn samples(&mut self, fields: &Fields, definitions: &Definitions) -> Result<Vec<Row>> {
        let stacks = self.stacks(fields, definitions)?;
        let cgroups = self.cgroups(fields)?;
        let time = fields.times("time")?;
        let state = fields.texts("state")?;
        let event = fields.texts("event")?;
        let unit = fields.texts("unit")?;
        let count = fields.integers("count")?;
        let weight = fields.integers("weight")?;
        let cpu_ns = fields.maybe_integers("cpu_ns")?;
        let cpu = fields.maybe_integers("cpu")?;
        let process_id = fields.integers("process_id")?;
        let pid = fields.integers("pid")?;
        let tid = fields.integers("tid")?;
        let process = fields.texts("process")?;
        let thread = fields.texts("thread")?;
        let Self { names, ids } = self;
        let row = |i: usize| {
            let event = ids.intern(&mut names.events, (event[i], unit[i]), |_, _| {
                Ok((event[i].into(), by_name(unit[i])?))
            })?;
            let task = (process_id[i], pid[i], tid[i], process[i], thread[i]);
            let task = ids.intern(&mut names.tasks, task, |_, _| {
                Ok(Task {
                    process_id: process_id[i],
                    pid: pid[i],
                    process: process[i].into(),
                    tid: tid[i],
                    thread: thread[i].into(),
                })
            })?;
            Ok(Row {
                time: time[i],
                subject: Subject {
                    event,
                    task,
                    cgroup: cgroups[i],
                    state: by_name(state[i])?,
                    stack: stacks[i],
                },
                count: count[i],
                weight: weight[i],
                cpu_ns: cpu_ns[i],
                cpu: cpu[i].unwrap_or(NO_CPU),
            })
        };
        (0..time.len()).map(row).collect()
    }

    /// The cgroup of each row of any table.
    pub fn cgroups(&mut self, fields: &Fields) -> Result<Vec<Option<u32>>> {
        let container = fields.maybe_texts("container")?;
        let pod = fields.maybe_texts("pod")?;
        let namespace = fields.maybe_texts("namespace")?;
        let mut cgroup = |i: usize, path: &str| {
            let key = (path, container[i], pod[i], namespace[i]);
            self.ids.intern(&mut self.names.cgroups, key, |_, id| {
                Ok(Cgroup {
                    id,
                    path: path.into(),
                    container: container[i].map(Into::into),
                    pod: pod[i].map(Into::into),
                    namespace: namespace[i].map(Into::into),
                })
            })
        };
        let paths = fields.maybe_texts("cgroup")?.into_iter().enumerate();
        paths
            .map(|(i, path)| path.map(|path| cgroup(i, path)).transpose())
            .collect()
    }

    fn stacks(&mut self, fields: &Fields, definitions: &Definitions) -> Result<Vec<u32>> {
        const MISMATCH: &str = "the columns frames, addresses and modules do not agree";
        let (ranges, items) = fields.lists("frames")?;
        let (address_ranges, addresses) = fields.lists("addresses")?;
        ensure!(ranges == address_ranges, MISMATCH);
        let calls = Calls {
            module: items.texts("module")?,
            function: items.texts("function")?,
            file: items.maybe_texts("file")?,
            line: items.maybe_integers("line")?,
            language: beside(fields, "languages", &ranges)?,
            address: addresses.maybe_addresses("addresses")?,
            definitions,
        };
        let (module_ranges, items) = fields.lists("modules")?;
        let build_id = items.maybe_texts("build_id")?;
        let path = items.maybe_texts("path")?;
        let kernel = items.booleans("kernel")?;
        let runtime = beside(fields, "runtimes", &module_ranges)?;
        let length = items.integers::<u32>("frames")?;
        let status = fields.texts("stack_status")?;
        let lacks = fields.or_default("lacks_runtime_frames", Fields::booleans)?;

        let Self { names, ids } = self;
        let mut stretches = Vec::new();
        let stack = |(i, all): (usize, &Range<usize>)| {
            stretches.clear();
            let mut start = all.start;
            for m in module_ranges[i].clone() {
                let end = start + length[m] as usize;
                ensure!(start < end && end <= all.end, MISMATCH);
                let language = calls.language[start].unwrap_or(Language::of_code(kernel[m]));
                let key = (
                    calls.module[start],
                    build_id[m],
                    path[m],
                    language,
                    runtime[m],
                );
                let module = ids.intern(&mut names.modules, key, |_, id| {
                    Ok(Module {
                        id,
                        name: calls.module[start].into(),
                        path: path[m].map(Into::into),
                        build_id: build_id[m].map(Into::into),
                        language,
                        runtime: runtime[m],
                    })
                })?;
                stretches.push((module, length[m] as usize));
                start = end;
            }
            ensure!(start == all.end && !all.is_empty(), MISMATCH);
            let key = (status[i], lacks[i], &stretches, calls.key(all));
            ids.intern(&mut names.stacks, key, |ids, id| {
                Ok(Stack {
                    id,
                    frames: frames(
                        ids,
                        &mut names.frames,
                        &names.modules,
                        &calls,
                        all.start,
                        &stretches,
                    )?,
                    status: by_name(status[i])?,
                    lacks_runtime_frames: lacks[i],
                })
            })
        };
        ranges.iter().enumerate().map(stack).collect()
    }
}

/// The items of a list that has an entry for each of another's. In format 1 they are all null.
fn beside(fields: &Fields, name: &str, other: &[Range<usize>]) -> Result<Vec<Option<Language>>> {
    if !fields.has(name) {
        return Ok(vec![None; other.last().map_or(0, |range| range.end)]);
    }
    let (ranges, items) = fields.lists(name)?;
    ensure!(
        ranges == other,
        "the column {name} and the list beside it do not agree"
    );
    items.maybe_named(name)
}

/// Leaf first. Each stretch is a module and its number of calls, from `start` on.
fn frames(
    ids: &mut Ids,
    known: &mut Vec<Frame>,
    modules: &[Module],
    calls: &Calls,
    mut start: usize,
    stretches: &[(u32, usize)],
) -> Result<Vec<u32>> {
    let mut frames = Vec::new();
    for &(module, length) in stretches {
        for inlined in calls.address[start..start + length].chunk_by(|_, next| next.is_none()) {
            let at = start..start + inlined.len();
            start = at.end;
            let key = (module, calls.key(&at));
            let module = &modules[module as usize];
            frames.push(ids.intern(known, key, |_, id| calls.frame(id, module, at.clone()))?);
        }
    }
    frames.reverse();
    Ok(frames)
}
