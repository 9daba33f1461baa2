//! The events of other CPU models, which need a process of their own for libpfm4 to pose as one.

#[path = "../../caliper-user/crates/plan/tests/perf/mod.rs"]
mod perf;

use std::path::Path;

use self::perf::{of_perf, perf_in, sysfs};
use crate::support::{Scratch, args, run, skip};

/// perf has tables of its own, from the vendors, so this checks libpfm4 as well as our use of it.
#[test]
fn the_events_of_other_models_have_perfs_encodings() {
    if cfg!(not(target_arch = "x86_64"))
        || Path::new("/sys/bus/event_source/devices/cpu_core").exists()
    {
        skip!("perf and libpfm4 can pose as these models only on an x86-64 CPU that is not hybrid");
    }
    let (scratch, sysfs) = (Scratch::new(), sysfs());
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
            let info = run(scratch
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
