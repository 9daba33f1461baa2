//! The tables that say what ran: stacks, frames, modules and machine code.

use anyhow::{Result, ensure};
use caliper_model::*;
use polars::prelude::*;

use super::{Loaded, Stored, by_name, each};
use crate::columns::{Fields, booleans, integers, lists, maybe_texts, structs, texts};
use crate::manifest::Table;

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

pub(super) fn encode_symbols<'a>(symbols: impl Iterator<Item = &'a Symbol> + Clone) -> Vec<Column> {
    vec![
        texts("function", symbols.clone().map(|s| &s.function)),
        maybe_texts("file", symbols.clone().map(|s| s.file.as_ref())),
        integers("line", symbols.map(|s| s.line)),
    ]
}

pub(super) fn decode_symbols(fields: &Fields) -> Result<Vec<Symbol>> {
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
