//! The dynamic segment and the relocations.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Dyn as _, FileHeader, GnuHashTable, Rel as _, Rela as _};

use super::layout::{Elf32, Elf64, Segment, records};
use super::{Binary, SectionHeader, number};

const LONGEST_DYNAMIC: u64 = 1 << 20;
const LONGEST_HASH_TABLE: u64 = 16 << 20;

/// A word that the loader fills in.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub address: u64,
    /// Its number, which depends on the processor.
    pub kind: u32,
    /// Index into the dynamic symbols; 0 for none.
    pub symbol: u32,
    /// `None` if it is stored in the word itself.
    pub addend: Option<u64>,
    /// The word becomes the load address plus the addend.
    pub relative: bool,
}

/// The entries of the dynamic segment, as tags and values.
pub(super) struct Dynamic(Vec<(i64, u64)>);

impl Dynamic {
    pub fn get(&self, tag: i64) -> Option<u64> {
        Some(self.0.iter().find(|entry| entry.0 == tag)?.1)
    }
}

impl Binary {
    pub(super) fn dynamic(&self) -> Dynamic {
        fn parse<Elf: FileHeader<Endian = LE>>(bytes: &[u8]) -> Dynamic {
            let entries = records::<Elf::Dyn>(bytes).iter();
            let entries = entries.map(|entry| (entry.tag(LE), entry.val(LE)));
            let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL);
            Dynamic(entries.collect())
        }
        let read =
            |segment: &Segment| self.read(segment.address, segment.size.min(LONGEST_DYNAMIC));
        let bytes = self
            .layout
            .segments_of(elf::PT_DYNAMIC)
            .next()
            .and_then(read);
        if self.is_64() {
            parse::<Elf64>(&bytes.unwrap_or_default())
        } else {
            parse::<Elf32>(&bytes.unwrap_or_default())
        }
    }

    /// Stand-ins for the sections that the loader needs, for a file with no section headers.
    pub(super) fn dynamic_sections(&self) -> Vec<SectionHeader> {
        use elf::*;
        let dynamic = self.dynamic();
        let symbols_size = self
            .dynamic_symbol_count(&dynamic)
            .map(|count| count * if self.is_64() { 24 } else { 16 });
        let relocations = if self.is_64() { SHT_RELA } else { SHT_REL };
        let stand_in = |name: &str, kind, start, size: Option<u64>| {
            let address = dynamic.get(start)?;
            Some(SectionHeader {
                name: name.to_owned(),
                address,
                size: size?,
                offset: self.layout.extent_at(address)?.0,
                kind,
                loaded: true,
                ..SectionHeader::default()
            })
        };
        let sized = |name, kind, start, size| stand_in(name, kind, start, dynamic.get(size));
        // The strings come first, since each stand-in links to section 0.
        let sections = [
            sized(".dynstr", SHT_STRTAB, DT_STRTAB, DT_STRSZ),
            stand_in(".dynsym", SHT_DYNSYM, DT_SYMTAB, symbols_size),
            sized(".rela.dyn", SHT_RELA, DT_RELA, DT_RELASZ),
            sized(".rela.plt", relocations, DT_JMPREL, DT_PLTRELSZ),
            sized(
                ".init_array",
                SHT_INIT_ARRAY,
                DT_INIT_ARRAY,
                DT_INIT_ARRAYSZ,
            ),
            sized(
                ".fini_array",
                SHT_FINI_ARRAY,
                DT_FINI_ARRAY,
                DT_FINI_ARRAYSZ,
            ),
        ];
        sections.into_iter().flatten().collect()
    }

    fn dynamic_symbol_count(&self, dynamic: &Dynamic) -> Option<u64> {
        fn count<Elf: FileHeader<Endian = LE>>(bytes: &[u8]) -> Option<u32> {
            GnuHashTable::<Elf>::parse(LE, bytes)
                .ok()?
                .symbol_table_length(LE)
        }
        if let Some(address) = dynamic.get(elf::DT_HASH) {
            return number(&self.read(address, 8)?, 4, 4);
        }
        let bytes = self.read(dynamic.get(elf::DT_GNU_HASH)?, LONGEST_HASH_TABLE)?;
        let count = if self.is_64() {
            count::<Elf64>
        } else {
            count::<Elf32>
        };
        count(&bytes).map(u64::from)
    }

    /// The relocations in the sections of these names, in order.
    pub fn relocations(&self, names: &[&str]) -> Vec<Relocation> {
        let relative = match self.layout.machine {
            elf::EM_AARCH64 => elf::R_AARCH64_RELATIVE,
            _ => elf::R_X86_64_RELATIVE,
        };
        let mut all = Vec::new();
        for section in names.iter().filter_map(|name| self.section_header(name)) {
            let bytes = self.bytes_of(section).unwrap_or_default();
            if self.is_64() && section.kind == elf::SHT_RELA {
                let records = records::<elf::Rela64<LE>>(&bytes).iter();
                all.extend(records.map(|rela| Relocation {
                    address: rela.r_offset(LE),
                    kind: rela.r_type(LE, false),
                    symbol: rela.r_sym(LE, false),
                    addend: Some(rela.r_addend(LE) as u64),
                    relative: rela.r_type(LE, false) == relative,
                }));
            } else if !self.is_64() && section.kind == elf::SHT_REL {
                let records = records::<elf::Rel32<LE>>(&bytes).iter();
                all.extend(records.map(|rel| Relocation {
                    address: rel.r_offset(LE).into(),
                    kind: rel.r_type(LE),
                    symbol: rel.r_sym(LE),
                    addend: None,
                    relative: rel.r_type(LE) == relative,
                }));
            }
        }
        all
    }

    /// The relocations that [`Self::read_pointers`] needs.
    pub(super) fn data_relocations(&self) -> Vec<Relocation> {
        self.relocations(&[".rela.dyn", ".rela"])
    }

    /// Like [`Self::read`], with the pointers that the file would hold if it were loaded at its own
    /// addresses. lld leaves zeros in their place.
    pub(super) fn read_pointers(
        &self,
        address: u64,
        length: u64,
        relocations: &[Relocation],
    ) -> Option<Vec<u8>> {
        let mut bytes = self.read(address, length)?;
        for relocation in relocations.iter().filter(|entry| entry.relative) {
            let word = bytes.get_mut(relocation.address.wrapping_sub(address) as usize..);
            if let (Some(word), Some(addend)) = (
                word.and_then(|rest| rest.first_chunk_mut()),
                relocation.addend,
            ) {
                *word = addend.to_le_bytes();
            }
        }
        Some(bytes)
    }
}
