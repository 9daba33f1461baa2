//! Finds the entries of the calls at an address, and parses only that address's unit for it.
//!
//! addr2line parses every unit that it is shown, and libc has thousands. So it is shown one at a
//! time. It cannot follow a reference out of that unit, but it needs those only for names, which are
//! not taken from it.

use std::cell::{OnceCell, RefCell};

use addr2line::Context;
use gimli::{DebugInfoOffset, Dwarf, Range, Section};
use rustc_hash::FxHashMap;

use super::entries::FIRST_KEPT_ADDRESS;
use super::mapped::{Bytes, Sections};

pub struct LoneUnits {
    sections: Sections,
    /// Sorted.
    ranges: OnceCell<Vec<(Range, DebugInfoOffset)>>,
    contexts: RefCell<FxHashMap<DebugInfoOffset, Option<Context<Bytes>>>>,
}

impl LoneUnits {
    pub fn new(sections: Sections) -> Self {
        Self {
            sections,
            ranges: OnceCell::new(),
            contexts: RefCell::default(),
        }
    }

    /// Innermost first. `None` if `.debug_aranges` lacks the address, or the unit cannot stand alone.
    pub fn entries_at(&self, dwarf: &Dwarf<Bytes>, address: u64) -> Option<Vec<DebugInfoOffset>> {
        let ranges = self.ranges.get_or_init(|| unit_ranges(dwarf));
        let after = ranges.partition_point(|(range, _)| range.begin <= address);
        let &(_, unit) = (ranges[..after].last()).filter(|(range, _)| address < range.end)?;
        let mut contexts = self.contexts.borrow_mut();
        let context = contexts.entry(unit).or_insert_with(|| self.open(unit));
        let frames = context.as_ref()?.find_frames(address);
        let (mut frames, mut entries) = (frames.skip_all_loads().ok()?, Vec::new());
        while let Some(frame) = frames.next().ok()? {
            entries.push(DebugInfoOffset(unit.0 + frame.dw_die_offset?.0));
        }
        Some(entries)
    }

    fn open(&self, unit: DebugInfoOffset) -> Option<Context<Bytes>> {
        let mut dwarf = self.sections.dwarf()?;
        let header = dwarf.debug_info.header_from_offset(unit).ok()?;
        let all = dwarf.debug_info.reader().clone();
        dwarf.debug_info = (all.range(unit.0..unit.0 + header.length_including_self())).into();
        dwarf.debug_aranges = all.range(0..0).into();
        Context::from_dwarf(dwarf).ok()
    }
}

fn unit_ranges(dwarf: &Dwarf<Bytes>) -> Vec<(Range, DebugInfoOffset)> {
    let (mut headers, mut ranges) = (dwarf.debug_aranges.headers(), Vec::new());
    while let Ok(Some(header)) = headers.next() {
        let mut entries = header.entries();
        while let Ok(Some(entry)) = entries.next() {
            ranges.push((entry.range(), header.debug_info_offset()));
        }
    }
    ranges.retain(|(range, _)| (FIRST_KEPT_ADDRESS..range.end).contains(&range.begin));
    ranges.sort_unstable();
    ranges
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use caliper_base::testing::output_of;
    use caliper_binary::Binary;

    use super::*;

    const UNIT: &str = "static volatile int sink;
        static inline void inner(int n) { while (n--) sink += n; }
        static inline void middle(int n) { inner(n); sink = 1; inner(n * 3); }
        void NAME(int n) { middle(n); sink = 2; }";

    /// A library of three units.
    fn library() -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-g", "-shared", "-nostdlib", "-o", "library"]);
        for name in ["first", "second", "third"] {
            let source = folder.path().join(name).with_extension("c");
            std::fs::write(&source, UNIT.replace("NAME", name)).unwrap();
            gcc.arg(source);
        }
        output_of(gcc.current_dir(&folder));
        std::fs::read(folder.path().join("library")).unwrap()
    }

    #[test]
    fn a_unit_alone_has_the_entries_that_it_has_among_the_others() {
        let binary = Binary::from_bytes(library()).unwrap();
        let copy = crate::dwarf::sections::copy(&binary, u64::MAX).unwrap();
        let sections = Sections::map(copy.into()).unwrap();
        let whole = Context::from_dwarf(sections.dwarf().unwrap()).unwrap();
        let (dwarf, units) = (sections.dwarf().unwrap(), LoneUnits::new(sections));
        let (mut deepest, mut parsed) = (0, Vec::new());
        for address in binary.code_ranges().into_iter().flatten() {
            let unit = whole.find_dwarf_and_unit(address).skip_all_loads();
            let mut frames = whole.find_frames(address).skip_all_loads().unwrap();
            let offsets = std::iter::from_fn(|| frames.next().unwrap()?.dw_die_offset);
            let expected = offsets.flat_map(|offset| offset.to_debug_info_offset(&unit?.header));
            let found = units.entries_at(&dwarf, address).unwrap_or_default();
            assert_eq!(found, Vec::from_iter(expected), "at {address:#x}");
            deepest = deepest.max(found.len());
            parsed.push(units.contexts.borrow().len());
        }
        parsed.dedup();
        assert_eq!((deepest, parsed), (3, vec![1, 2, 3]));
    }
}
