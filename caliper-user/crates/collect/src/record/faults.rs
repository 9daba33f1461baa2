//! Gives what lies at the address of a page fault a name and an ID.

use caliper_base::text;
use caliper_common::detail::{FaultAddress, memory};
use caliper_model::{DataId, DataKind};
use caliper_symbolize::demangle::demangle;
use rustc_hash::FxHashMap;

use super::data::{DataRows, MAX_ENTRIES, variables_at};
use crate::event::until_zero;
use crate::files::{CodeFile, Variable};
use crate::process::AddressSpace;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Variable(u64, (u64, bool)),
    Memory(u64, [u8; 64]),
}

#[derive(Default)]
pub struct FaultRecorder {
    ids: FxHashMap<Key, DataId>,
}

impl FaultRecorder {
    pub fn identify(
        &mut self,
        fault: &FaultAddress,
        space: &AddressSpace,
        rows: &mut DataRows,
    ) -> DataId {
        if self.ids.len() >= MAX_ENTRIES {
            self.ids.clear();
        }
        let variable = variable(fault, space);
        let key = match &variable {
            Some((file, variable)) => Key::Variable(file.mapped.id(), variable.key),
            None => Key::Memory(fault.memory, fault.file),
        };
        *self.ids.entry(key).or_insert_with(|| {
            let (kind, name) = match (&variable, fault.memory) {
                (Some((_, variable)), _) => (DataKind::Global, demangle(variable.name)),
                (_, memory::FILE) => (DataKind::Mapping, text::from_bytes(until_zero(&fault.file))),
                (_, memory::HEAP) => (DataKind::Heap, "[heap]".into()),
                (_, memory::STACK) => (DataKind::Stack, "[stack]".into()),
                (_, memory::ANONYMOUS) => (DataKind::Mapping, "[anonymous]".into()),
                (_, memory::UNMAPPED) => (DataKind::Unmapped, "[unmapped]".into()),
                _ => (DataKind::Mapping, "[unknown]".into()),
            };
            rows.add(kind, name, variable.map(|(file, _)| file))
        })
    }
}

fn variable<'a>(
    fault: &FaultAddress,
    space: &'a AddressSpace,
) -> Option<(&'a CodeFile, Variable<'a>)> {
    if !matches!(
        fault.memory,
        memory::FILE | memory::ANONYMOUS | memory::UNKNOWN
    ) {
        return None;
    }
    // The library may have been closed, and its place taken.
    let is_gone = |variable: &Variable| variable.is_in_file && fault.memory == memory::ANONYMOUS;
    variables_at(fault.address, space).find(|(_, variable)| !is_gone(variable))
}
