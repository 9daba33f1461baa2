//! Finds the two variables that a stripped Ruby does not name.

use caliper_binary::Binary;
use caliper_common::runtime::ruby::Layout;
use iced_x86::{FlowControl, Instruction};

use crate::code::instructions;
use crate::symbols::Symbols;

/// Of x86-64. The loader writes a module's number for the first, and a distance from the thread
/// pointer for the other two: in the word itself, and in the one after it.
const R_DTPMOD64: u32 = 16;
const R_TPOFF64: u32 = 18;
const R_TLSDESC: u32 = 36;
/// More variables than this are not searched.
const MOST_TLS_BYTES: u64 = 1024;

/// Where a thread's execution context is. `offset` is that of `ruby_current_ec`, if it has a symbol.
pub fn context(binary: &Binary, offset: Option<u64>) -> Option<Layout> {
    let sections = [".tdata", ".tbss"].map(|name| binary.section_header(name));
    let start = sections
        .iter()
        .flatten()
        .map(|section| section.range().start)
        .min()?;
    let end = sections
        .iter()
        .flatten()
        .map(|section| section.range().end)
        .max()?;
    let mut layout = Layout {
        vector_entry_bytes: 16,
        tls_offset: offset.unwrap_or(0) as u32,
        tls_bytes: offset.map_or(end.saturating_sub(start).min(MOST_TLS_BYTES) as u32, |_| 8),
        ..Layout::default()
    };
    let relocations = binary.relocations(&[".rela.dyn", ".rela.plt"]);
    let own = (relocations.iter())
        .filter(|entry| [R_DTPMOD64, R_TPOFF64, R_TLSDESC].contains(&entry.kind))
        .filter(|entry| {
            entry.symbol == 0
                || binary.dynamic_symbol_name(entry.symbol).as_deref() == Some(b"ruby_current_ec")
        });
    if let Some(entry) = own.min_by_key(|entry| entry.kind) {
        layout.tls_slot = entry
            .address
            .wrapping_add(8 * u64::from(entry.kind == R_TLSDESC));
        if entry.kind != R_DTPMOD64 {
            let variable = if entry.symbol == 0 {
                entry.addend?
            } else {
                offset?
            };
            layout.vector_entry_bytes = 0;
            layout.tls_offset = layout.tls_offset.wrapping_sub(variable as u32);
        }
    }
    Some(layout)
}

/// `rb_id2str`, or the function that it hands over to, compares an ID with the last one, which is the
/// first field of `ruby_global_symbols`, and then loads the table at offset 16.
pub fn global_symbols(binary: &Binary, symbols: &Symbols) -> Option<u64> {
    const SEARCHED_BYTES: u64 = 256;
    if let Some(address) = symbols.address("ruby_global_symbols") {
        return Some(address);
    }
    let find = |code: &[Instruction]| {
        let accesses = |width| {
            let accesses = code
                .iter()
                .filter(|access| access.is_ip_rel_memory_operand());
            let sized = accesses.filter(move |access| access.memory_size().size() == width);
            sized.map(Instruction::ip_rel_memory_address)
        };
        accesses(4).find(|first| accesses(8).any(|table| table == first.wrapping_add(16)))
    };
    let own = instructions(binary, &symbols.range("rb_id2str")?);
    let is_handover = |jump: &&Instruction| {
        matches!(
            jump.flow_control(),
            FlowControl::UnconditionalBranch | FlowControl::Call
        )
    };
    let mut targets = own
        .iter()
        .filter(is_handover)
        .take(4)
        .map(Instruction::near_branch_target);
    find(&own).or_else(|| {
        targets.find_map(|at| {
            find(&instructions(
                binary,
                &(at..at.saturating_add(SEARCHED_BYTES)),
            ))
        })
    })
}
