//! What the collector hands on, about ten times a second.

use std::sync::Arc;

use caliper_binary::MappedFile;
use caliper_model::{FrameId, Micros, Note, RunEvent, RunHeap, RunProbes, Segment};
use caliper_symbolize::FrameAddress;

use crate::process::ImageRow;

#[derive(Default)]
pub struct Batch {
    /// All rows but those of processes, and those that need names.
    pub rows: Segment,
    /// A row replaces any earlier one of its image.
    pub images: Vec<ImageRow>,
    /// The frames that no batch has had since the last cut.
    pub frames: Vec<(FrameId, FrameAddress)>,
    /// How many samples had each frame as their leaf, or as their topmost user frame.
    pub leaves: Vec<(FrameId, u32)>,
    /// Frames whose functions' machine code is to be saved, hot or not. Each keeps its file
    /// from being released before then.
    pub listed: Vec<(FrameId, Arc<MappedFile>)>,
    pub probes: Option<RunProbes>,
    pub heap: Option<RunHeap>,
    /// A note replaces any earlier one of its kind.
    pub notes: Vec<Note>,
    /// The totals so far.
    pub events: Vec<RunEvent>,
    pub time: Micros,
}
