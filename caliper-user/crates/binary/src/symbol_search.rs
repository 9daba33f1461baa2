//! Finds a few symbols by name, without holding the tables.

use std::collections::HashMap;

use memchr::memmem;
use object::elf;

use super::{Binary, ElfSymbol, SectionHeader, SymbolKind, c_string};

const STEP: u64 = 256 << 10;
/// Longer names are not found.
const LONGEST_NAME: u64 = 256;
const MOST_NAMES: usize = 4096;
/// Of a table's strings, only so much is searched.
const MOST_BYTES: u64 = 64 << 20;

impl Binary {
    /// The symbols of `.dynsym` and `.symtab` that the file defines, and whose names begin with one of
    /// the `prefixes`. A prefix that ends in a zero is a whole name.
    pub fn find_symbols(&self, prefixes: &[&str]) -> HashMap<String, ElfSymbol> {
        let mut found = HashMap::new();
        for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
            let Ok(Some((table, strings))) = self.symbol_sections(kind) else {
                continue;
            };
            let names = self.find_names(strings, prefixes);
            if names.is_empty() {
                continue;
            }
            for symbol in self.symbols_in_steps(table).map_while(Result::ok).flatten() {
                let is_defined = symbol.size > 0 || symbol.kind != SymbolKind::Other;
                if let Ok(at) = names.binary_search_by_key(&symbol.name.into(), |name| name.0)
                    && is_defined
                {
                    found.entry(names[at].1.clone()).or_insert(symbol);
                }
            }
        }
        found
    }

    /// By rising offset.
    fn find_names(&self, strings: &SectionHeader, prefixes: &[&str]) -> Vec<(u64, String)> {
        let (mut names, size) = (Vec::new(), strings.size.min(MOST_BYTES));
        for start in (0..size).step_by(STEP as usize) {
            let length = (STEP + LONGEST_NAME).min(size - start);
            let Ok(bytes) = (self.contents).read(strings.offset.saturating_add(start), length)
            else {
                break;
            };
            let places = prefixes
                .iter()
                .flat_map(|prefix| memmem::find_iter(&bytes, prefix));
            let named = places.filter(|&at| at < STEP as usize).filter_map(|at| {
                let name = c_string(&bytes[..bytes.len().min(at + LONGEST_NAME as usize)], at)?;
                Some((start + at as u64, str::from_utf8(name).ok()?.to_owned()))
            });
            names.extend(named.take(MOST_NAMES - names.len()));
        }
        names.sort();
        names
    }
}
