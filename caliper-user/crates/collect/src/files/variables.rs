//! The global variables of one file.

use std::ops::Range;

use caliper_binary::{Binary, SymbolKind, SymbolTable};

const SECTIONS: [&str; 11] = [
    ".data",
    ".bss",
    ".rodata",
    ".data.rel.ro",
    ".got",
    ".got.plt",
    ".ldata",
    ".lbss",
    ".lrodata",
    ".noptrdata",
    ".noptrbss",
];

pub struct Variables {
    /// Each with whether the file holds its bytes.
    sections: Vec<(Range<u64>, &'static str, bool)>,
    /// Only variables, by rising address.
    table: SymbolTable,
}

/// A variable, or the part of a section that no symbol covers.
pub struct Variable<'a> {
    /// Tells it from the file's others.
    pub key: (u64, bool),
    pub name: &'a [u8],
    pub is_in_file: bool,
    /// How far into a variable the address is, and the variable's size. `None` for a section.
    pub place: Option<(u64, u64)>,
}

impl Variables {
    pub fn read(binary: &Binary) -> Self {
        let section = |name| {
            let header = binary.section_header(name)?;
            Some((header.range(), name, header.has_bytes()))
        };
        let sections: Vec<_> = SECTIONS.into_iter().filter_map(section).collect();
        let all = binary
            .static_symbols()
            .ok()
            .filter(|table| !table.symbols.is_empty());
        let mut table = all
            .or_else(|| binary.dynamic_symbols().ok())
            .unwrap_or_default();
        table.keep_one_for_each_address(|symbol| {
            let end = symbol.address.saturating_add(symbol.size);
            let holds = |range: &Range<u64>| range.start <= symbol.address && end <= range.end;
            symbol.kind == SymbolKind::Other
                && symbol.size > 0
                && sections.iter().any(|(range, ..)| holds(range))
        });

        Self { sections, table }
    }

    pub fn at(&self, address: u64) -> Option<Variable<'_>> {
        let (range, section, is_in_file) = self
            .sections
            .iter()
            .find(|(range, ..)| range.contains(&address))?;
        let symbols = &self.table.symbols;
        let before = &symbols[..symbols.partition_point(|symbol| symbol.address <= address)];
        let symbol = (before.last()).filter(|symbol| address - symbol.address < symbol.size);
        let (key, name) = match symbol {
            Some(symbol) => ((symbol.address, true), self.table.name(symbol)),
            None => ((range.start, false), section.as_bytes()),
        };
        Some(Variable {
            key,
            name,
            is_in_file: *is_in_file,
            place: symbol.map(|symbol| (address - symbol.address, symbol.size)),
        })
    }
}
