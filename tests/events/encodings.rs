//! Caliper and `perf stat -vv` must hand the kernel the same numbers for the same name. perf shows
//! them before it opens an event, so none of this needs a PMU.

use std::collections::HashMap;
use std::process::Command;

use caliper_plan::event::{EventCatalog, EventName, generic};

use crate::support::{Scratch, args, run, skip};

/// `type`, the three `config` words, `exclude_user` and `exclude_kernel`.
type Numbers = [u64; 6];

const FIELDS: [&str; 6] = [
    "type",
    "config",
    "config1",
    "config2",
    "exclude_user",
    "exclude_kernel",
];

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The first attributes that perf shows for each core type. It leaves out the fields that are 0.
#[track_caller]
fn of_perf(perf: &mut Command, event: &str) -> Vec<Numbers> {
    let output = run(perf.args(["stat", "-vv", "-e", event, "true"]));
    let parse = |block: &str| {
        let lines = block.lines().take_while(|line| !line.starts_with("---"));
        let fields: HashMap<&str, u64> = lines
            .filter_map(|line| {
                // A union is shown as `{ bp_addr, config1 }`, and a value may be followed by its name.
                let line = line
                    .rsplit_once(", ")
                    .filter(|_| line.contains('{'))
                    .map_or(line, |(_, last)| last);
                let mut words = line.split_whitespace().filter(|word| *word != "}");
                Some((words.next()?, number(words.next()?)?))
            })
            .collect();
        FIELDS.map(|field| fields.get(field).copied().unwrap_or(0))
    };
    let mut all: Vec<Numbers> = output
        .stderr
        .split("perf_event_attr:")
        .skip(1)
        .map(parse)
        .collect();
    assert!(
        !all.is_empty(),
        "perf does not know {event}: {}",
        output.stderr
    );
    all.dedup_by_key(|numbers| (numbers[0], numbers[1]));
    all.sort();
    all
}

fn of_caliper(event: EventName) -> Vec<Numbers> {
    let encodings = event.definition.encodings.iter();
    let mut all: Vec<Numbers> = encodings
        .map(|it| {
            let [config, config1, config2] = it.config;
            [
                it.kind.into(),
                config,
                config1,
                config2,
                (!event.user).into(),
                (!event.kernel).into(),
            ]
        })
        .collect();
    all.sort();
    all
}

/// A sysfs with one core PMU. `event` is split as on AMD's processors, and the rest is Intel's.
fn sysfs() -> Scratch {
    let sysfs = Scratch::new();
    for (file, text) in [
        ("type", "4"),
        ("format/event", "config:0-7,32-35"),
        ("format/umask", "config:8-15"),
        ("format/edge", "config:18"),
        ("format/any", "config:21"),
        ("format/inv", "config:23"),
        ("format/cmask", "config:24-31"),
        ("format/offcore_rsp", "config1:0-63"),
        ("format/frontend", "config1:0-23"),
        ("format/ldlat", "config1:0-15"),
        ("format/filter", "config2:4-11,40"),
        ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("events/by-core", "event=0x2e,filter=?"),
    ] {
        sysfs.write(
            format!("bus/event_source/devices/cpu/{file}"),
            format!("{text}\n"),
        );
    }
    sysfs
}

fn perf_in(sysfs: &Scratch) -> Command {
    let mut perf = sysfs.program("perf");
    perf.env("SYSFS_PATH", sysfs.path());
    perf
}

#[test]
fn generic_and_raw_names_have_perfs_encodings() {
    let all = generic::all();
    let not_perfs = ["cpu-op-cycles", "data-ear-events"];
    let names = all
        .iter()
        .flat_map(|it| it.names())
        .filter(|name| !not_perfs.contains(name));
    let others = [
        "r1a8",
        "r40004A3:u",
        "cycles:k",
        "page-faults:u",
        "LLC-load-misses:uk",
    ];
    let sysfs = sysfs();
    let catalog = EventCatalog::of_sysfs(&sysfs.join("bus/event_source/devices"));
    for name in names.chain(others) {
        let ours = of_caliper(catalog.find(name).unwrap());
        assert_eq!(ours, of_perf(&mut perf_in(&sysfs), name), "{name}");
    }
}

#[test]
fn terms_have_perfs_encodings() {
    let sysfs = sysfs();
    let catalog = EventCatalog::of_sysfs(&sysfs.join("bus/event_source/devices"));
    for name in [
        "cpu/event=0x3c/",
        "cpu/event=0xfa7,umask=255/u",
        "cpu/event=0xa3,umask=4,cmask=4,inv,edge=1/k",
        "cpu/event=0xb7,umask=1,offcore_rsp=0x3fbc008fff/",
        "cpu/event=1,filter=0x1a5/",
        "cpu/config=0x1234,config1=5,config2=0xffffffffffffffff/",
        "cpu/r1a8/",
        "cpu/event=2,name=mine/",
        "cpu/mem-loads/",
        "cpu/mem-loads,cmask=2/u",
        "cpu/by-core,filter=7/",
        "mem-loads",
    ] {
        let ours = of_caliper(catalog.find(name).unwrap());
        assert_eq!(ours, of_perf(&mut perf_in(&sysfs), name), "{name}");
    }
}

#[test]
fn this_hosts_own_events_have_perfs_encodings() {
    let scratch = Scratch::new();
    let named = EventCatalog::host()
        .sysfs_events()
        .into_iter()
        .map(|it| it.name);
    // Other PMUs can have events that perf opens only in a group, or with more terms.
    let named = named.filter(|name| name.starts_with("msr/"));
    for name in
        named.chain(["software/config=2/u", "task-clock", "branch-misses"].map(String::from))
    {
        let ours = of_caliper(EventName::parse(&name).unwrap());
        assert_eq!(ours, of_perf(&mut scratch.program("perf"), &name), "{name}");
    }
}

/// perf has tables of its own, from the vendors, so this checks libpfm4 as well as our use of it.
#[test]
fn the_events_of_other_models_have_perfs_encodings() {
    if cfg!(not(target_arch = "x86_64")) || !EventCatalog::host().core_types().is_empty() {
        skip!("perf and libpfm4 can pose as these models only on an x86-64 CPU that is not hybrid");
    }
    let sysfs = sysfs();
    let intel = [
        "cycle_activity.stalls_total",
        "mem_load_retired.l3_miss",
        "br_misp_retired.all_branches",
        "l2_rqsts.all_demand_miss",
        "machine_clears.count",
        "frontend_retired.l1i_miss",
    ];
    let amd = ["ls_dispatch.ld_dispatch", "ls_dispatch.store_dispatch"];
    for (model, cpuid, names) in [
        ("skx", "GenuineIntel-6-55-4", &intel[..]),
        ("icx", "GenuineIntel-6-6A-6", &intel[..]),
        ("amd64_fam19h_zen3", "AuthenticAMD-25-1-1", &amd[..]),
    ] {
        for name in names {
            let info = run(sysfs
                .command(args!["info", name])
                .env("LIBPFM_FORCE_PMU", model))
            .exits(0);
            let [kind, config, config1, ..] =
                of_perf(perf_in(&sysfs).env("PERF_CPUID", cpuid), name)[0];
            let line = info
                .stdout
                .lines()
                .map(str::trim)
                .find(|line| line.starts_with("type "));
            let shown = line.unwrap_or_else(|| panic!("{model} lacks {name}: {}", info.stdout));
            let expected = match config1 {
                0 => format!("type {kind}, config {config:#x}"),
                _ => format!("type {kind}, config {config:#x}, config1 {config1:#x}"),
            };
            assert_eq!(
                shown.split(", precision").next().unwrap(),
                expected,
                "{model}: {name}"
            );
        }
    }
}
