//! Events, by the names that perf gives them.

use std::io;

use anyhow::Result;
use perf_event_open_sys::bindings::{
    PERF_PMU_TYPE_SHIFT, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE,
};

use crate::database::records::Unit;
use crate::error::usage;
use crate::suggest;
use crate::sys::events::{Scope, hybrid_pmus, try_open};

/// perf's type and config.
pub type Encoding = (u32, u64);

/// An event that this host can sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// perf's name for it, with `:u` or `:k`.
    pub name: String,
    pub unit: Unit,
    /// One, or on a hybrid CPU one for each core type.
    pub encodings: Vec<Encoding>,
    pub user: bool,
    pub kernel: bool,
    /// The CPU time that one count stands for, if the event measures time.
    pub ns_per_count: Option<f64>,
}

/// What an event counts, which decides the periods that suit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Clock,
    Cycles,
    /// Hardware events that can come with every cycle.
    Frequent,
    Hardware,
    Faults,
    Software,
}

/// An event that Caliper knows, whether or not this host has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub aliases: &'static [&'static str],
    pub meaning: String,
    pub class: Class,
    pub encoding: Encoding,
}

type Row = (&'static str, &'static [&'static str], Class, &'static str);

/// In the order of `enum perf_sw_ids`.
#[rustfmt::skip]
const SOFTWARE: [Row; 9] = [
    ("cpu-clock", &[], Class::Clock, "CPU time, by a timer"),
    ("task-clock", &[], Class::Clock, "CPU time, by the scheduler's clock"),
    ("page-faults", &["faults"], Class::Faults, "page faults"),
    ("context-switches", &["cs"], Class::Software, "switches from one thread to another"),
    ("cpu-migrations", &["migrations"], Class::Software, "moves of a thread to another CPU"),
    ("minor-faults", &[], Class::Faults, "page faults served from memory"),
    ("major-faults", &[], Class::Software, "page faults that waited for I/O"),
    ("alignment-faults", &[], Class::Software, "unaligned accesses that the kernel fixed up"),
    ("emulation-faults", &[], Class::Software, "instructions that the kernel emulated"),
];

/// In the order of `enum perf_hw_id`.
#[rustfmt::skip]
const HARDWARE: [Row; 10] = [
    ("cycles", &["cpu-cycles", "cpu-op-cycles"], Class::Cycles, "CPU cycles"),
    ("instructions", &[], Class::Frequent, "instructions retired"),
    ("cache-references", &[], Class::Hardware, "accesses, mostly of the last-level cache"),
    ("cache-misses", &["data-ear-events"], Class::Hardware, "misses, mostly of the last-level cache"),
    ("branches", &["branch-instructions"], Class::Frequent, "branches retired"),
    ("branch-misses", &[], Class::Hardware, "mispredicted branches"),
    ("bus-cycles", &[], Class::Frequent, "bus cycles"),
    ("stalled-cycles-frontend", &["idle-cycles-frontend"], Class::Frequent, "cycles with no instruction issued"),
    ("stalled-cycles-backend", &["idle-cycles-backend"], Class::Frequent, "cycles with no instruction retired"),
    ("ref-cycles", &[], Class::Cycles, "cycles at the nominal frequency"),
];

/// In the order of `enum perf_hw_cache_id`, each with the operations that it has.
const CACHES: [(&str, &str, &[u64]); 7] = [
    ("L1-dcache", "level 1 data cache", &[0, 1, 2]),
    ("L1-icache", "level 1 instruction cache", &[0, 2]),
    ("LLC", "last-level cache", &[0, 1, 2]),
    ("dTLB", "data TLB", &[0, 1, 2]),
    ("iTLB", "instruction TLB", &[0]),
    ("branch", "branch predictor", &[0]),
    ("node", "local memory", &[0, 1, 2]),
];
const CACHE_OPERATIONS: [(&str, &str); 3] = [
    ("load", "loads"),
    ("store", "stores"),
    ("prefetch", "prefetches"),
];

impl Definition {
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for (kind, rows) in [
            (PERF_TYPE_SOFTWARE, &SOFTWARE[..]),
            (PERF_TYPE_HARDWARE, &HARDWARE[..]),
        ] {
            for (config, &(name, aliases, class, meaning)) in (0..).zip(rows) {
                all.push(Self {
                    name: name.to_owned(),
                    aliases,
                    meaning: meaning.to_owned(),
                    class,
                    encoding: (kind, config),
                });
            }
        }
        for (id, (cache, description, operations)) in (0..).zip(CACHES) {
            for &operation in operations {
                let (one, many) = CACHE_OPERATIONS[operation as usize];
                let results = [
                    (many.to_owned(), many.to_owned()),
                    (format!("{one}-misses"), format!("{one} misses")),
                ];
                all.extend(
                    (0..)
                        .zip(results)
                        .map(|(result, (suffix, counted)): (u64, _)| Self {
                            name: format!("{cache}-{suffix}"),
                            aliases: &[],
                            meaning: format!("{counted} of the {description}"),
                            class: Class::Hardware,
                            encoding: (PERF_TYPE_HW_CACHE, id | operation << 8 | result << 16),
                        }),
                );
            }
        }
        all
    }

    /// Letter case does not matter, and `_` is as good as `-`.
    pub fn find(name: &str) -> Result<Self> {
        let wanted = name.replace('_', "-");
        let all = Self::all();
        let found = all
            .iter()
            .find(|it| it.names().any(|name| name.eq_ignore_ascii_case(&wanted)));
        found.cloned().ok_or_else(|| {
            let advice = "`caliper info events` lists the events";
            usage(
                format!("unknown event `{name}`"),
                suggest::hint(&wanted, all.iter().flat_map(Self::names), advice),
            )
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name.as_str()).chain(self.aliases.iter().copied())
    }

    pub fn needs_pmu(&self) -> bool {
        self.encoding.0 != PERF_TYPE_SOFTWARE
    }

    /// Asks the kernel whether it can sample the event, and returns the encodings if so.
    pub fn probe(&self) -> io::Result<Vec<Encoding>> {
        let pmus = if self.needs_pmu() {
            hybrid_pmus()
        } else {
            Vec::new()
        };
        let (kind, config) = self.encoding;
        let for_pmu = |pmu: &u32| (kind, u64::from(*pmu) << PERF_PMU_TYPE_SHIFT | config);
        let encodings = match pmus.as_slice() {
            [] => vec![self.encoding],
            pmus => pmus.iter().map(for_pmu).collect(),
        };
        // An event that only some core types have would leave the others out unnoticed.
        encodings
            .iter()
            .try_for_each(|&encoding| try_open(encoding, Scope::OwnUserCode))?;
        Ok(encodings)
    }
}

/// An event as typed: `NAME`, `NAME:u` or `NAME:k`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventName {
    pub definition: Definition,
    pub user: bool,
    pub kernel: bool,
}

impl EventName {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, modifiers) = text.split_once(':').unwrap_or((text, "uk"));
        let definition = Definition::find(name)?;
        let (user, kernel) = match modifiers.to_ascii_lowercase().as_str() {
            "u" => (true, false),
            "k" => (false, true),
            "uk" | "ku" => (true, true),
            _ => {
                return Err(usage(
                    format!("unknown event modifier `:{modifiers}`"),
                    "`:u` samples user code alone, and `:k` the kernel alone",
                ));
            }
        };
        Ok(Self {
            definition,
            user,
            kernel,
        })
    }

    pub fn full_name(&self) -> String {
        let modifier = match (self.user, self.kernel) {
            (true, false) => ":u",
            (false, true) => ":k",
            _ => "",
        };
        format!("{}{modifier}", self.definition.name)
    }
}
