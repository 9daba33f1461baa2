//! A file's call frame information: `.eh_frame`, and `.debug_frame` for what that leaves out.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, Expression, LittleEndian,
    Register, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};

use super::arch::VENDOR;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Context = UnwindContext<usize>;

/// Real ones have a few dozen bytes. Each function's rules begin by running its CIE again.
const MAX_CIE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Cfi {
    eh_frame: Vec<u8>,
    debug_frame: Vec<u8>,
    bases: BaseAddresses,
    /// By address, and without overlaps.
    functions: Vec<Function>,
}

/// Where one frame description entry applies, and where it is.
pub struct Function {
    pub range: Range<u64>,
    offset: usize,
    in_debug_frame: bool,
}

/// The rules for some addresses of one function.
pub struct Row<'a> {
    pub rules: &'a UnwindTableRow<usize>,
    pub is_signal_frame: bool,
    /// The register whose rule gives the return address.
    pub return_register: Register,
    pub encoding: Encoding,
    section: &'a [u8],
}

impl<'a> Row<'a> {
    pub fn expression(&self, place: &UnwindExpression<usize>) -> Option<Expression<Bytes<'a>>> {
        let bytes = self.section.get(place.offset..)?.get(..place.length)?;
        Some(Expression(Bytes::new(bytes, LittleEndian)))
    }
}

impl Cfi {
    /// Entries that cannot be read are left out.
    pub fn new(eh_frame_address: u64, eh_frame: Vec<u8>, debug_frame: Vec<u8>) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(eh_frame_address);
        let mut functions = Vec::new();
        index(&as_eh_frame(&eh_frame), &bases, false, &mut functions);
        index(&as_debug_frame(&debug_frame), &bases, true, &mut functions);
        functions.sort_by_key(|function| function.range.start);
        functions.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        Self {
            eh_frame,
            debug_frame,
            bases,
            functions,
        }
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn function_at(&self, address: u64) -> Option<&Function> {
        super::covering(&self.functions, address, |function| &function.range)
    }

    /// Shows `visit` the function's rows in order, until it gives a result or a row is malformed.
    pub fn find_in_rows<T>(
        &self,
        function: &Function,
        context: &mut Context,
        visit: impl FnMut(&Row) -> Option<T>,
    ) -> Option<T> {
        if function.in_debug_frame {
            let bytes = &self.debug_frame;
            self.find(&as_debug_frame(bytes), bytes, function, context, visit)
        } else {
            let bytes = &self.eh_frame;
            self.find(&as_eh_frame(bytes), bytes, function, context, visit)
        }
    }

    fn find<'a, S: UnwindSection<Bytes<'a>>, T>(
        &self,
        section: &S,
        bytes: &[u8],
        function: &Function,
        context: &mut Context,
        mut visit: impl FnMut(&Row) -> Option<T>,
    ) -> Option<T> {
        let entry = section
            .fde_from_offset(&self.bases, function.offset.into(), S::cie_from_offset)
            .ok()?;
        let mut rows = entry.rows(section, &self.bases, context).ok()?;
        loop {
            let found = visit(&Row {
                rules: rows.next_row().ok()??,
                is_signal_frame: entry.is_signal_trampoline(),
                return_register: entry.cie().return_address_register(),
                encoding: entry.cie().encoding(),
                section: bytes,
            });
            if found.is_some() {
                return found;
            }
        }
    }
}

fn as_eh_frame(bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(VENDOR);
    section
}

fn as_debug_frame(bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_vendor(VENDOR);
    section
}

fn index<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    in_debug_frame: bool,
    functions: &mut Vec<Function>,
) {
    let mut cies = rustc_hash::FxHashMap::default();
    let mut entries = section.entries(bases);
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
                // The linker leaves the entries of discarded functions at address 0.
                if let Ok(entry) = entry
                    && (1..entry.end_address()).contains(&entry.initial_address())
                {
                    functions.push(Function {
                        range: entry.initial_address()..entry.end_address(),
                        offset: entry.offset(),
                        in_debug_frame,
                    });
                }
            }
        }
    }
}
