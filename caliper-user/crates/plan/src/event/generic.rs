//! The events that the kernel names alike on every CPU.

use std::sync::LazyLock;

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};

use super::{Class, Definition, Encoding};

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

/// The caches that nearly every instruction, load or branch consults.
const BUSY_CACHES: [&str; 4] = ["L1-dcache", "L1-icache", "dTLB", "branch"];

/// Each with its one encoding, for a CPU that is not hybrid.
pub fn all() -> &'static [Definition] {
    static ALL: LazyLock<Vec<Definition>> = LazyLock::new(define_all);
    &ALL
}

fn define_all() -> Vec<Definition> {
    let mut all = Vec::new();
    for (kind, rows) in [
        (PERF_TYPE_SOFTWARE, &SOFTWARE[..]),
        (PERF_TYPE_HARDWARE, &HARDWARE[..]),
    ] {
        for (config, &(name, aliases, class, meaning)) in (0..).zip(rows) {
            all.push(Definition {
                aliases,
                class,
                needs_pmu: kind == PERF_TYPE_HARDWARE,
                ..Definition::of_cores(name, meaning, vec![Encoding::new(kind, config)])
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
            for (result, (suffix, counted)) in (0u64..).zip(results) {
                let config = id | operation << 8 | result << 16;
                let is_frequent = result == 0 && one != "prefetch" && BUSY_CACHES.contains(&cache);
                all.push(Definition {
                    class: if is_frequent {
                        Class::Frequent
                    } else {
                        Class::Hardware
                    },
                    ..Definition::of_cores(
                        format!("{cache}-{suffix}"),
                        format!("{counted} of the {description}"),
                        vec![Encoding::new(PERF_TYPE_HW_CACHE, config)],
                    )
                });
            }
        }
    }
    all
}

pub fn find(name: &str) -> Option<Definition> {
    let is_named = |event: &&Definition| event.names().any(|known| super::same_name(known, name));
    all().iter().find(is_named).cloned()
}

/// The name of the event that the one called `name` is a share of.
pub fn base_of(name: &str) -> Option<String> {
    let base = match name {
        "cache-misses" => "cache-references",
        "branch-misses" => "branches",
        "minor-faults" | "major-faults" => "page-faults",
        "stalled-cycles-frontend" | "stalled-cycles-backend" => "cycles",
        // On Intel's processors `iTLB-loads` counts only hits in the second-level TLB.
        "iTLB-load-misses" => "instructions",
        _ => {
            let (cache, operation) = name.strip_suffix("-misses")?.rsplit_once('-')?;
            let (_, many) = CACHE_OPERATIONS.iter().find(|(one, _)| *one == operation)?;
            return Some(format!("{cache}-{many}"));
        }
    };
    Some(base.to_owned())
}
