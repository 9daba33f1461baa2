//! Gives each distinct stack an ID, so that it is stored once.

use caliper_common::record::MAX_KERNEL_FRAMES;
use caliper_model::{FrameId, Stack, StackId, StackStatus};
use rustc_hash::FxHashMap;

use super::frames::{FrameInterner, MAX_ENTRIES};
use super::unwound::Unwound;
use crate::batch::Batch;
use crate::process::Image;

#[derive(Default)]
pub struct StackInterner {
    /// By a digest of all else in the row.
    ids: FxHashMap<u128, StackId>,
    seed: u64,
    last_id: StackId,
    new_rows: Vec<Stack>,
    leaves: FxHashMap<FrameId, u32>,
    scratch: Vec<FrameId>,
}

impl StackInterner {
    pub fn new() -> Self {
        Self {
            seed: rand::random(),
            ..Self::default()
        }
    }

    /// The kernel's leaf is a return address like the rest, unless the thread `is_running`. The user
    /// frames come with their image and their time.
    pub fn intern(
        &mut self,
        kernel: &[u64],
        is_running: bool,
        user: Option<(&Unwound, &Image, u64)>,
        frames: &mut FrameInterner,
    ) -> StackId {
        let stack = &mut self.scratch;
        stack.clear();
        for (index, &address) in kernel.iter().enumerate() {
            let is_return = index > 0 || !is_running;
            stack.push(frames.kernel(address.wrapping_sub(is_return.into())));
        }
        // The kernel stops there, so the frames between these and the user's may be missing.
        let status = if kernel.len() == MAX_KERNEL_FRAMES {
            StackStatus::TooDeep
        } else if let Some((user, image, time_ns)) = user {
            let mut runtime = user.runtime.iter().peekable();
            for (depth, &address) in user.frames.iter().enumerate() {
                let mut is_replaced = false;
                while let Some(placed) = runtime.next_if(|placed| placed.depth == depth) {
                    stack.push(frames.of_runtime(placed));
                    is_replaced |= placed.replaces;
                }
                if !is_replaced {
                    stack.push(frames.user(image, address, time_ns));
                }
            }
            stack.extend(runtime.map(|placed| frames.of_runtime(placed)));
            user.status
        } else {
            StackStatus::NotWalked
        };
        let lacks_runtime_frames = user.is_some_and(|(user, ..)| user.lacks_runtime_frames);
        if stack.is_empty() {
            stack.push(frames.unknown(0));
        }
        let topmost_user = stack.get(kernel.len()).filter(|_| !kernel.is_empty());
        for &leaf in stack.first().into_iter().chain(topmost_user) {
            *self.leaves.entry(leaf).or_default() += 1;
        }
        if self.ids.len() >= MAX_ENTRIES {
            self.ids.clear();
        }
        let seed = self
            .seed
            .wrapping_add(2 * status as u64 + u64::from(lacks_runtime_frames));
        let digest = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(stack), seed);
        *self.ids.entry(digest).or_insert_with(|| {
            self.last_id += 1;
            let (id, frames) = (self.last_id, stack.clone());
            self.new_rows.push(Stack {
                id,
                frames,
                status,
                lacks_runtime_frames,
            });
            id
        })
    }

    pub fn fill(&mut self, batch: &mut Batch) {
        batch.rows.stacks = std::mem::take(&mut self.new_rows);
        batch.leaves = self.leaves.drain().collect();
    }
}
