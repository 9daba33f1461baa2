//! Gives what a page fault touched a name and an ID.

use caliper_base::text;
use caliper_common::detail::{FaultAddress, memory};
use caliper_model::{Data, DataId, DataKind};
use caliper_symbolize::demangle::demangle;
use rustc_hash::FxHashMap;

use super::event::c_string;
use super::files::CodeFile;
use super::space::Space;
use super::variables::Variable;

/// Past this many the table is emptied, and what comes again gets a new ID.
const MAX_ENTRIES: usize = 7 << 13;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Variable(u64, (u64, bool)),
    Memory(u64, [u8; 64]),
}

#[derive(Default)]
pub struct DataNames {
    ids: FxHashMap<Key, DataId>,
    last_id: DataId,
    pub new_rows: Vec<Data>,
}

impl DataNames {
    pub fn identify(&mut self, touched: &FaultAddress, space: &Space) -> DataId {
        if self.ids.len() >= MAX_ENTRIES {
            self.ids.clear();
        }
        let variable = variable(touched, space);
        let key = match &variable {
            Some((file, variable)) => Key::Variable(file.mapped.id(), variable.key),
            None => Key::Memory(touched.memory, touched.file),
        };
        *self.ids.entry(key).or_insert_with(|| {
            let (kind, name) = match (&variable, touched.memory) {
                (Some((_, variable)), _) => (DataKind::Global, demangle(variable.name)),
                (_, memory::FILE) => (DataKind::Mapping, text::from_bytes(c_string(&touched.file))),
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
fn variable<'a>(touched: &FaultAddress, space: &'a Space) -> Option<(&'a CodeFile, Variable<'a>)> {
    if !matches!(
        touched.memory,
        memory::FILE | memory::ANONYMOUS | memory::UNKNOWN
    ) {
        return None;
    }
    space.around(touched.address).find_map(|code| {
        let file = code.file.as_deref()?;
        let (binary, variables) = file.variables()?;
        let distance = touched.address.wrapping_sub(code.range.start);
        let variable = variables.at(binary.address_of(code.offset)?.wrapping_add(distance))?;
        // The library has been closed, and its place taken.
        let is_gone = variable.is_in_file && touched.memory == memory::ANONYMOUS;
        (!is_gone).then_some((file, variable))
    })
}
