//! The fuzzer's way in.

use std::cell::RefCell;
use std::hash::BuildHasher;

use bytemuck::Zeroable;
use caliper_common::runtime::{Found, Left, Reader, RuntimeFrame, Runtimes, WalkState};
use caliper_common::walk::{self, Cursor, Reached};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Memory, Place, Runtime, hotspot, php, python, ruby, v8};

const STEPS: u64 = 8;
/// It stands for the deadline of a real reader.
const MOST_WORDS: usize = 1024;
const THREAD: u64 = 1 << 40;
/// The type of every object of V8's that is no string.
const OBJECT: u16 = 200;
/// What the decoders look for in a header.
const HEADERS: [u64; 12] = [
    THREAD,
    (OBJECT as u64) << 32,
    8 << 32,
    0x64,
    0x2007,
    0x601a,
    0x701a,
    0x5555_0003,
    0x1111_0003,
    u64::from_le_bytes(*b"()V\0\0\0\0\0"),
    0x0003_0003_0003_0003,
    u64::MAX,
];

/// Memory in which a word gets its value from the input when it is first read. So each byte of the input
/// decides one thing, and any pointer leads somewhere.
struct Invented<'a> {
    input: RefCell<std::slice::Iter<'a, u8>>,
    words: RefCell<FxHashMap<u64, u64>>,
    reads: RefCell<std::ops::Range<usize>>,
}

impl Invented<'_> {
    fn invent(&self, address: u64) -> u64 {
        let mut input = self.input.borrow_mut();
        let choice = *input.next().unwrap_or(&0);
        let (fresh, small) = (
            FxBuildHasher.hash_one(address) >> 20 << 3,
            u64::from(choice % 32),
        );
        match choice / 32 {
            0 => small,
            1 => small << 32,
            2 => fresh,
            3 => fresh | 1,
            4 => address.wrapping_add(8 * small),
            5 | 6 => HEADERS[small as usize % HEADERS.len()],
            _ => (input.by_ref().take(1 + small as usize % 8))
                .fold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
}

impl Reader for Invented<'_> {
    fn read(&self, bytes: &mut [u8], mut address: u64) -> bool {
        let mut rest = bytes;
        while !rest.is_empty() {
            if self.reads.borrow_mut().next().is_none() {
                return false;
            }
            let (mut words, within) = (self.words.borrow_mut(), address as usize % 8);
            let word = *words
                .entry(address / 8)
                .or_insert_with(|| self.invent(address & !7));
            let part;
            (part, rest) = rest.split_at_mut(rest.len().min(8 - within));
            part.copy_from_slice(&word.to_le_bytes()[within..][..part.len()]);
            address = address.wrapping_add(part.len() as u64);
        }
        true
    }

    fn reads_ahead(&self) -> bool {
        false
    }
}

impl walk::Memory for Invented<'_> {
    fn stack_word(&self, address: u64) -> Option<u64> {
        Some(self.word_or_zero(address))
    }

    fn code_word(&self, address: u64) -> Option<u64> {
        self.stack_word(address)
    }
}

/// Takes the first byte for a runtime, the second for its version and layout, and the rest for its memory.
pub fn exercise(bytes: &[u8]) {
    named_frames(bytes);
}

fn named_frames(bytes: &[u8]) -> Option<usize> {
    let (&[runtime, variant], rest) = bytes.split_first_chunk()?;
    let offset = move |name: &str| 8 + (FxBuildHasher.hash_one((variant, name)) >> 60) * 8;
    let version = usize::from(variant);
    let runtime = match runtime % 5 {
        0 => python::of_version(9 + variant % 4),
        1 => php::of_version(["7.4", "8.2", "8.5"][version % 3])?,
        2 => ruby::of_version(["3.1.0", "3.2.0", "3.3.0", "4.0.0"][version % 4])?,
        3 => v8::with_constants([(10, 2), (11, 3), (13, 6), (14, 6)][version % 4], |name| {
            Some(if name.starts_with("type_") {
                OBJECT
            } else {
                offset(name) as u16
            })
        })?,
        _ => hotspot::with_tables(move |name| {
            (name != "CodeCache::_heap" || variant % 2 == 0).then(|| offset(name))
        }),
    };
    let memory = Invented {
        input: RefCell::new(rest.iter()),
        words: RefCell::default(),
        reads: RefCell::new(0..MOST_WORDS),
    };
    walk_and_name(runtime, &memory)
}

fn walk_and_name(mut runtime: Box<dyn Runtime>, memory: &Invented) -> Option<usize> {
    let (mut runtimes, mut state) = (Runtimes::zeroed(), WalkState::zeroed());
    (runtime.describe(&Place::default(), Memory(memory), &mut runtimes)).ok()?;
    state.begin(1, 0, THREAD);
    let mut named = 0;
    let mut name = |frame: &RuntimeFrame| {
        let function = (frame.walker != 0).then(|| runtime.function(frame, Memory(memory)))??;
        function.line(frame.position);
        named += function.symbols.len();
        Some(())
    };
    for step in 0..STEPS {
        if runtimes.step_interpreter(&mut state, memory) == Found::Frame {
            name(&state.frame);
        }
        let sp = THREAD + 4096 * step;
        let mut cursor = Cursor {
            pc: memory.word_or_zero(sp),
            sp,
            fp: sp + 8 * (memory.word_or_zero(sp + 8) % 32),
            link: 0,
            reached: [Reached::INTERRUPTED, Reached::RETURN][step as usize % 2],
        };
        if runtimes.leave_generated(&mut state, &mut cursor, memory) != Left::Declined {
            name(&state.frame);
        }
    }
    Some(named)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    /// One for each runtime.
    fn seeds() -> [Vec<u8>; 5] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../fuzz/seeds/runtime");
        ["python", "php", "ruby", "v8", "hotspot"]
            .map(|name| fs::read(format!("{folder}/{name}")).unwrap())
    }

    #[test]
    fn each_seed_gets_through_its_decoder() {
        for (index, seed) in seeds().iter().enumerate() {
            assert_eq!(usize::from(seed[0] % 5), index);
            assert!(named_frames(seed) > Some(0), "{index}");
        }
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn no_change_in_memory_makes_a_walk_or_a_decoder_panic(changes: [(Index, u8); 3]) {
            for mut bytes in seeds() {
                for (place, value) in changes {
                    let place = 1 + place.index(bytes.len() - 1);
                    bytes[place] = value;
                    exercise(&bytes);
                }
            }
        }
    }
}
