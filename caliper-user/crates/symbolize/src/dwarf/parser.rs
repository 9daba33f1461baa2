//! Looks addresses up in a copy.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use blazesym::helper::ElfResolver;
use blazesym::symbolize::{CodeInfo, FindSymOpts, Symbolize};
use caliper_binary::Binary;
use caliper_sys::files;
use gimli::{EndianRcSlice, LittleEndian, Reader};

pub(super) type Bytes = EndianRcSlice<LittleEndian>;

pub(super) enum Parser {
    Whole(ElfResolver),
    /// blazesym does not follow references into a `dwz` file, and so would lose inlined functions.
    Supplemented(Box<addr2line::Context<Bytes>>),
}

pub(super) struct SourceCall {
    pub function: Vec<u8>,
    pub file: Option<PathBuf>,
    pub line: Option<u32>,
}

impl Parser {
    pub fn new(copy: OwnedFd, supplement: Option<OwnedFd>) -> Option<Self> {
        let Some(supplement) = supplement else {
            let no_folders: [&Path; 0] = [];
            let resolver =
                ElfResolver::open_with_debug_dirs(files::path_of(copy.as_fd()), no_folders);
            return resolver.ok().map(Self::Whole);
        };
        let mut dwarf = sections(copy)?;
        dwarf.set_sup(sections(supplement)?);
        Some(Self::Supplemented(Box::new(
            addr2line::Context::from_dwarf(dwarf).ok()?,
        )))
    }

    /// Innermost first. `None` if the address's unit is damaged.
    pub fn calls_at(&self, address: u64) -> Option<Vec<SourceCall>> {
        match self {
            Self::Whole(resolver) => {
                let found = resolver
                    .find_sym(address, &FindSymOpts::CodeInfoAndInlined)
                    .ok()?;
                // A function that the linker dropped keeps its debug information, at address 0.
                let Some(symbol) = found.ok().filter(|sym| sym.addr != 0 || sym.size.is_none())
                else {
                    return Some(Vec::new());
                };
                let call = |name: &str, place: Option<&CodeInfo>| SourceCall {
                    function: name.as_bytes().to_vec(),
                    file: place.map(|place| place.to_path().into_owned()),
                    line: place.and_then(|place| place.line),
                };
                let inlined = symbol
                    .inlined
                    .iter()
                    .rev()
                    .map(|inlined| call(&inlined.name, inlined.code_info.as_ref()));
                let outer = call(symbol.name, symbol.code_info.as_deref());
                Some(inlined.chain([outer]).collect())
            }
            Self::Supplemented(context) => {
                let mut frames = context.find_frames(address).skip_all_loads().ok()?;
                let mut calls = Vec::new();
                while let Some(frame) = frames.next().ok()? {
                    let name = frame
                        .function
                        .and_then(|function| Some(function.name.to_slice().ok()?.into_owned()));
                    let location = frame.location.as_ref();
                    calls.push(SourceCall {
                        function: name.unwrap_or_default(),
                        file: location.and_then(|location| location.file.map(PathBuf::from)),
                        line: location.and_then(|location| location.line),
                    });
                }
                Some(calls)
            }
        }
    }
}

pub(super) fn sections(copy: OwnedFd) -> Option<gimli::Dwarf<Bytes>> {
    let copy = Binary::open(copy).ok()?;
    let section = |id: gimli::SectionId| copy.section_bytes(id.name());
    gimli::Dwarf::load(|id| section(id).map(|bytes| Bytes::new(Rc::from(bytes), LittleEndian))).ok()
}
