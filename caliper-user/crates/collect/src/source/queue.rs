//! The bounded queue from a source's reader to the event processor. The reader never waits: as the
//! queue fills up, samples first give up their stack copies, and are then counted as lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
// A receiver of crossbeam's would spin and yield before each sleep, which costs more than its work.
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use caliper_model::StackStatus;

use super::statistics::Statistics;
use crate::event::{Event, Kind, ProcessEvent, ThreadEvent, UserStack};

const MAX_BYTES_WITH_COPIES: usize = 64 << 20;
const MAX_BYTES_WITH_SAMPLES: usize = 96 << 20;
/// Past this, all events are lost.
const MAX_BYTES: usize = 2 * MAX_BYTES_WITH_SAMPLES;

pub struct Sender {
    channel: mpsc::Sender<(Vec<Event>, usize)>,
    bytes: Arc<AtomicUsize>,
    statistics: Arc<Statistics>,
    has_dropped_events: bool,
    dropped_counts: u64,
}

pub struct Receiver {
    channel: mpsc::Receiver<(Vec<Event>, usize)>,
    bytes: Arc<AtomicUsize>,
}

pub fn queue(statistics: Arc<Statistics>) -> (Sender, Receiver) {
    let ((sending, channel), bytes) = (mpsc::channel(), Arc::<AtomicUsize>::default());
    let sender = Sender {
        channel: sending,
        bytes: bytes.clone(),
        statistics,
        has_dropped_events: false,
        dropped_counts: 0,
    };
    (sender, Receiver { channel, bytes })
}

impl Receiver {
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
    pub fn send(&mut self, mut events: Vec<Event>) {
        let (queued, mut bytes) = (self.bytes.load(Ordering::Relaxed), 0);
        events.retain_mut(|event| {
            let size = self.fit(event, queued + bytes);
            bytes += size.unwrap_or(0);
            size.is_some()
        });
        if queued > MAX_BYTES {
            self.has_dropped_events |= !events.is_empty();
        } else if let Some(&Event { time_ns, .. }) = events.first() {
            if std::mem::take(&mut self.has_dropped_events) {
                events.insert(0, Event::lost(time_ns));
            }
            self.bytes.fetch_add(bytes, Ordering::Relaxed);
            // With the event processor gone, the run is about to be stopped.
            let _ = self.channel.send((events, bytes));
        }
    }

    /// How many times what a thread had counted found no room.
    pub fn dropped_counts(&self) -> u64 {
        self.dropped_counts
    }

    /// About how much memory the event takes, or `None` if there is no room for it.
    fn fit(&mut self, event: &mut Event, queued: usize) -> Option<usize> {
        let is_full = queued > MAX_BYTES_WITH_SAMPLES;
        let payload = match &mut event.kind {
            Kind::Thread(_, ThreadEvent::Sample(sample)) if is_full => {
                self.statistics.update(sample.sampler.into(), |totals| {
                    totals.lost.count(sample.weight)
                });
                return None;
            }
            Kind::Thread(_, ThreadEvent::WaitBegan(_)) if is_full => return None,
            Kind::Thread(_, ThreadEvent::Sample(sample)) => {
                8 * sample.kernel_frames.len() + fit_stack(&mut sample.user_stack, queued)
            }
            Kind::Thread(_, ThreadEvent::WaitBegan(stack)) => fit_stack(stack, queued),
            Kind::Thread(_, ThreadEvent::Counts(_) | ThreadEvent::FirstHit(..)) => {
                self.dropped_counts += u64::from(queued > MAX_BYTES);
                256
            }
            Kind::Process(ProcessEvent::Exec(_, exec)) => {
                exec.path.len() + exec.arguments.bytes.len()
            }
            _ => 0,
        };
        Some(256 + payload)
    }
}

/// Gives its size. Without room for a copy, it keeps only the leaf.
fn fit_stack(stack: &mut UserStack, queued: usize) -> usize {
    match stack {
        UserStack::Copied { context, .. } if queued > MAX_BYTES_WITH_COPIES => {
            *stack = UserStack::Walked {
                frames: vec![context.registers.pc],
                status: StackStatus::CopyTruncated,
                generation: None,
            };
            8
        }
        UserStack::Copied { copy, .. } => copy.size(),
        UserStack::Walked { frames, .. } => 8 * frames.len(),
        UserStack::Earlier { .. } => 0,
    }
}
