//! The few symbols of a file that a runtime asks for.

use std::collections::HashMap;
use std::ops::Range;

use caliper_binary::{Binary, ElfSymbol, number};

pub struct Symbols<'a> {
    binary: &'a Binary,
    found: HashMap<String, ElfSymbol>,
}

impl<'a> Symbols<'a> {
    /// A name that ends in `*` stands for all that begin with the rest.
    pub fn named(binary: &'a Binary, names: &[&str]) -> Self {
        let prefix = |name: &&str| {
            name.strip_suffix('*')
                .map_or(format!("{name}\0"), str::to_owned)
        };
        let prefixes = Vec::from_iter(names.iter().map(prefix));
        let found = binary.find_symbols(&Vec::from_iter(prefixes.iter().map(String::as_str)));
        Self { binary, found }
    }

    pub fn has(&self, name: &str) -> bool {
        self.found.contains_key(name)
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        Some(self.found.get(name)?.address)
    }

    pub fn range(&self, name: &str) -> Option<Range<u64>> {
        let symbol = self.found.get(name)?;
        Some(symbol.address..symbol.address.checked_add(symbol.size)?)
    }

    /// A constant of at most 8 bytes, or of 4 if assembly gives it no size. One that is 0 may have no
    /// bytes in the file.
    pub fn value(&self, name: &str) -> Option<u64> {
        let symbol = self.found.get(name)?;
        let width = if symbol.size == 0 {
            4
        } else {
            symbol.size.min(8)
        };
        let bytes = self.binary.read(symbol.address, width);
        bytes.map_or(Some(0), |bytes| number(&bytes, 0, width as usize))
    }

    /// The first name in order that begins with this.
    pub fn beginning(&self, prefix: &str) -> Option<&str> {
        let names = self.found.keys().map(String::as_str);
        names.filter(|name| name.starts_with(prefix)).min()
    }
}
