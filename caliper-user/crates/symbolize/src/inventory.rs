//! Every function of a file, for the measurements that instrument them.

use std::collections::BTreeMap;
use std::ops::Range;

use caliper_binary::{Binary, MappedFile, Root, SymbolKind, SymbolTable, Unreadable};
use caliper_model::Symbol;
use memchr::memmem;
use rustc_hash::FxHashMap;

use super::demangle::{demangle, plain, without_clone_suffix, without_version};
use super::dwarf::DwarfReader;
use super::names::has_dwarf;
use super::{debug_file, plt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Whole,
    /// Split off from another function, which calls it or has its callers do so.
    Part,
    /// It chooses an implementation when the program is loaded.
    Resolver,
    /// Known only from the unwind data, so it may be a piece of another.
    Unnamed,
}

pub struct Listed {
    pub range: Range<u64>,
    pub shape: Shape,
    /// The seldom used code that was moved away from functions of its name.
    pub cold: Vec<Range<u64>>,
    symbols: Vec<Vec<u8>>,
}

/// A function that has been inlined, and the addresses of its copies that have not.
pub struct InlinedFunction {
    pub symbol: Symbol,
    pub copies: Vec<u64>,
}

pub struct Inventory {
    /// By address.
    pub functions: Vec<Listed>,
    debug: Option<Binary>,
}

/// What a stub leads to.
pub enum Callee {
    /// With its address, if the file defines it.
    Named(String, Option<u64>),
    /// One of the file's own implementations, which is chosen when it is loaded.
    Chosen,
}

/// The stubs through which the file calls functions, by address.
pub fn stubs(binary: &Binary) -> Vec<(u64, Callee)> {
    let table = binary.dynamic_symbols().unwrap_or_default();
    let functions = (table.symbols.iter()).filter(|symbol| symbol.kind == SymbolKind::Function);
    let defined =
        FxHashMap::from_iter(functions.map(|symbol| (table.name(symbol), symbol.address)));
    let describe = |(range, target): (Range<u64>, plt::Target)| {
        let callee = match target {
            plt::Target::Symbol(index) => {
                let name = binary.dynamic_symbol_name(index)?;
                Callee::Named(plain(&name), defined.get(&name[..]).copied())
            }
            plt::Target::Resolver(_) => Callee::Chosen,
            plt::Target::Unknown => return None,
        };
        Some((range.start, callee))
    };
    plt::stubs(binary)
        .into_iter()
        .filter_map(describe)
        .collect()
}

impl Listed {
    /// Each of its names, as reports spell them and as the symbols do.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.symbols.iter().flat_map(|symbol| {
            let bare = without_clone_suffix(symbol);
            [demangle(bare), demangle(symbol), plain(symbol)]
        })
    }
}

impl Inventory {
    pub fn read(file: &MappedFile, binary: &Binary) -> Result<Self, Unreadable> {
        let host = Root::host().ok();
        let debug = (!has_dwarf(binary)).then(|| debug_file::find(file, binary, host.as_ref()));
        let debug = debug.and_then(|search| Some(search.found?.binary));
        let mut tables = vec![binary.dynamic_symbols()?, binary.static_symbols()?];
        let embedded = debug_file::embedded(binary, usize::MAX).ok().flatten();
        let others = debug.iter().chain(&embedded);
        tables.extend(others.flat_map(Binary::static_symbols));

        let mut found = BTreeMap::new();
        // Without it there are still the symbols, and naming the sites reports the damage.
        if let Ok(Some(go)) = binary.go_table() {
            for function in go.functions(&(0..u64::MAX)) {
                let name = go
                    .function_at(function.range.start)
                    .map(|(name, _)| name.to_vec());
                add(&mut found, function.range, Shape::Whole, name);
            }
        }
        let cold = add_symbols(&mut found, &tables);
        let mut covered: Vec<_> = found.values().map(|listed| listed.range.clone()).collect();
        covered.extend(cold.values().flatten().cloned());
        covered.sort_by_key(|range| range.start);
        let module = file.path().file_name().unwrap_or_default().display();
        for range in binary.frame_ranges() {
            let before = covered[..covered.partition_point(|code| code.start < range.end)].last();
            let is_known =
                before.is_some_and(|code| code.end > range.start || code.start >= range.start);
            if !is_known && !plt::contains(binary, range.start) {
                let name = format!("{module}+{:#x}", range.start).into_bytes();
                add(&mut found, range, Shape::Unnamed, Some(name));
            }
        }

        let code = binary.code_ranges();
        let starts = Vec::from_iter(found.keys().copied());
        let next_starts = starts.into_iter().skip(1).chain([u64::MAX]);
        let functions = found
            .into_values()
            .zip(next_starts)
            .filter_map(|(mut listed, next)| {
                let section = code
                    .iter()
                    .find(|range| range.contains(&listed.range.start))?;
                let end = if listed.range.is_empty() {
                    next
                } else {
                    listed.range.end
                };
                listed.range.end = end.min(section.end);
                let pieces = listed
                    .symbols
                    .iter()
                    .filter_map(|symbol| cold.get(&symbol[..]));
                listed.cold = pieces.flatten().cloned().collect();
                Some(listed)
            });
        Ok(Self {
            functions: functions.collect(),
            debug,
        })
    }

    /// An error says why the file does not tell.
    pub fn inlined(&self, binary: &Binary) -> Result<Vec<InlinedFunction>, String> {
        let holder = self.debug.as_ref().unwrap_or(binary);
        if !has_dwarf(holder) {
            return Err("it has no debug information".to_owned());
        }
        if debug_file::supplement_link(holder).is_some() {
            return Err("dwz has divided its debug information".to_owned());
        }
        let found = DwarfReader::new(None)
            .inlined(holder)
            .map_err(|error| error.to_string())?;
        let functions = found.into_iter().map(|inlined| InlinedFunction {
            symbol: Symbol {
                function: demangle(inlined.name.as_bytes()),
                definition: inlined.definition,
                file: inlined.file,
                line: inlined.line,
            },
            copies: inlined.copies,
        });
        Ok(functions.collect())
    }
}

fn add(found: &mut BTreeMap<u64, Listed>, range: Range<u64>, shape: Shape, name: Option<Vec<u8>>) {
    let listed = found.entry(range.start).or_insert(Listed {
        range: range.clone(),
        shape,
        cold: Vec::new(),
        symbols: Vec::new(),
    });
    listed.range.end = listed.range.end.max(range.end);
    if shape == Shape::Resolver {
        listed.shape = shape;
    }
    const MOST_ALIASES: usize = 64;
    let is_new =
        |name: &Vec<u8>| listed.symbols.len() < MOST_ALIASES && !listed.symbols.contains(name);
    listed.symbols.extend(name.filter(is_new));
}

/// Takes only what is typed as a function, since a bare label may be data. Gives the cold pieces,
/// by their function's symbol.
fn add_symbols<'a>(
    found: &mut BTreeMap<u64, Listed>,
    tables: &'a [SymbolTable],
) -> FxHashMap<&'a [u8], Vec<Range<u64>>> {
    const MOST_NAMESAKES: usize = 64;
    let mut cold: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (table, symbol) in
        (tables.iter()).flat_map(|table| table.symbols.iter().map(move |s| (table, s)))
    {
        let name = without_version(table.name(symbol));
        let range = symbol.address..symbol.address.saturating_add(symbol.size);
        // Go's names have dots of their own.
        let suffix = &name[without_clone_suffix(name).len()..];
        let shape = match symbol.kind {
            SymbolKind::Indirect => Shape::Resolver,
            SymbolKind::Function if memmem::find(suffix, b".part.").is_some() => Shape::Part,
            SymbolKind::Function => Shape::Whole,
            SymbolKind::Label | SymbolKind::Other | SymbolKind::Source => continue,
        };
        match memmem::find(suffix, b".cold").filter(|_| !found.contains_key(&range.start)) {
            Some(at) => {
                let pieces = cold
                    .entry(&name[..name.len() - suffix.len() + at])
                    .or_default();
                if pieces.len() < MOST_NAMESAKES && !pieces.contains(&range) {
                    pieces.push(range);
                }
            }
            None => add(found, range, shape, Some(name.to_vec())),
        }
    }
    cold
}
