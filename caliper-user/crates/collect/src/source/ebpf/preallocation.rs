//! For kernels on which a sampling program may use only hash maps that are allocated in advance.

use anyhow::{Context, Result};
use caliper_sys::bpf_features::{BPF_F_NO_PREALLOC, needs_preallocation};
use object::{Object, ObjectSection, ObjectSymbol};

/// Has any kernel treated so, which is the way to test this on a newer one.
const VARIABLE: &str = "CALIPER_PREALLOCATE";
/// In a map's definition, after its type, the sizes of a key and a value, and the most entries.
const FLAGS_OFFSET: u64 = 16;

/// Maps with large values, and the most entries that each gets when all take memory. What finds no
/// room is handled, and counted, as when the larger map is full.
pub const SMALLER_MAPS: [(&str, u32); 2] = [("MAPPINGS", 1024), ("RUNTIMES", 1024)];

pub fn is_needed() -> bool {
    std::env::var_os(VARIABLE).is_some() || needs_preallocation()
}

/// The object with all its maps allocated in advance.
pub fn preallocated(object: &[u8]) -> Result<Vec<u8>> {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(object)?;
    let section = file.section_by_name("maps").context("no maps")?;
    let (start, _) = section.file_range().context("no maps")?;
    let mut changed = object.to_vec();
    let is_map = |symbol: &object::read::elf::ElfSymbol64<_>| {
        symbol.section_index() == Some(section.index()) && symbol.size() > 0
    };
    for map in file.symbols().filter(is_map) {
        changed[(start + map.address() + FLAGS_OFFSET) as usize] &= !(BPF_F_NO_PREALLOC as u8);
    }
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::super::object::OBJECT;
    use super::*;

    #[test]
    fn no_map_is_left_to_allocate_later() {
        let lazy_maps = |object: &[u8]| {
            let maps = aya_obj::Object::parse(object).unwrap().maps.into_values();
            maps.filter(|map| map.map_flags() & BPF_F_NO_PREALLOC != 0)
                .count()
        };
        assert!(lazy_maps(OBJECT) >= 10);
        assert_eq!(lazy_maps(&preallocated(OBJECT).unwrap()), 0);
    }
}
