//! What cost names during a run. Each kind of warning makes one note, however often it arose.

use std::collections::BTreeMap;
use std::fmt::Display;

use caliper_model::Note;

/// A note lists this many cases, and counts the rest.
const LISTED: usize = 5;
const LONGEST_CASE: usize = 4096;
/// Past this many different cases, a repeated one may be counted again.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Warning {
    FileUnreadable,
    FileDamaged,
    DebugFileMismatch,
    DebugFileMissing,
    NoSymbols,
    OverBudget,
    SymbolsOverBudget,
    GoLayoutUnknown,
    FoldedCode,
    RustMerges,
    Debuginfod,
    PerfMapRefused,
    PerfMapDamaged,
    PerfMapMissing,
    JitdumpDamaged,
}

impl Warning {
    /// The note's kind, whether it is a warning, what happened, and the remedy.
    fn wording(self) -> (&'static str, bool, &'static str, &'static str) {
        match self {
            Self::FileUnreadable => (
                "file_unreadable",
                true,
                "no names for code in",
                "its samples are kept, by file offset",
            ),
            Self::FileDamaged => (
                "file_damaged",
                true,
                "some names or lines are missing for",
                "rebuild or reinstall it",
            ),
            Self::DebugFileMismatch => (
                "debug_file_mismatch",
                true,
                "ignored the mismatched debug file",
                "only the names in the binary are used; install the debug file of the same build",
            ),
            Self::DebugFileMissing => (
                "debug_file_missing",
                true,
                "found no debug file for",
                "only the names in the binary are used; install its debug package, or set DEBUGINFOD_URLS",
            ),
            Self::NoSymbols => (
                "no_symbols",
                false,
                "some functions have no symbol in",
                "they appear as MODULE+0xSTART; install the debug package, set DEBUGINFOD_URLS, or \
                 profile a build that is not stripped",
            ),
            Self::OverBudget => (
                "debug_info_over_budget",
                true,
                "no lines or inlined calls for",
                "the debug information is too large for --max-memory",
            ),
            Self::SymbolsOverBudget => (
                "symbols_over_budget",
                true,
                "functions are unnamed in",
                "the symbol table is too large; in an agent, raise --max-memory",
            ),
            Self::GoLayoutUnknown => (
                "go_layout_unknown",
                true,
                "inlined calls count for their callers in",
                "it was built by a version of Go whose runtime this Caliper does not know; upgrade Caliper",
            ),
            Self::FoldedCode => (
                "folded_code",
                false,
                "identical functions were folded into the same code, which is shown under one of their names:",
                "to keep them apart, link with --icf=none, or build Rust with -Z merge-functions=disabled",
            ),
            Self::RustMerges => (
                "rust_merges_functions",
                false,
                "rustc keeps only one name for identical functions, so a row may stand for several in",
                "-Z merge-functions=disabled keeps them apart",
            ),
            Self::JitdumpDamaged => (
                "jitdump_damaged",
                true,
                "ignored part of the jitdump",
                "later code has no names from it",
            ),
            Self::Debuginfod => (
                "debuginfod_failed",
                true,
                "debuginfod gave no debug file:",
                "check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT, DEBUGINFOD_MAXTIME or DEBUGINFOD_MAXSIZE",
            ),
            Self::PerfMapRefused => (
                "perf_map_refused",
                true,
                "ignored the perf map",
                "a perf map must be a regular file that the process's user or root wrote after it started",
            ),
            Self::PerfMapDamaged => (
                "perf_map_damaged",
                true,
                "ignored part of the perf map",
                "each line must be START SIZE NAME, with both numbers in hexadecimal",
            ),
            Self::PerfMapMissing => (
                "perf_map_missing",
                false,
                "generated code has no names without",
                "many runtimes write that file on request; compiled regular expressions and \
                 WebAssembly are not named otherwise",
            ),
        }
    }
}

#[derive(Default)]
struct Cases {
    listed: Vec<String>,
    seen: rustc_hash::FxHashSet<u64>,
    count: usize,
}

#[derive(Default)]
pub(super) struct Warnings(BTreeMap<Warning, Cases>);

impl Warnings {
    pub fn add(&mut self, warning: Warning, case: impl Display) {
        let case = case.to_string();
        let cases = self.0.entry(warning).or_default();
        let hash = xxhash_rust::xxh3::xxh3_64(case.as_bytes());
        if cases.seen.contains(&hash) {
            return;
        }
        log::debug!("{} {case:?}", warning.wording().2);
        if cases.seen.len() < REMEMBERED {
            cases.seen.insert(hash);
        }
        cases.count += 1;
        // The user's own programs say more than the system's.
        cases
            .listed
            .push(case[..case.floor_char_boundary(LONGEST_CASE)].to_owned());
        cases.listed.sort_by_key(|case| is_system_path(case));
        cases.listed.truncate(LISTED);
    }

    pub fn take_notes(&mut self) -> Vec<Note> {
        let notes = std::mem::take(&mut self.0)
            .into_iter()
            .map(|(warning, cases)| {
                let (kind, warning, what, remedy) = warning.wording();
                let more = match cases.count - cases.listed.len() {
                    0 => String::new(),
                    count => format!(" and {count} more"),
                };
                let message = format!("{what} {}{more}: {remedy}", cases.listed.join(", "));
                Note {
                    warning,
                    ..Note::info(kind, message)
                }
            });
        notes.collect()
    }
}

/// Whether a distribution ships the file, in which case it is no surprise that it is stripped.
pub(super) fn is_system_path(path: &str) -> bool {
    let folders = ["/usr/", "/lib", "/bin/", "/sbin/"];
    folders.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/local/")
}
