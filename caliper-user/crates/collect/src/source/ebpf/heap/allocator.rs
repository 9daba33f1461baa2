//! The probes that one file needs, if it has an allocator.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

use caliper_binary::{Binary, SymbolKind};
use caliper_common::heap::{Cookie, role};
use caliper_symbolize::inventory::{Callee, stubs};
use caliper_sys::uprobe::Probe;

use super::body::{Body, Code, Landmark};
use super::functions::{self, RETURN_THEIR_FIRST, RUST_STARTS, Signature};
use super::sites::{self, Site};

const PIECE_BYTES: u64 = 4096;
/// A piece is read with the rest of an instruction that begins in it.
const OVERLAP_BYTES: u64 = 16;
/// Real allocators take a few hundred.
const MOST_PROBES: usize = 2000;

#[derive(Default)]
pub struct Allocator {
    /// In the order in which they are to be placed, so that no block is seen before its `free` would be.
    pub probes: Vec<Probe>,
    /// So many of them, the first, only see memory freed.
    pub frees: usize,
    /// The functions that cannot be probed.
    pub refused: Vec<String>,
    /// It is a Rust program's own, whose calls the compiler is free to inline.
    pub is_rusts_own: bool,
}

impl Allocator {
    /// The file must be of this processor.
    pub fn find(binary: &Binary) -> Option<Self> {
        let is_rusts_own = defined(binary, functions::markers()).is_empty();
        let functions = if is_rusts_own {
            list_rusts(binary)?
        } else {
            list(binary)
        };
        let mut code = FileCode::new(binary);
        let (mut all, mut refused) = (BTreeSet::new(), Vec::new());
        for (address, (name, signature)) in functions {
            let sites = sites::plan(address, signature, &Body::decode(address, &mut code));
            match sites.filter(|sites| all.len() + sites.len() <= MOST_PROBES) {
                Some(sites) => {
                    let is_stepped = |site: &&Site| site.cookie.condition & Cookie::STEPPED != 0;
                    let stepped =
                        Vec::from_iter(sites.iter().filter(is_stepped).map(|site| site.address));
                    log::debug!("{name} takes {} probes; stepped: {stepped:x?}", sites.len());
                    all.extend(sites)
                }
                None => refused.push(name),
            }
        }
        let probes = |roles: RangeInclusive<u8>| {
            let sites = all
                .iter()
                .filter(move |site| roles.contains(&site.cookie.role));
            sites.filter_map(|site| {
                let (offset, cookie) =
                    (binary.offset_of(site.address)?, bytemuck::cast(site.cookie));
                Some(Probe { offset, cookie })
            })
        };
        let [frees, returns, requests] = [
            role::FREE..=role::UNMAP,
            role::RETURN..=role::RETURN_STORED,
            role::ALLOCATE..=role::MAP,
        ]
        .map(|roles| Vec::from_iter(probes(roles)));
        Some(Self {
            frees: frees.len(),
            probes: [frees, returns, requests].concat(),
            refused,
            is_rusts_own,
        })
    }
}

/// The addresses of those of the functions that the file defines.
fn defined(binary: &Binary, names: impl Iterator<Item = String>) -> HashMap<String, u64> {
    let whole = Vec::from_iter(names.map(|name| name + "\0"));
    starting_with(binary, &Vec::from_iter(whole.iter().map(String::as_str)))
}

fn starting_with(binary: &Binary, starts: &[&str]) -> HashMap<String, u64> {
    let found = binary.find_symbols(starts).into_iter();
    let functions = found.filter(|(_, symbol)| symbol.kind == SymbolKind::Function);
    functions
        .map(|(name, symbol)| (name, symbol.address))
        .collect()
}

/// By address, each under one of its names.
fn list(binary: &Binary) -> BTreeMap<u64, (String, Signature)> {
    let named = functions::all();
    let addresses = defined(binary, named.iter().map(|(name, _)| name.clone()));
    let placed = |function: (String, Signature)| Some((*addresses.get(&function.0)?, function));
    named.into_iter().rev().filter_map(placed).collect()
}

/// The same for a Rust program that has an allocator of its own.
fn list_rusts(binary: &Binary) -> Option<BTreeMap<u64, (String, Signature)>> {
    let addresses = starting_with(binary, &RUST_STARTS);
    let is_default = addresses
        .keys()
        .any(|name| functions::is_rusts_default(name));
    let listed = |(name, address): (String, u64)| {
        let signature = functions::of_rust(&name)?;
        Some((address, (name, signature)))
    };
    let mut own = BTreeMap::from_iter(addresses.into_iter().filter_map(listed));
    if is_default || own.is_empty() {
        return None;
    }
    // If every call that frees has been inlined, each block would pass for a leak.
    if own.values().all(|(_, signature)| signature.is_request()) {
        own.clear();
    }
    Some(own)
}

struct FileCode<'a> {
    binary: &'a Binary,
    /// By address, which is a multiple of their size or the start of a section.
    pieces: HashMap<u64, Vec<u8>>,
    sections: Vec<Range<u64>>,
    landmarks: HashMap<u64, Landmark>,
}

impl<'a> FileCode<'a> {
    fn new(binary: &'a Binary) -> Self {
        let (sections, stubs) = (binary.code_ranges(), stubs(binary));
        let described = binary.frame_ranges().into_iter().map(|range| range.start);
        let starts = sections
            .iter()
            .flat_map(|code| binary.function_starts(code));
        let mut landmarks =
            HashMap::from_iter(starts.chain(described).map(|at| (at, Landmark::Start)));
        let identities = defined(binary, RETURN_THEIR_FIRST.map(String::from).into_iter());
        landmarks.extend(identities.into_values().map(|at| (at, Landmark::Identity)));
        landmarks.extend(stubs.into_iter().map(|(at, callee)| {
            let landmark = match callee {
                Callee::Named(name, _) if RETURN_THEIR_FIRST.contains(&name.as_str()) => {
                    Landmark::Identity
                }
                Callee::Named(_, address) => Landmark::Stub(address),
                // A C library chooses among versions of its string functions, and of no others that
                // an allocator could end in.
                Callee::Chosen => Landmark::Identity,
            };
            (at, landmark)
        }));
        Self {
            binary,
            pieces: HashMap::new(),
            sections,
            landmarks,
        }
    }
}

impl Code for FileCode<'_> {
    fn bytes(&mut self, address: u64) -> &[u8] {
        let Some(section) = self.sections.iter().find(|code| code.contains(&address)) else {
            return &[];
        };
        let start = (address - address % PIECE_BYTES).max(section.start);
        let length = (PIECE_BYTES + OVERLAP_BYTES).min(section.end - start);
        let read = || self.binary.read(start, length).unwrap_or_default();
        let piece = self.pieces.entry(start).or_insert_with(read);
        piece.get((address - start) as usize..).unwrap_or_default()
    }

    fn landmark(&self, address: u64) -> Option<Landmark> {
        self.landmarks.get(&address).copied()
    }
}
