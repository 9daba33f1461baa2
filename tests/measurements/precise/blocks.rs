//! `acount`.

use std::collections::BTreeMap;

use super::{calls, own_copy};
use crate::support::{Build, Scratch, args, workload_source};

/// The counts of an lcov export, by line.
fn lines(scratch: &Scratch) -> BTreeMap<usize, u64> {
    let export = scratch
        .ok(args!["export", "--format", "lcov", "-o", "-"])
        .stdout;
    let records = export
        .lines()
        .filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
    records
        .map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap()))
        .collect()
}

#[test]
fn blocks_follow_a_known_pattern_a_jump_table_and_a_call_that_never_returns() {
    let source = std::fs::read_to_string(workload_source("precise/branches.c")).unwrap();
    let expected = (1..).zip(source.lines()).filter_map(|(number, line)| {
        Some((
            number,
            line.strip_suffix(" */")?
                .rsplit(' ')
                .next()?
                .parse::<u64>()
                .ok()?,
        ))
    });
    let expected: Vec<_> = expected.collect();
    assert_eq!(expected.len(), 12);
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let program = own_copy(
            &scratch,
            Build::c("precise/branches.c")
                .compiler(compiler)
                .flag("-O0"),
        );
        let report = scratch.ok(args![
            "acount",
            "--function",
            "{pattern,table,leaver}",
            program
        ]);
        let (blocks, lines) = (scratch.table("blocks"), lines(&scratch));
        for &(line, count) in &expected {
            assert_eq!(lines[&line], count, "{compiler}, line {line}");
        }
        let in_pattern = blocks.having("function", "pattern");
        let mut counts: Vec<_> = in_pattern.iter().map(|row| row.int("count")).collect();
        counts.sort();
        counts.dedup();
        assert_eq!(counts, [0, 1, 133, 334, 533, 666, 1000, 1001], "{compiler}");
        assert_eq!(calls(&scratch, "table"), 1000);
        let shows = |count: &str, text: &str| {
            report
                .stdout
                .lines()
                .any(|line| line.trim_start().starts_with(count) && line.contains(text))
        };
        assert!(
            shows("334 ", "sink += 1;") && shows("334 ", "mov"),
            "{}",
            report.stdout
        );
    }
}

#[test]
fn a_jump_from_another_function_begins_a_block() {
    let scratch = Scratch::new();
    let program = own_copy(&scratch, Build::c("precise/entries.c"));
    scratch.ok(args!["acount", "--function", "shared", program]);
    let blocks = scratch.table("blocks");
    assert_eq!(
        Vec::from_iter(blocks.iter().map(|row| row.int("count"))),
        [7, 14]
    );
    assert_eq!(calls(&scratch, "shared"), 7);
}

#[test]
fn a_cold_piece_belongs_to_its_function() {
    let scratch = Scratch::new();
    let program = own_copy(&scratch, Build::c("precise/entries.c"));
    scratch
        .caliper(args!["acount", program])
        .exits(2)
        .says("needs --function");
    scratch.ok(args!["acount", "--function", "with_cold_part", program]);
    let blocks = scratch.table("blocks");
    assert_eq!(blocks.distinct("function"), ["with_cold_part"]);
    let mut counts: Vec<_> = blocks.iter().map(|row| row.int("count")).collect();
    counts.sort();
    // The compiler may end the cold piece with a copy of what follows it.
    assert!(counts == [1, 7, 7] || counts == [1, 6, 7], "{counts:?}");
}
