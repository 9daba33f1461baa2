//! The functions of one file: where each starts and ends, and which of its names to show.

use std::cell::OnceCell;
use std::ops::Range;

use caliper_binary::{Binary, ElfSymbol, SymbolKind, SymbolTable};

use super::demangle::{demangle, without_clone_suffix, without_version};
use super::plt;

/// How far back to look for a function that encloses smaller symbols.
const MOST_NESTED: usize = 64;
const MOST_ALIASES: usize = 256;

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    table: u32,
    index: u32,
}

pub(super) enum Found {
    /// The index of the first symbol at the function's start.
    Symbol(usize, Range<u64>),
    Stub(String, Range<u64>),
    /// A function without a name.
    Bounds(Range<u64>),
    /// The end of the last known code before the address.
    Gap(u64),
}

pub(super) struct Functions {
    /// The dynamic symbols come first.
    tables: Vec<SymbolTable>,
    /// The symbols in code, by address.
    entries: Vec<Entry>,
    code: Vec<Range<u64>>,
    frames: OnceCell<Vec<Range<u64>>>,
    stubs: OnceCell<Vec<(Range<u64>, plt::Target)>>,
}

/// The last of the sorted `items` that starts at or before the address, and the one after it.
fn around<T>(items: &[T], address: u64, start: impl Fn(&T) -> u64) -> (Option<&T>, Option<&T>) {
    let (before, after) = items.split_at(items.partition_point(|item| start(item) <= address));
    (before.last(), after.first())
}

impl Functions {
    pub fn new(binary: &Binary, dynamic: SymbolTable, others: Vec<SymbolTable>) -> Self {
        let code = binary.code_ranges();
        let tables: Vec<_> = [dynamic].into_iter().chain(others).collect();
        let span =
            code.first().map_or(0, |code| code.start)..code.last().map_or(0, |code| code.end);
        let mut entries = Vec::new();
        for (table, symbols) in (0..).zip(&tables) {
            for (index, symbol) in (0..).zip(&symbols.symbols) {
                let wanted = match symbol.kind {
                    SymbolKind::Other => false,
                    _ if !span.contains(&symbol.address) => false,
                    SymbolKind::Label => is_code_label(symbols.name(symbol)),
                    _ => true,
                };
                if wanted {
                    entries.push(Entry {
                        address: symbol.address,
                        table,
                        index,
                    });
                }
            }
        }
        entries.sort_unstable_by_key(|entry| entry.address);
        Self {
            tables,
            entries,
            code,
            frames: OnceCell::new(),
            stubs: OnceCell::new(),
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(self.entries.as_slice())
            + self.tables.iter().map(SymbolTable::memory).sum::<usize>()
    }

    fn symbol(&self, entry: &Entry) -> &ElfSymbol {
        &self.tables[entry.table as usize].symbols[entry.index as usize]
    }

    fn first_at(&self, address: u64) -> usize {
        self.entries
            .partition_point(|entry| entry.address < address)
    }

    pub fn find(&self, binary: &Binary, address: u64) -> Found {
        let after = self
            .entries
            .partition_point(|entry| entry.address <= address);
        let mut before = self.entries[..after].iter().rev().take(MOST_NESTED);
        if let Some(symbol) = before.find_map(|entry| {
            Some(self.symbol(entry)).filter(|symbol| address - symbol.address < symbol.size)
        }) {
            let end = symbol.address.saturating_add(symbol.size);
            return Found::Symbol(self.first_at(symbol.address), symbol.address..end);
        }
        if plt::contains(binary, address)
            && let Some(found) = self.stub(binary, address)
        {
            return found;
        }

        // The address lies between the last bound that anything gives and the next.
        let section = self.code.iter().find(|range| range.contains(&address));
        let Some(mut gap) = section.cloned() else {
            return Found::Gap(address);
        };
        let frames = self.frames.get_or_init(|| binary.frame_ranges());
        let (frame, next_frame) = around(frames, address, |frame| frame.start);
        let framed = frame.filter(|frame| frame.contains(&address));
        let (start, end) = match framed {
            Some(frame) => (frame.start, frame.end),
            None => (
                frame.map_or(0, |frame| frame.end),
                next_frame.map_or(u64::MAX, |next| next.start),
            ),
        };
        let next_symbol = self
            .entries
            .get(after)
            .map_or(u64::MAX, |next| next.address);
        gap = gap.start.max(start)..gap.end.min(end).min(next_symbol);

        if let Some(last) = after.checked_sub(1).map(|last| &self.entries[last]) {
            let first = self.first_at(last.address);
            let aliases = &self.entries[first..after];
            let sizes = aliases.iter().map(|alias| self.symbol(alias).size);
            let size = sizes.max().unwrap_or(0);
            // A symbol with no size reaches to the next bound. That is safe only if the bound is
            // that of its own frame entry, or the table also holds the file's local functions.
            let reliable = framed.is_some() || aliases.iter().any(|alias| alias.table != 0);
            if size == 0 && last.address >= gap.start && reliable {
                return Found::Symbol(first, last.address..gap.end);
            }
            gap.start = gap
                .start
                .max(last.address.saturating_add(size).min(address));
        }
        match framed {
            Some(frame) => Found::Bounds(frame.clone()),
            None => Found::Gap(gap.start),
        }
    }

    fn stub(&self, binary: &Binary, address: u64) -> Option<Found> {
        let stubs = self.stubs.get_or_init(|| plt::stubs(binary));
        let (range, target) = around(stubs, address, |stub| stub.0.start).0?.clone();
        let name = match target {
            plt::Target::Symbol(index) => {
                let dynamic = &self.tables[0];
                let symbol = dynamic.symbols.get(index as usize);
                symbol.map(|symbol| dynamic.name(symbol))
            }
            plt::Target::Resolver(resolver) => {
                let first = self.first_at(resolver);
                let exact = self.entries.get(first).map(|entry| entry.address) == Some(resolver);
                exact.then(|| self.best_alias(first, SymbolKind::Indirect, None))
            }
            plt::Target::Unknown => None,
        };
        range
            .contains(&address)
            .then(|| match name.filter(|name| !name.is_empty()) {
                Some(name) => Found::Stub(format!("{}@plt", demangle(name)), range),
                None => Found::Bounds(range),
            })
    }

    /// The mangled name of a [`Found::Symbol`], given the one in the debug information.
    pub fn name(&self, first: usize, in_source: Option<&[u8]>) -> &[u8] {
        let name = self.best_alias(first, SymbolKind::Function, in_source);
        if in_source.is_some() {
            without_clone_suffix(name)
        } else {
            name
        }
    }

    /// Prefers the name that a caller would write: `malloc` to `__libc_malloc`, `free` to `cfree`.
    fn best_alias(&self, first: usize, kind: SymbolKind, in_source: Option<&[u8]>) -> &[u8] {
        let address = self.entries[first].address;
        let aliases = self.entries[first..]
            .iter()
            .take_while(|entry| entry.address == address);
        let ranked = aliases.take(MOST_ALIASES).map(|entry| {
            let symbol = self.symbol(entry);
            let name = without_version(self.tables[entry.table as usize].name(symbol));
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            let fitness = (name.is_empty(), symbol.kind != kind, symbol.size == 0);
            let style = (
                underscores,
                Some(name) != in_source,
                symbol.binding,
                name.len(),
            );
            (fitness, style, name)
        });
        ranked.min().map_or(&[], |best| best.2)
    }
}

/// False for the marks that assemblers and linkers leave.
fn is_code_label(name: &[u8]) -> bool {
    let marks: [&[u8]; 5] = [b".", b"$", b"__start_", b"__stop_", b"__executable_start"];
    !name.is_empty()
        && !name.ends_with(b"etext")
        && !marks.iter().any(|mark| name.starts_with(mark))
}
