//! The tables in which HotSpot describes its own structures.

use caliper_binary::Binary;
use rustc_hash::FxHashMap;

use crate::memory::Memory;
use crate::symbols::Symbols;

const MOST_ROWS: u64 = 4096;
const FIELD_EXPORTS: [&str; 7] = [
    "Structs",
    "StructEntryArrayStride",
    "StructEntryTypeNameOffset",
    "StructEntryFieldNameOffset",
    "StructEntryIsStaticOffset",
    "StructEntryOffsetOffset",
    "StructEntryAddressOffset",
];
const TYPE_EXPORTS: [&str; 4] = [
    "Types",
    "TypeEntryArrayStride",
    "TypeEntryTypeNameOffset",
    "TypeEntrySizeOffset",
];

/// The addresses in the file of the variables that say where the tables are, and what their rows hold.
#[derive(Clone, Default)]
pub struct Exports {
    pub fields: [u64; FIELD_EXPORTS.len()],
    pub types: [u64; TYPE_EXPORTS.len()],
}

impl Exports {
    pub fn find(binary: &Binary) -> Option<Self> {
        let symbols = Symbols::named(binary, &["gHotSpotVM*"]);
        let address = |name: &str| symbols.address(&format!("gHotSpotVM{name}"));
        Some(Self {
            fields: all(FIELD_EXPORTS.map(address))?,
            types: all(TYPE_EXPORTS.map(address))?,
        })
    }
}

fn all<const N: usize>(values: [Option<u64>; N]) -> Option<[u64; N]> {
    (values.iter().all(Option::is_some)).then(|| values.map(Option::unwrap_or_default))
}

/// By `Type::field`: an offset, or the address of a static field. By `Type`: a size.
pub struct Tables(pub Box<Lookup>);

type Lookup = dyn Fn(&str) -> Option<u64> + Send + Sync;

impl Tables {
    /// `None` until the library's constructors have run.
    pub fn read(exports: &Exports, bias: u64, memory: Memory) -> Option<Self> {
        let value = |address: u64| memory.word(address.wrapping_add(bias), 0);
        let word = |row: u64, offset: u64| memory.number(row, offset, 8);
        let rows = |first: u64, stride: u64, name: u64| {
            let rows = (0..MOST_ROWS).map(move |row| first.wrapping_add(row.wrapping_mul(stride)));
            rows.map_while(move |row| Some((row, memory.c_string(word(row, name)?)?)))
        };
        let [fields, stride, of_type, field, is_static, offset, address] =
            all(exports.fields.map(value))?;
        let [types, type_stride, type_name, size] = all(exports.types.map(value))?;
        if stride == 0 || type_stride == 0 {
            return None;
        }
        let mut found = FxHashMap::default();
        for (row, name) in rows(fields, stride, of_type) {
            let name = [name, b"::".to_vec(), memory.c_string(word(row, field)?)?].concat();
            let is_static = memory.number(row, is_static, 4)? != 0;
            found.insert(name, word(row, if is_static { address } else { offset })?);
        }
        for (row, name) in rows(types, type_stride, type_name) {
            found.insert(name, word(row, size)?);
        }
        let tables = Self(Box::new(move |name| found.get(name.as_bytes()).copied()));
        tables.offset(&["nmethod"]).map(|_| tables)
    }

    /// The first of these that it has. Fields move between types from one version to the next.
    pub fn offset(&self, names: &[&str]) -> Option<u32> {
        let found = names.iter().find_map(|name| self.0(name))?;
        u16::try_from(found).ok().map(u32::from)
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        self.0(name)
    }
}
