//! V8, as in Node 18 to 26.

mod compiled;
mod heap;
mod offsets;
mod positions;
mod source;

use std::ops::Range;
use std::sync::Arc;

use caliper_binary::Binary;
use caliper_common::runtime::v8::Layout;
use caliper_common::runtime::{RuntimeFrame, Runtimes, frame_flag, walker};
use caliper_model::{Language, Symbol};

use self::compiled::{CodeFinder, Compiled};
use self::heap::Heap;
use self::offsets::Offsets;
use self::source::Sources;
use crate::function::{Function, Lines};
use crate::interface::{Build, Place, Runtime, UNKNOWN_VERSION, Unready, check_processor};
use crate::memory::{Memory, window};
use crate::symbols::Symbols;

const MAJOR: &str = "_ZN2v88internal7Version6major_E";
const MINOR: &str = "_ZN2v88internal7Version6minor_E";
const BUILTINS: &str = "v8_Default_embedded_blob_code_";

pub fn recognize(binary: &Binary) -> Option<Build> {
    let names = [
        "v8dbg_*",
        MAJOR,
        MINOR,
        &format!("{BUILTINS}*"),
        offsets::BYTECODE_SIZES,
    ];
    let symbols = Symbols::named(binary, &names);
    let version = (symbols.value(MAJOR)? as u32, symbols.value(MINOR)? as u32);
    let runtime = check_processor(binary, Language::JavaScript).and_then(|()| {
        if symbols.value("v8dbg_SmiShiftSize") != Some(31) {
            return Err("it is built with compressed pointers".into());
        }
        let offsets = Offsets::read(binary, &symbols, version).ok_or(UNKNOWN_VERSION)?;
        Ok(V8::boxed(Arc::new(offsets)))
    });
    Some(Build {
        language: Language::JavaScript,
        name: format!("V8 {}.{}", version.0, version.1),
        dispatch: Vec::new(),
        handlers: builtins(binary, &symbols).into_iter().collect(),
        runtime,
    })
}

/// In a stripped file they are the longest stretch of code without unwind data.
fn builtins(binary: &Binary, symbols: &Symbols) -> Option<Range<u64>> {
    let start = (symbols.address(&format!("{BUILTINS}data_"))).or(symbols.address(BUILTINS));
    if let Some((start, size)) = start.zip(symbols.value(&format!("{BUILTINS}size_"))) {
        return Some(start..start.checked_add(size)?);
    }
    let functions = binary.frame_ranges();
    let gaps = functions
        .array_windows()
        .map(|[one, next]| one.end..next.start);
    gaps.max_by_key(|gap| gap.end.saturating_sub(gap.start))
}

/// For the fuzzer: one whose symbols have these values.
pub fn with_constants(
    version: (u32, u32),
    stated: impl Fn(&str) -> Option<u16>,
) -> Option<Box<dyn Runtime>> {
    let offsets = Offsets::new(version, stated, vec![2; 600])?;
    Some(V8::boxed(Arc::new(offsets)))
}

struct V8 {
    offsets: Arc<Offsets>,
    finder: CodeFinder,
    sources: Sources,
}

impl V8 {
    fn boxed(offsets: Arc<Offsets>) -> Box<dyn Runtime> {
        Box::new(Self {
            offsets,
            finder: CodeFinder::default(),
            sources: Sources::default(),
        })
    }
}

impl Runtime for V8 {
    fn duplicate(&self) -> Box<dyn Runtime> {
        Self::boxed(self.offsets.clone())
    }

    fn describe(
        &mut self,
        place: &Place,
        _: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready> {
        for (range, builtins) in runtimes.ranges.iter_mut().zip(&place.handlers) {
            *range = [builtins.start, builtins.end.wrapping_sub(builtins.start)];
        }
        runtimes.generator = walker::V8;
        runtimes.owns_anonymous = 1;
        runtimes.v8 = self.offsets.walk;
        Ok(())
    }

    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function> {
        let heap = Heap {
            memory,
            offsets: &self.offsets,
        };
        let identity = match frame.object {
            0 => 0,
            shared => self
                .offsets
                .walk
                .identity([&mut window(), &mut window()], &memory, shared),
        };
        if Layout::key(identity, frame) != frame.key {
            return None;
        }
        let calls = calls(heap, &mut self.finder, frame)?;
        let symbol = |&(shared, position): &_| self.sources.symbol(heap, shared, position);
        let symbols: Vec<Symbol> = calls.iter().map(symbol).collect::<Option<_>>()?;
        let lacks_position = (calls.first().zip(symbols.first()))
            .is_some_and(|((_, position), symbol)| position.is_none() && symbol.file.is_some());
        let lines = if lacks_position {
            Lines::Start
        } else {
            Lines::InSymbol
        };
        Some(Function { symbols, lines })
    }

    fn forget(&mut self) {
        self.sources = Sources::default();
    }
}

/// Each function of a frame with its position in the source, the innermost first.
///
/// The collector moves closures within milliseconds. So the function of a frame that was found late
/// counts only if the code that it runs agrees.
fn calls(
    heap: Heap,
    finder: &mut CodeFinder,
    frame: &RuntimeFrame,
) -> Option<Vec<(u64, Option<u32>)>> {
    let (shared, has) = (frame.object, |flag: u8| frame.flags & flag != 0);
    let unplaced = || match shared {
        0 => Some(Vec::new()),
        _ if has(frame_flag::LATE) && frame.context != 0 => None,
        _ => Some(vec![(shared, None)]),
    };
    let in_bytecode = |bytecode, offset| {
        (heap.bytecode_of(shared) == Some(bytecode))
            .then(|| vec![(shared, heap.position_in_bytecode(bytecode, offset))])
    };
    if has(frame_flag::INTERPRETED) {
        // The frame counts from the tagged pointer.
        let offset = frame
            .position
            .saturating_sub(heap.offsets.bytecode_start - 1);
        return in_bytecode(frame.context, offset).or_else(unplaced);
    }
    let is_return = !has(frame_flag::INTERRUPTED);
    match finder.find(heap, frame.context, is_return) {
        Some(Compiled::Baseline(bytecode, Some(offset))) => {
            in_bytecode(bytecode, offset).or_else(unplaced)
        }
        Some(Compiled::Baseline(bytecode, None)) if heap.bytecode_of(shared) == Some(bytecode) => {
            Some(vec![(shared, None)])
        }
        Some(Compiled::Optimized(mut calls)) => {
            if shared == 0 || calls.last()?.0 == shared || has(frame_flag::LATE) {
                Some(calls)
            } else if is_return {
                unplaced()
            } else {
                // It has yet to make its frame, so the one that the walk saw is its caller's.
                calls.push((shared, None));
                Some(calls)
            }
        }
        _ => unplaced(),
    }
}
