//! All that is known about unwinding through one range of a file's code.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Mutex;

use caliper_base::threads::lock;
use caliper_binary::{Binary, unless_stalled};
use caliper_common::rule::Rule;
use caliper_common::table::{RANGE_BYTES, Row};
use rustc_hash::FxHashMap;

use super::cfi::{Context, Function};
use super::derived;
use super::flow::Read;
use super::rows::RowBuilder;
use super::sources::Sources;
use super::span::{Derived, gaps, overlap};
use super::{Span, arch, covering, go, push_span};

/// Code without unwind data is followed from this far outside the range, where a function that
/// reaches into it may start.
const MARGIN_BYTES: u64 = 32 << 10;
/// The code of a longer function is not held against its unwind data.
const LONGEST_CHECKED: u64 = 1 << 20;

pub struct Part {
    pub(super) range: Range<u64>,
    /// Those that have call frame information, by address.
    pub(super) functions: Vec<Function>,
    /// For the code that they leave out.
    derived: Derived,
    /// By start, for each function that a copied stack was interrupted in.
    corrections: Mutex<FxHashMap<u64, Vec<Span>>>,
    entry_bytes: usize,
}

/// What is known of the extent of the code at an address.
#[derive(Debug, PartialEq, Eq)]
pub enum Bounds {
    Function(Range<u64>),
    /// From the end of one function to the start of the next, as far as those are near.
    Gap(Range<u64>),
}

impl Part {
    /// The range that starts at this address.
    pub(super) fn read(binary: &Binary, sources: &Sources, start: u64) -> Self {
        let range = start..start.saturating_add(RANGE_BYTES.into());
        let near = start.saturating_sub(MARGIN_BYTES)..range.end.saturating_add(MARGIN_BYTES);
        let (functions, entry_bytes) = sources.functions(binary, &near);
        let go = sources.go.as_ref().map(|table| table.unread());
        let mut go = go.map_or(Vec::new(), |table| go::spans(binary, &table, &near));
        go.retain(|span| covering(&functions, span.range.start, |of| &of.range).is_none());

        let covered = functions.iter().map(|function| function.range.clone());
        let covered = covered.chain(go.iter().map(|span| span.range.clone()));
        let code = Vec::from_iter(sources.code.iter().map(|code| overlap(code, &near)));
        let mut derived = derived::from_code(binary, &gaps(&code, covered.collect()));
        derived.spans.extend(go);
        derived.keep_within(&range);
        Self {
            entry_bytes,
            ..Self::new(range, functions, derived)
        }
    }

    pub(super) fn new(range: Range<u64>, mut functions: Vec<Function>, derived: Derived) -> Self {
        functions.retain(|function| !overlap(&function.range, &range).is_empty());
        functions.shrink_to_fit();
        Self {
            range,
            functions,
            derived,
            corrections: Mutex::default(),
            entry_bytes: 0,
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.entry_bytes + size_of_val(self.functions.as_slice()) + self.derived.memory()
    }

    /// The table for the kernel.
    pub fn rows(&self, binary: &Binary) -> Vec<Row> {
        self.rows_with(&|range| read_function(binary, range))
    }

    pub(super) fn rows_with(&self, read: Read) -> Vec<Row> {
        let mut table = RowBuilder::new(self.range.clone());
        let mut derived = self.derived.spans.iter().peekable();
        let mut context = Context::new();
        for function in &self.functions {
            while let Some(span) = derived.next_if(|span| span.range.start < function.range.start) {
                table.add(span.range.clone(), span.rule);
            }
            let stated = stated_rules(function, &mut context);
            let corrections = arch::corrections(&stated, || read(&function.range));
            let mut corrections = corrections.into_iter().peekable();
            for Span { range, rule } in stated {
                while let Some(span) = corrections.next_if(|span| span.range.start < range.end) {
                    table.add(range.start..span.range.start, rule);
                    table.add(span.range, span.rule);
                }
                table.add(range, rule);
            }
            // Whatever a malformed entry left uncovered.
            table.add(function.range.clone(), Rule::FALLBACK);
        }
        derived.for_each(|span| table.add(span.range.clone(), span.rule));
        table.finish()
    }

    pub fn bounds(&self, address: u64) -> Bounds {
        let stated = self.functions.iter().map(|function| &function.range);
        let mut gap = 0..u64::MAX;
        for function in stated.chain(&self.derived.functions) {
            if function.contains(&address) {
                return Bounds::Function(function.clone());
            } else if function.end <= address {
                gap.start = gap.start.max(function.end);
            } else {
                gap.end = gap.end.min(function.start);
            }
        }
        Bounds::Gap(gap)
    }

    /// What the call frame information says of an address.
    pub fn stated_rule(&self, address: u64) -> Option<Rule> {
        let rule =
            |row: &super::cfi::Row| row.rules.contains(address).then(|| arch::compact_rule(row));
        (self.function_at(address)?).find_in_rows(&mut Context::new(), rule)
    }

    /// Whether the call frame information that begins here is of code that has just been called.
    pub fn is_entry(&self, address: u64) -> bool {
        let first_rule = self.function_at(address).and_then(|function| {
            function.find_in_rows(&mut Context::new(), |row| Some(arch::compact_rule(row)))
        });
        first_rule == arch::Frame::AT_ENTRY.rule()
    }

    /// Whether the function has given up its frame at this address, as it has before a tail call.
    pub fn has_no_frame(&self, address: u64) -> bool {
        let rule = self
            .function_at(address)
            .and_then(|function| function.at(&mut Context::new(), address, arch::compact_rule));
        let place = |rule: Rule| (rule.kind(), rule.offset());
        rule.map(place) == arch::Frame::AT_ENTRY.rule().map(place)
    }

    pub(super) fn function_at(&self, address: u64) -> Option<&Function> {
        covering(&self.functions, address, |function| &function.range)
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
        let spans = match known.entry(function.range.start) {
            Entry::Occupied(spans) => spans.into_mut(),
            Entry::Vacant(place) => {
                let stated = stated_rules(function, context);
                let read = || read_function(binary, &function.range);
                place.insert(unless_stalled(|| arch::corrections(&stated, read))?)
            }
        };
        covering(spans, address, |span| &span.range).map(|span| span.rule)
    }

    /// The rule at an address that has no call frame information.
    pub(super) fn derived_rule(&self, address: u64) -> Rule {
        let span = covering(&self.derived.spans, address, |span| &span.range);
        span.map_or(Rule::UNKNOWN, |span| span.rule)
    }
}

/// The rules of a function's call frame information, with equal neighbours joined.
fn stated_rules(function: &Function, context: &mut Context) -> Vec<Span> {
    let mut spans = Vec::new();
    let _: Option<()> = function.find_in_rows(context, |row| {
        let range = row.rules.start_address()..row.rules.end_address().min(function.range.end);
        if !range.is_empty() {
            push_span(&mut spans, range, arch::compact_rule(row));
        }
        None
    });
    spans
}

fn read_function(binary: &Binary, range: &Range<u64>) -> Option<Vec<u8>> {
    let length = Some(range.end - range.start).filter(|&length| length <= LONGEST_CHECKED)?;
    binary.read(range.start, length)
}
