use std::fs::File;

use caliper_binary::Binary;
use caliper_common::rule::Rule;
use caliper_common::status::StackStatus;
use caliper_common::table::{Node, NodeKey, RANGE_BYTES, Row, find_rule};
use caliper_common::walk::{Cursor, Memory, Reached, StackTops, Step};
use proptest::prelude::*;
use rustc_hash::FxHashMap;

use super::arch::RegisterFile;
use super::arch::tests::{CIE, instruction, large_files, registers};
use super::cfi::{Context, Section};
use super::copied::StackCopy;
use super::flow::{Code, follow_code};
use super::full_rules::FullRules;
use super::span::{Derived, overlap};
use super::{Cache, Part, first_range, nodes};

const STACK: u64 = 0x7000_0000;
const TOPS: StackTops = StackTops {
    main: 1 << 46,
    thread: 0,
    own: 0,
    goroutine: 0,
};
const STACK_WORDS: u64 = 1 << 19;

impl Memory for StackCopy {
    fn stack_word(&self, address: u64) -> Option<u64> {
        self.word(address)
    }

    fn code_word(&self, _: u64) -> Option<u64> {
        None
    }
}

/// Each word is another address in the upper half, so that a rule that reads the wrong one shows.
fn stack() -> StackCopy {
    let word = |index: u64| STACK + 8 * (STACK_WORDS / 2 + index * 7919 % (STACK_WORDS / 2));
    let bytes: Vec<u8> = (0..STACK_WORDS)
        .flat_map(|i| word(i).to_le_bytes())
        .collect();
    StackCopy::of_bytes(STACK, &bytes)
}

struct KernelTable(FxHashMap<NodeKey, Node>);

impl KernelTable {
    fn new(rows: &[Row]) -> Self {
        let mut map = FxHashMap::default();
        let add = |node: &Node| map.insert(node.key, *node).map_or(Ok(()), |_| Err(()));
        nodes::for_each(1, rows, add).unwrap();
        Self(map)
    }

    fn rule(&self, address: u64) -> Rule {
        find_rule(1, address as u32, |key| self.0.get(key)).unwrap()
    }
}

/// Holds the kernel's table and step against gimli's evaluation, at both ends of every row. Gives
/// how many places were checked, and how many of those are left to the fallback.
fn compare_with_gimli(part: &Part, rows: &[Row], stack: &StackCopy) -> (usize, usize) {
    let table = KernelTable::new(rows);
    let mut context = Context::new();
    let mut places = 0;
    let mut fallbacks = 0;
    for function in &part.functions {
        let _: Option<()> = function.find_in_rows(&mut context, |row| {
            let mut range = overlap(
                &(row.rules.start_address()..row.rules.end_address()),
                &part.range,
            );
            for pc in range.next().into_iter().chain(range.next_back()) {
                let rule = table.rule(pc - part.range.start);
                let registers = registers(pc, STACK + 0x1000, STACK + 0x9000);
                let mut cursor = Cursor::at(&registers);
                places += 1;
                let ours = match cursor.step(rule, &TOPS, stack) {
                    Step::NeedsCopy => {
                        fallbacks += 1;
                        continue;
                    }
                    Step::Caller => Ok(cursor),
                    Step::Stop(status) => Err(status),
                };
                let reached = if row.is_signal_frame {
                    Reached::INTERRUPTED
                } else {
                    Reached::RETURN
                };
                let theirs =
                    FullRules::of(row).evaluate(row.section, &RegisterFile::new(&registers), stack);
                let theirs = theirs.map(|caller| caller.cursor(reached));
                assert_eq!(ours, theirs, "at {pc:#x}, {rule:?} for {:?}", row.rules);
                assert!(
                    ours.is_ok() || ours == Err(StackStatus::Complete),
                    "at {pc:#x}"
                );
            }
            None
        });
    }
    (places, fallbacks)
}

fn parts(binary: &Binary) -> impl Iterator<Item = std::sync::Arc<Part>> {
    let (cache, end) = (
        Cache::new(1 << 20),
        binary.code_ranges().last().unwrap().end,
    );
    let starts = (first_range(binary)..end).step_by(RANGE_BYTES as usize);
    starts.map(move |start| {
        let part = cache.part(1, binary, start).unwrap();
        assert!(cache.memory() <= 1 << 20);
        part
    })
}

#[test]
fn rows_of_libc_and_other_large_files_agree_with_gimli_or_fall_back() {
    let stack = stack();
    for path in large_files() {
        let binary = Binary::open(File::open(&path).unwrap().into()).unwrap();
        let (mut places, mut fallbacks, mut functions) = (0, 0, Vec::new());
        for part in parts(&binary) {
            let found = compare_with_gimli(&part, &part.rows(&binary), &stack);
            places += found.0;
            fallbacks += found.1;
            functions.extend(part.functions.iter().map(|function| function.range.clone()));
        }
        functions.dedup();
        assert!(functions == binary.frame_ranges(), "{path}");
        println!("{path}: {places} places, {fallbacks} left to the fallback");
        assert!(places > 20_000 && fallbacks * 200 < places, "{path}");
    }
}

/// A `.debug_frame` with one function of 4 KiB at 0x1000.
/// The compiler's own rules are the truth, which the machine code alone must lead to.
#[test]
#[cfg(target_arch = "x86_64")]
fn rules_from_machine_code_agree_with_those_that_compilers_state() {
    for path in large_files() {
        let binary = Binary::open(File::open(&path).unwrap().into()).unwrap();
        let (mut agreed, mut wrong) = (0, Vec::new());
        for part in parts(&binary).skip(2).step_by(3).take(12) {
            let table = KernelTable::new(&part.rows(&binary));
            let code = binary
                .code_ranges()
                .into_iter()
                .map(|code| overlap(&code, &part.range));
            let code = Vec::from_iter(code.filter(|code| !code.is_empty()));
            for span in super::derived::from_code(&binary, &code).spans {
                let stated = table.rule(span.range.start - part.range.start);
                // A function with a frame pointer has two right rules.
                if stated.kind() == span.rule.kind() && stated.offset() != span.rule.offset() {
                    wrong.push(span.range.start);
                }
                agreed += usize::from(stated == span.rule);
            }
        }
        println!(
            "{path}: {agreed} agree, and {} do not: {:x?}",
            wrong.len(),
            &wrong[..wrong.len().min(12)]
        );
        assert!(agreed > 1000 && wrong.len() * 100 < agreed);
    }
}

fn debug_frame(instructions: &[u8]) -> Vec<u8> {
    let entry = |body: Vec<u8>| [(body.len() as u32).to_le_bytes().to_vec(), body].concat();
    let range = [0x1000u64.to_le_bytes(); 2].concat();
    [
        entry(CIE.to_vec()),
        entry([&[0; 4], &range[..], instructions].concat()),
    ]
    .concat()
}

fn part_of(debug_frame: Vec<u8>) -> Part {
    let section = Section {
        bytes: debug_frame,
        is_debug_frame: true,
        address_size: 8,
    };
    Part::new(0x1000..0x3000, section.functions(0), Derived::default())
}

/// The rule at the start of each instruction, given as hexadecimal bytes.
pub fn rules_of(instructions: &[&str]) -> Vec<Option<Rule>> {
    let bytes = |text: &&str| {
        let byte = |hex| u8::from_str_radix(hex, 16).unwrap();
        text.split(' ').map(byte).collect::<Vec<u8>>()
    };
    let instructions: Vec<Vec<u8>> = instructions.iter().map(bytes).collect();
    let code = instructions.concat();
    let gap = 0..code.len() as u64;
    let spans = follow_code(
        &Code {
            start: 0,
            bytes: code,
        },
        &[gap],
        vec![0],
    )
    .spans;
    let starts = instructions.iter().scan(0, |at, bytes| {
        Some(std::mem::replace(at, *at + bytes.len() as u64))
    });
    let rule = |at| Some(super::covering(&spans, at, |span| &span.range)?.rule);
    starts.map(rule).collect()
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn any_rules_are_packed_faithfully_or_fall_back(steps in prop::collection::vec(instruction(), 0..60)) {
        thread_local!(static MEMORY: StackCopy = stack());
        let part = part_of(debug_frame(&steps.concat()));
        let rows = part.rows_with(&|_| None);
        let (places, _) = MEMORY.with(|stack| compare_with_gimli(&part, &rows, stack));
        prop_assert!(places >= 2);
    }

    #[test]
    fn malformed_rules_still_give_an_ordered_table_that_covers_the_function(bytes: Vec<u8>) {
        let rows = part_of(debug_frame(&bytes)).rows_with(&|_| None);
        prop_assert!(rows.is_sorted_by(|a, b| a.address < b.address));
        prop_assert_eq!((rows[0].address, rows.last()), (0, Some(&Row { address: 0x1000, rule: Rule::UNKNOWN })));
        super::exercise(&bytes);
    }
}

#[test]
fn the_tree_of_nodes_finds_every_row_at_every_height() {
    for count in [1, 499, 500, 501, 250_000] {
        let row = |index: u32| Row {
            address: index * 3,
            rule: Rule::from_bits(index),
        };
        let table = KernelTable::new(&(0..count).map(row).collect::<Vec<_>>());
        let near_an_edge =
            |index: &u32| index % 500 < 2 || index % 500 > 497 || index.is_multiple_of(97);
        for index in (0..count).filter(near_an_edge) {
            for within in 0..3 {
                assert_eq!(table.rule(u64::from(index * 3 + within)).bits(), index);
            }
        }
    }
}
