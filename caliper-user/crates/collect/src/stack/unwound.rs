//! The user half of a stack.

use caliper_model::StackStatus;

use super::runtime::Placed;

#[derive(Clone)]
pub struct Unwound {
    /// The native ones, leaf first. All but the leaf lie in a mapping.
    pub frames: Vec<u64>,
    /// Leaf first.
    pub runtime: Vec<Placed>,
    pub status: StackStatus,
    pub was_copied: bool,
    pub lacks_runtime_frames: bool,
}

impl Unwound {
    /// For a stack that never arrived.
    pub const MISSING: Self = Self {
        frames: Vec::new(),
        runtime: Vec::new(),
        status: StackStatus::CopyTruncated,
        was_copied: true,
        lacks_runtime_frames: false,
    };

    pub fn memory(&self) -> usize {
        size_of_val(self.frames.as_slice()) + size_of_val(self.runtime.as_slice())
    }

    /// Makes it the stack of the leaf's caller. `caller` stands in if the walk did not get so far.
    pub fn leave_leaf(&mut self, caller: Option<u64>) {
        if self.frames.len() > 1 {
            self.frames.remove(0);
            (self.runtime.iter_mut())
                .for_each(|placed| placed.depth = placed.depth.saturating_sub(1));
        } else if let Some(caller) = caller {
            self.frames = vec![caller];
        }
    }

    /// For a measurement that takes no stacks: the leaf, and the way from there to the function of a
    /// runtime that it works for.
    pub fn keep_innermost(&mut self) {
        self.runtime.truncate(1);
        let end = |placed: &Placed| placed.depth + usize::from(placed.replaces);
        self.frames.truncate(self.runtime.first().map_or(1, end));
        self.status = StackStatus::NotWalked;
    }
}
