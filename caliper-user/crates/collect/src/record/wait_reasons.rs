//! Why a thread waited, told from the kernel functions in its stack and in its waker's.

use std::ops::Range;

use caliper_model::{ThreadState, Wait, WaitReason};

use crate::event::{self, Sample};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cue {
    Says(WaitReason),
    /// The thread waited for any of several things, so the reason is whichever came.
    Poll,
    /// The waker let go of one of the kernel's own locks.
    Unlock,
    /// The stack was taken as the thread resumed, by a program that this called.
    Tracing,
}

/// How the names of the telling functions begin.
const CUES: [(Cue, &str); 8] = [
    (
        Cue::Tracing,
        "bpf_trace_run1 __bpf_trace_sched_exit __traceiter_sched_exit",
    ),
    (
        Cue::Unlock,
        "rwsem_wake __mutex_unlock_slowpath rt_mutex_slowunlock",
    ),
    (
        Cue::Poll,
        "do_poll do_sys_poll do_select core_sys_select do_epoll_wait",
    ),
    (
        Cue::Says(WaitReason::Lock),
        "futex_ __futex_ do_futex locks_lock_ fcntl_setlk __do_sys_flock do_semtimedop __do_semtimedop",
    ),
    (
        Cue::Says(WaitReason::Sleep),
        "hrtimer_nanosleep common_nsleep alarm_timer_nsleep msleep timerfd_ hrtimer_wakeup process_timeout \
         __do_sys_pause __x64_sys_pause __ia32_sys_pause",
    ),
    (
        Cue::Says(WaitReason::Pipe),
        "pipe_ anon_pipe_ fifo_ ipipe_prep opipe_prep wait_for_partner",
    ),
    (
        Cue::Says(WaitReason::Network),
        "sock_ __sock_ sk_wait sk_stream_ tcp_ udp_ udpv6_ unix_ inet_ inet6_ __skb_wait __sys_connect \
         __sys_accept do_accept rpc_",
    ),
    (
        Cue::Says(WaitReason::Disk),
        "jbd2_ xlog_ blk_ folio_wait submit_bio_wait balance_dirty_pages wb_wait vfs_fsync do_fsync ksys_sync",
    ),
];

/// By rising address. Empty if the kernel hides its symbols.
pub struct Reasons(Vec<(Range<u64>, Cue)>);

impl Reasons {
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }

    fn parse(symbols: &str) -> Self {
        let beginnings: Vec<(&str, Cue)> = (CUES.iter())
            .flat_map(|&(cue, names)| names.split_whitespace().map(move |name| (name, cue)))
            .collect();
        let (mut starts, mut telling) = (Vec::new(), Vec::new());
        for line in symbols.lines() {
            let Some((Ok(start @ 1..), Some(name))) = (line.split_once(' '))
                .map(|(start, rest)| (u64::from_str_radix(start, 16), rest.get(2..)))
            else {
                continue;
            };
            starts.push(start);
            let cue = beginnings.iter().find(|(text, _)| name.starts_with(text));
            telling.extend(cue.map(|&(_, cue)| (start, cue)));
        }
        starts.sort_unstable();
        telling.sort_unstable_by_key(|&(start, _)| start);
        let with_end = |(start, cue)| {
            let end = starts.get(starts.partition_point(|&other| other <= start))?;
            Some((start..*end, cue))
        };
        Self(telling.into_iter().filter_map(with_end).collect())
    }

    /// The innermost that says anything.
    fn cue(&self, return_addresses: &[u64]) -> Option<Cue> {
        let mut frames = return_addresses.iter().take_while(|&&address| address != 0);
        frames.find_map(|&address| self.cue_at(address).filter(|&cue| cue != Cue::Tracing))
    }

    fn cue_at(&self, return_address: u64) -> Option<Cue> {
        let after = (self.0).partition_point(|(range, _)| range.start < return_address);
        let (range, cue) = &self.0[after.checked_sub(1)?];
        (return_address <= range.end).then_some(*cue)
    }

    /// The kernel frames of a wait, without those of the program that took them.
    pub fn own_frames<'a>(&self, frames: &'a [u64]) -> &'a [u64] {
        let is_tracing = |&address: &u64| self.cue_at(address) == Some(Cue::Tracing);
        &frames[frames
            .iter()
            .rposition(is_tracing)
            .map_or(0, |last| last + 1)..]
    }

    pub fn describe(&self, sample: &Sample, wait: &event::Wait) -> Wait {
        let is_blocked = sample.state == ThreadState::Blocked;
        let reason = match (
            self.cue(&sample.kernel_frames),
            self.cue(&wait.waker_frames),
        ) {
            _ if !is_blocked => WaitReason::Runqueue,
            _ if wait.is_for_io => WaitReason::Disk,
            (_, Some(Cue::Unlock)) => WaitReason::Lock,
            // Many runtimes sleep by letting a wait for a lock time out.
            (Some(Cue::Says(WaitReason::Lock)), Some(Cue::Says(WaitReason::Sleep))) => {
                WaitReason::Sleep
            }
            (Some(Cue::Says(reason)), _) | (Some(Cue::Poll), Some(Cue::Says(reason))) => reason,
            _ => WaitReason::Other,
        };
        Wait {
            reason,
            waker: wait.waker.filter(|_| is_blocked),
            clipped: wait.is_clipped,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_address_belongs_to_the_function_that_it_follows() {
        let symbols = "30 T schedule\n10 t pipe_read.isra.0\n20 T vfs_read\n40 t tcp_x\t[mod]\n50 T _etext\nx\n";
        let reasons = Reasons::parse(symbols);
        let cues = [0x10, 0x11, 0x20, 0x21, 0x41].map(|address| reasons.cue(&[0x31, address]));
        let [pipe, network] =
            [WaitReason::Pipe, WaitReason::Network].map(|reason| Some(Cue::Says(reason)));
        assert_eq!(cues, [None, pipe, pipe, None, network]);
        assert!(Reasons::parse("0 t pipe_read\n0 T vfs_read\n").0.is_empty());
    }
}
