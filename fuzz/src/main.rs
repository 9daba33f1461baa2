//! Every fuzz target, in one binary. `cargo xtask fuzz` builds it with coverage, and names the
//! target in `CALIPER_FUZZ_TARGET`. Without that variable it lists them.

#![no_main]

mod kernel;
mod options;
mod saved;

use std::sync::LazyLock;

use caliper::symbolize::exercise;

type Target = fn(&[u8]);

/// A target starts from the files in `fuzz/seeds/NAME`.
const TARGETS: &[(&str, Target)] = &[
    ("btf", kernel::btf),
    ("cgroup-names", options::cgroup_names),
    ("elf", exercise::elf),
    ("go-table", exercise::go_table),
    ("perf-map", exercise::perf_map),
    ("condition", saved::condition),
    ("manifest", saved::manifest),
    ("process-filter", options::process_filter),
    ("procfs", kernel::procfs),
    ("report-options", saved::report_options),
    ("sampling-spec", options::sampling_spec),
    ("settings", options::settings),
    ("symbol", exercise::symbol),
    ("unwind", caliper::unwind::exercise),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("CALIPER_FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, target)| *target).unwrap_or_else(|| {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0)
    })
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |data: &[u8]| CHOSEN(data));
