//! From an event's name to its encodings.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use nix::sched::CpuSet;
use perf_event_open_sys::bindings::{PERF_PMU_TYPE_SHIFT, PERF_TYPE_RAW};

use super::terms::{Terms, raw_code};
use super::{Definition, Encoding, EventName, WAITS, WALL_CLOCK, generic, same_name};
use crate::error::{failure, usage};
use crate::suggest;
use crate::sys::pfm::Library;
use crate::sys::pmu::{self, Pmu};

const LONGEST_NAME: usize = 256;
/// PMUs whose `config` is an address, a pointer or the settings of a trace.
const NOT_COUNTERS: [&str; 7] = [
    "breakpoint",
    "cs_etm",
    "intel_bts",
    "intel_pt",
    "kprobe",
    "tracepoint",
    "uprobe",
];

/// The events that can be named on one machine.
pub struct Catalog {
    pmus: Vec<Pmu>,
    pub(super) library: fn() -> Option<&'static Library>,
}

impl Catalog {
    pub fn host() -> &'static Self {
        static HOST: LazyLock<Catalog> = LazyLock::new(|| Catalog {
            library: Library::get,
            ..Catalog::of_sysfs(Path::new(pmu::DEVICES))
        });
        &HOST
    }

    /// That of a machine without libpfm4, whose PMUs are described in `devices`.
    pub fn of_sysfs(devices: &Path) -> Self {
        Self {
            pmus: Pmu::all_in(devices),
            library: || None,
        }
    }

    pub fn find(&self, text: &str) -> Result<EventName> {
        if text.len() > LONGEST_NAME {
            return Err(usage(
                format!("an event's name is {} bytes long", text.len()),
                format!("the limit is {LONGEST_NAME}"),
            ));
        }
        let (definition, modifiers) = match text.split('/').collect::<Vec<_>>()[..] {
            [_] => self.find_bare(text)?,
            [pmu, terms, rest] => {
                let modifiers = rest.strip_prefix(':').unwrap_or(rest);
                (self.find_in_pmu(pmu, terms)?, modifiers.to_owned())
            }
            _ => {
                return Err(usage(
                    format!("`{text}` does not have two slashes"),
                    "the form is PMU/TERM=VALUE,.../, as in cpu/event=0x3c,umask=0/",
                ));
            }
        };
        let (user, kernel) = match modifiers.to_ascii_lowercase().replace(':', "").as_str() {
            "u" => (true, false),
            "k" => (false, true),
            "" | "uk" | "ku" => (true, true),
            _ => return Err(unknown_modifier(&modifiers)),
        };
        Ok(EventName {
            definition,
            user,
            kernel,
        })
    }

    /// The generic events, then those that sysfs names, then the CPU model's.
    pub fn list(&self) -> Vec<Definition> {
        [
            self.generic_events(),
            self.sysfs_events(),
            self.model_events(),
        ]
        .concat()
    }

    pub fn generic_events(&self) -> Vec<Definition> {
        let on_cores = |event| self.on_core_types(event, &self.core_types());
        generic::all().into_iter().map(on_cores).collect()
    }

    pub fn generic(&self, name: &str) -> Option<Definition> {
        generic::find(name).map(|event| self.on_core_types(event, &self.core_types()))
    }

    /// Those that can be tied to a task, and need no further term.
    pub fn sysfs_events(&self) -> Vec<Definition> {
        let of_pmu = |pmu: &Pmu| {
            let defined = pmu.event_names().into_iter().filter_map(|event| {
                let definition = self.define(&pmu.name, &[pmu], &event).ok()?;
                Some(Definition {
                    meaning: pmu.event(&event)?,
                    ..definition
                })
            });
            defined.collect::<Vec<_>>()
        };
        self.pmus.iter().flat_map(of_pmu).collect()
    }

    /// The highest `precise_ip` that the drivers of the core PMUs know.
    pub fn max_precise(&self) -> u8 {
        let levels = self.cores().into_iter().map(Pmu::max_precise);
        levels.max().unwrap_or(0).min(3)
    }

    /// The PMU of each core type with a CPU online. Nothing unless the CPU is hybrid.
    pub fn core_types(&self) -> Vec<&Pmu> {
        if self.is_hybrid() {
            self.cores()
        } else {
            Vec::new()
        }
    }

    fn is_hybrid(&self) -> bool {
        self.pmus.iter().filter(|pmu| pmu.is_core()).count() > 1
    }

    fn cores(&self) -> Vec<&Pmu> {
        let is_online_core = |pmu: &&Pmu| pmu.is_core() && pmu.cpus != Some(CpuSet::new());
        self.pmus.iter().filter(is_online_core).collect()
    }

    /// The event, and its modifiers.
    fn find_bare(&self, text: &str) -> Result<(Definition, String)> {
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let has_it = |pmu: &&Pmu| pmu.event_names().iter().any(|it| same_name(it, name));
        let definition = if let Some(generic) = self.generic(name) {
            generic
        } else if let Some(code) = raw_code(name) {
            self.raw(code)
        } else if let Some(pmu) = self.pmus.iter().find(has_it) {
            self.find_named(pmu, name)?
        } else {
            return self.find_in_model(text)?.ok_or_else(|| self.unknown(name));
        };
        Ok((definition, modifiers.to_owned()))
    }

    fn raw(&self, code: u64) -> Definition {
        let for_core = |pmu| self.encoding(pmu, [code, 0, 0]);
        let encodings = match self.is_hybrid() {
            true => self.cores().into_iter().map(for_core).collect(),
            false => vec![Encoding::new(PERF_TYPE_RAW, code)],
        };
        Definition::of_cores(format!("r{code:x}"), "a raw code", encodings)
    }

    /// An event of `pmu`, typed without it.
    fn find_named(&self, pmu: &Pmu, name: &str) -> Result<Definition> {
        if !pmu.is_core() {
            return self.define(&pmu.name, &[pmu], name);
        }
        let lacks_it = |core: &&Pmu| !core.event_names().iter().any(|it| same_name(it, name));
        if let Some(lacking) = self.cores().into_iter().find(lacks_it) {
            return Err(failure(
                format!("the {} cores do not have the event {name}", lacking.name),
                format!("{}/{name}/ measures the cores that do", pmu.name),
            ));
        }
        Ok(Definition {
            name: name.to_ascii_lowercase(),
            ..self.define("cpu", &self.cores(), name)?
        })
    }

    fn find_in_pmu(&self, name: &str, terms: &str) -> Result<Definition> {
        if let Some(pmu) = self.pmus.iter().find(|pmu| same_name(&pmu.name, name)) {
            return self.define(&pmu.name, &[pmu], terms);
        }
        if same_name(name, "cpu") {
            return match self.cores().as_slice() {
                [] => Err(failure(
                    format!("there is no event cpu/{terms}/: {}", super::NO_PMU),
                    "`caliper info events` lists the events available here",
                )),
                cores => self.define("cpu", cores, terms),
            };
        }
        // Uncore PMUs come in numbered sets, which perf names without the number.
        let is_of_set = |pmu: &&Pmu| {
            let set = pmu.name.rsplit_once('_').map_or("", |(set, _)| set);
            same_name(set.strip_prefix("uncore_").unwrap_or(set), name) || same_name(set, name)
        };
        if self
            .pmus
            .iter()
            .filter(is_of_set)
            .any(|pmu| pmu.uncore && !name.is_empty())
        {
            return Err(uncore(&format!("{name}/{terms}/")));
        }
        let usable = |pmu: &&Pmu| !pmu.uncore && !NOT_COUNTERS.contains(&pmu.name.as_str());
        let names: Vec<&str> = self
            .pmus
            .iter()
            .filter(usable)
            .map(|it| &*it.name)
            .collect();
        let advice = format!("Caliper can use {}", names.join(", "));
        Err(usage(
            format!("this host has no PMU `{name}`"),
            suggest::hint(name, names, &advice),
        ))
    }

    /// `prefix/terms/`, on one PMU or on that of each core type.
    fn define(&self, prefix: &str, pmus: &[&Pmu], terms: &str) -> Result<Definition> {
        let name = format!("{prefix}/{}/", terms.to_ascii_lowercase().replace(' ', ""));
        let mut definition = Definition::of_cores(&name, "an event of sysfs", Vec::new());
        for pmu in pmus {
            if pmu.uncore {
                return Err(uncore(&name));
            } else if NOT_COUNTERS.contains(&pmu.name.as_str()) {
                return Err(usage(
                    format!(
                        "cannot use {name}: {} is for tracing, and has no counters",
                        pmu.name
                    ),
                    "`caliper info events` lists the events",
                ));
            }
            definition.needs_pmu = pmu.is_core();
            let generic = generic::find(terms.trim()).filter(|it| it.needs_pmu && pmu.is_core());
            if let Some(generic) = generic {
                let generic = self.on_core_types(generic, &[pmu]);
                definition.class = generic.class;
                definition.encodings.extend(generic.encodings);
                continue;
            }
            let terms = Terms::parse(pmu, terms)?;
            definition.encodings.push(self.encoding(pmu, terms.config));
            if let Some(own) = terms.name {
                definition.name = own_name(own)?;
            }
            let scaled =
                |scale| format!("one count of {name} stands for {scale}, and is not scaled");
            definition.caveats = terms.scale.map(scaled).into_iter().collect();
        }
        // `software/config=0/` is a clock, whatever it is called.
        let is_same = |it: &Definition| !it.needs_pmu && it.encodings == definition.encodings;
        if let Some(software) = generic::all().into_iter().find(is_same) {
            definition.class = software.class;
        }
        if definition.needs_pmu && pmus.len() < self.cores().len() {
            definition.caveats.push(one_core_type(&name, prefix));
        }
        Ok(definition)
    }

    pub(super) fn encoding(&self, pmu: &Pmu, config: [u64; 3]) -> Encoding {
        Encoding {
            kind: pmu.kind,
            config,
            precise: 0,
            cpus: pmu.cpus.filter(|_| self.is_hybrid()),
        }
    }

    /// A generic hardware event names its core type in the upper half of `config`.
    fn on_core_types(&self, mut event: Definition, types: &[&Pmu]) -> Definition {
        if event.needs_pmu && self.is_hybrid() {
            let plain = event.encodings[0];
            let for_type = |pmu: &&Pmu| {
                let config = u64::from(pmu.kind) << PERF_PMU_TYPE_SHIFT | plain.config[0];
                Encoding {
                    cpus: pmu.cpus,
                    ..Encoding::new(plain.kind, config)
                }
            };
            event.encodings = types.iter().map(for_type).collect();
        }
        event
    }

    fn unknown(&self, name: &str) -> anyhow::Error {
        let message = format!("unknown event `{name}`");
        if same_name(name, WALL_CLOCK) || same_name(name, WAITS) {
            let hint = "`caliper cstack` samples the wall clock and `caliper offcpu` records waits; neither takes an event";
            return usage(message, hint);
        }
        let advice = match (self.library)() {
            Some(_) => "`caliper info WORD` searches the events",
            None => {
                "`caliper info WORD` searches the events; installing libpfm4 adds the CPU model's own"
            }
        };
        let known = self.list();
        let names = known.iter().flat_map(Definition::names);
        let names = names.map(|name| name.split(':').next().unwrap_or(name));
        usage(message, suggest::hint(name, names, advice))
    }
}

/// Reports and tables know an event by its name alone, so it must not pass for another.
fn own_name(name: String) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_taken = generic::find(&name).is_some() || [WALL_CLOCK, WAITS].contains(&name.as_str());
    if name.is_empty() || !name.chars().all(is_plain) || is_taken {
        return Err(usage(
            format!("an event cannot be given the name `{name}`"),
            "use letters, digits, `.`, `_` and `-`, and not the name of a generic event",
        ));
    }
    Ok(name)
}

pub(super) fn one_core_type(event: &str, pmu: &str) -> String {
    format!("{event} covers only the {pmu} cores, and misses what runs on the others")
}

pub(super) fn uncore(event: &str) -> anyhow::Error {
    usage(
        format!(
            "cannot use {event}: it is counted for a whole socket or device (uncore), and cannot be tied to a process"
        ),
        "`perf stat -a` counts such events; `caliper info events` lists those that Caliper can use",
    )
}

pub(super) fn unknown_modifier(modifier: &str) -> anyhow::Error {
    usage(
        format!("unknown event modifier `:{modifier}`"),
        "`:u` keeps to user code and `:k` to the kernel; a measurement file asks for precision with `precise = true`",
    )
}
