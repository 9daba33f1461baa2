//! What is known of a thread's waits between one tracepoint and the next.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use bytemuck::{Pod, Zeroable};
use caliper_common::config::{MAX_THREADS, Window};
use caliper_common::statistics::error_counter;
use caliper_common::wait::{Absence, Part, Strata, Wait, traits};

use super::object;
use crate::kernel::{config, now_ns, random};
use crate::maps::{count_error, entry};
use crate::schedule::state;
use crate::task::Task;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Waiting {
    pub absence: Absence,
    /// These four are as in [`Wait`].
    pub waking_ns: u64,
    pub waking_cpu: u32,
    cpu: u32,
    pub traits: u32,
    pub pid: u32,
    /// Its length is 0 until the thread is woken. By then it must be known whether the wait is kept.
    blocked: Part,
    /// The last futex from which it was woken, and when.
    futex: u64,
    futex_ns: u64,
    /// Of its blocked and its runnable waits.
    strata: [Strata; 2],
}

/// By the address of the task.
#[map]
static WAITS: HashMap<u64, Waiting> = HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

/// Gives whether it was known.
#[inline(always)]
pub fn forget(task: Task) -> bool {
    WAITS.remove(task.0).is_ok()
}

/// Inlined, the entry would be on the stack all through a walk.
#[inline(never)]
fn insert(task: Task, start_ns: u64, more_traits: u32) {
    let mut waiting = Waiting::zeroed();
    waiting.begin(start_ns, task.state(), task.cpu());
    waiting.traits |= more_traits;
    waiting.pid = task.pid();
    let _ = WAITS.insert(task.0, waiting, BPF_NOEXIST.into());
}

impl Waiting {
    #[inline(always)]
    pub fn of(task: Task) -> Option<&'static mut Self> {
        entry(&WAITS, &task.0)
    }

    /// For a thread that runs.
    #[inline(always)]
    pub fn add(task: Task) -> Option<&'static mut Self> {
        insert(task, 0, 0);
        Self::of(task)
    }

    /// For a thread that has waited since before `start_ns`. Gives false if there is no room.
    #[inline(always)]
    pub fn add_waiting(task: Task, start_ns: u64, more_traits: u32) -> bool {
        insert(task, start_ns, traits::BEGAN_BEFORE_RUN | more_traits);
        Self::of(task).is_some()
    }

    #[inline(always)]
    pub fn begin(&mut self, time_ns: u64, left_as: u32, cpu: u32) {
        self.waking_ns = 0;
        self.cpu = cpu;
        self.traits = u32::from(state::adds_to_load(left_as)) * traits::UNINTERRUPTIBLE;
        self.blocked.length_ns = 0;
        self.absence.begin(time_ns, state::is_runnable(left_as));
    }

    /// Gives whether this ends a wait that is kept.
    #[inline(always)]
    pub fn wake(&mut self, window: &Window) -> bool {
        if !self.absence.note_wake_up() {
            return false;
        }
        self.absence.woken_ns = now_ns();
        if let futex @ 1.. = object::own_futex() {
            self.futex = futex;
            self.futex_ns = self.absence.woken_ns;
        }
        if window.end_ns != 0 {
            return false;
        }
        let length_ns = self.absence.woken_ns.saturating_sub(self.absence.start_ns);
        weigh(
            &mut self.blocked,
            length_ns,
            window.weight,
            &mut self.strata[0],
        );
        self.blocked.weight != 0
    }

    /// When the current thread was last woken from the futex that it now wakes, or 0.
    #[inline(always)]
    pub fn acquired_ns() -> u64 {
        let futex = object::own_futex();
        let own = Self::of(Task::current()).filter(|own| own.futex == futex);
        own.map_or(0, |own| own.futex_ns)
    }

    /// Fills in all of the wait but its object. Gives false if it has no length.
    #[inline(always)]
    pub fn end(&mut self, task: Task, end_ns: u64, least_ns: u64, wait: &mut Wait) -> bool {
        let start_ns = self.absence.start_ns;
        if start_ns >= end_ns {
            self.absence.start_ns = 0;
            return false;
        }
        let is_runnable = self.absence.woken_ns != 0 || state::is_runnable(task.state());
        if !self.absence.settle(end_ns, is_runnable) {
            count_error(error_counter::UNSEEN_WAKE_UP);
        }
        self.absence.start_ns = 0;
        let woken_ns = self.absence.woken_ns;
        let [blocked, runnable] = &mut wait.parts;
        *blocked = self.blocked;
        if blocked.length_ns == 0 {
            weigh(blocked, woken_ns - start_ns, least_ns, &mut self.strata[0]);
        }
        weigh(runnable, end_ns - woken_ns, least_ns, &mut self.strata[1]);
        wait.start_ns = start_ns;
        wait.waking_ns = self.waking_ns;
        wait.waking_cpu = self.waking_cpu;
        wait.cpu = self.cpu;
        wait.traits = self.traits;
        true
    }
}

#[inline(never)]
fn weigh(part: &mut Part, length_ns: u64, least_ns: u64, strata: &mut Strata) {
    part.length_ns = length_ns;
    part.weight = if length_ns < least_ns { 0 } else { length_ns };
    part.sampled_waits = 0;
    if config!(samples_short_waits) != 0 && length_ns != 0 && length_ns < least_ns {
        part.weight = least_ns * strata.points(length_ns, least_ns, random);
        if part.weight != 0 {
            // Rounded at random, the number is right on average.
            part.sampled_waits = (part.weight + u64::from(random()) % length_ns) / length_ns;
        }
    }
}
