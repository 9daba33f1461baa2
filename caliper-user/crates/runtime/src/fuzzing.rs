//! The fuzzer's way in.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault};

use bytemuck::Zeroable;
use caliper_binary::number;
use caliper_common::runtime::{Found, Left, Reader, RuntimeFrame, Runtimes, WalkState};
use caliper_common::walk::{self, Cursor, Reached};
use rustc_hash::FxHasher;

use crate::{Memory, Place, Runtime, hotspot, php, python, ruby, v8};

const STEPS: u64 = 48;
/// It stands for the deadline of a real reader.
const BYTES_TO_READ: usize = 256 << 10;

/// The same bytes over and over, so that any word is a pointer.
struct Endless<'a> {
    bytes: &'a [u8],
    left: Cell<usize>,
}

impl Reader for Endless<'_> {
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        let Some(left) = self.left.get().checked_sub(bytes.len().max(32)) else {
            return false;
        };
        self.left.set(left);
        let (before, after) = self
            .bytes
            .split_at((address % self.bytes.len() as u64) as usize);
        let endless = after.iter().chain(before).cycle();
        bytes
            .iter_mut()
            .zip(endless)
            .for_each(|(to, from)| *to = *from);
        true
    }

    fn reads_ahead(&self) -> bool {
        false
    }
}

impl walk::Memory for Endless<'_> {
    fn stack_word(&self, address: u64) -> Option<u64> {
        Some(self.word_or_zero(address))
    }

    fn code_word(&self, address: u64) -> Option<u64> {
        self.stack_word(address)
    }
}

/// Takes any bytes as the memory of a process of each runtime, and as what that says of its own layout.
pub fn exercise(bytes: &[u8]) {
    named_frames(bytes);
}

/// Gives how many frames of each runtime had names.
fn named_frames(bytes: &[u8]) -> [usize; 5] {
    let Some(&choice) = bytes.first() else {
        return [0; 5];
    };
    let (choice, own) = (usize::from(choice), bytes.to_vec());
    let stated = move |name: &str| {
        let place = BuildHasherDefault::<FxHasher>::new().hash_one(name) as usize % own.len();
        number(&own, place / 8 * 8, 1)
    };
    let runtimes = [
        Some(python::of_version(9 + choice as u8 % 4)),
        php::of_version(["7.4", "8.2", "8.5"][choice % 3]),
        ruby::of_version(["3.1.0", "3.2.0", "3.3.0", "4.0.0"][choice % 4]),
        v8::with_constants([(10, 2), (11, 3), (13, 6), (14, 6)][choice % 4], |name| {
            Some(stated(name)? as u16)
        }),
        Some(hotspot::with_tables(move |name| {
            stated(name).filter(|_| name != "CodeCache::_heap" || choice % 2 == 0)
        })),
    ];
    runtimes.map(|runtime| {
        let left = Cell::new(BYTES_TO_READ);
        runtime.map_or(0, |runtime| {
            walk_and_name(runtime, &Endless { bytes, left })
        })
    })
}

fn walk_and_name(mut runtime: Box<dyn Runtime>, memory: &Endless) -> usize {
    let (mut runtimes, mut state) = (Runtimes::zeroed(), WalkState::zeroed());
    if (runtime.describe(&Place::default(), Memory(memory), &mut runtimes)).is_err() {
        return 0;
    }
    let word = |index: u64| memory.word_or_zero(8 * index);
    state.begin(1, 0, word(1));
    let mut frames: Vec<RuntimeFrame> = Vec::new();
    for step in 0..STEPS {
        if runtimes.step_interpreter(&mut state, memory) == Found::Frame {
            frames.push(state.frame);
        }
        let mut cursor = Cursor {
            pc: word(step),
            sp: word(step + 1),
            fp: word(step + 2),
            link: 0,
            reached: [Reached::INTERRUPTED, Reached::RETURN][step as usize % 2],
        };
        if runtimes.leave_generated(&mut state, &mut cursor, memory) != Left::Declined
            && state.frame.walker != 0
        {
            frames.push(state.frame);
        }
    }
    let named = frames.iter().filter_map(|frame| {
        let function = runtime.function(frame, Memory(memory))?;
        function.line(frame.position);
        function.symbols.first().map(drop)
    });
    named.count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    /// Mostly small numbers, which pass for lengths, kinds, offsets and pointers alike.
    fn word() -> impl Strategy<Value = u64> {
        prop_oneof![
            4 => (0..64u64).prop_map(|index| 8 * index),
            2 => (0..64u64).prop_map(|index| 8 * index + 1),
            3 => 0..32u64,
            1 => (0..64u64).prop_map(|number| number << 32),
            1 => any::<u64>(),
            1 => (0..32u64).prop_map(u64::wrapping_neg),
        ]
    }

    #[test]
    fn no_memory_makes_a_walk_or_a_decoder_panic() {
        let totals = Cell::new([0; 5]);
        let memories = prop::collection::vec(word(), 1..96);
        let tried = TestRunner::new(caliper_base::testing::seeded()).run(&memories, |words| {
            let named = named_frames(bytemuck::cast_slice(&words));
            totals.set(std::array::from_fn(|runtime| {
                totals.get()[runtime] + named[runtime]
            }));
            Ok(())
        });
        tried.unwrap();
        // Otherwise the decoders would have stopped at their first checks.
        assert!(!totals.get().contains(&0), "{totals:?}");
    }
}
