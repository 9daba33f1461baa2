//! `caliper info`: the measurements, the events, and what this host and user can do.

mod events;
pub mod measurements;
mod row;

use std::path::Path;

use anyhow::Result;
use caliper_base::error::{Problem, usage};
use caliper_base::suggest;
use caliper_base::text::sanitize;
use caliper_plan::collector::Choice;
use caliper_plan::event::EventCatalog;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::{Collector, Machine, requirements};
use caliper_sys::capabilities::{Capabilities, Capability};
use caliper_sys::cgroup::Hierarchy;
use caliper_sys::events::Trial;
use caliper_sys::host;
use clap::Args;
use itertools::Itertools;

use self::row::{Row, fold, row};
use super::console;

#[derive(Args, Clone, Debug)]
#[command(after_help = "\
Examples:
  caliper info                   measurements, usable events, and whether you can measure here
  caliper info events            every event that Caliper knows, the CPU model's included
  caliper info tracepoints       every tracepoint of the kernel
  caliper info fprof             what one measurement samples on this host
  caliper info tlb               all that mentions a word
  caliper info cpu/event=0x3c/   one event's encoding, and whether it works here")]
pub struct InfoArgs {
    /// measurements, events, tracepoints, host, rights, cgroups, or any word to look for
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

impl InfoArgs {
    pub fn run(self) -> Result<()> {
        let machine = Machine::this();
        let word = self.word.as_deref();
        let section = |topic, title, rows| Section { topic, title, rows };
        let events =
            "Events (-s PERIOD,,EVENT or -m EVENT; :u or :k for user or kernel code alone)";
        let mut sections = vec![
            section(
                "measurements",
                "Measurements",
                measurements(&machine, word)?,
            ),
            section("events", events, events::rows(&machine, word)?),
            section(
                "tracepoints",
                "Tracepoints (-s 1,,SYSTEM:EVENT or -m SYSTEM:EVENT)",
                events::tracepoints(word),
            ),
            section("host", "Host", host_facts(&machine)),
            section("cgroups", "Cgroups", cgroups()),
            section("rights", "Requirements and rights", rights()),
        ];
        match word {
            None => (sections.iter_mut()).for_each(|part| part.rows.retain(|row| row.prominent)),
            Some(word) => narrow(&mut sections, word)?,
        }
        sections.retain(|section| !section.rows.is_empty());
        console::print_output(sections.iter().map(render).join("\n").as_bytes())
    }
}

fn narrow(sections: &mut Vec<Section>, word: &str) -> Result<()> {
    let stem = word.strip_suffix(".toml");
    let wanted = fold(
        stem.and_then(|stem| stem.rsplit('/').next())
            .unwrap_or(word),
    );
    if sections.iter().any(|section| section.topic == wanted) {
        sections.retain(|section| section.topic == wanted);
        return Ok(());
    }
    let rows = sections.iter().flat_map(|section| &section.rows);
    let topics = sections.iter().map(|section| section.topic.to_owned());
    let known = topics.chain(rows.map(|row| row.name.clone())).collect_vec();
    for section in sections.iter_mut() {
        section.rows.retain(|row| {
            row.is_named || fold(&row.name).contains(&wanted) || fold(&row.text).contains(&wanted)
        });
    }
    if sections.iter().all(|section| section.rows.is_empty()) {
        let advice = "the topics are measurements, events, tracepoints, host, cgroups and rights";
        return Err(usage(
            format!("nothing is known about `{word}`"),
            suggest::hint(word, known, advice),
        ));
    }
    Ok(())
}

fn render(section: &Section) -> String {
    let widths = section.rows.iter().map(|row| row.name.chars().count());
    let width = (widths.filter(|width| *width <= WIDEST_COLUMN).max()).unwrap_or(0);
    let mut text = format!("{}\n", section.title);
    for row in &section.rows {
        let (name, first) = (sanitize(&row.name), sanitize(&row.text));
        text += format!("  {name:width$}  {first}").trim_end();
        text.push('\n');
        for detail in &row.details {
            text += &format!("  {:width$}  {}\n", "", sanitize(detail));
        }
    }
    text
}

fn measurements(machine: &Machine, word: Option<&str>) -> Result<Vec<Row>> {
    let describe = |measurement: Measurement| {
        let mut text = measurement.description.clone();
        text.extend((measurement.name == measurement::DEFAULT).then_some(" (the default)"));
        Row {
            details: measurements::details(machine, &measurement),
            ..row(&measurement.name, text)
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
    let types = (EventCatalog::host()
        .core_types()
        .iter()
        .map(|pmu| &pmu.name))
    .join(", ");
    let frequency = match host::nominal_hz() {
        None if machine.nominal_hz.is_some() => "measured frequency",
        _ => "nominal frequency",
    };
    let gigahertz = machine.nominal_hz.map(|hz| format!("{:.2} GHz", hz / 1e9));
    let kernel = format!("Linux {} on {}", uname.release, uname.arch);
    let mut rows = vec![
        row("name", uname.host),
        row("kernel", kernel),
        row("online CPUs", online.trim()),
        row(frequency, gigahertz.as_deref().unwrap_or("unknown")),
        row("hardware counters", counters),
    ];
    rows.extend((!types.is_empty()).then(|| row("core types", types)));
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
    let mut rows = Vec::new();
    for hierarchy in Hierarchy::all() {
        let (mut text, prominent) = (
            hierarchy.mount_point().display().to_string(),
            rows.is_empty(),
        );
        text.extend(prominent.then_some(", which names the samples unless a filter picks another"));
        rows.push(Row {
            prominent,
            ..row(hierarchy.name(), text)
        });
    }
    if rows.is_empty() {
        rows.push(row("none", "no cgroup file system is mounted"));
    }
    rows
}

fn rights() -> Vec<Row> {
    let describe = |(subject, check): requirements::Check| match check() {
        Ok(()) => row(subject, "ok"),
        Err(error) => Row {
            details: Vec::from_iter((error.downcast_ref::<Problem>()).map(|why| why.hint.clone())),
            ..row(subject, error.to_string())
        },
    };
    let checks = itertools::chain(requirements::BASIC, requirements::EBPF);
    let mut rows: Vec<Row> = checks.map(describe).collect();
    if let Ok(choice) = Choice::make(Collector::Auto, false) {
        rows.push(row("collector", choice.describe()));
    }
    let held = Capabilities::current();
    for (capability, gain) in requirements::HELPFUL {
        let has = held.has(capability);
        let state = if has { "held" } else { "not held" };
        let text = format!("{state}; optional, for {gain}");
        rows.push(Row {
            prominent: !has,
            ..row(capability.name(), text)
        });
    }
    let helpful = requirements::HELPFUL.map(|(capability, _)| capability);
    if !helpful.iter().all(|capability| held.has(*capability)) {
        let all = itertools::chain([Capability::Bpf, Capability::Perfmon], helpful);
        rows.push(row("to grant them all", requirements::setcap_command(all)));
    }
    rows
}
