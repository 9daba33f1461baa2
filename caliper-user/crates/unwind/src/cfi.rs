//! A file's call frame information: `.eh_frame`, and `.debug_frame` for what that leaves out.

use std::ops::Range;
use std::sync::Arc;

use caliper_binary::FrameEntries;
use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, Expression,
    FrameDescriptionEntry, LittleEndian, Register, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow,
};

use super::arch::VENDOR;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Context = UnwindContext<usize>;

/// Real ones have a few dozen bytes. Each function's rules begin by running its CIE again.
const MAX_CIE_BYTES: usize = 1024;

/// The bytes of some entries.
pub struct Section {
    pub bytes: Vec<u8>,
    pub is_debug_frame: bool,
    pub address_size: u8,
}

/// Where one frame description entry applies, and where it is.
#[derive(Clone)]
pub struct Function {
    pub range: Range<u64>,
    section: Arc<Section>,
    offset: usize,
    /// The address that the section would have if this entry were at its own.
    base: u64,
}

/// The rules for some addresses of one function.
pub struct Row<'a> {
    pub rules: &'a UnwindTableRow<usize>,
    pub is_signal_frame: bool,
    /// The register whose rule gives the return address.
    pub return_register: Register,
    pub encoding: Encoding,
    pub section: &'a [u8],
}

pub fn expression<'a>(
    section: &'a [u8],
    place: &UnwindExpression<usize>,
) -> Option<Expression<Bytes<'a>>> {
    let bytes = section.get(place.offset..)?.get(..place.length)?;
    Some(Expression(Bytes::new(bytes, LittleEndian)))
}

/// Puts functions in the order of their addresses. Of two that overlap, the first stays.
pub fn put_in_order(functions: &mut Vec<Function>) {
    functions.sort_by_key(|function| function.range.start);
    functions.dedup_by(|later, earlier| later.range.start < earlier.range.end);
}

/// The functions of some entries of `.eh_frame`. Those that cannot be read are left out.
pub fn functions_of(found: FrameEntries, address_size: u8) -> Vec<Function> {
    let section = Arc::new(Section {
        bytes: found.bytes,
        is_debug_frame: false,
        address_size,
    });
    let functions = found.entries.into_iter().filter_map(|(offset, address)| {
        let base = address.wrapping_sub(offset as u64);
        let entry = entry_at(&section.as_eh_frame(), base, offset)?;
        Function::new(&section, base, &entry)
    });
    functions.collect()
}

impl Section {
    /// The functions of a whole section at this address. Those that cannot be read are left out.
    pub fn functions(self, address: u64) -> Vec<Function> {
        let section = Arc::new(self);
        if section.is_debug_frame {
            section.list(&section.as_debug_frame(), address)
        } else {
            section.list(&section.as_eh_frame(), address)
        }
    }

    fn list<'a>(
        self: &Arc<Self>,
        view: &impl UnwindSection<Bytes<'a>>,
        base: u64,
    ) -> Vec<Function> {
        let mut functions = Vec::new();
        let mut cies = rustc_hash::FxHashMap::default();
        let bases = bases(base);
        let mut entries = view.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            match entry {
                CieOrFde::Cie(cie) if cie.entry_len() <= MAX_CIE_BYTES => {
                    cies.insert(cie.offset(), cie);
                }
                CieOrFde::Cie(_) => {}
                CieOrFde::Fde(partial) => {
                    let entry = partial.parse(|_, _, offset| {
                        let cie = cies.get(&gimli::UnwindOffset::into(offset));
                        cie.cloned().ok_or(gimli::Error::NoUnwindInfoForAddress)
                    });
                    functions.extend(entry.ok().and_then(|of| Function::new(self, base, &of)));
                }
            }
        }
        functions
    }

    fn as_eh_frame(&self) -> EhFrame<Bytes<'_>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_vendor(VENDOR);
        section.set_address_size(self.address_size);
        section
    }

    fn as_debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::new(&self.bytes, LittleEndian);
        section.set_vendor(VENDOR);
        section.set_address_size(self.address_size);
        section
    }
}

impl Function {
    fn new(section: &Arc<Section>, base: u64, entry: &Entry) -> Option<Self> {
        let range = entry.initial_address()..entry.end_address();
        // The linker leaves the entries of discarded functions at address 0.
        (range.start != 0 && !range.is_empty()).then(|| Self {
            range,
            section: section.clone(),
            offset: entry.offset(),
            base,
        })
    }

    pub fn section_bytes(&self) -> &[u8] {
        &self.section.bytes
    }

    /// What `take` makes of the row of an address.
    pub fn at<T>(&self, context: &mut Context, address: u64, take: fn(&Row) -> T) -> Option<T> {
        self.find_in_rows(context, |row| {
            row.rules.contains(address).then(|| take(row))
        })
    }

    /// Shows `visit` its rows in order, until that gives a result or a row is malformed.
    pub fn find_in_rows<T>(
        &self,
        context: &mut Context,
        visit: impl FnMut(&Row) -> Option<T>,
    ) -> Option<T> {
        if self.section.is_debug_frame {
            self.find(&self.section.as_debug_frame(), context, visit)
        } else {
            self.find(&self.section.as_eh_frame(), context, visit)
        }
    }

    fn find<'a, T>(
        &self,
        view: &impl UnwindSection<Bytes<'a>>,
        context: &mut Context,
        mut visit: impl FnMut(&Row) -> Option<T>,
    ) -> Option<T> {
        let (entry, bases) = (entry_at(view, self.base, self.offset)?, bases(self.base));
        let mut rows = entry.rows(view, &bases, context).ok()?;
        loop {
            let found = visit(&Row {
                rules: rows.next_row().ok()??,
                is_signal_frame: entry.is_signal_trampoline(),
                return_register: entry.cie().return_address_register(),
                encoding: entry.cie().encoding(),
                section: &self.section.bytes,
            });
            if found.is_some() {
                return found;
            }
        }
    }
}

type Entry<'a> = FrameDescriptionEntry<Bytes<'a>>;

fn bases(section: u64) -> BaseAddresses {
    BaseAddresses::default().set_eh_frame(section)
}

fn entry_at<'a, S>(view: &S, base: u64, offset: usize) -> Option<Entry<'a>>
where
    S: UnwindSection<Bytes<'a>>,
{
    let entry = view.fde_from_offset(&bases(base), offset.into(), S::cie_from_offset);
    (entry.ok()).filter(|entry| entry.cie().entry_len() <= MAX_CIE_BYTES)
}
