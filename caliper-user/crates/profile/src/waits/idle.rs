//! Tells waiting for something to do from waiting that holds work up.

use caliper_model::{DataKind, Micros, Wait, WaitReason};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::releases::{Releases, Stretch};
use crate::awaited::Awaited;
use crate::ids::StackId;

/// A stack holds work up if others wait for its thread during one part in so many of its time.
const HOLDING_PARTS: f64 = 4.0;

/// Whether a wait is idle, as far as it tells by itself.
pub fn looks_idle(wait: &Wait, awaited: Awaited, object: Option<DataKind>) -> bool {
    let was_woken = !wait.clipped || wait.waker.is_some() || wait.waker_stack.is_some();
    let has_ended = was_woken && !wait.was_killed;
    match (wait.reason, awaited) {
        (WaitReason::Runqueue | WaitReason::Disk, _) | (_, Awaited::Service) => false,
        (WaitReason::Network | WaitReason::Pipe, Awaited::Unknown | Awaited::OwnLock) => {
            object == Some(DataKind::ServerSocket) || !has_ended
        }
        // The name may promise more than the function does.
        (_, Awaited::OwnLock) => wait.waker.is_none() || wait.was_killed,
        (_, lock) if lock.is_lock() => false,
        (_, Awaited::Signal) | (WaitReason::Sleep, _) => true,
        // An answer has come on a connection that the process has made.
        (_, Awaited::Poll) => object != Some(DataKind::ClientSocket),
        (WaitReason::Lock, _) => !has_ended && object.is_none_or(|kind| kind == DataKind::Futex),
        _ => !wait.is_uninterruptible,
    }
}

/// A run's number, and a TID.
pub type Thread = (u32, u32);

/// Finds the waits that look idle, but have work in hand: the sleep of a thread that holds a lock, or of
/// a server that owes an answer.
#[derive(Default)]
pub struct Holders {
    /// Of the waits that hold work up, by what they are for.
    releases: FxHashMap<Option<u32>, Releases<Thread>>,
    idle: FxHashMap<Thread, Vec<(Stretch, StackId)>>,
}

impl Holders {
    pub fn add(
        &mut self,
        stretch: Stretch,
        (thread, stack): (Thread, StackId),
        wait: &Wait,
        is_idle: bool,
    ) {
        if is_idle {
            self.idle.entry(thread).or_default().push((stretch, stack));
        } else if let Some((_, tid)) = wait.waker {
            let releases = self.releases.entry(wait.object).or_default();
            releases.add(stretch, wait, (thread.0, tid));
        }
    }

    pub fn stacks(mut self) -> FxHashSet<StackId> {
        // All of a stack's time, and the part in which others waited for its thread.
        let mut times: FxHashMap<StackId, (f64, f64)> = FxHashMap::default();
        for waits in self.idle.values_mut() {
            waits.sort_unstable_by_key(|(stretch, _)| stretch.time.start);
            for (stretch, stack) in waits {
                times.entry(*stack).or_default().0 += stretch.weight();
            }
        }
        let holds = self.releases.into_values().flat_map(Releases::holds);
        for (waker, holds) in holds.map(|(hold, waker)| (waker, hold)).into_group_map() {
            let waits = self.idle.get(&waker).map_or(&[][..], Vec::as_slice);
            // Time in which it has several things counts once.
            let mut counted = Micros::MIN;
            for hold in holds
                .into_iter()
                .sorted_unstable_by_key(|hold| hold.time.start)
            {
                let (start, end) = (hold.time.start.max(counted), hold.time.end);
                counted = counted.max(end);
                let later = &waits[waits.partition_point(|wait| wait.0.time.end <= start)..];
                for (wait, stack) in later.iter().take_while(|wait| wait.0.time.start < end) {
                    let overlap = Stretch {
                        time: wait.time.start.max(start)..wait.time.end.min(end),
                        scale: wait.scale * hold.scale,
                    };
                    times.entry(*stack).or_default().1 += overlap.weight().max(0.0);
                }
            }
        }
        let holds = |(_, (all, held)): &(StackId, (f64, f64))| held * HOLDING_PARTS > *all;
        times.into_iter().filter(holds).map(|row| row.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn waiting_for_work_is_idle_and_waiting_for_an_answer_is_not() {
        use Awaited::*;
        use DataKind::{ClientSocket, Futex, Pipe, ServerSocket};
        use WaitReason as Reason;
        for (reason, awaited, object, has_ended, is_idle) in [
            (Reason::Lock, Signal, Some(Futex), true, true),
            (Reason::Lock, Lock, Some(Futex), false, false),
            (Reason::Lock, Unknown, Some(Futex), true, false),
            (Reason::Lock, Unknown, Some(Futex), false, true),
            (Reason::Sleep, Unknown, None, true, true),
            (Reason::Sleep, JavaMonitor, Some(Futex), true, false),
            (Reason::Network, Poll, Some(ServerSocket), true, true),
            (Reason::Network, Poll, Some(ClientSocket), true, false),
            (Reason::Network, Unknown, Some(ServerSocket), true, true),
            (Reason::Network, Service, Some(ServerSocket), true, false),
            (Reason::Pipe, Poll, Some(Pipe), true, true),
            (Reason::Pipe, Unknown, Some(Pipe), true, false),
            (Reason::Pipe, Unknown, Some(Pipe), false, true),
            (Reason::Other, OwnLock, None, true, false),
            (Reason::Other, Unknown, None, true, true),
            (Reason::Runqueue, Signal, None, true, false),
        ] {
            let wait = Wait { reason, clipped: !has_ended, waker: has_ended.then_some((1, 1)), ..Wait::default() };
            assert_eq!(looks_idle(&wait, awaited, object), is_idle, "{reason:?} {awaited:?} {object:?}");
        }
    }

    #[test]
    fn a_sleep_holds_work_up_only_while_its_thread_has_the_lock() {
        let mut holders = Holders::default();
        let mut add = |time, tid, stack, waker: Option<u32>| {
            let wait = Wait {
                waker: waker.map(|tid| (1, tid)),
                object: Some(1),
                ..Wait::default()
            };
            holders.add(
                Stretch { time, scale: 1.0 },
                ((0, tid), StackId(stack)),
                &wait,
                waker.is_none(),
            );
        };
        // Thread 1 sleeps with the lock. Thread 2 sleeps without, and then takes it out of turn.
        add(0..100, 1, 10, None);
        add(0..100, 2, 20, None);
        add(5..101, 3, 30, Some(1));
        add(6..110, 4, 30, Some(2));
        assert_eq!(Vec::from_iter(holders.stacks()), [StackId(10)]);
    }
}
