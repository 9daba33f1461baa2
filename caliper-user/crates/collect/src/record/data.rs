//! The rows that name what samples are about.

use caliper_base::text;
use caliper_model::{Data, DataId, DataKind};

use crate::files::{CodeFile, Variable};
use crate::process::AddressSpace;

/// A recorder that has named this many things forgets them, and what comes again gets a new ID.
pub const MAX_ENTRIES: usize = 7 << 13;

#[derive(Default)]
pub struct DataRows {
    last_id: DataId,
    new_rows: Vec<Data>,
}

impl DataRows {
    /// `file` is the one that defines a variable.
    pub fn add(&mut self, kind: DataKind, name: String, file: Option<&CodeFile>) -> DataId {
        let module = file.and_then(|file| file.mapped.path().file_name());
        self.last_id += 1;
        self.new_rows.push(Data {
            id: self.last_id,
            kind,
            name,
            module: module.map(|name| text::from_bytes(name.as_encoded_bytes())),
        });
        self.last_id
    }

    pub fn take(&mut self) -> Vec<Data> {
        std::mem::take(&mut self.new_rows)
    }
}

/// A file's data lies at a fixed distance from its code, which is next to it on one side.
pub fn variables_at(
    address: u64,
    space: &AddressSpace,
) -> impl Iterator<Item = (&CodeFile, Variable<'_>)> {
    space.around(address).filter_map(move |code| {
        let file = code.file.as_deref()?;
        let (binary, variables) = file.variables()?;
        let distance = address.wrapping_sub(code.range.start);
        let variable = variables.at(binary.address_of(code.offset)?.wrapping_add(distance))?;
        Some((file, variable))
    })
}
