//! The call-frame sections.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, Pointer, UnwindSection};
use object::elf;

use super::elf::LARGEST_TABLE;
use super::{Binary, number};

impl Binary {
    /// The address and bytes of `.eh_frame`.
    pub fn eh_frame(&self) -> Option<(u64, Vec<u8>)> {
        if let Some(section) = self.section_header(".eh_frame").filter(|it| it.has_bytes()) {
            return Some((section.address, self.bytes_of(section).ok()?));
        }
        let segment = self.layout.segments_of(elf::PT_GNU_EH_FRAME).next()?;
        let header = self.read(segment.address, segment.size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
        let header = EhFrameHdr::new(&header, LittleEndian);
        let header = header.parse(&bases, self.pointer_size() as u8).ok()?;
        let Pointer::Direct(address) = header.eh_frame_ptr() else {
            return None;
        };
        // Nothing says how long it is, but a record of length zero ends it.
        let mut bytes = self.read(address, LARGEST_TABLE)?;
        let mut end = 0;
        while let Some(length @ 1..) = number(&bytes, end, 4)
            && end + 4 + length as usize <= bytes.len()
        {
            end += 4 + length as usize;
        }
        bytes.truncate(end);
        Some((address, bytes))
    }

    /// The bytes of `.debug_frame`, decompressed.
    pub fn debug_frame(&self) -> Option<Vec<u8>> {
        self.section_bytes(".debug_frame")
            .ok()
            .filter(|bytes| !bytes.is_empty())
    }

    /// The code that each entry of `.eh_frame` covers, by rising address: one function, as a rule.
    pub fn frame_ranges(&self) -> Vec<Range<u64>> {
        let Some((address, bytes)) = self.eh_frame() else {
            return Vec::new();
        };
        let mut section = EhFrame::new(&bytes, LittleEndian);
        section.set_address_size(self.pointer_size() as u8);
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut entries = section.entries(&bases);
        let mut ranges = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
                && entry.initial_address() < entry.end_address()
            {
                ranges.push(entry.initial_address()..entry.end_address());
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges
    }
}
