//! `caliper info WORD`, and the errors for events that cannot be used.

use super::words;
use crate::support::{Output, Scratch, args, has_pmu, run, skip};

fn as_skylake(scratch: &Scratch, line: &str) -> Output {
    run(scratch.command(words(line)).env("LIBPFM_FORCE_PMU", "skx"))
}

#[test]
fn info_searches_the_models_events_and_says_which_work() {
    if cfg!(not(target_arch = "x86_64")) {
        skip!("libpfm4 has Intel's models only on x86-64");
    }
    let scratch = Scratch::new();
    let all = as_skylake(&scratch, "info events").exits(0).stdout;
    assert!(all.lines().count() > 300, "{all}");
    let found = as_skylake(&scratch, "info l3-miss").exits(0).stdout;
    let line = found
        .lines()
        .find(|line| line.contains("MEM_LOAD_RETIRED:L3_MISS "));
    assert!(
        has_pmu() || line.unwrap().ends_with("[not on this host]"),
        "{found}"
    );
    assert!(line.is_some() && !found.contains("page-faults"), "{found}");
    // Descriptions are searched too.
    as_skylake(&scratch, "info mispredicted")
        .prints("BR_MISP_RETIRED:")
        .prints("branch-misses");
    let plain = as_skylake(&scratch, "info").prints("libpfm4's for Intel Skylake");
    assert!(!plain.stdout.contains("BR_MISP_RETIRED"));
}

#[test]
fn a_models_event_takes_masks_and_modifiers() {
    if cfg!(not(target_arch = "x86_64")) {
        skip!("libpfm4 has Intel's models only on x86-64");
    }
    let scratch = Scratch::new();
    // Event 0x0e with mask 1; a threshold of 2 is bits 24 and up, and inverting it bit 23.
    as_skylake(&scratch, "info skx::uops_issued:any:u:c=2:i=1").prints("config 0x280010e");
    for (event, text) in [
        ("MEM_LOAD_RETIRD:L3_MISS", "did you mean `MEM_LOAD_RETIRED`"),
        (
            "MEM_LOAD_RETIRED:L3_MISSS",
            "did you mean `MEM_LOAD_RETIRED:L3_MISS`",
        ),
        (
            "MEM_LOAD_RETIRED",
            "`caliper info MEM_LOAD_RETIRED` lists its unit masks",
        ),
        (
            "MEM_LOAD_RETIRED:L3_MISS:k=0",
            "unknown event modifier `:k=0`",
        ),
    ] {
        as_skylake(&scratch, &format!("ecount -m {event} true"))
            .exits(2)
            .says(text);
    }
    let mut uncore = scratch.command(words("ecount -m UNC_M_CAS_COUNT:RD true"));
    run(uncore.env("LIBPFM_FORCE_PMU", "snbep_unc_imc0"))
        .exits(2)
        .says("cannot be tied to a process");
}

#[test]
fn all_but_the_models_events_work_without_libpfm4() {
    let scratch = Scratch::new();
    // The loader stops at the first file of that name.
    scratch.write("lib/libpfm.so.4", "not a library");
    let caliper = |line| {
        run(scratch
            .command(words(line))
            .env("LD_LIBRARY_PATH", scratch.join("lib")))
    };
    caliper("info").exits(0).prints("install libpfm4");
    caliper("info r1a8").exits(0).prints("config 0x1a8");
    caliper("ecount -m MEM_LOAD_RETIRED:L3_MISS true")
        .exits(2)
        .says("installing libpfm4");
}

#[test]
fn info_shows_an_events_encoding_or_why_it_has_none() {
    let scratch = Scratch::new();
    scratch
        .ok(args!["info", "FAULTS"])
        .prints("type 1, config 0x2")
        .prints("major-faults");
    scratch
        .ok(args!["info", "software/config=3,config1=0x10/"])
        .prints("type 1, config 0x3, config1 0x10");
    scratch
        .caliper(args!["info", "software/confg=3/"])
        .exits(2)
        .says("did you mean `config`");
}

#[test]
fn an_event_that_only_counts_is_marked_and_not_sampled() {
    if !std::path::Path::new("/sys/bus/event_source/devices/msr/events/tsc").exists() {
        skip!("this host has no msr/tsc/");
    }
    let scratch = Scratch::new();
    scratch
        .ok(args!["info", "tsc"])
        .prints("msr/tsc/")
        .prints("[counts only]");
    scratch
        .caliper(words("-s ,,msr/tsc/ true"))
        .exits(125)
        .says("caliper ecount -m msr/tsc/");
    scratch
        .caliper(words("-m msr/tsc/u true"))
        .exits(125)
        .says("leave out `:u`");
}
