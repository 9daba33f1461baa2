//! Rules for a procedure linkage table that the linker gave no unwind data, as lld does not.

use caliper_common::rule::Rule;
use iced_x86::{Code, Decoder, DecoderOptions};

use crate::Span;

const STUB_BYTES: u64 = 16;

pub fn spans(address: u64, code: &[u8]) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut words = 1;
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        if instruction.ip() % STUB_BYTES == 0 {
            // The stub that pushes from memory is reached from the others, after their own push.
            words = 1 + u32::from(instruction.code() == Code::Push_rm64);
        }
        spans.push(Span {
            range: instruction.ip()..instruction.next_ip(),
            rule: Rule::on_sp(words, 0),
        });
        words += u32::from(instruction.stack_pointer_increment() == -8);
    }
    spans
}
