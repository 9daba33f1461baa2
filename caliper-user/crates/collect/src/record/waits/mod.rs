//! Completes the rows of waits: why each was, what it was for, and who ended it.

mod early_stacks;
mod objects;
mod reasons;

use std::num::NonZero;

use caliper_base::text;
use caliper_common::config::MAX_THREADS;
use caliper_common::wait::{self, traits};
use caliper_model::{
    DataId, DataKind, Note, Sample, SampledWait, StackId, ThreadState, Wait, WaitReason,
};
use caliper_sys::clock::Epoch;
use lru::LruCache;
use rustc_hash::FxHashMap;

pub use self::early_stacks::EarlyStacks;
use self::objects::Objects;
use self::reasons::{Cue, Reasons};
use super::data::{DataRows, MAX_ENTRIES};
use crate::event::{Waking, until_zero};
use crate::process::Image;

#[derive(Clone, Copy, Default)]
struct Waker {
    thread: Option<(u32, u32)>,
    process: Option<DataId>,
    stack: Option<StackId>,
    cue: Option<Cue>,
    acquired_ns: u64,
}

pub struct WaitRecorder {
    reasons: Reasons,
    objects: Objects,
    process_names: FxHashMap<[u8; 16], DataId>,
    /// Of the threads that have yet to get a CPU, by the time and the CPU of the wake-up.
    wakers: LruCache<(u64, u32), Waker>,
    lost_wakers: u64,
}

impl WaitRecorder {
    pub fn new() -> Self {
        Self {
            reasons: Reasons::read(),
            objects: Objects::default(),
            process_names: FxHashMap::default(),
            wakers: LruCache::sparse(const { NonZero::new(MAX_THREADS as usize).unwrap() }),
            lost_wakers: 0,
        }
    }

    /// The kernel frames of a waiting thread.
    pub fn own_frames<'a>(&self, frames: &'a [u64]) -> &'a [u64] {
        self.reasons.own_frames(frames, false)
    }

    /// `intern` gets the waker's kernel frames, and whether the waker is the thread that had the CPU.
    pub fn add_waker(
        &mut self,
        (waking, time_ns): (&Waking, u64),
        data: &mut DataRows,
        intern: impl FnOnce(&[u64], bool) -> StackId,
    ) {
        let (thread, kernel) = (
            waking.thread,
            self.reasons.own_frames(&waking.kernel_frames, true),
        );
        let name = until_zero(&thread.process_name);
        let is_thread = !name.is_empty()
            && (thread.is_on_own_stack != 0 || self.reasons.is_sending_locally(kernel));
        if self.process_names.len() >= MAX_ENTRIES {
            self.process_names.clear();
        }
        let process = is_thread.then(|| {
            let known = self.process_names.entry(thread.process_name);
            *known.or_insert_with(|| data.add(DataKind::Process, text::from_bytes(name), None))
        });
        let waker = Waker {
            thread: (is_thread && thread.pid != 0).then_some((thread.pid, thread.tid)),
            process,
            stack: (is_thread || !kernel.is_empty()).then(|| intern(kernel, is_thread)),
            cue: self.reasons.cue(kernel),
            acquired_ns: if is_thread { thread.acquired_ns } else { 0 },
        };
        self.wakers.put((time_ns, waking.cpu), waker);
    }

    /// One for each part of the wait that is kept. `common` has what they share.
    pub fn rows(
        &mut self,
        (wait, kernel_frames): (&wait::Wait, &[u64]),
        common: Sample,
        (image, epoch): (&Image, Epoch),
        data: &mut DataRows,
    ) -> impl Iterator<Item = Sample> + use<> {
        let has = |bit: u32| wait.traits & bit != 0;
        let (began_before, ended_after) =
            (has(traits::BEGAN_BEFORE_RUN), has(traits::ENDED_AFTER_RUN));
        let [blocked, runnable] = wait.parts;
        let woken_ns = wait.start_ns + blocked.length_ns;
        let row = |part: wait::Part, state, start_ns, mut of_part: Wait| {
            of_part.sampled = (part.sampled_waits != 0).then_some(SampledWait {
                length_ns: part.length_ns as u32,
                waits: part.sampled_waits as u32,
            });
            Sample {
                time: epoch.micros(start_ns),
                weight: part.weight,
                state,
                wait: Some(of_part),
                ..common
            }
        };
        let first = (blocked.weight != 0).then(|| {
            let waker = self.wakers.pop(&(wait.waking_ns, wait.waking_cpu));
            self.lost_wakers += u64::from(waker.is_none() && wait.waking_ns != 0);
            let waker = waker.unwrap_or_default();
            let own = self.reasons.cue(kernel_frames);
            let reason = if has(traits::FOR_IO) {
                WaitReason::Disk
            } else {
                reasons::reason(own, waker.cue)
            };
            // What became ready after a poll timed out is not what it waited for.
            let has_object =
                own != Some(Cue::Poll) || (reason != WaitReason::Sleep && wait.waking_ns != 0);
            let identify = || self.objects.identify(&wait.object, image, data);
            let of_part = Wait {
                reason,
                waker: waker.thread,
                clipped: began_before || (ended_after && runnable.length_ns == 0),
                is_uninterruptible: has(traits::UNINTERRUPTIBLE),
                was_killed: has(traits::KILLED),
                object: has_object.then(identify).flatten(),
                waker_process: waker.process,
                waker_stack: waker.stack,
                held_ns: (waker.acquired_ns > wait.start_ns)
                    .then(|| woken_ns.saturating_sub(waker.acquired_ns)),
                sampled: None,
            };
            row(blocked, ThreadState::Blocked, wait.start_ns, of_part)
        });
        let second = (runnable.weight != 0).then(|| {
            let of_part = Wait {
                reason: WaitReason::Runqueue,
                clipped: ended_after || (began_before && blocked.length_ns == 0),
                ..Wait::default()
            };
            row(runnable, ThreadState::Runnable, woken_ns, of_part)
        });
        first.into_iter().chain(second)
    }

    pub fn note(&self) -> Option<Note> {
        let message = format!(
            "{} waits have no waker, as Caliper fell behind; a longer --min-wait helps",
            self.lost_wakers
        );
        (self.lost_wakers > 0).then(|| Note::info("wakers_lost", message))
    }
}
