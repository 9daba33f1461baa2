//! A thread's time off the CPU: how it is timed, which short waits are kept, and what is sent of one.

use bytemuck::{Pod, Zeroable};

pub const OBJECT_TEXT_BYTES: usize = 320;

/// One stay off the CPU. It has two parts: until the thread is woken, and from then until it has a CPU.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Absence {
    /// 0 while the thread runs.
    pub start_ns: u64,
    /// 0 until then.
    pub woken_ns: u64,
    /// Not 0 if the thread was seen to get its CPU, and nothing has been seen to wake it since.
    unwoken: u64,
}

impl Absence {
    #[inline(always)]
    pub fn begin(&mut self, time_ns: u64, is_runnable: bool) {
        self.woken_ns = if is_runnable { time_ns } else { 0 };
        self.start_ns = time_ns;
    }

    /// Call it at each wake-up. Gives whether the thread is blocked, so that `woken_ns` is to be set.
    #[inline(always)]
    pub fn note_wake_up(&mut self) -> bool {
        self.unwoken = 0;
        self.start_ns != 0 && self.woken_ns == 0
    }

    /// Settles `woken_ns`, and gives false if the wake-up was not seen. `end_ns` is after the start.
    #[inline(always)]
    pub fn settle(&mut self, end_ns: u64, is_runnable: bool) -> bool {
        let is_unseen = self.woken_ns == 0 && is_runnable && self.unwoken != 0;
        self.woken_ns = match self.woken_ns {
            // It was woken on its way out.
            0 if is_runnable && !is_unseen => self.start_ns,
            0 => end_ns,
            time_ns => time_ns.max(self.start_ns).min(end_ns),
        };
        self.unwoken = 1;
        !is_unseen
    }
}

/// Stratified sampling of a thread's short waits. Laid end to end, they are cut into periods, and each
/// period has one point at random. Any moment is as likely as another to be picked, no rhythm of the
/// program can keep step with the points, and a thread's total is off by less than a period.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Strata {
    /// Up to and including the next point, or 0 before the first is drawn.
    to_point_ns: u64,
    /// From that point to the end of its period.
    after_point_ns: u64,
}

impl Strata {
    /// How many points fall in the next wait, which is shorter than the period.
    #[inline(always)]
    pub fn points(&mut self, length_ns: u64, period_ns: u64, random: impl Fn() -> u32) -> u64 {
        let mut points = 0;
        if self.to_point_ns == 0 {
            self.draw(period_ns, random());
        }
        for _ in 0..2 {
            if self.to_point_ns <= length_ns {
                points += 1;
                self.draw(period_ns, random());
            }
        }
        self.to_point_ns = self.to_point_ns.saturating_sub(length_ns);
        points
    }

    #[inline(always)]
    fn draw(&mut self, period_ns: u64, random: u32) {
        let offset_ns = 1 + (u64::from(random).wrapping_mul(period_ns) >> 32);
        self.to_point_ns += self.after_point_ns + offset_ns;
        self.after_point_ns = period_ns.saturating_sub(offset_ns);
    }
}

/// The blocked or the runnable part of a stay off the CPU.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Part {
    pub length_ns: u64,
    /// The time that it stands for. 0 if it is not kept.
    pub weight: u64,
    /// The number of waits that it stands for, if it was sampled. Otherwise 0.
    pub sampled_waits: u64,
}

impl Part {
    #[inline(always)]
    pub fn waits(&self) -> u64 {
        self.sampled_waits.max((self.weight != 0).into())
    }
}

/// Bits of [`Wait::traits`].
pub mod traits {
    pub const BEGAN_BEFORE_RUN: u32 = 1;
    pub const ENDED_AFTER_RUN: u32 = 2;
    pub const FOR_IO: u32 = 4;
    /// No signal could have ended it, and it counted towards the load average.
    pub const UNINTERRUPTIBLE: u32 = 8;
    /// It ended only because its thread is being killed, as at the exit of its process.
    pub const KILLED: u32 = 16;
    /// Its user stack was walked as it began.
    pub const WALKED_EARLY: u32 = 32;
}

/// The detail of a wait's sample.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    pub start_ns: u64,
    /// The time of the record that had the user stack, if this one is
    /// [`CONTINUED`](crate::record::flag::CONTINUED).
    pub begun_ns: u64,
    /// The time and the CPU of the [`Waking`]'s record. The time is 0 if there was none.
    pub waking_ns: u64,
    pub waking_cpu: u32,
    /// Where it last ran.
    pub cpu: u32,
    pub traits: u32,
    pub unused: u32,
    /// Blocked, then runnable.
    pub parts: [Part; 2],
    pub object: Object,
}

/// The detail of a record with the stack of whatever ended a wait.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Waking {
    /// Of the thread that had the CPU. The name is empty if that was idle, and the IDs are 0 outside
    /// Caliper's PID namespace.
    pub process_name: [u8; 16],
    pub pid: u32,
    pub tid: u32,
    /// 1 if the wake-up ran on that thread's stack, and so in no interrupt handler.
    pub is_on_own_stack: u64,
    /// If it wakes a futex: when it was itself last woken from that one, or 0.
    pub acquired_ns: u64,
}

/// Values of [`Object::kind`].
pub mod object {
    pub const NONE: u8 = 0;
    /// The number is its address.
    pub const FUTEX: u8 = 1;
    /// From here on the number is the inode's. The text has the names on its path, last one first.
    pub const FILE: u8 = 2;
    /// The same, but the path goes on before those.
    pub const DEEP_FILE: u8 = 3;
    /// It is in no folder, and the text is what the kernel calls it.
    pub const ANONYMOUS_FILE: u8 = 4;
    /// The text is the address of a Unix socket, or that of its peer.
    pub const SOCKET: u8 = 5;
}

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Object {
    pub number: u64,
    /// The inode's.
    pub mode: u16,
    pub text_bytes: u16,
    pub kind: u8,
    /// 1 for a socket that listens, or was accepted from one that does.
    pub is_server: u8,
    pub family: u16,
    /// As `SOCK_STREAM`.
    pub socket_type: u16,
    /// In the host's byte order, and in the network's.
    pub local_port: u16,
    pub remote_port: [u8; 2],
    pub unused: u16,
    /// One of IPv4 has the first four bytes.
    pub local_address: [u8; 16],
    pub remote_address: [u8; 16],
    pub text: [u8; OBJECT_TEXT_BYTES],
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::*;

    const PERIOD_NS: u64 = 1_000_000;

    fn generator(seed: u64) -> impl Fn() -> u32 {
        let state = Cell::new(seed);
        move || {
            state.set(
                (state.get())
                    .wrapping_mul(6364136223846793005)
                    .wrapping_add(1),
            );
            (state.get() >> 32) as u32
        }
    }

    #[test]
    fn a_threads_total_is_off_by_less_than_a_period() {
        let (random, mut strata) = (generator(1), Strata::default());
        let (mut total_ns, mut points) = (0u64, 0);
        for _ in 0..100_000 {
            let length_ns = (u64::from(random()) % PERIOD_NS) >> (random() % 12);
            total_ns += length_ns;
            points += strata.points(length_ns, PERIOD_NS, &random);
            assert!(total_ns.abs_diff(points * PERIOD_NS) < PERIOD_NS);
        }
    }

    #[test]
    fn waits_in_step_with_the_period_each_get_their_share() {
        let (random, mut strata, mut points) = (generator(2), Strata::default(), [0; 3]);
        for _ in 0..100_000 {
            for (sum, length_ns) in points.iter_mut().zip([600_000, 300_000, 100_000]) {
                *sum += strata.points(length_ns, PERIOD_NS, &random);
            }
        }
        assert_eq!(points.map(|sum| (sum + 500) / 1000), [60, 30, 10]);
    }

    #[test]
    fn threads_that_wait_only_once_get_their_share() {
        let random = generator(3);
        let once = |_| Strata::default().points(PERIOD_NS / 10, PERIOD_NS, &random);
        assert_eq!(((0..100_000).map(once).sum::<u64>() + 500) / 1000, 10);
    }

    #[test]
    fn a_wake_up_on_the_way_out_is_told_from_one_that_was_not_seen() {
        let mut absence = Absence::default();
        absence.begin(10, true);
        assert!(absence.settle(20, true));
        absence.begin(30, false);
        assert!(!absence.settle(40, true));
        assert_eq!(absence.woken_ns, 40);
        absence.start_ns = 0;
        assert!(!absence.note_wake_up());
        absence.begin(50, false);
        assert!(absence.settle(60, true));
        assert_eq!(absence.woken_ns, 50);
    }
}
