//! The bounded queue from a source's reader to the event processor. The reader never waits: as the
//! queue fills up, samples first give up their stack copies. Then the events of processes are lost,
//! and last the samples themselves. All of that is counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
// A receiver of crossbeam's would spin and yield before each sleep, which costs more than its work.
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use caliper_common::runtime::RuntimeFrame;
use caliper_model::StackStatus;

use super::statistics::Statistics;
use crate::event::{Event, Kind, ProcessEvent, RuntimeStack, ThreadEvent, UserStack};

/// A copy of more than this is large, and gives way first.
const SMALL_COPY_BYTES: usize = 64 << 10;
/// For an event, its place in a list, and what it points to as a rule.
const EVENT_BYTES: usize = 256;

pub struct Sender {
    channel: mpsc::Sender<(Vec<Event>, usize)>,
    bytes: Arc<AtomicUsize>,
    statistics: Arc<Statistics>,
    most_bytes: usize,
    has_dropped_events: bool,
    dropped_counts: u64,
}

pub struct Receiver {
    channel: mpsc::Receiver<(Vec<Event>, usize)>,
    bytes: Arc<AtomicUsize>,
}

pub fn queue(statistics: Arc<Statistics>, most_bytes: usize) -> (Sender, Receiver) {
    let ((sending, channel), bytes) = (mpsc::channel(), Arc::<AtomicUsize>::default());
    let sender = Sender {
        channel: sending,
        bytes: bytes.clone(),
        statistics,
        most_bytes,
        has_dropped_events: false,
        dropped_counts: 0,
    };
    (sender, Receiver { channel, bytes })
}

impl Receiver {
    /// The bytes that are in the queue.
    pub fn backlog(&self) -> Arc<AtomicUsize> {
        self.bytes.clone()
    }

    /// `None` once the sender is gone and all is taken.
    pub fn take(&self, timeout: Duration) -> Option<Vec<Event>> {
        match self.channel.recv_timeout(timeout) {
            Ok((events, bytes)) => {
                self.bytes.fetch_sub(bytes, Ordering::Relaxed);
                Some(events)
            }
            Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }
}

impl Sender {
    pub fn send(&mut self, events: Vec<Event>) {
        let (queued, mut bytes) = (self.bytes.load(Ordering::Relaxed), 0);
        let mut kept = Vec::new();
        for mut event in events {
            let Some(size) = self.fit(&mut event, queued + bytes) else {
                continue;
            };
            if std::mem::take(&mut self.has_dropped_events) {
                kept.push(Event::lost(event.time_ns));
            }
            bytes += size;
            kept.push(event);
        }
        if !kept.is_empty() {
            kept.shrink_to_fit();
            self.bytes.fetch_add(bytes, Ordering::Relaxed);
            // With the event processor gone, the run is about to be stopped.
            let _ = self.channel.send((kept, bytes));
        }
    }

    /// How many times what a thread had counted found no room.
    pub fn dropped_counts(&self) -> u64 {
        self.dropped_counts
    }

    /// About how much memory the event takes, or `None` if there is no room for it.
    fn fit(&mut self, event: &mut Event, queued: usize) -> Option<usize> {
        let is_past = |eighths: usize| queued > self.most_bytes / 8 * eighths;
        let fit_native = |stack: &mut UserStack| match stack {
            UserStack::Copied { copy, .. }
                if !is_past(if copy.size() > SMALL_COPY_BYTES { 3 } else { 4 }) =>
            {
                EVENT_BYTES + copy.size()
            }
            UserStack::Copied {
                context, runtime, ..
            } => {
                *stack = UserStack::Walked {
                    frames: vec![context.registers.pc],
                    status: StackStatus::CopyTruncated,
                    generation: None,
                    runtime: runtime.take(),
                };
                8
            }
            UserStack::Walked { frames, .. } => 8 * frames.len(),
            UserStack::Earlier { .. } => 0,
        };
        let fit_stack = |stack: &mut UserStack| {
            let runtime = stack.runtime().and_then(|runtime| runtime.as_deref());
            let frames = runtime.map_or(0, RuntimeStack::entries);
            frames * size_of::<RuntimeFrame>() + fit_native(stack)
        };
        let payload = match &mut event.kind {
            Kind::Thread(_, ThreadEvent::Sample(sample) | ThreadEvent::Allocation(sample, _))
                if is_past(7) =>
            {
                self.statistics.update(sample.sampler.into(), |totals| {
                    totals.lost += sample.tally()
                });
                return None;
            }
            Kind::Thread(_, ThreadEvent::WaitBegan(_)) | Kind::Waking(_) if is_past(7) => {
                return None;
            }
            Kind::Waking(waking) => {
                let user = waking
                    .user
                    .as_mut()
                    .map_or(0, |(_, stack)| fit_stack(stack));
                8 * waking.kernel_frames.len() + user
            }
            Kind::Thread(_, ThreadEvent::Sample(sample) | ThreadEvent::Allocation(sample, _)) => {
                let wait = sample.wait.as_deref().map_or(0, size_of_val);
                8 * sample.kernel_frames.len() + fit_stack(&mut sample.user_stack) + wait
            }
            Kind::Thread(_, ThreadEvent::WaitBegan(stack) | ThreadEvent::SlowCall(_, stack)) => {
                fit_stack(stack)
            }
            Kind::Thread(..) if is_past(8) => {
                self.dropped_counts += 1;
                return None;
            }
            Kind::Thread(..) => EVENT_BYTES,
            Kind::Tick => 0,
            // Their names can be read from the process.
            Kind::NewFunctions(_) if is_past(3) => return None,
            Kind::NewFunctions(functions) => {
                let pieces = functions.iter().flat_map(|function| &function.pieces);
                EVENT_BYTES * functions.len() + pieces.map(|piece| piece.1.len()).sum::<usize>()
            }
            // `/proc` can tell of these later, so a flood of them costs no samples.
            Kind::Process(ProcessEvent::Mmap { .. }) if is_past(5) => {
                self.has_dropped_events = true;
                return None;
            }
            _ if is_past(6) => {
                self.has_dropped_events = true;
                return None;
            }
            Kind::Process(ProcessEvent::Exec(_, exec)) => {
                exec.path.len() + exec.arguments.bytes.len()
            }
            Kind::Process(ProcessEvent::Moved(_, past)) => size_of_val(past.mappings.as_slice()),
            Kind::Process(_) | Kind::Heap(_) => 0,
            Kind::CgroupMade { name, .. } => name.len(),
        };
        Some(EVENT_BYTES + payload)
    }
}
