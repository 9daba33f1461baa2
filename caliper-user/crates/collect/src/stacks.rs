//! Gives each distinct frame and stack an ID, so that it is named and stored once.
//!
//! Both tables are emptied when they are full. What comes again then gets a new ID.

use caliper_common::status::StackStatus;
use caliper_model::{FrameId, Stack, StackId};
use caliper_symbolize::FrameAddress;
use rustc_hash::FxHashMap;

/// Seven eighths of a power of two, which is what a hash table holds before it doubles.
const MAX_ENTRIES: usize = 7 << 14;

/// What an address is relative to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Kernel,
    Nothing,
    File(u64),
    Jit(u32),
}

pub struct Interner {
    frames: FxHashMap<(Owner, u64), FrameId>,
    /// By a digest of the frames and the status.
    stacks: FxHashMap<u128, StackId>,
    seed: u64,
    last_frame: FrameId,
    last_stack: StackId,
    pub new_places: Vec<(FrameId, FrameAddress)>,
    pub new_stacks: Vec<Stack>,
}

impl Interner {
    pub fn new() -> Self {
        Self {
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
            seed: rand::random(),
            last_frame: 0,
            last_stack: 0,
            new_places: Vec::new(),
            new_stacks: Vec::new(),
        }
    }

    pub fn frame(
        &mut self,
        owner: Owner,
        address: u64,
        place: impl FnOnce() -> FrameAddress,
    ) -> FrameId {
        if self.frames.len() >= MAX_ENTRIES {
            self.frames.clear();
        }
        *self.frames.entry((owner, address)).or_insert_with(|| {
            self.last_frame += 1;
            self.new_places.push((self.last_frame, place()));
            self.last_frame
        })
    }

    pub fn stack(&mut self, frames: &[FrameId], status: StackStatus) -> StackId {
        if self.stacks.len() >= MAX_ENTRIES {
            self.stacks.clear();
        }
        let seed = self.seed.wrapping_add(status as u64);
        let digest = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(frames), seed);
        *self.stacks.entry(digest).or_insert_with(|| {
            self.last_stack += 1;
            self.new_stacks.push(Stack {
                id: self.last_stack,
                frames: frames.to_vec(),
                status,
            });
            self.last_stack
        })
    }
}
