//! The fuzzer's way in.

use std::ops::Range;

use super::cfi::{Context, Section, put_in_order};
use super::copied::StackCopy;
use super::flow::{Code, follow_code};
use super::full_rules::FullRules;
use super::{Part, arch};

/// Takes any bytes as unwind data, as machine code and as a stack.
pub fn exercise(bytes: &[u8]) {
    const START: u64 = 0x1000;
    let section = |is_debug_frame| Section {
        bytes: bytes.to_vec(),
        is_debug_frame,
        address_size: 8,
    };
    let mut functions = [false, true]
        .map(|kind| section(kind).functions(START))
        .concat();
    put_in_order(&mut functions);
    let code = Code {
        start: START,
        bytes: bytes.to_vec(),
    };
    let (gap, range) = (START..START + bytes.len() as u64, 0..1 << 31);
    let mut derived = follow_code(&code, &[gap], vec![START]);
    assert!((derived.functions.windows(2)).all(|pair| pair[0].end <= pair[1].start));
    derived.keep_within(&range);
    let part = Part::new(range, functions, derived);
    let rows = part.rows_with(&|_: &Range<u64>| Some(bytes.to_vec()));
    assert!(rows.is_sorted_by(|a, b| a.address < b.address));
    let stack = StackCopy::of_bytes(0, bytes);
    let mut context = Context::new();
    for function in &part.functions {
        let _: Option<()> = function.find_in_rows(&mut context, |row| {
            let registers = arch::RegisterFile::new(&bytemuck::Zeroable::zeroed());
            let _ = FullRules::of(row).evaluate(row.section, &registers, &stack);
            None
        });
    }
}
