//! Gives what lies at the address of a page fault a name and an ID.

use caliper_base::text;
use caliper_common::detail::{FaultAddress, memory};
use caliper_model::{Data, DataId, DataKind};
use caliper_symbolize::demangle::demangle;
use rustc_hash::FxHashMap;

use crate::event::until_zero;
use crate::files::{CodeFile, Variable};
use crate::process::AddressSpace;

/// Past this many the table is emptied, and what comes again gets a new ID.
const MAX_ENTRIES: usize = 7 << 13;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Variable(u64, (u64, bool)),
    Memory(u64, [u8; 64]),
}

#[derive(Default)]
pub struct FaultRecorder {
    ids: FxHashMap<Key, DataId>,
    last_id: DataId,
    new_rows: Vec<Data>,
}

impl FaultRecorder {
    pub fn take_rows(&mut self) -> Vec<Data> {
        std::mem::take(&mut self.new_rows)
    }

    pub fn identify(&mut self, fault: &FaultAddress, space: &AddressSpace) -> DataId {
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
            let module = variable.and_then(|(file, _)| file.mapped.path().file_name());
            let module = module.map(|name| text::from_bytes(name.as_encoded_bytes()));
            self.last_id += 1;
            self.new_rows.push(Data {
                id: self.last_id,
                kind,
                name,
                module,
            });
            self.last_id
        })
    }
}

/// A file's data lies at a fixed distance from its code, which is next to it on one side.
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
    space.around(fault.address).find_map(|code| {
        let file = code.file.as_deref()?;
        let (binary, variables) = file.variables()?;
        let distance = fault.address.wrapping_sub(code.range.start);
        let variable = variables.at(binary.address_of(code.offset)?.wrapping_add(distance))?;
        // The library has been closed, and its place taken.
        let is_gone = variable.is_in_file && fault.memory == memory::ANONYMOUS;
        (!is_gone).then_some((file, variable))
    })
}
