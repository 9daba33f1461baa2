//! The fuzzer's way in.

use std::ops::Range;

use super::cfi::{Cfi, Context};
use super::copied::{StackCopy, evaluate};
use super::flow::follow_code;
use super::{UnwindInfo, arch};

/// Takes any bytes as unwind data, as machine code and as a stack.
pub fn exercise(bytes: &[u8]) {
    let code = 0x1000..0x1000 + bytes.len() as u64;
    let info = UnwindInfo::new(
        Cfi::new(0x1000, bytes.to_vec(), bytes.to_vec()),
        std::iter::once(0..1 << 31).collect(),
    );
    let read = |_: &Range<u64>| Some(bytes.to_vec());
    let derived = follow_code(&read, &[code], [0x1000].into());
    let rows = info.rows_with(&derived, &read).unwrap_or_default();
    assert!(rows.is_sorted_by(|a, b| a.address < b.address));
    let stack = StackCopy::of_bytes(0, bytes);
    let mut context = Context::new();
    for function in info.cfi.functions() {
        let _: Option<()> = info.cfi.find_in_rows(function, &mut context, |row| {
            let registers = arch::RegisterFile::new(&bytemuck::Zeroable::zeroed());
            let _ = evaluate(row, &registers, &stack);
            None
        });
    }
}
