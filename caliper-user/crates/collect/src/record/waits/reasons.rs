//! Why a thread waited, told from the kernel functions in its stack and in its waker's.

use std::ops::Range;

use caliper_model::WaitReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    Says(WaitReason),
    /// The thread waited for any of several things, so the reason is whichever came.
    Poll,
    /// The waker let go of one of the kernel's own locks.
    Unlock,
    /// The stack was taken by a program that this called.
    Tracing,
    /// What lies beyond it was only interrupted.
    Interrupt,
    /// It delivers the packets that this host sends to itself.
    Delivering,
    Sending,
}

/// How the names of the telling functions begin.
const CUES: [(Cue, &str); 11] = [
    (
        Cue::Tracing,
        "bpf_trace_run1 __bpf_trace_sched_exit __traceiter_sched_exit __bpf_trace_sched_wak \
         __traceiter_sched_wak",
    ),
    (
        Cue::Interrupt,
        "asm_sysvec_ asm_common_interrupt fred_extint el0_interrupt el1_interrupt",
    ),
    (Cue::Delivering, "process_backlog"),
    (
        Cue::Sending,
        "__dev_queue_xmit ip_finish_output ip6_finish_output",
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
    pub fn cue(&self, return_addresses: &[u64]) -> Option<Cue> {
        (self.cues(return_addresses))
            .find(|cue| matches!(cue, Cue::Says(_) | Cue::Poll | Cue::Unlock))
    }

    fn cues(&self, return_addresses: &[u64]) -> impl Iterator<Item = Cue> {
        return_addresses.iter().filter_map(|&at| self.cue_at(at))
    }

    fn cue_at(&self, return_address: u64) -> Option<Cue> {
        let after = (self.0).partition_point(|(range, _)| range.start < return_address);
        let (range, cue) = &self.0[after.checked_sub(1)?];
        (return_address <= range.end).then_some(*cue)
    }

    /// Without the frames of the program that took them, and those that an interrupt came upon.
    pub fn own_frames<'a>(&self, frames: &'a [u64], ends_at_interrupt: bool) -> &'a [u64] {
        let is = |cue| move |&address: &u64| self.cue_at(address) == Some(cue);
        let interrupt = frames.iter().position(is(Cue::Interrupt));
        let frames = &frames[..interrupt
            .filter(|_| ends_at_interrupt)
            .map_or(frames.len(), |at| at + 1)];
        let tracing = frames.iter().rposition(is(Cue::Tracing));
        &frames[tracing.map_or(0, |last| last + 1)..]
    }

    /// Whether a waker is delivering a packet that its thread has just sent.
    pub fn is_sending_locally(&self, own_frames: &[u64]) -> bool {
        let mut cues = self.cues(own_frames);
        cues.any(|cue| cue == Cue::Delivering) && cues.any(|cue| cue == Cue::Sending)
    }
}

/// Of a blocked thread, from its own cue and its waker's.
pub fn reason(own: Option<Cue>, of_waker: Option<Cue>) -> WaitReason {
    match (own, of_waker) {
        (_, Some(Cue::Unlock)) => WaitReason::Lock,
        // Many runtimes sleep by letting a wait for a lock time out.
        (Some(Cue::Says(WaitReason::Lock)), Some(Cue::Says(WaitReason::Sleep))) => {
            WaitReason::Sleep
        }
        (Some(Cue::Says(reason)), _) | (Some(Cue::Poll), Some(Cue::Says(reason))) => reason,
        _ => WaitReason::Other,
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

    #[test]
    fn a_packet_is_the_threads_own_unless_an_interrupt_delivers_it() {
        let symbols = "10 t bpf_trace_run1\n20 t process_backlog\n30 t asm_sysvec_call_function\n\
            40 t __dev_queue_xmit\n50 T _etext\n";
        let reasons = Reasons::parse(symbols);
        let (sent, interrupted) = ([0x11, 0x21, 0x41], [0x11, 0x21, 0x31, 0x41]);
        assert!(reasons.is_sending_locally(reasons.own_frames(&sent, true)));
        assert_eq!(reasons.own_frames(&interrupted, true), [0x21, 0x31]);
        assert!(!reasons.is_sending_locally(&[0x21, 0x31]));
    }
}
