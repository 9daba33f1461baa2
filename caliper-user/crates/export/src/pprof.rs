//! pprof: a gzipped `perftools.profiles.Profile` message.

use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_model::{ALLOCATED, EventKind, LIVE, Origin, Unit};
use caliper_pprof::{Function, Label, Line, Location, Mapping, Pprof, Sample, ValueType};
use caliper_profile::catalog::Module;
use caliper_profile::ids::{EventId, FrameId, Intern, Interner};
use caliper_profile::totals::{Context, Total};
use caliper_profile::{Catalog, Profile};
use caliper_report::{header, quality};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

/// pprof prints text as it finds it, so all of it is sanitized.
struct Strings(Interner<String>);

impl Strings {
    fn index(&mut self, text: &str) -> u32 {
        self.0.intern(sanitize(text).into_owned())
    }
}

/// Each of the `events` gets a value of its own. There must be one at least.
pub fn write(out: &mut dyn Write, profile: &Profile, events: &[EventId]) -> Result<()> {
    let catalog = &profile.catalog;
    let mut out = GzEncoder::new(out, Compression::fast());
    let mut strings = Strings(Interner::default());
    strings.index("");
    let labels = (profile.contexts).map(|context| labels(catalog, context, &mut strings));
    let mut frames = Interner::default();
    // Messages that follow each other are read as one, so the samples need not be held.
    for totals in profile.totals.chunks(4096) {
        let event = |total: &Total| profile.contexts[total.context].event;
        let totals = totals.iter().filter(|total| events.contains(&event(total)));
        let samples = totals.map(|total| {
            let stack = &catalog.stacks[total.stack];
            let status = Label {
                key: strings.index("stack_status"),
                text: strings.index(stack.status.name()),
                number: 0,
            };
            let locations = stack
                .frames
                .iter()
                .map(|&frame| u64::from(frames.intern(frame)) + 1);
            let weight = |&of: &EventId| total.tally.weight * u64::from(of == event(total));
            Sample {
                locations: locations.collect(),
                values: [total.tally.samples]
                    .into_iter()
                    .chain(events.iter().map(weight))
                    .collect(),
                labels: [&labels[total.context][..], &[status]].concat(),
            }
        });
        let part = Pprof {
            samples: samples.collect(),
            ..Pprof::default()
        };
        out.write_all(&part.encode_to_vec())?;
    }
    let mut rest = describe(profile, events, &mut strings);
    add_code(&mut rest, catalog, frames, &mut strings);
    rest.strings = strings.0.into_iter().map(String::into_bytes).collect();
    out.write_all(&rest.encode_to_vec())?;
    Ok(out.try_finish()?)
}

fn labels(catalog: &Catalog, context: &Context, strings: &mut Strings) -> Vec<Label> {
    let thread = &catalog.threads[context.thread];
    let process = &catalog.processes[thread.process];
    let run = &catalog.runs[process.run].run;
    let cgroup = context.cgroup.map(|id| &catalog.cgroups[id]);
    let datum = context.data.map(|id| &catalog.data[id]);
    let own = [
        ("host", Some(&run.host)),
        ("process", Some(&process.image.name)),
        ("thread", Some(&thread.name)),
        ("cgroup", cgroup.map(|of| &of.path)),
        ("container", cgroup.and_then(|of| of.container.as_ref())),
        ("pod", cgroup.and_then(|of| of.pod.as_ref())),
        ("namespace", cgroup.and_then(|of| of.namespace.as_ref())),
        ("data", datum.map(|datum| &datum.name)),
    ];
    let has_state = catalog.events[context.event].kind != EventKind::Perf;
    let fixed = [
        ("state", has_state.then(|| context.state.name())),
        ("reason", context.wait.map(|wait| wait.reason.name())),
        ("data_kind", datum.map(|datum| datum.kind.name())),
    ];
    let given = (run.labels.iter()).map(|(key, text)| (key.as_str(), Some(text)));
    let texts = (own.into_iter().chain(given)).map(|(key, text)| (key, text.map(String::as_str)));
    let texts = (texts.chain(fixed))
        .filter_map(|(key, text)| Some((key, text.filter(|text| !text.is_empty())?, 0)));
    let numbers = [("pid", "", process.image.pid), ("tid", "", thread.tid)];
    let label = |(key, text, number): (&str, &str, u32)| Label {
        key: strings.index(key),
        text: strings.index(text),
        number,
    };
    texts.chain(numbers).map(label).collect()
}

fn describe(profile: &Profile, events: &[EventId], strings: &mut Strings) -> Pprof {
    let mut value = |name: &str, unit: &str| ValueType {
        name: strings.index(name),
        unit: strings.index(unit),
    };
    // Tools know profiles by the names that Go gives them.
    let sampled = events.iter().map(|&event| &profile.catalog.events[event]);
    let weights = Vec::from_iter(
        sampled.map(|event| match (event.name.as_str(), event.unit) {
            ("cpu-clock" | "task-clock", Unit::Ns) => value("cpu", "nanoseconds"),
            (ALLOCATED, Unit::Bytes) => value("alloc_space", "bytes"),
            (LIVE, Unit::Bytes) => value("inuse_space", "bytes"),
            (name, Unit::Bytes) => value(name, "bytes"),
            (name, Unit::Ns) => value(name, "nanoseconds"),
            (name, Unit::Events) => value(name, "count"),
        }),
    );
    let noun = quality::noun(&profile.catalog.events[events[0]]);
    let rows = value(&format!("{noun}s"), "count");
    let covered = profile
        .runs()
        .map(|run| profile.selection.time.covered(run));
    let targets = profile.runs().take(10).map(header::target);
    let comments = targets.chain(profile.selection.typed.clone());
    Pprof {
        sample_types: [&[rows], &weights[..]].concat(),
        period_type: Some(weights[0]),
        period: profile.period(events[0]),
        time_ns: (covered.clone().map(|time| time.start).min().unwrap_or(0)).saturating_mul(1000),
        duration_ns: covered
            .map(|time| (time.end - time.start).saturating_mul(1000))
            .fold(0, i64::saturating_add),
        comments: comments.map(|text| strings.index(&text)).collect(),
        ..Pprof::default()
    }
}

/// Addresses are those of the module's own file, so each mapping starts at 0.
fn add_code(
    pprof: &mut Pprof,
    catalog: &Catalog,
    frames: Interner<FrameId>,
    strings: &mut Strings,
) {
    let (mut modules, mut functions) = (Interner::default(), Interner::default());
    let mut limits = Vec::new();
    for (id, frame) in (1..).zip(frames) {
        let frame = &catalog.frames[frame];
        let (mapping, address) = (modules.intern(frame.module), frame.address.unwrap_or(0));
        limits.resize(modules.len(), 0);
        limits[mapping as usize] = address.saturating_add(1).max(limits[mapping as usize]);
        let lines = frame.positions.iter().map(|at| Line {
            function: u64::from(functions.intern((at.function, at.file))) + 1,
            line: at.line.unwrap_or(0),
        });
        pprof.locations.push(Location {
            id,
            mapping: u64::from(mapping) + 1,
            address,
            lines: lines.collect(),
        });
    }
    for (id, (function, file)) in (1..).zip(functions) {
        pprof.functions.push(Function {
            id,
            name: strings.index(catalog.name_of(function)),
            // pprof would take the name for a mangled one, and cut it short.
            system_name: 0,
            file: strings.index(file.map_or("", |file| &catalog.files[file])),
        });
    }
    let mut modules: Vec<_> = (1..).zip(modules).collect();
    // pprof names the profile after its first mapping.
    let mut images = catalog.processes.values().map(|process| &process.image);
    let root = images.find(|image| image.origin == Origin::Root);
    let program = root.and_then(|image| image.path.as_ref());
    modules.sort_by_key(|&(_, module)| {
        let Module { path, name, .. } = &catalog.modules[module];
        (
            path.is_none(),
            path.as_ref() != program,
            name.contains(".so"),
        )
    });
    for (id, module) in modules {
        let module = &catalog.modules[module];
        // These flags keep pprof from opening the file to name the addresses again.
        pprof.mappings.push(Mapping {
            id,
            start: 0,
            offset: 0,
            limit: limits[id as usize - 1],
            file: strings.index(module.path.as_ref().unwrap_or(&module.name)),
            build_id: strings.index(module.build_id.as_deref().unwrap_or_default()),
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inlined_calls: true,
        });
    }
}
