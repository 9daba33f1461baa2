//! Looks addresses up in a copy.
//!
//! blazesym gives the lines and the inlined calls. It does not say which entry a call is, which a
//! function's identity takes; nor does it follow references into a `dwz` file, read a `.dwo` file,
//! or take a `.dwp` file that has no path. addr2line does those.

use std::cell::OnceCell;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use blazesym::helper::ElfResolver;
use blazesym::symbolize::{CodeInfo, FindSymOpts, Symbolize};
use caliper_base::text;
use caliper_sys::files;
use gimli::{Dwarf, DwarfPackage, DwoId, Reader, UnitType};
use rustc_hash::FxHashMap;

use super::describe::describe;
use super::entries::{Entry, Units};
use super::lone_units::LoneUnits;
use super::mapped::{Bytes, Sections};
use super::protocol::SplitUnit;
use crate::functions::is_unique;

pub(super) struct Parser {
    /// `None` where it would lose inlined calls.
    resolver: Option<ElfResolver>,
    dwarf: Arc<Dwarf<Bytes>>,
    context: OnceCell<Option<addr2line::Context<Bytes>>>,
    lone_units: LoneUnits,
    units: Units,
    pub is_split: bool,
    packages: Vec<DwarfPackage<Bytes>>,
    objects: FxHashMap<DwoId, Arc<Dwarf<Bytes>>>,
}

#[derive(Default)]
pub(super) struct SourceCall {
    pub function: String,
    /// `None` if the entries do not tell.
    pub definition: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub copy: Option<u64>,
}

impl SourceCall {
    fn identify(&mut self, entry: Option<Entry>) {
        if let Some(description) = entry.and_then(|entry| describe(&entry, self.file.as_deref())) {
            self.function = description.name;
            self.definition = Some(description.definition);
            self.copy = description.copy;
        }
    }
}

/// Why an address has fewer calls than it should.
pub(super) enum Failure {
    Damaged,
    /// With those that it has.
    Missing(SplitUnit, Vec<SourceCall>),
}

/// The IDs of the units that have been split.
fn split_ids(dwarf: &Dwarf<Bytes>) -> impl Iterator<Item = DwoId> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?).filter_map(|header| match header.type_() {
        UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
        _ if header.version() < 5 => dwarf.unit(header).ok()?.dwo_id,
        _ => None,
    })
}

impl Parser {
    pub fn new(copy: OwnedFd, supplement: Option<OwnedFd>) -> Option<Self> {
        let no_folders: [&Path; 0] = [];
        let resolver =
            ElfResolver::open_with_debug_dirs(files::path_of(copy.as_fd()), no_folders).ok()?;
        let sections = Sections::map(copy)?;
        let mut dwarf = sections.dwarf()?;
        if let Some(supplement) = supplement {
            dwarf.set_sup(Sections::map(supplement)?.dwarf()?);
        }
        let is_split = !gimli::Section::reader(&dwarf.debug_addr).is_empty()
            && split_ids(&dwarf).next().is_some();
        Some(Self {
            resolver: (!is_split && dwarf.sup.is_none()).then_some(resolver),
            dwarf: Arc::new(dwarf),
            context: OnceCell::new(),
            lone_units: LoneUnits::new(sections),
            units: Units::default(),
            is_split,
            packages: Vec::new(),
            objects: FxHashMap::default(),
        })
    }

    pub fn add_package(&mut self, copy: OwnedFd) {
        self.packages
            .extend(Sections::map(copy).and_then(|sections| sections.package()));
    }

    /// Gives whether it is that of the unit with this ID.
    pub fn add_object(&mut self, id: DwoId, copy: OwnedFd) -> bool {
        let Some(mut dwarf) = Sections::map(copy).and_then(|sections| sections.split_dwarf())
        else {
            return false;
        };
        dwarf.make_dwo(&self.dwarf);
        let is_it = split_ids(&dwarf).any(|own| own == id);
        if is_it {
            self.objects.entry(id).or_insert(Arc::new(dwarf));
        }
        is_it
    }

    /// Innermost first.
    pub fn calls_at(&self, address: u64) -> Result<Vec<SourceCall>, Failure> {
        let Some(resolver) = &self.resolver else {
            return self.described_calls(address);
        };
        let mut calls = resolved_calls(resolver, address).ok_or(Failure::Damaged)?;
        if calls
            .iter()
            .all(|call| call.function.is_empty() || is_unique(call.function.as_bytes()))
        {
            return Ok(calls);
        }
        let entries = self.lone_units.entries_at(&self.dwarf, address);
        if let Some(entries) = entries.filter(|entries| entries.len() == calls.len()) {
            for (call, offset) in calls.iter_mut().zip(entries) {
                call.identify(self.units.anywhere(&self.dwarf, offset));
            }
            return Ok(calls);
        }
        let described = self.described_calls(address).unwrap_or_default();
        if described.len() == calls.len() {
            for (call, described) in calls.iter_mut().zip(described) {
                let (file, line) = (call.file.take(), call.line);
                *call = SourceCall {
                    file,
                    line,
                    ..described
                };
            }
        }
        Ok(calls)
    }

    fn described_calls(&self, address: u64) -> Result<Vec<SourceCall>, Failure> {
        let open = || addr2line::Context::from_arc_dwarf(self.dwarf.clone()).ok();
        let context = self
            .context
            .get_or_init(open)
            .as_ref()
            .ok_or(Failure::Damaged)?;
        let call_at = |place: Option<addr2line::Location>| SourceCall {
            file: place
                .as_ref()
                .and_then(|place| Some(place.file?.to_owned())),
            line: place.and_then(|place| place.line),
            ..SourceCall::default()
        };
        let missing = |unit| {
            let place = context.find_location(address).ok().flatten();
            Failure::Missing(unit, vec![call_at(place)])
        };
        let unit = self
            .finish(context.find_dwarf_and_unit(address))
            .map_err(missing)?;
        let frames = self.finish(context.find_frames(address)).map_err(missing)?;
        let mut frames = frames.or(Err(Failure::Damaged))?;
        let mut calls = Vec::new();
        while let Some(frame) = frames.next().or(Err(Failure::Damaged))? {
            let mut call = call_at(frame.location);
            let entry = unit
                .zip(frame.dw_die_offset)
                .and_then(|(unit, at)| self.units.entry(unit.dwarf, unit.unit, at));
            call.identify(entry);
            calls.push(call);
        }
        Ok(calls)
    }

    /// Gives a look-up the split units that it asks for. One that is not here can be added later.
    fn finish<L>(&self, mut lookup: LookupResult<L>) -> Result<L::Output, SplitUnit>
    where
        L: LookupContinuation<Buf = Bytes>,
    {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return Ok(output),
                LookupResult::Load { load, continuation } => {
                    continuation.resume(Some(self.split_unit(&load)?))
                }
            };
        }
    }

    fn split_unit(&self, load: &SplitDwarfLoad<Bytes>) -> Result<Arc<Dwarf<Bytes>>, SplitUnit> {
        let packed =
            |package: &DwarfPackage<Bytes>| package.find_cu(load.dwo_id, &load.parent).ok()?;
        let found = self.objects.get(&load.dwo_id).cloned();
        found
            .or_else(|| self.packages.iter().find_map(packed).map(Arc::new))
            .ok_or_else(|| {
                let parts = load.comp_dir.iter().chain(&load.path);
                let path: PathBuf = parts
                    .filter_map(|part| Some(text::from_bytes(&part.to_slice().ok()?)))
                    .collect();
                SplitUnit {
                    id: load.dwo_id.0,
                    path,
                }
            })
    }
}

/// `None` if the address's unit is damaged.
fn resolved_calls(resolver: &ElfResolver, address: u64) -> Option<Vec<SourceCall>> {
    let found = resolver
        .find_sym(address, &FindSymOpts::CodeInfoAndInlined)
        .ok()?;
    // A function that the linker dropped keeps its debug information, at address 0.
    let Some(symbol) = found.ok().filter(|sym| sym.addr != 0 || sym.size.is_none()) else {
        return Some(Vec::new());
    };
    let call = |name: &str, place: Option<&CodeInfo>| SourceCall {
        function: name.to_owned(),
        file: place.map(|place| text::from_bytes(place.to_path().as_os_str().as_encoded_bytes())),
        line: place.and_then(|place| place.line),
        ..SourceCall::default()
    };
    let inlined = symbol.inlined.iter().rev();
    let inlined = inlined.map(|inlined| call(&inlined.name, inlined.code_info.as_ref()));
    let outer = call(symbol.name, symbol.code_info.as_deref());
    Some(inlined.chain([outer]).collect())
}
