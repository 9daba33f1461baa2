//! `caliper info`: the measurements, the events, and what this host and user can do.

mod events;
pub mod measurements;

use std::path::Path;

use anyhow::Result;
use caliper_base::error::{Problem, usage};
use caliper_base::suggest;
use caliper_base::text::sanitize;
use caliper_plan::event::EventCatalog;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::{Machine, requirements};
use caliper_sys::capabilities::{Capabilities, Capability};
use caliper_sys::cgroup::Hierarchy;
use caliper_sys::events::Trial;
use caliper_sys::host;
use clap::Args;

use super::console;

#[derive(Args, Clone, Debug)]
#[command(after_help = "\
Examples:
  caliper info                   measurements, usable events, and whether you can measure here
  caliper info events            every event that Caliper knows, the CPU model's included
  caliper info fprof             what one measurement samples on this host
  caliper info tlb               all that mentions a word
  caliper info cpu/event=0x3c/   one event's encoding, and whether it works here")]
pub struct InfoArgs {
    /// measurements, events, host, rights, cgroups, or any word to look for
    word: Option<String>,
}

/// A longer name pushes its own text aside, and leaves the other rows alone.
const WIDEST_COLUMN: usize = 44;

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
    /// Whether it is what the word names, though in another spelling.
    is_named: bool,
}

fn row(name: impl Into<String>, text: impl Into<String>) -> Row {
    Row {
        name: name.into(),
        text: text.into(),
        details: Vec::new(),
        prominent: true,
        is_named: false,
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
                title: "Events (-s PERIOD,,EVENT or -m EVENT; :u or :k for user or kernel code alone)",
                rows: events::rows(&machine, self.word.as_deref())?,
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
        section.rows.retain(|row| {
            row.is_named || fold(&row.name).contains(&wanted) || fold(&row.text).contains(&wanted)
        });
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

/// Searches take `_` for `-`, and the `.` of the vendors' manuals for libpfm4's `:`.
fn fold(text: &str) -> String {
    text.to_lowercase().replace('_', "-").replace('.', ":")
}

fn render(section: &Section) -> String {
    let width = section
        .rows
        .iter()
        .map(|row| row.name.chars().count())
        .filter(|width| *width <= WIDEST_COLUMN)
        .max()
        .unwrap_or(0);
    let mut text = format!("{}\n", section.title);
    for row in &section.rows {
        text += &format!(
            "  {:width$}  {}\n",
            sanitize(&row.name),
            sanitize(&row.text)
        );
        for detail in &row.details {
            text += &format!("  {:width$}  {}\n", "", sanitize(detail));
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
        Row {
            details: measurements::details(machine, &measurement),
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

fn host_facts(machine: &Machine) -> Vec<Row> {
    let uname = host::uname();
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let counters = match machine.try_cycles(Trial::SAMPLING) {
        Ok(()) => "yes",
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => "no right to check",
        _ if machine.try_cycles(Trial::COUNTING).is_ok() => {
            "they count, but cannot sample, so the CPU clock stands in for cycles"
        }
        _ => "none (no PMU), so the CPU clock stands in for cycles",
    };
    let types: Vec<&str> = EventCatalog::host()
        .core_types()
        .iter()
        .map(|pmu| &*pmu.name)
        .collect();
    let mut rows = vec![
        row("name", uname.host),
        row(
            "kernel",
            format!("Linux {} on {}", uname.release, uname.arch),
        ),
        row("online CPUs", online.trim()),
        row(
            match host::nominal_hz() {
                None if machine.nominal_hz.is_some() => "measured frequency",
                _ => "nominal frequency",
            },
            machine
                .nominal_hz
                .map_or("unknown".to_owned(), |hz| format!("{:.2} GHz", hz / 1e9)),
        ),
        row("hardware counters", counters),
    ];
    rows.extend((!types.is_empty()).then(|| row("core types", types.join(", "))));
    let models = match EventCatalog::host().models() {
        None => "none: install libpfm4 to get them".to_owned(),
        Some(models) if models.is_empty() => "none: libpfm4 does not know this CPU".to_owned(),
        Some(models) => format!(
            "libpfm4's for {}; `caliper info WORD` searches them",
            models.join(", ")
        ),
    };
    rows.push(row("model events", models));
    rows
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
