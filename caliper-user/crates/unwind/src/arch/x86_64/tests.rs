//! Tests of this processor's rules, and its inputs to the shared tests.

use std::process::Command;

use bytemuck::Zeroable;
use caliper_common::arch::Registers;
use caliper_common::rule::{Kind, Rule};
use proptest::prelude::*;

use crate::tests::rules_of;

/// Version 1, no augmentation, factors 1 and -8, return address in 16; CFA = rsp + 8.
pub const CIE: &[u8] = &[
    0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1,
];

pub fn large_files() -> Vec<String> {
    let options = [
        "-print-file-name=libc.so.6",
        "-print-file-name=libstdc++.so.6",
        "-print-prog-name=cc1",
    ];
    let path = |option| Command::new("gcc").arg(option).output().unwrap().stdout;
    let paths = options.map(|option| str::from_utf8(&path(option)).unwrap().trim().to_owned());
    paths.into()
}

pub fn registers(pc: u64, sp: u64, fp: u64) -> Registers {
    Registers {
        pc,
        sp,
        fp,
        ..Registers::zeroed()
    }
}

/// One of call frame information.
pub fn instruction() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        (1..40u8).prop_map(|bytes| vec![0x40 | bytes]),
        (1..128u8).prop_map(|offset| vec![0x0e, offset]),
        prop::sample::select(vec![3, 6, 7]).prop_map(|register| vec![0x0d, register]),
        (0..17u8, 1..100u8).prop_map(|(register, slot)| vec![0x80 | register, slot]),
        (0..17u8).prop_map(|register| vec![0xc0 | register]),
        (0..17u8).prop_map(|register| vec![0x07, register]),
        (0..17u8, 0..16u8).prop_map(|(register, other)| vec![0x09, register, other]),
    ]
}

#[test]
fn machine_code_gives_the_rules_of_a_framed_function() {
    // push %rbp; mov %rsp,%rbp; and $-32,%rsp; leave; ret
    let rules = rules_of(&["55", "48 89 e5", "48 83 e4 e0", "c9", "c3"]);
    let entry = Rule::on_sp(1, 0);
    let framed = Rule::new(Kind::Fp, 2, 2);
    assert_eq!(
        rules,
        [entry, Rule::on_sp(2, 2), framed, framed, entry].map(Some)
    );
}

#[test]
fn machine_code_that_returns_with_its_frame_open_gives_no_rules() {
    assert_eq!(rules_of(&["53", "c3"]), [None, None]);
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn pushes_and_pops_move_the_rule_word_by_word(count in 0..20u32) {
        let code = [vec!["53"; count as usize], vec!["5b"; count as usize], vec!["c3"]].concat();
        let depths = (1..=count).chain((1..=count + 1).rev());
        prop_assert_eq!(rules_of(&code), depths.map(|words| Some(Rule::on_sp(words, 0))).collect::<Vec<_>>());
    }
}
