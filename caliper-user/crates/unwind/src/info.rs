//! All that is known about unwinding through one file.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use caliper_base::threads::lock;
use caliper_binary::Binary;
use caliper_common::rule::Rule;
use caliper_common::table::Row;
use rustc_hash::FxHashMap;

use super::cfi::{Cfi, Context, Function};
use super::flow::Read;
use super::{Span, arch, covering, go, push_span};

/// A file with more rows is walked from copies. The largest real ones have about 3 million.
pub const MAX_ROWS: usize = 6_000_000;

pub struct UnwindInfo {
    pub(super) cfi: Cfi,
    /// The executable sections, by address.
    code: Vec<Range<u64>>,
    /// Rules for the code that the call frame information leaves out. Most walks never need them.
    derived: OnceLock<Vec<Span>>,
    /// By start, for each function that a copied stack was interrupted in.
    corrections: Mutex<FxHashMap<u64, Vec<Span>>>,
}

impl UnwindInfo {
    pub fn read(binary: &Binary) -> Self {
        let (address, eh_frame) = binary.eh_frame().unwrap_or_default();
        // Go's own table knows more than its `.debug_frame`, such as where a goroutine starts.
        let debug_frame = (!binary.is_go()).then(|| binary.debug_frame());
        let cfi = Cfi::new(address, eh_frame, debug_frame.flatten().unwrap_or_default());
        Self::new(cfi, binary.code_ranges())
    }

    pub(super) fn new(cfi: Cfi, mut code: Vec<Range<u64>>) -> Self {
        code.sort_by_key(|range| range.start);
        Self {
            cfi,
            code,
            derived: OnceLock::new(),
            corrections: Mutex::default(),
        }
    }

    /// The address that the addresses of rows count from.
    pub fn base(&self) -> u64 {
        self.code.first().map_or(0, |range| range.start)
    }

    /// The table for the kernel, or `None` if the code spans 4 GiB or has too many rows.
    pub fn rows(&self, binary: &Binary) -> Option<Vec<Row>> {
        self.rows_with(self.derived(binary), &reader(binary))
    }

    pub(super) fn rows_with(&self, derived: &[Span], read: Read) -> Option<Vec<Row>> {
        let end = self.code.iter().map(|range| range.end).max().unwrap_or(0);
        u32::try_from(end.saturating_sub(self.base())).ok()?;
        let mut table = TableBuilder::new(self.base()..end);
        let mut derived = derived.iter().peekable();
        let mut context = Context::new();
        let mut stated = Vec::new();
        for function in self.cfi.functions() {
            while let Some(span) = derived.next_if(|span| span.range.start < function.range.start) {
                table.add(span.range.clone(), span.rule);
            }
            self.stated_rules(function, &mut context, &mut stated);
            let corrections = arch::corrections(&stated, || read(&function.range));
            let mut corrections = corrections.into_iter().peekable();
            for Span { range, rule } in stated.drain(..) {
                while let Some(span) = corrections.next_if(|span| span.range.start < range.end) {
                    table.add(range.start..span.range.start, rule);
                    table.add(span.range, span.rule);
                }
                table.add(range, rule);
            }
            // Whatever a malformed entry left uncovered.
            table.add(function.range.clone(), Rule::FALLBACK);
            if table.rows.len() > MAX_ROWS {
                return None;
            }
        }
        derived.for_each(|span| table.add(span.range.clone(), span.rule));
        Some(table.finish()).filter(|rows| rows.len() <= MAX_ROWS)
    }

    /// Adds the rules of a function's call frame information, with equal neighbours joined.
    fn stated_rules(&self, function: &Function, context: &mut Context, spans: &mut Vec<Span>) {
        let _: Option<()> = self.cfi.find_in_rows(function, context, |row| {
            let range = row.rules.start_address()..row.rules.end_address().min(function.range.end);
            if !range.is_empty() {
                push_span(spans, range, arch::compact_rule(row));
            }
            None
        });
    }

    /// Whether the call frame information that begins here is of code that has just been called.
    pub fn is_entry(&self, address: u64) -> bool {
        let first_rule = self.cfi.function_at(address).and_then(|function| {
            (self.cfi).find_in_rows(function, &mut Context::new(), |row| {
                Some(arch::compact_rule(row))
            })
        });
        first_rule == arch::Frame::AT_ENTRY.rule()
    }

    /// The rule at an address where the function's call frame information is wrong.
    pub(super) fn correction(
        &self,
        binary: &Binary,
        function: &Function,
        context: &mut Context,
        address: u64,
    ) -> Option<Rule> {
        let mut known = lock(&self.corrections);
        let spans = known.entry(function.range.start).or_insert_with(|| {
            let mut stated = Vec::new();
            self.stated_rules(function, context, &mut stated);
            arch::corrections(&stated, || reader(binary)(&function.range))
        });
        covering(spans, address, |span| &span.range).map(|span| span.rule)
    }

    /// The rule at an address that has no call frame information.
    pub(super) fn derived_rule(&self, binary: &Binary, address: u64) -> Rule {
        covering(self.derived(binary), address, |span| &span.range)
            .map_or(Rule::UNKNOWN, |span| span.rule)
    }

    fn derived(&self, binary: &Binary) -> &[Span] {
        self.derived.get_or_init(|| {
            let mut spans = go::spans(&binary.go_frames());
            spans.retain(|span| self.cfi.function_at(span.range.start).is_none());
            let functions = self.cfi.functions().iter().map(|f| f.range.clone());
            let covered = functions.chain(spans.iter().map(|span| span.range.clone()));
            let gaps = gaps(&self.code, covered.collect());
            spans.extend(arch::rules_from_code(binary, &gaps));
            spans.sort_by_key(|span| span.range.start);
            spans
        })
    }
}

fn reader(binary: &Binary) -> impl Fn(&Range<u64>) -> Option<Vec<u8>> {
    |range| binary.read(range.start, range.end - range.start)
}

/// The parts of `code` outside `covered`.
fn gaps(code: &[Range<u64>], mut covered: Vec<Range<u64>>) -> Vec<Range<u64>> {
    covered.sort_by_key(|range| range.start);
    let mut covered = covered.iter().peekable();
    let mut gaps = Vec::new();
    let mut at = 0;
    for section in code {
        at = at.max(section.start);
        while let Some(range) = covered.next_if(|range| range.start < section.end) {
            gaps.push(at..range.start);
            at = at.max(range.end);
        }
        gaps.push(at..section.end);
        at = at.max(section.end);
    }
    gaps.retain(|gap| !gap.is_empty());
    gaps
}

/// Takes ranges in rising order. Where two overlap the earlier wins, and what none covers is unknown.
struct TableBuilder {
    code: Range<u64>,
    rows: Vec<Row>,
    covered_to: u64,
}

impl TableBuilder {
    fn new(code: Range<u64>) -> Self {
        Self {
            covered_to: code.start,
            code,
            rows: Vec::new(),
        }
    }

    fn add(&mut self, range: Range<u64>, rule: Rule) {
        let range = range.start.max(self.covered_to)..range.end.min(self.code.end);
        if range.is_empty() {
            return;
        }
        if range.start > self.covered_to {
            self.push(self.covered_to, Rule::UNKNOWN);
        }
        self.push(range.start, rule);
        self.covered_to = range.end;
    }

    fn push(&mut self, address: u64, rule: Rule) {
        if self.rows.last().is_none_or(|last| last.rule != rule) {
            let address = (address - self.code.start) as u32;
            self.rows.push(Row { address, rule });
        }
    }

    fn finish(mut self) -> Vec<Row> {
        self.push(self.covered_to, Rule::UNKNOWN);
        self.rows
    }
}
