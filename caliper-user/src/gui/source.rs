//! The route that gives one function's source and machine code, with their samples. A request
//! names the function: only the database says which files are read.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use caliper_base::text::sanitize;
use caliper_model::Tally;
use caliper_profile::catalog::Position;
use caliper_profile::disassembly::{Instruction, disassemble};
use caliper_profile::ids::{CodeId, FunctionId};
use caliper_profile::queries::Summarized;
use caliper_profile::view::ranked;
use caliper_report::source::Sources;
use serde_json::{Value, json};

use super::reply::{Parameters, Reply};
use super::server::{Loaded, Server};

/// Lines of source around each one that has samples.
const CONTEXT: u32 = 12;
/// Of the functions that it was inlined into.
const MOST_LISTINGS: usize = 5;

/// The samples of a line itself, and those with it anywhere on the stack.
type Lines = BTreeMap<u32, [Tally; 2]>;

pub fn function(server: &Server, parameters: &Parameters) -> Reply<Json<Value>> {
    let Loaded { profile, .. } = server.load(parameters)?;
    let catalog = &profile.catalog;
    let event = profile.event(parameters.get("event"))?;
    let view = Summarized::new(&*profile, profile.view(event));
    let (name, module) = (parameters.required("function")?, parameters.get("module"));
    let is_wanted = catalog.functions.map(|function| {
        let is_here = |name| name == catalog.modules[function.module].name;
        function.name == name && module.is_none_or(is_here)
    });
    let is_wanted = |at: &Position| is_wanted[at.function];

    let (mut files, mut sums) = (BTreeMap::<&str, Lines>::new(), [Tally::default(); 2]);
    let mut add = |at: Position, side: usize, tally: Tally| {
        if let Some((file, line)) = catalog.source_line(at) {
            files.entry(file).or_default().entry(line).or_default()[side] += tally;
        }
    };
    for (at, tally) in view
        .statements()?
        .into_iter()
        .filter(|row| is_wanted(&row.0))
    {
        sums[0] += tally;
        add(at, 0, tally);
    }
    for (stack, tally) in view.stacks() {
        let places: BTreeSet<Position> = catalog.positions(stack).filter(is_wanted).collect();
        if !places.is_empty() {
            sums[1] += tally;
        }
        places.into_iter().for_each(|at| add(at, 1, tally));
    }

    let end = profile.runs().map(|run| run.end).max();
    let mut sources = Sources::new(&server.path_maps, end.unwrap_or(0));
    let files = files.into_iter().map(|(file, lines)| {
        let source = sources.get(file);
        let shown = source.around(lines.keys().copied(), CONTEXT).into_iter();
let shown = shown.map(|(line, text)| { let [own, total] = lines.get(&line).copied().unwrap_or_default(); json!({"line": line, "text": text.as_deref().map(sanitize), "self": own, "total": total}) });
        json!({"file": file, "caveat": source.caveat, "lines": shown.collect::<Vec<_>>()})
    });
    Ok(Json(json!({
        "self": sums[0],
        "total": sums[1],
        "files": files.collect::<Vec<_>>(),
        "listings": listings(&view, is_wanted)?,
    })))
}

/// The machine code in which the function's own samples fell, the hottest first.
fn listings(view: &Summarized, is_wanted: impl Fn(&Position) -> bool) -> Reply<Value> {
    let (catalog, mut leaves) = (view.catalog, view.instructions()?);
    leaves.retain(|(frame, _)| is_wanted(&frame.positions[0]));
    let owners =
        ranked((leaves.iter()).filter_map(|(frame, tally)| {
            Some(((frame.code?, frame.outermost().function), *tally))
        }));
    let list = |&((code, owner), _): &((CodeId, FunctionId), Tally)| {
        let mut tallies = BTreeMap::<_, Tally>::new();
        for (frame, tally) in leaves.iter().filter(|(frame, _)| frame.code == Some(code)) {
            *tallies.entry(frame.address).or_default() += *tally;
        }
        let (entry, name) = (&catalog.code[code], catalog.name_of(owner));
        let instructions =
            disassemble(entry, name)
                .into_iter()
                .map(|Instruction { address, text, .. }| {
                    json!({
                        "address": format!("{address:#x}"),
                        "text": sanitize(&text),
                        "line": entry.symbol_at(address).and_then(|symbol| symbol.line),
                        "self": tallies.get(&Some(address)).copied().unwrap_or_default(),
                    })
                });
        json!({"function": name, "instructions": instructions.collect::<Vec<_>>()})
    };
    Ok(json!({
        "shown": owners.iter().take(MOST_LISTINGS).map(list).collect::<Vec<_>>(),
        "total": owners.len(),
    }))
}
