//! What the rest of the collector knows of an event source.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use caliper_common::probe::HitKey;
use caliper_common::run_queue::{QueueKey, QueueSums};
use caliper_common::runtime::Runtimes;
use caliper_model::{FrameId, ThreadId};

use crate::batch::Batch;
use crate::event::Event;
use crate::files::CodeFile;
use crate::process::{Change, Image, Images};
use crate::record::Blocks;
use crate::stack::FrameInterner;

/// A source starts by entering the running processes into the table, and then gives this.
pub struct Started {
    pub source: Box<dyn EventSource>,
    pub sampling: Box<dyn Sampling>,
    pub start_ns: u64,
}

/// The event processor's end of a source.
pub trait EventSource: Send {
    /// The next events in the order of time, which are none if the timeout passes. `None` once the
    /// source has stopped and all are taken.
    fn take_events(&mut self, timeout: Duration) -> Option<Vec<Event>>;

    /// A source may ignore any of it, at the cost of more work or less detail.
    fn feed_back(&mut self, feedback: Feedback, images: &Images);

    /// Gives a batch its events, with all totals but those of delivered samples, and whatever else
    /// the source has found out by other means than events.
    fn fill(&mut self, batch: &mut Batch, images: &Images, frames: &mut FrameInterner, last: bool);

    /// The measured threads' waits for a CPU since the last call, if the source can see them. The
    /// batch gets a note of any that were lost.
    fn take_queue_sums(&mut self, _: &mut Batch) -> Vec<(QueueKey, QueueSums)> {
        Vec::new()
    }

    /// `None` unless it probes allocators.
    fn blocks(&mut self) -> Option<&mut dyn Blocks> {
        None
    }
}

/// The owner's end of a source, which works however busy the event processor is. Dropping it stops
/// the sampling.
pub trait Sampling: Send {
    fn has_failed(&self) -> bool;

    /// Makes each period this many times as long as the plan's.
    fn slow_down(&self, factor: u32);

    /// Gives the time at which the sampling ended.
    fn stop(self: Box<Self>) -> Result<u64>;
}

pub enum Feedback<'a> {
    Changed(Change),
    /// A process of the run has mapped this file.
    Mapped(&'a Arc<CodeFile>),
    /// A copy of the image's stack had these frames.
    Unwound {
        image: &'a Image,
        frames: &'a [u64],
        time_ns: u64,
    },
    /// The process has these language runtimes, as do its forks.
    Runtimes {
        pid: u32,
        runtimes: &'a Runtimes,
    },
    /// The process that had them is gone.
    RuntimesEnded {
        pid: u32,
    },
    CgroupMade {
        id: u64,
        path: &'a str,
        time_ns: u64,
    },
    FirstHit(HitKey, HitOwner),
    /// For a source that has [`EventSource::blocks`]: a measured process may have another allocator.
    NewCode {
        pid: u32,
        novelty: Novelty,
    },
    /// At this time, the source is to bring its totals up to date and deliver all that it has, with
    /// a [`Tick`](crate::event::Kind::Tick) after that.
    FlushAt(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    /// It has been forked, or has come in from another cgroup.
    Process,
    Program {
        has_new_leader: bool,
    },
    File,
}

/// Whose hits one of the kernel's counters holds.
#[derive(Clone, Copy)]
pub struct HitOwner {
    /// `None` if the filters reject it.
    pub thread: Option<ThreadId>,
    pub caller: Option<FrameId>,
}
