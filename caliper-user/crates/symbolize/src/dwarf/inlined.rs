//! Finds the functions that a compiler has inlined anywhere in a file. It runs in the helper.

use std::collections::BTreeMap;
use std::path::PathBuf;

use caliper_base::text;
use gimli::{
    AttributeValue, DebuggingInformationEntry, Dwarf, Reader, Unit, UnitOffset, constants,
};
use serde::{Deserialize, Serialize};

use super::parser::Bytes;
use super::protocol::STRING_LIMIT;

/// How many references may lie between an inlined call and its function's name.
const MOST_REFERENCES: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Inlined {
    /// Mangled.
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The starts of the copies that were not inlined.
    pub copies: Vec<u64>,
}

/// A unit's index, and an entry in it.
type EntryRef = (usize, UnitOffset);

struct Units<'a> {
    dwarf: &'a Dwarf<Bytes>,
    units: Vec<Unit<Bytes>>,
}

pub(super) fn list(dwarf: &Dwarf<Bytes>) -> gimli::Result<Vec<Inlined>> {
    let mut headers = dwarf.units();
    let mut units = Vec::new();
    while let Some(header) = headers.next()? {
        units.push(dwarf.unit(header)?);
    }
    let units = Units { dwarf, units };
    // Whether each abstract function is inlined, and its copies.
    let mut origins: BTreeMap<EntryRef, (bool, Vec<u64>)> = BTreeMap::new();
    for (index, unit) in units.units.iter().enumerate() {
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            let is_inlined = entry.tag() == constants::DW_TAG_inlined_subroutine;
            if (is_inlined || entry.tag() == constants::DW_TAG_subprogram)
                && let Some(origin) = units.follow(index, entry, constants::DW_AT_abstract_origin)
                && let Ok(Some(code)) = dwarf.die_ranges(unit, entry).and_then(|mut ranges| ranges.next())
                // The linker leaves what it has dropped near address 0.
                && code.begin >= 0x200
            {
                let (inlined, copies) = origins.entry(origin).or_default();
                *inlined |= is_inlined;
                copies.extend((!is_inlined).then_some(code.begin));
            }
        }
    }
    // Each unit has its own description of a function from a header.
    let mut functions: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    for (origin, (inlined, copies)) in origins {
        if inlined && let Some(key) = units.describe(origin) {
            functions.entry(key).or_default().extend(copies);
        }
    }
    let rows = functions
        .into_iter()
        .map(|((name, file, line), copies)| Inlined {
            name,
            file,
            line,
            copies,
        });
    Ok(rows.collect())
}

impl Units<'_> {
    fn follow(
        &self,
        unit: usize,
        entry: &DebuggingInformationEntry<Bytes>,
        attribute: gimli::DwAt,
    ) -> Option<EntryRef> {
        match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let after = self
                    .units
                    .partition_point(|unit| unit.header.offset().0 <= offset.0);
                let unit = after.checked_sub(1)?;
                Some((unit, offset.to_unit_offset(&self.units[unit].header)?))
            }
            _ => None,
        }
    }

    /// The name, file and line of a function, which its declarations may share among them.
    fn describe(&self, origin: EntryRef) -> Option<(String, Option<String>, Option<u32>)> {
        let entry_at =
            |(unit, offset): EntryRef| Some((unit, self.units[unit].entry(offset).ok()?));
        let chain = std::iter::successors(entry_at(origin), |(unit, entry)| {
            let links = [
                constants::DW_AT_specification,
                constants::DW_AT_abstract_origin,
            ];
            entry_at(
                links
                    .into_iter()
                    .find_map(|link| self.follow(*unit, entry, link))?,
            )
        });
        let chain: Vec<_> = chain.take(MOST_REFERENCES).collect();
        let find = |attribute| {
            let mut values = chain.iter();
            values
                .find_map(|(unit, entry)| Some((&self.units[*unit], entry.attr_value(attribute)?)))
        };
        let (unit, name) =
            find(constants::DW_AT_linkage_name).or_else(|| find(constants::DW_AT_name))?;
        let file = find(constants::DW_AT_decl_file).and_then(|(unit, file)| match file {
            AttributeValue::FileIndex(index) => self.file(unit, index),
            _ => None,
        });
        let line = find(constants::DW_AT_decl_line)
            .and_then(|(_, line)| line.udata_value()?.try_into().ok());
        Some((self.text(unit, name)?, file, line))
    }

    fn file(&self, unit: &Unit<Bytes>, index: u64) -> Option<String> {
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let base = unit.comp_dir.clone().map(AttributeValue::String);
        let parts = base
            .into_iter()
            .chain(file.directory(header))
            .chain([file.path_name()]);
        let path: PathBuf = parts.filter_map(|part| self.text(unit, part)).collect();
        path.into_os_string().into_string().ok()
    }

    fn text(&self, unit: &Unit<Bytes>, value: AttributeValue<Bytes>) -> Option<String> {
        let bytes = self.dwarf.attr_string(unit, value).ok()?;
        let bytes = bytes.to_slice().ok()?;
        (bytes.len() < STRING_LIMIT).then(|| text::from_bytes(&bytes))
    }
}
