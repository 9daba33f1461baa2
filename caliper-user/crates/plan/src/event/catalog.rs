//! From an event's name to its encodings.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_sys::pfm::Library;
use caliper_sys::pmu::{self, Pmu};
use nix::sched::CpuSet;
use perf_event_open_sys::bindings::{PERF_PMU_TYPE_SHIFT, PERF_TYPE_RAW};

use super::cpu::Family;
use super::terms::raw_code;
use super::{Definition, Encoding, EventName, WAITS, WALL_CLOCK, generic, same_name, tracepoints};

const LONGEST_NAME: usize = 256;

/// The events that can be named on one machine.
pub struct EventCatalog {
    pub(super) pmus: Vec<Pmu>,
    pub(super) family: Family,
    pub(super) library: fn() -> Option<&'static Library>,
    has_tracepoints: bool,
    /// Every name without its unit mask, once a misspelling has called for them.
    names: OnceLock<BTreeSet<String>>,
}

impl EventCatalog {
    pub fn host() -> &'static Self {
        static HOST: LazyLock<EventCatalog> = LazyLock::new(|| EventCatalog {
            library: Library::get,
            has_tracepoints: true,
            ..EventCatalog::of_sysfs(Path::new(pmu::DEVICES))
        });
        &HOST
    }

    /// That of a machine without libpfm4 or tracepoints, whose PMUs are described in `devices`.
    pub fn of_sysfs(devices: &Path) -> Self {
        let pmus = Pmu::all_in(devices);
        Self {
            family: Family::of(&Vec::from_iter(pmus.iter().filter(|pmu| pmu.is_core()))),
            pmus,
            library: || None,
            has_tracepoints: false,
            names: OnceLock::new(),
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
        generic::all().iter().cloned().map(on_cores).collect()
    }

    pub fn generic(&self, name: &str) -> Option<Definition> {
        generic::find(name).map(|event| self.on_core_types(event, &self.core_types()))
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

    pub(super) fn cores(&self) -> Vec<&Pmu> {
        let is_online_core = |pmu: &&Pmu| pmu.is_core() && pmu.cpus != Some(CpuSet::new());
        self.pmus.iter().filter(is_online_core).collect()
    }

    /// The event, and its modifiers.
    fn find_bare(&self, text: &str) -> Result<(Definition, String)> {
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let has_it = |pmu: &&Pmu| pmu.event_names().iter().any(|event| same_name(event, name));
        let definition = if let Some(generic) = self.generic(name) {
            generic
        } else if let Some(code) = raw_code(name) {
            self.raw(code)
        } else if let Some(pmu) = self.pmus.iter().find(has_it) {
            self.find_named(pmu, name)?
        } else {
            let typed = if text.contains("::") { text } else { name };
            let own = || Some((self.intel_event(text)?, String::new()));
            let found = match self.find_in_model(text)?.or_else(own) {
                None if self.has_tracepoints => tracepoints::find(text)?,
                found => found,
            };
            return found.ok_or_else(|| self.unknown(typed));
        };
        Ok((definition, modifiers.to_owned()))
    }

    fn raw(&self, code: u64) -> Definition {
        let for_core = |pmu| self.encoding(pmu, [code, 0, 0]);
        let encodings = if self.is_hybrid() {
            self.cores().into_iter().map(for_core).collect()
        } else {
            vec![Encoding::new(PERF_TYPE_RAW, code)]
        };
        Definition::of_cores(format!("r{code:x}"), "a raw code", encodings)
    }

    pub(super) fn encoding(&self, pmu: &Pmu, config: [u64; 3]) -> Encoding {
        Encoding {
            kind: pmu.kind,
            config,
            precise: 0,
            cpus: pmu.cpus.filter(|_| self.is_hybrid()),
        }
    }

    /// A generic hardware event names its core type in the upper half of `config`, but on Arm.
    pub(super) fn on_core_types(&self, mut event: Definition, types: &[&Pmu]) -> Definition {
        if event.needs_pmu && self.is_hybrid() {
            let plain = event.encodings[0];
            let for_type = |pmu: &&Pmu| {
                let config = u64::from(pmu.kind) << PERF_PMU_TYPE_SHIFT | plain.config[0];
                self.arm_encoding(pmu, &event.name).unwrap_or(Encoding {
                    cpus: pmu.cpus,
                    ..Encoding::new(plain.kind, config)
                })
            };
            event.encodings = types.iter().map(for_type).collect();
        }
        self.as_meant_here(event)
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
        let names = self.names.get_or_init(|| {
            let known = self.list();
            let names = known.iter().flat_map(Definition::names);
            names
                .filter_map(|name| Some(name.split(':').next()?.to_owned()))
                .collect()
        });
        usage(message, suggest::hint(name, names, advice))
    }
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
