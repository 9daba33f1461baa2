//! All the names of one file, from each source that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use caliper_binary::go::GoTable;
use caliper_binary::{Binary, CodeSymbols, MappedFile, Root, Unreadable};
use caliper_model::Symbol;

use super::debug_file::{self, DebugFile, SplitFiles};
use super::debuginfod::{Debuginfod, Fetch};
use super::demangle::{Demangler, plain};
use super::dwarf::{Answers, Call, Dwarf, DwarfReader};
use super::folded;
use super::frame::{Output, ResolvedFrame};
use super::functions::{Found, Functions};
use super::warnings::{Warning, Warnings, is_system_path};

/// What the symbolizer lends to the state of each file.
pub(super) struct Context {
    pub host: Option<Arc<Root>>,
    pub dwarf: DwarfReader,
    pub debuginfod: Option<Debuginfod>,
    pub warnings: Warnings,
    pub output: Output,
    /// The most memory for the symbols of one file.
    pub most_symbol_bytes: usize,
}

/// What outlasts a file's names, which are dropped and read again as memory demands.
#[derive(Default)]
pub(super) struct FileStatus {
    /// The module's name and path.
    pub name: String,
    pub path: String,
    /// It is a language runtime's own code.
    pub is_runtime: bool,
    /// The build ID of a debug file that debuginfod is looking for.
    awaited: Option<Vec<u8>>,
    mismatched: Option<PathBuf>,
    /// The binary names a debug file, and none was found.
    lacks_debug_file: bool,
    /// Its DWARF failed once, and is not tried again.
    bad_dwarf: bool,
    /// The code that several functions share, by its start.
    pub folded: BTreeMap<u64, Vec<String>>,
    /// The starts of some functions that rustc made.
    pub of_rust: BTreeSet<u64>,
}

/// Past this many in a file, shared code is no longer looked for.
const MOST_FOLDED: usize = 256;

impl FileStatus {
    pub fn new(name: String, path: String) -> Self {
        Self {
            name,
            path,
            ..Self::default()
        }
    }

    pub fn awaited(&self) -> Option<&[u8]> {
        self.awaited.as_deref()
    }

    pub fn stop_waiting(&mut self) {
        self.awaited = None;
    }

    /// The next reading of the names starts afresh.
    pub fn forget_failures(&mut self) {
        self.bad_dwarf = false;
    }

    /// Reports what the file lacked in the end.
    pub fn close(&self, has_unnamed: bool, warnings: &mut Warnings) {
        let path = &self.path;
        if let Some(other) = &self.mismatched {
            let case = format_args!("{} of {path}", other.display());
            warnings.add(Warning::DebugFileMismatch, case);
        } else if self.lacks_debug_file && path.starts_with('/') && !is_system_path(path) {
            warnings.add(Warning::DebugFileMissing, path);
        } else if has_unnamed && path.starts_with('/') {
            warnings.add(Warning::NoSymbols, path);
        }
    }

    /// The value, or else nothing and a note.
    fn or_warn<T: Default>(&self, result: Result<T, Unreadable>, warnings: &mut Warnings) -> T {
        result.unwrap_or_else(|error| {
            let warning = match error {
                // It is tried again, and reported if that does not help.
                Unreadable::Hung => return T::default(),
                Unreadable::Changed => Warning::FileUnreadable,
                _ => Warning::FileDamaged,
            };
            warnings.add(warning, format_args!("{} ({error})", self.path));
            T::default()
        })
    }

    fn fetch(&mut self, context: &mut Context, id: &[u8]) -> Option<DebugFile> {
        let debuginfod = context.debuginfod.as_mut()?;
        match debuginfod.fetch(id, &mut context.warnings) {
            Fetch::Ready(file) => return Some(*file),
            Fetch::Pending => self.awaited = Some(id.to_vec()),
            Fetch::Absent => {}
        }
        None
    }
}

pub(super) struct Names {
    functions: Functions,
    go: Option<GoTable>,
    dwarf: Option<Dwarf>,
    demangler: Demangler,
}

pub(super) fn has_dwarf(binary: &Binary) -> bool {
    binary
        .section_header(".debug_info")
        .is_some_and(|section| section.has_bytes())
}

fn read_functions(
    binary: &Binary,
    debug: Option<&DebugFile>,
    status: &FileStatus,
    context: &mut Context,
) -> Functions {
    let (code, most_bytes) = (binary.code_ranges(), context.most_symbol_bytes);
    let code = code.first().map_or(0, |first| first.start)..code.last().map_or(0, |last| last.end);
    let mut table = CodeSymbols::default();
    let mut add = |holder: &Binary, is_dynamic, warnings: &mut Warnings| match table
        .add(holder, is_dynamic, &code, most_bytes)
    {
        Err(Unreadable::TooLarge(_, limit)) if limit == most_bytes as u64 => {
            warnings.add(Warning::SymbolsOverBudget, &status.path);
            true
        }
        added => status.or_warn(added, warnings),
    };
    let warnings = &mut context.warnings;
    add(binary, true, warnings);
    let has_own = add(binary, false, warnings);
    if !debug.is_some_and(|debug| add(&debug.binary, false, warnings))
        && !has_own
        && let Some(embedded) = status.or_warn(debug_file::embedded(binary, most_bytes), warnings)
    {
        add(&embedded, false, warnings);
    }
    Functions::new(binary, table, most_bytes / 4)
}

impl Names {
    /// A part that cannot be read costs only the names that it holds.
    pub fn load(
        file: &MappedFile,
        binary: &Binary,
        status: &mut FileStatus,
        context: &mut Context,
    ) -> Self {
        status.awaited = None;
        let headers = binary.damage().cloned().map_or(Ok(()), Err);
        status.or_warn(headers, &mut context.warnings);
        let go = status.or_warn(binary.go_table(), &mut context.warnings);
        if go.as_ref().is_some_and(|go| !go.has_inlined_calls()) {
            context.warnings.add(Warning::GoLayoutUnknown, &status.path);
        }

        let mut debug = None;
        if !has_dwarf(binary) {
            let search = debug_file::find(file, binary, context.host.as_ref());
            debug = search
                .found
                .or_else(|| status.fetch(context, binary.build_id()?));
            status.mismatched = search.mismatched.filter(|_| debug.is_none());
            status.lacks_debug_file = debug.is_none() && binary.section(".gnu_debuglink").is_some();
        }

        let functions = read_functions(binary, debug.as_ref(), status, context);

        let (holder, path) = debug
            .as_ref()
            .map_or((binary, file.path()), |debug| (&debug.binary, &debug.path));
        // Without cgo, the function table already says all that DWARF would.
        let only_go = go.is_some() && binary.section(".eh_frame").is_none();
        let mut dwarf = None;
        if has_dwarf(holder) && !only_go && !status.bad_dwarf {
            let supplement = debug_file::supplement_link(holder).and_then(|link| {
                let search = debug_file::find_supplement(file, context.host.as_ref(), path, &link);
                let found = search.found.or_else(|| status.fetch(context, &link.0));
                if found.is_none() && status.awaited.is_none() {
                    let case = format_args!("{} (its dwz file {})", status.path, link.1.display());
                    context.warnings.add(Warning::DebugFileMissing, case);
                }
                found
            });
            let supplement = supplement.as_ref().map(|dwz| &dwz.binary);
            let split = SplitFiles::of(file, context.host.as_ref(), path);
            let loaded = context
                .dwarf
                .load(holder, supplement, split, status.is_runtime);
            status.bad_dwarf = loaded.is_err();
            if context.dwarf.has_budget() && matches!(loaded, Err(Unreadable::TooLarge(..))) {
                context.warnings.add(Warning::OverBudget, &status.path);
            } else {
                dwarf = status.or_warn(loaded.map(Some), &mut context.warnings);
            }
        }
        Self {
            functions,
            go,
            dwarf,
            demangler: Demangler::default(),
        }
    }

    /// In bytes, roughly.
    pub fn memory(&self) -> usize {
        let go = self.go.as_ref().map_or(0, GoTable::memory);
        self.functions.memory() + go + self.dwarf.as_ref().map_or(0, Dwarf::size)
    }

    pub fn has_lines(&self) -> bool {
        self.go.is_some() || self.dwarf.is_some()
    }

    pub fn needs_reload(&self) -> bool {
        self.dwarf.as_ref().is_some_and(Dwarf::is_lost)
    }

    /// The extent of the function at an address, and its name in the symbols.
    pub fn function_at(
        &self,
        binary: &Binary,
        address: u64,
    ) -> Option<(Range<u64>, Option<String>)> {
        if let Some((name, range)) = self.go.as_ref().and_then(|go| go.function_at(address)) {
            return Some((range, Some(plain(name))));
        }
        match self.functions.find(binary, address) {
            Found::Symbol(first, range) => {
                let (name, _) = self.functions.identify(first, None);
                Some((range, Some(self.demangler.demangle(&name))))
            }
            Found::Stub(name, range) => Some((range, Some(name))),
            Found::Bounds(range) => Some((range, None)),
            Found::Gap(_) => None,
        }
    }

    /// One frame for each address.
    pub fn resolve(
        &mut self,
        binary: &Binary,
        addresses: &[u64],
        status: &mut FileStatus,
        warnings: &mut Warnings,
    ) -> Vec<ResolvedFrame> {
        let go = Vec::from_iter(addresses.iter().map(|&at| self.in_go(binary, at)));
        let others = addresses.iter().zip(&go).filter(|(_, go)| go.is_none());
        let others: Vec<u64> = others.map(|(address, _)| *address).collect();

        let answers = self
            .dwarf
            .as_ref()
            .map_or(Ok(Vec::new()), |dwarf| dwarf.find(&others));
        if answers.is_err() {
            self.dwarf = None;
            status.bad_dwarf = true;
        }
        let answers = status.or_warn(answers, warnings);
        if answers.iter().any(|answers| answers.damaged) {
            let damage = Unreadable::Malformed("part of its debug information cannot be parsed");
            status.or_warn::<()>(Err(damage), warnings);
        }
        for missing in answers.iter().flat_map(|answers| &answers.missing) {
            let case = format_args!(
                "{} (its split DWARF {})",
                status.path,
                missing.path.display()
            );
            warnings.add(Warning::DebugFileMissing, case);
        }
        let mut calls = answers
            .iter()
            .flat_map(|answers| answers.calls.iter().map(move |calls| (answers, &calls[..])));
        let none = Answers::default();
        let resolved = addresses.iter().zip(go).map(|(&address, go)| {
            go.unwrap_or_else(|| {
                let (answers, calls) = calls.next().unwrap_or((&none, &[]));
                self.in_elf(binary, status, address, &answers.strings, calls)
            })
        });
        resolved.collect()
    }

    fn in_go(&self, binary: &Binary, address: u64) -> Option<ResolvedFrame> {
        let go = self.go.as_ref()?;
        let calls = go.calls_at(address, |address, length| binary.read(address, length))?;
        let symbols = calls.into_iter().map(|call| Symbol {
            file: call.file.map(plain),
            line: call.line,
            ..Symbol::named(plain(call.function))
        });
        Some(ResolvedFrame {
            address,
            function_start: Some(go.function_at(address)?.1.start),
            named: true,
            symbols: symbols.collect(),
        })
    }

    /// The symbols name the function, since they know its aliases. DWARF adds its definition, the
    /// lines and the inlined calls.
    fn in_elf(
        &self,
        binary: &Binary,
        status: &mut FileStatus,
        address: u64,
        strings: &[String],
        calls: &[Call],
    ) -> ResolvedFrame {
        let string = |index: Option<usize>| Some(strings.get(index?)?.as_bytes());
        let in_source = calls.last().and_then(|outer| string(outer.function));
        let (start, bounded, symbol) = match self.functions.find(binary, address) {
            Found::Stub(name, range) => return ResolvedFrame::named(address, range.start, name),
            Found::Symbol(first, range) => {
                self.note_folding(first, range.start, status);
                let symbol = self.functions.identify(first, in_source);
                (
                    range.start,
                    true,
                    Some(symbol).filter(|of| !of.0.is_empty()),
                )
            }
            Found::Bounds(range) => (range.start, true, None),
            Found::Gap(start) => (start, false, None),
        };
        let mut frame = match symbol.as_ref().map(|symbol| &symbol.0[..]).or(in_source) {
            Some(name) => ResolvedFrame::named(address, start, self.demangler.demangle(name)),
            None => ResolvedFrame::unnamed(address, &status.name, start),
        };
        frame.function_start = bounded.then_some(start);
        frame.symbols[0].definition = symbol.map(|symbol| symbol.1).unwrap_or_default();

        // An inlined call whose name is lost is left out; its caller keeps the line of the call.
        let place = |call: &Call, symbol: Symbol| Symbol {
            definition: string(call.definition).map_or(symbol.definition, plain),
            function: symbol.function,
            file: string(call.file).map(plain),
            line: call.line,
        };
        if let Some((outer, inlined)) = calls.split_last() {
            let inlined = inlined.iter().filter_map(|call| {
                let copy = call.copy.and_then(|copy| self.name_of_copy(binary, copy));
                let name = copy.as_deref().or(string(call.function))?;
                Some(place(call, Symbol::named(self.demangler.demangle(name))))
            });
            let outer = frame.symbols.pop().map(|symbol| place(outer, symbol));
            frame.symbols = inlined.chain(outer).collect();
        }
        frame
    }

    /// The symbol of a function's copy that is not inlined, unless another function shares that.
    fn name_of_copy(&self, binary: &Binary, start: u64) -> Option<Vec<u8>> {
        let Found::Symbol(first, range) = self.functions.find(binary, start) else {
            return None;
        };
        let is_own =
            range.start == start && folded::functions_at(&self.functions, first).is_empty();
        is_own.then(|| self.functions.identify(first, None).0)
    }

    fn note_folding(&self, first: usize, start: u64, status: &mut FileStatus) {
        if status.of_rust.len() < MOST_FOLDED && folded::may_be_merged(&self.functions, first) {
            status.of_rust.insert(start);
        }
        if status.folded.len() < MOST_FOLDED && !status.folded.contains_key(&start) {
            let mut names = folded::functions_at(&self.functions, first);
            names.truncate(4);
            status
                .folded
                .extend((!names.is_empty()).then_some((start, names)));
        }
    }
}
