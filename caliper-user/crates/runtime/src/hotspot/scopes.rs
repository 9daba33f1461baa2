//! Which methods, inlined or not, a place in compiled code belongs to.

use super::stream::Stream;
use super::tables::Tables;
use crate::memory::Memory;

const DEEPEST: usize = 256;
/// A scope starts with its caller's place, its method and its bytecode index.
const SCOPE_BYTES: u64 = 15;

/// An address that a compiled method leads to: a base, plus the 32 bits in some of its fields.
struct Located {
    /// The field that has the base, if that is not the method's own address.
    base: Option<u32>,
    distances: Vec<u32>,
}

impl Located {
    fn read(&self, memory: Memory, blob: u64) -> Option<u64> {
        let base = self
            .base
            .map_or(Some(blob), |field| memory.word(blob, field))?;
        let add = |sum: u64, field: &u32| Some(sum.wrapping_add(memory.int(blob, *field)?.into()));
        self.distances.iter().try_fold(base, add)
    }
}

pub struct Scopes {
    major: u32,
    method: u32,
    /// An entry begins with a distance into the code and the place of its scope.
    entry_bytes: u32,
    entries: Located,
    entries_end: Located,
    scopes: Located,
    metadata: Located,
}

impl Scopes {
    pub fn new(tables: &Tables, major: u32) -> Option<Self> {
        let located = |base: Option<&str>, distances: &[&str]| {
            let offset = |name: &str| tables.offset(&[name]);
            Some(Located {
                base: base.map_or(Some(None), |name| offset(name).map(Some))?,
                distances: distances
                    .iter()
                    .copied()
                    .map(offset)
                    .collect::<Option<_>>()?,
            })
        };
        let data = (major >= 23).then_some("nmethod::_immutable_data");
        let scopes = || located(data, &["nmethod::_scopes_data_offset"]);
        Some(Self {
            major,
            method: tables.offset(&["nmethod::_method", "CompiledMethod::_method"])?,
            entry_bytes: tables.offset(&["PcDesc"]).filter(|&bytes| bytes >= 8)?,
            entries: located(data, &["nmethod::_scopes_pcs_offset"])?,
            entries_end: match major {
                ..=22 => located(None, &["nmethod::_dependencies_offset"])?,
                _ => scopes()?,
            },
            scopes: match major {
                11..=22 => located(Some("CompiledMethod::_scopes_data_begin"), &[])?,
                _ => scopes()?,
            },
            metadata: match major {
                ..=22 => located(None, &["nmethod::_metadata_offset"])?,
                25.. => located(
                    Some("CodeBlob::_mutable_data"),
                    &["CodeBlob::_relocation_size"],
                )?,
                _ => return None,
            },
        })
    }

    /// Each method with its bytecode index, the innermost first. A call has an entry at its return
    /// address. Any other instruction belongs to the next entry, as it does for the JVM's own tools.
    pub fn at(
        &self,
        memory: Memory,
        blob: u64,
        position: u32,
        is_return: bool,
    ) -> Option<Vec<(u64, Option<u32>)>> {
        let mut place = self.place(memory, blob, position, is_return)?;
        if place == 0 {
            return Some(vec![(memory.word(blob, self.method)?, None)]);
        }
        let (scopes, metadata) = (
            self.scopes.read(memory, blob)?,
            self.metadata.read(memory, blob)?,
        );
        let mut found = Vec::new();
        while place != 0 && found.len() < DEEPEST {
            let bytes =
                memory.bytes(scopes.wrapping_add(place.into()), SCOPE_BYTES, SCOPE_BYTES)?;
            let mut stream = Stream::new(&bytes, self.major);
            place = stream.unsigned()?;
            let method = memory.number(
                metadata,
                8 * u64::from(stream.unsigned()?.checked_sub(1)?),
                8,
            )?;
            found.push((method, Some(stream.unsigned()?.saturating_sub(1))));
        }
        (found.last()?.0 == memory.word(blob, self.method)?).then_some(found)
    }

    /// 0 if there is no scope.
    fn place(&self, memory: Memory, blob: u64, position: u32, is_return: bool) -> Option<u32> {
        let first = self.entries.read(memory, blob)?;
        let bytes = self.entries_end.read(memory, blob)?.checked_sub(first)?;
        let count = bytes / u64::from(self.entry_bytes);
        let entry = |index: u64| first.wrapping_add(index * u64::from(self.entry_bytes));
        let distance = |index| Some(i64::from(memory.int(entry(index), 0)?.cast_signed()));
        let wanted = i64::from(position) + i64::from(!is_return);
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if distance(middle)? < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        if low == count || (is_return && distance(low)? != wanted) {
            return Some(0);
        }
        memory.int(entry(low), 4)
    }
}
