//! `caliper info`: the measurements, the events, and what this host and user can do.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::console;
use crate::error::{Problem, usage};
use crate::plan::event::Definition;
use crate::plan::measurement::{self, Measurement};
use crate::plan::quantity::format_ns;
use crate::plan::source::Machine;
use crate::plan::{Source, requirements};
use crate::suggest;
use crate::sys::capabilities::{Capabilities, Capability};
use crate::sys::cgroup::Hierarchy;
use crate::sys::host;
use crate::text::inert;

#[derive(Args, Clone, Debug)]
#[command(after_help = "\
Examples:
  caliper info           measurements, usable events, and whether you can measure here
  caliper info events    every event that Caliper knows
  caliper info fprof     what one measurement samples on this host
  caliper info tlb       all that mentions a word")]
pub struct InfoArgs {
    /// measurements, events, host, rights, cgroups, or any word to look for
    word: Option<String>,
}

struct Section {
    /// The word that asks for it.
    topic: &'static str,
    title: &'static str,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    text: String,
    /// Further lines.
    details: Vec<String>,
    /// Whether plain `caliper info` shows it.
    prominent: bool,
}

fn row(name: impl Into<String>, text: impl Into<String>) -> Row {
    Row {
        name: name.into(),
        text: text.into(),
        details: Vec::new(),
        prominent: true,
    }
}

impl InfoArgs {
    pub fn run(self) -> Result<()> {
        let machine = Machine::this();
        let mut sections = vec![
            Section {
                topic: "measurements",
                title: "Measurements",
                rows: measurements(&machine, self.word.as_deref())?,
            },
            Section {
                topic: "events",
                title: "Events (-s PERIOD,,EVENT; :u or :k for user or kernel code alone)",
                rows: events(),
            },
            Section {
                topic: "host",
                title: "Host",
                rows: host_facts(&machine),
            },
            Section {
                topic: "cgroups",
                title: "Cgroups",
                rows: cgroups(),
            },
            Section {
                topic: "rights",
                title: "Requirements and rights",
                rows: rights(),
            },
        ];
        match &self.word {
            None => sections
                .iter_mut()
                .for_each(|section| section.rows.retain(|row| row.prominent)),
            Some(word) => narrow(&mut sections, word)?,
        }
        let texts: Vec<String> = sections
            .iter()
            .filter(|section| !section.rows.is_empty())
            .map(render)
            .collect();
        console::print_output(texts.join("\n").as_bytes())
    }
}

fn narrow(sections: &mut Vec<Section>, word: &str) -> Result<()> {
    let fold = |text: &str| text.to_lowercase().replace('_', "-");
    let wanted = fold(
        word.strip_suffix(".toml")
            .map_or(word, |stem| stem.rsplit('/').next().unwrap_or(stem)),
    );
    if sections.iter().any(|section| section.topic == wanted) {
        sections.retain(|section| section.topic == wanted);
        return Ok(());
    }
    let rows = sections.iter().flat_map(|section| &section.rows);
    let known: Vec<String> = sections
        .iter()
        .map(|it| it.topic.to_owned())
        .chain(rows.map(|row| row.name.clone()))
        .collect();
    for section in sections.iter_mut() {
        section
            .rows
            .retain(|row| fold(&row.name).contains(&wanted) || fold(&row.text).contains(&wanted));
    }
    if sections.iter().all(|section| section.rows.is_empty()) {
        let advice = "the topics are measurements, events, host, cgroups and rights";
        return Err(usage(
            format!("nothing is known about `{word}`"),
            suggest::hint(word, known, advice),
        ));
    }
    Ok(())
}

fn render(section: &Section) -> String {
    let width = section
        .rows
        .iter()
        .map(|row| row.name.chars().count())
        .max()
        .unwrap_or(0);
    let mut text = format!("{}\n", section.title);
    for row in &section.rows {
        text += &format!("  {:width$}  {}\n", inert(&row.name), inert(&row.text));
        for detail in &row.details {
            text += &format!("  {:width$}  {}\n", "", inert(detail));
        }
    }
    text
}

fn measurements(machine: &Machine, word: Option<&str>) -> Result<Vec<Row>> {
    let describe = |measurement: Measurement| {
        let default = if measurement.name == measurement::DEFAULT {
            " (the default)"
        } else {
            ""
        };
        let sampling = |system_wide| {
            machine
                .source(&measurement, &[], system_wide)
                .map(|(source, _)| describe_source(&source))
        };
        let details = match (sampling(false), sampling(true)) {
            (Ok(program), Ok(host)) => format!("samples {program}; with -w, {host}"),
            (Err(error), _) | (_, Err(error)) => format!("{error:#}"),
        };
        Row {
            details: vec![details],
            ..row(
                &measurement.name,
                format!("{}{default}", measurement.description),
            )
        }
    };
    let mut rows = Vec::new();
    for name in Measurement::names() {
        match Measurement::find(Path::new(&name)) {
            Ok(found) => rows.extend(found.map(describe)),
            Err(error) => rows.push(row(name, format!("unusable: {error:#}"))),
        }
    }
    if let Some(file) = word.filter(|word| word.ends_with(".toml")) {
        rows.extend(Measurement::find(Path::new(file))?.map(describe));
    }
    Ok(rows)
}

fn describe_source(source: &Source) -> String {
    let period = match source.event.unit {
        crate::database::records::Unit::Ns => format_ns(source.period as f64),
        crate::database::records::Unit::Events => source.period.to_string(),
    };
    let variation = (100.0 * source.variation as f64 / source.period as f64).round();
    format!("{} every {period} ±{variation}%", source.event.name)
}

fn events() -> Vec<Row> {
    let describe = |event: Definition| {
        let aliases = match event.aliases {
            [] => String::new(),
            aliases => format!(" (also {})", aliases.join(", ")),
        };
        let (prominent, verdict) = match event.probe().map_err(|error| error.kind()) {
            Ok(_) => (true, ""),
            Err(std::io::ErrorKind::PermissionDenied) => {
                (!event.needs_pmu(), " [no right to check]")
            }
            Err(_) => (false, " [not on this host]"),
        };
        Row {
            prominent,
            ..row(&event.name, format!("{}{aliases}{verdict}", event.meaning))
        }
    };
    Definition::all().into_iter().map(describe).collect()
}

fn host_facts(machine: &Machine) -> Vec<Row> {
    let uname = host::uname();
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let counters = match Definition::find("cycles").map(|cycles| cycles.probe()) {
        Ok(Ok(_)) => "yes",
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            "no right to check"
        }
        _ => "none (no PMU), so the CPU clock stands in for cycles",
    };
    vec![
        row("name", uname.host),
        row(
            "kernel",
            format!("Linux {} on {}", uname.release, uname.arch),
        ),
        row("online CPUs", online.trim()),
        row(
            "nominal frequency",
            machine
                .nominal_hz
                .map_or("unknown".to_owned(), |hz| format!("{:.2} GHz", hz / 1e9)),
        ),
        row("hardware counters", counters),
    ]
}

fn cgroups() -> Vec<Row> {
    let describe = |(index, hierarchy): (usize, Hierarchy)| {
        let role = if index == 0 {
            ", which names the samples unless a filter picks another"
        } else {
            ""
        };
        Row {
            prominent: index == 0,
            ..row(
                hierarchy.name(),
                format!("{}{role}", hierarchy.mount_point().display()),
            )
        }
    };
    let rows: Vec<Row> = Hierarchy::all()
        .into_iter()
        .enumerate()
        .map(describe)
        .collect();
    if rows.is_empty() {
        vec![row("none", "no cgroup file system is mounted")]
    } else {
        rows
    }
}

fn rights() -> Vec<Row> {
    let judge = |(subject, check): requirements::Check| match check() {
        Ok(()) => row(subject, "ok"),
        Err(error) => {
            let hint = error
                .downcast_ref::<Problem>()
                .map(|problem| problem.hint.clone());
            Row {
                details: hint.into_iter().collect(),
                ..row(subject, error.to_string())
            }
        }
    };
    let mut rows: Vec<Row> = requirements::CHECKS.into_iter().map(judge).collect();
    let held = Capabilities::current();
    for (capability, gain) in requirements::HELPFUL {
        let has = held.has(capability);
        let verdict = if has { "held" } else { "not held" };
        rows.push(Row {
            prominent: !has,
            ..row(
                capability.name(),
                format!("{verdict}; optional, for {gain}"),
            )
        });
    }
    let helpful = requirements::HELPFUL.map(|(capability, _)| capability);
    if !helpful.iter().all(|capability| held.has(*capability)) {
        let all = [Capability::Bpf, Capability::Perfmon]
            .into_iter()
            .chain(helpful);
        rows.push(row("to grant them all", requirements::setcap_command(all)));
    }
    rows
}
