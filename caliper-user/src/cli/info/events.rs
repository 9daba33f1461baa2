//! The events that can be named here, and which of them the kernel accepts.

use std::io::ErrorKind;

use anyhow::Result;
use caliper_plan::Machine;
use caliper_plan::event::{Definition, Encoding, EventCatalog, tracepoints};
use caliper_sys::events::Trial;

use super::row::{Row, fold, row};

/// With no word, only the generic events: the others run to hundreds.
pub fn rows(machine: &Machine, word: Option<&str>) -> Result<Vec<Row>> {
    let catalog = EventCatalog::host();
    let Some(word) = word else {
        let events = catalog.generic_events();
        return Ok(events
            .iter()
            .map(|event| describe(machine, event))
            .collect());
    };
    let named = match catalog.find(word) {
        Ok(event) => Some(event.definition),
        // It can only have been meant as one event, so the reason is the answer.
        Err(error) if word.matches('/').count() == 2 && !word.ends_with(".toml") => {
            return Err(error);
        }
        Err(_) => None,
    };
    let mut rows: Vec<Row> = named.iter().map(|event| in_full(machine, event)).collect();
    let wanted = fold(word);
    for event in catalog.list() {
        if named.as_ref().is_some_and(|named| named.name == event.name) {
            continue;
        }
        // Each trial takes a few system calls, so only the rows that may be shown get one.
        let mut texts = event.names().chain([event.meaning.as_str()]);
        let is_wanted = wanted == "events" || texts.any(|text| fold(text).contains(&wanted));
        let described = is_wanted.then(|| describe(machine, &event));
        rows.push(described.unwrap_or_else(|| row(&event.name, "")));
    }
    Ok(rows)
}

/// With no word, only their number. Opening one changes the kernel's code, so none is tried.
pub fn tracepoints(word: Option<&str>) -> Vec<Row> {
    let names = match tracepoints::names() {
        Ok(names) => names,
        Err(error) => return vec![row("none", format!("{error:#}"))],
    };
    let Some(word) = word else {
        let text = "such as sched:sched_switch; `caliper info tracepoints` lists them";
        return vec![row(format!("{} of them", names.len()), text)];
    };
    // The events have the one that is named in full.
    let others = names.into_iter().filter(|name| name != word);
    others.map(|name| row(name, "")).collect()
}

fn describe(machine: &Machine, event: &Definition) -> Row {
    let aliases = match event.aliases {
        [] => String::new(),
        aliases => format!(" (also {})", aliases.join(", ")),
    };
    let attempt = |trial| machine.try_all(&event.encodings, trial);
    let (prominent, remark) = match attempt(Trial::SAMPLING) {
        Ok(()) => (true, ""),
        _ if attempt(Trial::COUNTING).is_ok() => (true, " [counts only]"),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            (!event.needs_pmu, " [no right to check]")
        }
        Err(_) => (false, " [not on this host]"),
    };
    Row {
        prominent,
        ..row(&event.name, format!("{}{aliases}{remark}", event.meaning))
    }
}

fn in_full(machine: &Machine, event: &Definition) -> Row {
    let encodings = event.encodings.iter().map(|&encoding| {
        let precision = (event.needs_pmu).then(|| machine.precision(encoding, Trial::SAMPLING));
        spell(encoding, precision.unwrap_or(0))
    });
    Row {
        details: encodings.chain(event.caveats.clone()).collect(),
        is_named: true,
        ..describe(machine, event)
    }
}

fn spell(encoding: Encoding, precision: u8) -> String {
    let mut text = format!("type {}, config {:#x}", encoding.kind, encoding.config[0]);
    for word in (1..=2).filter(|&word| encoding.config[word] != 0) {
        text += &format!(", config{word} {:#x}", encoding.config[word]);
    }
    if precision > 0 {
        text += &format!(", precision up to {precision}");
    }
    if encoding.cpus.is_some() {
        let cpus = (0..nix::sched::CpuSet::count() as u32).filter(|&cpu| encoding.serves(cpu));
        let cpus: Vec<u32> = cpus.collect();
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        text += &format!(", on CPUs {}", runs.collect::<Vec<_>>().join(","));
    }
    text
}
