//! Every fuzz target, in one binary. `cargo xtask fuzz` builds it with coverage, and names the
//! target in `CALIPER_FUZZ_TARGET`. Without that variable it lists them.

#![no_main]

mod imported;
mod kernel;
mod options;
mod saved;

use std::sync::LazyLock;

use caliper_symbolize::exercise;

type Parser = fn(&[u8]);

/// A target starts from the files in `fuzz/seeds/NAME`, and hands each input to all of its parsers.
const TARGETS: &[(&str, &[Parser])] = &[
    ("allocator", &[caliper_collect::exercise_allocator]),
    ("elf", &[exercise::elf, recognize]),
    ("go-table", &[exercise::go_table]),
    (
        "kernel",
        &[kernel::btf, kernel::procfs, options::cgroup_names],
    ),
    ("manifest", &[saved::manifest]),
    (
        "options",
        &[
            options::sampling_spec,
            options::process_filter,
            options::settings,
            saved::report_options,
            saved::condition,
            saved::query,
            saved::store_options,
        ],
    ),
    ("jitdump", &[exercise::jitdump]),
    ("perf-data", &[imported::recording]),
    ("perf-map", &[exercise::perf_map, exercise::symbol]),
    ("profile", &[imported::profile]),
    ("runtime", &[caliper_runtime::exercise]),
    ("store", &[caliper_database::store::exercise]),
    ("unwind", &[caliper_unwind::exercise]),
];

fn recognize(bytes: &[u8]) {
    if let Ok(binary) = caliper_binary::Binary::from_bytes(bytes.to_vec()) {
        caliper_runtime::recognize(&binary);
    }
}

static CHOSEN: LazyLock<&[Parser]> = LazyLock::new(|| {
    let wanted = std::env::var("CALIPER_FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, parsers)| *parsers).unwrap_or_else(|| {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0)
    })
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |data: &[u8]| {
    CHOSEN.iter().for_each(|parser| parser(data))
});
