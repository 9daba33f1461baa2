//! The route that gives one function's source and machine code, with their samples. A request
//! names the function: only the database says which files are read.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use caliper_analysis::View;
use caliper_analysis::catalog::Position;
use caliper_analysis::disassembly::disassemble;
use caliper_base::text::sanitize;
use caliper_model::{EventKind, Tally};
use caliper_report::source::Sources;
use serde_json::{Value, json};

use super::Server;
use super::exploring::Loaded;
use super::reply::{Parameters, Reply};

/// Lines of source around each one that has samples.
const CONTEXT: u32 = 12;
/// Of the functions that it was inlined into.
const MOST_LISTINGS: usize = 5;

/// The samples of a line itself, and those with it anywhere on the stack.
type Lines = BTreeMap<u32, [Tally; 2]>;

pub fn function(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let Loaded { profile, .. } = server.load(parameters)?;
    let catalog = &profile.catalog;
    let view = profile.view(profile.event(parameters.get("event"))?);
    let (name, module) = (parameters.required("function")?, parameters.get("module"));
    let is_it = catalog.functions.iter().map(|(id, function)| {
        function.name == name && module.is_none_or(|it| catalog.module_of(id).name == it)
    });
    let is_it: Vec<bool> = is_it.collect();
    let is_it = |at: &Position| is_it[at.function as usize];

    let (mut files, mut sums) = (BTreeMap::<&str, Lines>::new(), [Tally::default(); 2]);
    let mut add = |at: Position, side: usize, tally: Tally| {
        if let Some((file, line)) = catalog.file_of(at).zip(at.line) {
            files.entry(file).or_default().entry(line).or_default()[side] += tally;
        }
    };
    let own = match view.event.kind {
        EventKind::Perf => view.by_stack(|stack| catalog.leaf_position(stack))?,
        _ => view.by_pair(|stack, context| catalog.own_position(stack, context))?,
    };
    for (at, tally) in own.into_iter().filter(|(at, _)| is_it(at)) {
        sums[0] += tally;
        add(at, 0, tally);
    }
    for &(stack, tally) in &view.stacks {
        let places: BTreeSet<Position> = catalog.positions(stack).filter(is_it).collect();
        if !places.is_empty() {
            sums[1] += tally;
        }
        places.into_iter().for_each(|at| add(at, 1, tally));
    }

    let end = profile.runs().map(|entry| entry.run.end).max();
    let mut sources = Sources::new(&server.path_maps, end.unwrap_or(0));
    let files = files.into_iter().map(|(file, lines)| {
        let source = sources.get(file);
        let around = (lines.keys())
            .flat_map(|line| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT));
        let shown = around
            .collect::<BTreeSet<u32>>()
            .into_iter()
            .filter_map(|line| {
                let text = source.line(line).map(|text| sanitize(&text).into_owned());
                let tallies = lines.get(&line);
                let [own, total] = tallies.copied().unwrap_or_default();
                (text.is_some() || tallies.is_some())
                    .then(|| json!({"line": line, "text": text, "self": own, "total": total}))
            });
        json!({"file": file, "caveat": source.caveat, "lines": shown.collect::<Vec<_>>()})
    });
    Ok(Json(json!({
        "self": sums[0],
        "total": sums[1],
        "files": files.collect::<Vec<_>>(),
        "listings": listings(&view, is_it)?,
    })))
}

/// The machine code in which the function's own samples fell, the hottest first.
fn listings(view: &View, is_it: impl Fn(&Position) -> bool) -> Reply<Value> {
    let catalog = view.catalog;
    let leaves = view.by_stack(|stack| catalog.stacks[stack].frames[0])?;
    let leaves = leaves.iter().map(|&(id, it)| (&catalog.frames[id], it));
    let leaves: Vec<_> = leaves.filter(|(it, _)| is_it(&it.positions[0])).collect();
    let owners = leaves
        .iter()
        .filter_map(|(frame, tally)| Some(((frame.code?, frame.outermost().function), *tally)));
    let owners = caliper_analysis::ranked(owners)?;
    let list = |&((code, owner), _): &((u32, u32), Tally)| {
        let mut tallies = BTreeMap::<_, Tally>::new();
        for (frame, tally) in leaves.iter().filter(|(it, _)| it.code == Some(code)) {
            *tallies.entry(frame.address).or_default() += *tally;
        }
        let (entry, name) = (&catalog.code[code], &catalog.functions[owner].name);
        let lines = &entry.code.lines;
        let instructions = disassemble(entry, name).into_iter().map(|it| {
            let symbol = lines[..lines.partition_point(|line| line.0 <= it.address)].last();
            json!({
                "address": format!("{:#x}", it.address),
                "text": sanitize(&it.text),
                "line": symbol.and_then(|(_, symbol)| symbol.line),
                "self": tallies.get(&Some(it.address)).copied().unwrap_or_default(),
            })
        });
        json!({"function": name, "instructions": instructions.collect::<Vec<_>>()})
    };
    Ok(json!({
        "shown": owners.iter().take(MOST_LISTINGS).map(list).collect::<Vec<_>>(),
        "total": owners.len(),
    }))
}
