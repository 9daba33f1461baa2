//! Writes a file of `samples`. Its columns are part of the format: add, but never change.
//!
//! Besides those of the public table it has some that go with `frames`. `addresses` and `languages`
//! have an entry for each of its entries; an inlined call's address is null. `modules` says which
//! build each stretch of them is from, and `runtimes` what that runs. A struct gets no new field,
//! since ClickHouse could then not read older files together with these.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::Result;
use caliper_base::text;
use caliper_model::{Cgroup, Frame, Stack, Symbol};
use polars::prelude::*;

use super::definitions;
use super::rows::{Effort, NO_CPU, Names, Row};
use crate::columns::{booleans, integers, lists, maybe_texts, structs, texts, times};

const ROW_BYTES: usize = 400;
const CALL_BYTES: usize = 120;

/// It sorts the rows by stack, since like neighbours compress to next to nothing.
pub(super) fn encode(
    host: &str,
    names: &Names,
    rows: &mut [Row],
    effort: Effort,
) -> Result<Vec<u8>> {
    let mut order: Vec<&Stack> = names.stacks.iter().collect();
    order.sort_unstable_by(|a, b| a.frames.iter().rev().cmp(b.frames.iter().rev()));
    let mut rank = vec![0; order.len()];
    for (place, stack) in order.into_iter().enumerate() {
        rank[stack.id as usize] = place;
    }
    rows.sort_unstable_by_key(|row| (rank[row.subject.stack as usize], row.subject, row.time));

    let builder = ColumnBuilder::new(host, names);
    let mut file = effort.encoder();
    file.label(definitions::KEY, definitions::encode(names)?);
    let mut rest = &*rows;
    loop {
        let (mut bytes, mut last) = (0, None);
        let fitting = rest.iter().take_while(|row| {
            let has_room = bytes < effort.bytes_in_group;
            let is_spelt = last.replace(row.subject.stack) == Some(row.subject.stack);
            bytes += builder.cost(row, is_spelt);
            has_room
        });
        let group;
        (group, rest) = rest.split_at(fitting.count());
        file.push(DataFrame::new(group.len(), builder.columns(group)?)?)?;
        if rest.is_empty() {
            return file.finish();
        }
    }
}

/// `cgroup`, `container`, `pod` and `namespace`.
pub fn cgroup_columns<'a>(rows: impl Iterator<Item = Option<&'a Cgroup>> + Clone) -> [Column; 4] {
    let column = |name, of: fn(&Cgroup) -> Option<&String>| {
        maybe_texts(name, rows.clone().map(|cgroup| of(cgroup?)))
    };
    [
        column("cgroup", |cgroup| Some(&cgroup.path)),
        column("container", |cgroup| cgroup.container.as_ref()),
        column("pod", |cgroup| cgroup.pod.as_ref()),
        column("namespace", |cgroup| cgroup.namespace.as_ref()),
    ]
}

struct ColumnBuilder<'a> {
    host: &'a str,
    names: &'a Names,
    /// The fields of `frames` for every frame, outermost call first. Rows share their text.
    calls: [Column; 4],
    addresses: Column,
    languages: Column,
    /// By frame: its places in those.
    places: Vec<Range<IdxSize>>,
}

impl<'a> ColumnBuilder<'a> {
    fn new(host: &'a str, names: &'a Names) -> Self {
        let calls = names.frames.iter().flat_map(|frame| {
            let symbols = frame.symbols.iter().rev().enumerate();
            symbols.map(move |(depth, symbol)| (frame, (depth == 0), symbol))
        });
        let module = |frame: &Frame| &names.modules[frame.module as usize];
        let mut next = 0;
        let places = names.frames.iter().map(|frame| {
            let start = next;
            next += frame.symbols.len() as IdxSize;
            start..next
        });
        let addresses = (calls.clone()).map(|(frame, outer, _)| outer.then_some(frame.address));
        Self {
            host,
            names,
            places: places.collect(),
            addresses: integers("addresses", addresses),
            languages: texts(
                "languages",
                calls
                    .clone()
                    .map(|(frame, _, _)| module(frame).language.name()),
            ),
            calls: [
                texts(
                    "module",
                    calls.clone().map(|(frame, _, _)| &module(frame).name),
                ),
                texts("function", calls.clone().map(|(_, _, call)| &call.function)),
                maybe_texts("file", calls.clone().map(|(_, _, call)| call.file.as_ref())),
                integers("line", calls.map(|(_, _, call)| call.line)),
            ],
        }
    }

    fn stack(&self, row: &Row) -> &'a Stack {
        &self.names.stacks[row.subject.stack as usize]
    }

    /// About the memory that it takes to encode a row. Rows of one stack share its text.
    fn cost(&self, row: &Row, is_spelt: bool) -> usize {
        let text = |call: &Symbol| {
            if is_spelt { 0 } else { 3 * call.function.len() }
        };
        let calls = self.frames(row).flat_map(|frame| &frame.symbols);
        ROW_BYTES + calls.map(|call| CALL_BYTES + text(call)).sum::<usize>()
    }

    /// Root first.
    fn frames(&self, row: &Row) -> impl Iterator<Item = &'a Frame> + use<'a> {
        let frames = &self.names.frames;
        let ids = self.stack(row).frames.iter();
        ids.rev().map(|&id| &frames[id as usize])
    }

    fn columns(&self, rows: &[Row]) -> Result<Vec<Column>> {
        let names = self.names;
        let events = || (rows.iter()).map(|row| &names.events[row.subject.event as usize]);
        let tasks = || (rows.iter()).map(|row| &names.tasks[row.subject.task as usize]);
        let leaves = || (rows.iter()).map(|row| &names.frames[self.stack(row).frames[0] as usize]);
        let modules = || leaves().map(|leaf| &names.modules[leaf.module as usize]);
        let cgroups = (rows.iter()).map(|row| Some(&names.cgroups[row.subject.cgroup? as usize]));
        let cpus = rows
            .iter()
            .map(|row| (row.cpu != NO_CPU).then_some(row.cpu));
        let addresses = (leaves().zip(modules()))
            .map(|(leaf, module)| (!module.language.is_runtime()).then_some(leaf.address));
        let mut columns = vec![
            times("time", rows.iter().map(|row| row.time)),
            texts("host", repeat_n(self.host, rows.len())),
            texts("event", events().map(|event| &event.0)),
            integers("count", rows.iter().map(|row| row.count)),
            integers("weight", rows.iter().map(|row| row.weight)),
            texts("unit", events().map(|event| event.1.name())),
            integers("cpu_ns", rows.iter().map(|row| row.cpu_ns)),
            texts("state", rows.iter().map(|row| row.subject.state.name())),
            integers("cpu", cpus),
            integers("process_id", tasks().map(|task| task.process_id)),
            integers("pid", tasks().map(|task| task.pid)),
            integers("tid", tasks().map(|task| task.tid)),
            texts("process", tasks().map(|task| &task.process)),
            texts("thread", tasks().map(|task| &task.thread)),
        ];
        columns.extend(cgroup_columns(cgroups));
        columns.extend([
            texts("module", modules().map(|module| &module.name)),
            maybe_texts("build_id", modules().map(|module| module.build_id.as_ref())),
            texts("function", leaves().map(|leaf| &leaf.symbols[0].function)),
            maybe_texts("file", leaves().map(|leaf| leaf.symbols[0].file.as_ref())),
            integers("line", leaves().map(|leaf| leaf.symbols[0].line)),
            integers("address", addresses),
            self.stack_column(rows)?,
            texts(
                "stack_status",
                rows.iter().map(|row| self.stack(row).status.name()),
            ),
        ]);
        let [frames, addresses, languages] = self.frame_columns(rows)?;
        let [stretches, runtimes] = self.module_columns(rows)?;
        let lacks = rows.iter().map(|row| self.stack(row).lacks_runtime_frames);
        columns.extend([
            frames,
            addresses,
            stretches,
            texts("language", modules().map(|module| module.language.name())),
            booleans("lacks_runtime_frames", lacks),
            languages,
            runtimes,
        ]);
        Ok(columns)
    }

    fn stack_column(&self, rows: &[Row]) -> Result<Column> {
        let alike = || rows.chunk_by(|a, b| a.subject.stack == b.subject.stack);
        let spelt = alike().map(|rows| {
            let mut stack = String::new();
            for frame in self.frames(&rows[0]) {
                let kernel = self.names.modules[frame.module as usize]
                    .language
                    .is_kernel();
                for symbol in frame.symbols.iter().rev() {
                    text::push_stack_name(&mut stack, &symbol.function, kernel);
                    stack.push(';');
                }
            }
            stack.pop();
            stack
        });
        let places = (0..)
            .zip(alike())
            .flat_map(|(place, rows)| repeat_n(place, rows.len()));
        Ok(texts("stack", spelt).take(&IdxCa::from_vec("".into(), places.collect()))?)
    }

    fn frame_columns(&self, rows: &[Row]) -> Result<[Column; 3]> {
        let mut places = Vec::new();
        let mut lengths = Vec::new();
        for row in rows {
            let before = places.len();
            for &frame in self.stack(row).frames.iter().rev() {
                places.extend(self.places[frame as usize].clone());
            }
            lengths.push(places.len() - before);
        }
        let places = IdxCa::from_vec("".into(), places);
        let calls = self.calls.iter().map(|field| field.take(&places));
        let calls = structs(calls.collect::<PolarsResult<_>>()?)?;
        Ok([
            lists("frames", lengths.iter().copied(), &calls)?,
            lists(
                "addresses",
                lengths.iter().copied(),
                &self.addresses.take(&places)?,
            )?,
            lists("languages", lengths, &self.languages.take(&places)?)?,
        ])
    }

    fn module_columns(&self, rows: &[Row]) -> Result<[Column; 2]> {
        let mut stretches = Vec::<(u32, usize)>::new();
        let mut lengths = Vec::new();
        for row in rows {
            let before = stretches.len();
            for frame in self.frames(row) {
                match stretches[before..].last_mut() {
                    Some(last) if last.0 == frame.module => last.1 += frame.symbols.len(),
                    _ => stretches.push((frame.module, frame.symbols.len())),
                }
            }
            lengths.push(stretches.len() - before);
        }
        let modules = || (stretches.iter()).map(|(id, _)| &self.names.modules[*id as usize]);
        let fields = structs(vec![
            maybe_texts("build_id", modules().map(|module| module.build_id.as_ref())),
            maybe_texts("path", modules().map(|module| module.path.as_ref())),
            booleans(
                "kernel",
                modules().map(|module| module.language.is_kernel()),
            ),
            integers("frames", stretches.iter().map(|(_, calls)| *calls)),
        ])?;
        let runtimes = maybe_texts("", modules().map(|module| Some(module.runtime?.name())));
        Ok([
            lists("modules", lengths.iter().copied(), &fields)?,
            lists("runtimes", lengths, &runtimes)?,
        ])
    }
}
