//! The columns of each stored table. They are part of the format: add, but never change.

use anyhow::{Context, Result, ensure};
use polars::prelude::*;

use super::columns::{Fields, booleans, integers, lists, maybe_texts, structs, texts, times};
use super::manifest::Table;
use super::records::*;

pub trait Stored: Sized {
    const TABLE: Table;
    fn encode(rows: &[Self]) -> Result<Vec<Column>>;
}

/// A table that is read whole. Samples are streamed instead.
pub trait Loaded: Stored {
    fn decode(fields: &Fields) -> Result<Vec<Self>>;
}

impl Stored for Sample {
    const TABLE: Table = Table::Samples;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            times("time", rows.iter().map(|r| r.time)),
            integers("event", rows.iter().map(|r| r.event)),
            integers("count", rows.iter().map(|_| 1)),
            integers("weight", rows.iter().map(|r| r.weight)),
            integers("cpu_ns", rows.iter().map(|r| r.cpu_ns)),
            integers("state", rows.iter().map(|r| r.state as u8)),
            integers("cpu", rows.iter().map(|r| r.cpu)),
            integers("thread_id", rows.iter().map(|r| r.thread)),
            integers("cgroup_id", rows.iter().map(|r| r.cgroup)),
            integers("stack_id", rows.iter().map(|r| r.stack)),
        ])
    }
}

impl Stored for Stack {
    const TABLE: Table = Table::Stacks;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let frames = integers("", rows.iter().flat_map(|r| r.frames.iter().copied()));
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            lists("frame_ids", rows.iter().map(|r| r.frames.len()), &frames)?,
            texts("status", rows.iter().map(|r| r.status.name())),
        ])
    }
}

impl Loaded for Stack {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, status) = (fields.integers("id")?, fields.texts("status")?);
        let (ranges, items) = fields.lists("frame_ids")?;
        let frames = items.integers("frame_ids")?;
        each(fields, |i| {
            ensure!(!ranges[i].is_empty(), "a stack has no frames");
            Ok(Self {
                id: id[i],
                frames: frames[ranges[i].clone()].to_vec(),
                status: by_name(&StackStatus::ALL, StackStatus::name, status[i])?,
            })
        })
    }
}

impl Stored for Frame {
    const TABLE: Table = Table::Frames;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let symbols = structs(encode_symbols(rows.iter().flat_map(|r| &r.symbols)))?;
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("module_id", rows.iter().map(|r| r.module)),
            integers("address", rows.iter().map(|r| r.address)),
            integers("function_start", rows.iter().map(|r| r.function_start)),
            booleans("named", rows.iter().map(|r| r.named)),
            lists("symbols", rows.iter().map(|r| r.symbols.len()), &symbols)?,
        ])
    }
}

impl Loaded for Frame {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, module) = (fields.integers("id")?, fields.integers("module_id")?);
        let (address, named) = (fields.addresses("address")?, fields.booleans("named")?);
        let function_start = fields.maybe_addresses("function_start")?;
        let (ranges, items) = fields.lists("symbols")?;
        let symbols = decode_symbols(&items)?;
        each(fields, |i| {
            ensure!(!ranges[i].is_empty(), "a frame has no name");
            Ok(Self {
                id: id[i],
                module: module[i],
                address: address[i],
                function_start: function_start[i],
                named: named[i],
                symbols: symbols[ranges[i].clone()].to_vec(),
            })
        })
    }
}

impl Stored for Module {
    const TABLE: Table = Table::Modules;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            texts("name", rows.iter().map(|r| &r.name)),
            maybe_texts("path", rows.iter().map(|r| r.path.as_ref())),
            maybe_texts("build_id", rows.iter().map(|r| r.build_id.as_ref())),
            booleans("kernel", rows.iter().map(|r| r.kernel)),
        ])
    }
}

impl Loaded for Module {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, name) = (fields.integers("id")?, fields.texts("name")?);
        let (path, build_id) = (fields.maybe_texts("path")?, fields.maybe_texts("build_id")?);
        let kernel = fields.booleans("kernel")?;
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                name: name[i].into(),
                path: path[i].map(Into::into),
                build_id: build_id[i].map(Into::into),
                kernel: kernel[i],
            })
        })
    }
}

impl Stored for Code {
    const TABLE: Table = Table::Code;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let bytes = BinaryChunked::from_iter_values("bytes".into(), rows.iter().map(|r| &r.bytes));
        let all_lines = rows.iter().flat_map(|r| &r.lines);
        let mut lines = vec![integers("address", all_lines.clone().map(|line| line.0))];
        lines.extend(encode_symbols(all_lines.map(|line| &line.1)));
        let all_targets = rows.iter().flat_map(|r| &r.targets);
        let targets = vec![
            integers("address", all_targets.clone().map(|target| target.0)),
            texts("name", all_targets.map(|target| &target.1)),
        ];
        Ok(vec![
            integers("module_id", rows.iter().map(|r| r.module)),
            integers("start", rows.iter().map(|r| r.start)),
            bytes.into_column(),
            lists(
                "lines",
                rows.iter().map(|r| r.lines.len()),
                &structs(lines)?,
            )?,
            lists(
                "targets",
                rows.iter().map(|r| r.targets.len()),
                &structs(targets)?,
            )?,
        ])
    }
}

impl Loaded for Code {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (module, start) = (fields.integers("module_id")?, fields.addresses("start")?);
        let bytes = fields.bytes("bytes")?;
        let (line_ranges, items) = fields.lists("lines")?;
        let lines: Vec<_> =
            std::iter::zip(items.addresses("address")?, decode_symbols(&items)?).collect();
        let (target_ranges, items) = fields.lists("targets")?;
        let names = items.texts("name")?.into_iter().map(String::from);
        let targets: Vec<_> = std::iter::zip(items.addresses("address")?, names).collect();
        each(fields, |i| {
            Ok(Self {
                module: module[i],
                start: start[i],
                bytes: bytes[i].to_vec(),
                lines: lines[line_ranges[i].clone()].to_vec(),
                targets: targets[target_ranges[i].clone()].to_vec(),
            })
        })
    }
}

impl Stored for Process {
    const TABLE: Table = Table::Processes;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let args = texts("", rows.iter().flat_map(|r| r.args.iter().flatten()));
        let lengths = rows.iter().map(|r| r.args.as_ref().map_or(0, Vec::len));
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("parent_id", rows.iter().map(|r| r.parent)),
            integers("pid", rows.iter().map(|r| r.pid)),
            integers("ppid", rows.iter().map(|r| r.ppid)),
            texts("name", rows.iter().map(|r| &r.name)),
            maybe_texts("path", rows.iter().map(|r| r.path.as_ref())),
            maybe_texts("argv0", rows.iter().map(|r| r.argv0.as_ref())),
            lists("args", lengths, &args)?,
            texts("origin", rows.iter().map(|r| r.origin.name())),
            texts("handling", rows.iter().map(|r| r.handling.name())),
            times("start", rows.iter().map(|r| r.start)),
            times("end", rows.iter().map(|r| r.end)),
            integers("exit_status", rows.iter().map(|r| r.exit_status)),
            integers("cpu_ns", rows.iter().map(|r| r.cpu_ns)),
            integers("max_rss", rows.iter().map(|r| r.max_rss)),
            integers("cgroup_id", rows.iter().map(|r| r.cgroup)),
        ])
    }
}

impl Loaded for Process {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, parent) = (fields.integers("id")?, fields.maybe_integers("parent_id")?);
        let (pid, ppid) = (fields.integers("pid")?, fields.integers("ppid")?);
        let (name, path) = (fields.texts("name")?, fields.maybe_texts("path")?);
        let (argv0, cgroup) = (
            fields.maybe_texts("argv0")?,
            fields.maybe_integers("cgroup_id")?,
        );
        let (ranges, items) = fields.lists("args")?;
        let args = items.texts("args")?;
        let (origin, handling) = (fields.texts("origin")?, fields.texts("handling")?);
        let (start, end) = (fields.times("start")?, fields.maybe_times("end")?);
        let exit_status = fields.maybe_integers("exit_status")?;
        let (cpu_ns, max_rss) = (
            fields.maybe_integers("cpu_ns")?,
            fields.maybe_integers("max_rss")?,
        );
        each(fields, |i| {
            let args = &args[ranges[i].clone()];
            Ok(Self {
                id: id[i],
                parent: parent[i],
                pid: pid[i],
                ppid: ppid[i],
                name: name[i].into(),
                path: path[i].map(Into::into),
                argv0: argv0[i].map(Into::into),
                args: (!args.is_empty()).then(|| args.iter().map(|&arg| arg.into()).collect()),
                origin: by_name(Origin::ALL, Origin::name, origin[i])?,
                handling: by_name(Handling::ALL, Handling::name, handling[i])?,
                start: start[i],
                end: end[i],
                exit_status: exit_status[i],
                cpu_ns: cpu_ns[i],
                max_rss: max_rss[i],
                cgroup: cgroup[i],
            })
        })
    }
}

impl Stored for Thread {
    const TABLE: Table = Table::Threads;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("process_id", rows.iter().map(|r| r.process)),
            integers("tid", rows.iter().map(|r| r.tid)),
            texts("name", rows.iter().map(|r| &r.name)),
        ])
    }
}

impl Loaded for Thread {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, process) = (fields.integers("id")?, fields.integers("process_id")?);
        let (tid, name) = (fields.integers("tid")?, fields.texts("name")?);
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                process: process[i],
                tid: tid[i],
                name: name[i].into(),
            })
        })
    }
}

impl Stored for Cgroup {
    const TABLE: Table = Table::Cgroups;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            texts("path", rows.iter().map(|r| &r.path)),
            maybe_texts("container", rows.iter().map(|r| r.container.as_ref())),
            maybe_texts("pod", rows.iter().map(|r| r.pod.as_ref())),
            maybe_texts("namespace", rows.iter().map(|r| r.namespace.as_ref())),
        ])
    }
}

impl Loaded for Cgroup {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, path) = (fields.integers("id")?, fields.texts("path")?);
        let (container, pod) = (fields.maybe_texts("container")?, fields.maybe_texts("pod")?);
        let namespace = fields.maybe_texts("namespace")?;
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                path: path[i].into(),
                container: container[i].map(Into::into),
                pod: pod[i].map(Into::into),
                namespace: namespace[i].map(Into::into),
            })
        })
    }
}

fn encode_symbols<'a>(symbols: impl Iterator<Item = &'a Symbol> + Clone) -> Vec<Column> {
    vec![
        texts("function", symbols.clone().map(|s| &s.function)),
        maybe_texts("file", symbols.clone().map(|s| s.file.as_ref())),
        integers("line", symbols.map(|s| s.line)),
    ]
}

fn decode_symbols(fields: &Fields) -> Result<Vec<Symbol>> {
    let (function, file) = (fields.texts("function")?, fields.maybe_texts("file")?);
    let line = fields.maybe_integers("line")?;
    each(fields, |i| {
        Ok(Symbol {
            function: function[i].into(),
            file: file[i].map(Into::into),
            line: line[i],
        })
    })
}

fn each<T>(fields: &Fields, row: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    (0..fields.0.height()).map(row).collect()
}

fn by_name<T: Copy>(all: &[T], name: fn(T) -> &'static str, wanted: &str) -> Result<T> {
    let found = all.iter().copied().find(|&value| name(value) == wanted);
    found.with_context(|| format!("`{wanted:.40}` is not a value of its column"))
}
