//! Programs that run, though the parts that the loader ignores are damaged.

use super::{assert_has_debug_information, mentions, profile};
use crate::support::{Build, Scratch, Table, args, spinner, tool};

/// Runs `bad` between two sound programs, which must not suffer.
#[track_caller]
fn profile_beside_sound_programs(scratch: &Scratch, complaint: &str) -> Table {
    scratch.install(&Build::c("names/inlined.c").path(), "sound");
    scratch.install(&spinner("before"), "early");
    let (output, samples) = profile(scratch, "./early 100; ./bad 150; ./sound");
    samples.assert_faults("before", 100);
    assert_has_debug_information(&samples);
    assert_eq!(mentions(&output, "/bad"), 1, "{}", output.stderr);
    output.says(complaint);
    samples.having("module", "bad")
}

fn with_sections(sections: &[(&str, Vec<u8>)]) -> Scratch {
    let scratch = Scratch::new();
    let bad = scratch.install(&Build::c("spinner.c").flag("-gdwarf-4").path(), "bad");
    for (name, bytes) in sections {
        let update = format!("{name}={}", scratch.write("section", bytes).display());
        tool("objcopy", args!["--update-section", update, bad]);
    }
    scratch
}

#[test]
fn damaged_section_headers_cost_only_the_names() {
    let scratch = Scratch::new();
    let mut bytes = std::fs::read(spinner("spin")).unwrap();
    bytes[0x28..0x30].fill(0x7f);
    scratch.script("bad", bytes);
    let bad = profile_beside_sound_programs(&scratch, "malformed");
    bad.assert_faults(
        &format!("bad+{:#x}", super::address_of(&spinner("spin"), "spin")),
        150,
    );
}

#[test]
fn damaged_dwarf_costs_only_the_lines() {
    let scratch = with_sections(&[(".debug_info", vec![0xfe; 300])]);
    profile_beside_sound_programs(&scratch, "debug information").assert_faults("spin", 150);
}

#[test]
fn section_that_claims_a_huge_size_is_refused() {
    let scratch = Scratch::new();
    let packed = scratch.join("packed");
    tool(
        "objcopy",
        args![
            "--compress-debug-sections=zlib-gnu",
            spinner("spin"),
            packed
        ],
    );
    let mut bytes = std::fs::read(packed).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(b"ZLIB") {
            bytes[at + 6] = 0x7f;
        }
    }
    scratch.script("bad", bytes);
    profile_beside_sound_programs(&scratch, "larger than the limit").assert_faults("spin", 150);
}

#[test]
fn dwarf_that_overflows_the_parsers_stack_costs_only_the_lines() {
    // A unit and a function that cover all the code, then a million inlined calls, each in the last.
    let (low_pc, high_pc) = ([0x11, 0x01], [0x12, 0x07]);
    let abbreviations = [
        &[1, 0x11, 1][..],
        &low_pc,
        &high_pc,
        &[0x10, 0x17, 0, 0],
        &[2, 0x2e, 1],
        &low_pc,
        &high_pc,
        &[0, 0],
        &[3, 0x1d, 1, 0, 0, 0],
    ];
    let range = [0x1000u64, 0x1000].map(u64::to_le_bytes);
    let range = range.as_flattened();
    let unit = [
        &[4, 0, 0, 0, 0, 0, 8, 1][..],
        range,
        &[0, 0, 0, 0, 2],
        range,
        &vec![3; 1 << 20],
    ]
    .concat();
    let info = [&(unit.len() as u32).to_le_bytes()[..], &unit].concat();
    let scratch = with_sections(&[
        (".debug_abbrev", abbreviations.concat()),
        (".debug_info", info),
    ]);
    profile_beside_sound_programs(&scratch, "crashed the parser").assert_faults("spin", 150);
}
