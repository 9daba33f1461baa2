//! Puts a stack's runtime frames together from the parts that they come in.

use bytemuck::pod_collect_to_vec;
use caliper_common::runtime::{Part, Piece, RuntimeFrame, walker};
use caliper_model::StackStatus;

use crate::event::{Pieces, RuntimeStack};
use crate::source::split::split;

#[derive(Default)]
pub struct RuntimeParts {
    stack: RuntimeStack,
    has_gap: bool,
    has_last: bool,
}

impl RuntimeParts {
    pub fn add(&mut self, bytes: &[u8]) -> Option<()> {
        let (part, rest) = split::<Part>(bytes)?;
        let (frames, rest) =
            rest.split_at_checked(usize::from(part.frames) * size_of::<RuntimeFrame>())?;
        let stack = &mut self.stack;
        self.has_gap |= usize::from(part.first) != stack.entries();
        if self.has_gap {
            return None;
        }
        for frame in frames
            .chunks(size_of::<RuntimeFrame>())
            .map(bytemuck::pod_read_unaligned::<RuntimeFrame>)
        {
            match frame.walker {
                walker::HOTSPOT | walker::V8 => stack.generated.push(frame),
                walker::SAVED_WORD => stack.saved_words.push((frame.object, frame.context)),
                _ => stack.interpreted.push(frame),
            }
        }
        if part.is_last != 0 {
            stack.stack_pointers =
                pod_collect_to_vec(rest.get(..2 * usize::from(part.stack_pointers))?);
            stack.status = *StackStatus::ALL.get(usize::from(part.status))?;
            self.has_last = true;
        }
        Some(())
    }

    /// It has the frames up to the first part that was lost.
    pub fn finish(mut self) -> RuntimeStack {
        if !self.has_last {
            self.stack.status = StackStatus::CopyTruncated;
        }
        self.stack
    }
}

/// The pieces after a new function. Those that follow each other in memory become one.
pub fn pieces(bytes: &[u8]) -> Pieces {
    let mut pieces = Pieces::new();
    for piece in bytes
        .chunks_exact(size_of::<Piece>())
        .map(bytemuck::pod_read_unaligned::<Piece>)
    {
        let read = bytemuck::bytes_of(&piece.words)
            .get(..piece.length as usize)
            .unwrap_or_default();
        match pieces.last_mut() {
            Some((start, last)) if start.wrapping_add(last.len() as u64) == piece.address => {
                last.extend(read)
            }
            _ => pieces.push((piece.address, read.to_vec())),
        }
    }
    pieces
}
