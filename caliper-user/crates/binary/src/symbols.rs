//! The symbol tables.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, Sym as _};

use super::layout::{Elf32, Elf64, records};
use super::{Binary, Unreadable, c_string, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Global,
    Weak,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    /// Its address is that of the code that picks an implementation.
    Indirect,
    /// Has no type, as is common in assembly.
    Label,
    /// Data, or not defined in this file.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct ElfSymbol {
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub binding: Binding,
    name: u32,
}

#[derive(Debug, Default)]
pub struct SymbolTable {
    /// In the file's order.
    pub symbols: Vec<ElfSymbol>,
    strings: Vec<u8>,
}

impl SymbolTable {
    /// Of the symbols that are `wanted`, by rising address. The strongest binding wins.
    pub fn keep_one_for_each_address(&mut self, wanted: impl Fn(&ElfSymbol) -> bool) {
        self.symbols.retain(wanted);
        (self.symbols).sort_by_key(|symbol| (symbol.address, symbol.binding));
        self.symbols.dedup_by_key(|symbol| symbol.address);
    }

    /// Empty if the name is damaged.
    pub fn name(&self, symbol: &ElfSymbol) -> &[u8] {
        c_string(&self.strings, symbol.name as usize).unwrap_or_default()
    }

    pub fn memory(&self) -> usize {
        self.strings.len() + size_of_val(self.symbols.as_slice())
    }
}

fn parse<Elf: FileHeader<Endian = LE>>(bytes: &[u8]) -> Vec<ElfSymbol> {
    let symbols = records::<Elf::Sym>(bytes).iter().map(|symbol| ElfSymbol {
        address: symbol.st_value(LE).into(),
        size: symbol.st_size(LE).into(),
        name: symbol.st_name(LE),
        kind: match symbol.st_type() {
            _ if matches!(symbol.st_shndx(LE), elf::SHN_UNDEF | elf::SHN_ABS) => SymbolKind::Other,
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_GNU_IFUNC => SymbolKind::Indirect,
            elf::STT_NOTYPE => SymbolKind::Label,
            _ => SymbolKind::Other,
        },
        binding: match symbol.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_WEAK => Binding::Weak,
            _ => Binding::Global,
        },
    });
    symbols.collect()
}

impl Binary {
    /// `.symtab`, which is empty in a stripped file.
    pub fn static_symbols(&self) -> Result<SymbolTable, Unreadable> {
        self.symbol_table(elf::SHT_SYMTAB)
    }

    pub fn dynamic_symbols(&self) -> Result<SymbolTable, Unreadable> {
        self.symbol_table(elf::SHT_DYNSYM)
    }

    fn symbol_table(&self, kind: u32) -> Result<SymbolTable, Unreadable> {
        let sections = &self.layout.sections;
        let Some(section) = sections.iter().find(|section| section.kind == kind) else {
            return Ok(SymbolTable::default());
        };
        let strings = sections
            .get(section.link)
            .filter(|linked| linked.kind == elf::SHT_STRTAB);
        let strings = strings.ok_or(Unreadable::Malformed("a symbol table has no strings"))?;
        let parse = if self.is_64() {
            parse::<Elf64>
        } else {
            parse::<Elf32>
        };
        Ok(SymbolTable {
            symbols: parse(&self.bytes_of(section)?),
            strings: self.bytes_of(strings)?,
        })
    }

    /// The functions that the symbols name, and those that the loader calls, by rising address.
    pub fn function_starts(&self) -> Vec<u64> {
        let mut starts = self.loader_calls();
        let tables = [self.static_symbols(), self.dynamic_symbols()];
        let symbols = tables.iter().flatten().flat_map(|table| &table.symbols);
        let functions = symbols.filter(|symbol| symbol.kind <= SymbolKind::Indirect);
        starts.extend(functions.map(|symbol| symbol.address));
        starts.retain(|&address| address != 0 && self.layout.extent_at(address).is_some());
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    fn loader_calls(&self) -> Vec<u64> {
        const LONGEST_ARRAY: u64 = 1 << 20;
        let dynamic = self.dynamic();
        let tags = [elf::DT_INIT, elf::DT_FINI].map(|tag| dynamic.get(tag));
        let sections = [".init", ".fini"].map(|name| Some(self.section(name)?.address));
        let mut calls: Vec<u64> = tags.into_iter().chain(sections).flatten().collect();

        let mut relocations = None;
        let width = self.pointer_size();
        for name in [".preinit_array", ".init_array", ".fini_array"] {
            let Some(array) = self.section(name) else {
                continue;
            };
            let size = array.size.min(LONGEST_ARRAY);
            let mut bytes = self.read(array.address, size).unwrap_or_default();
            if bytes
                .chunks(width)
                .any(|word| number(word, 0, width) == Some(0))
            {
                let relocations = relocations.get_or_insert_with(|| self.data_relocations());
                bytes = self
                    .read_pointers(array.address, size, relocations)
                    .unwrap_or_default();
            }
            let words = bytes.chunks(width);
            calls.extend(words.filter_map(|word| number(word, 0, width)));
        }
        calls
    }
}
