//! Exact counts: each CPU's counters are read whenever a measured thread comes or goes, and the
//! difference is the thread's. No event interrupts anything.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_CURRENT_CPU, BPF_F_NO_PREALLOC};
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{HashMap, PerCpuArray, PerfEventArray};
use aya_ebpf::programs::RawTracePointContext;
use caliper_common::config::{MAX_COUNTERS, MAX_THREADS, window};
use caliper_common::detail::{Count, Counts, ThreadCounts};
use caliper_common::record::{flag, kind};
use caliper_common::statistics::{Outcome, error_counter};

use crate::kernel::{Loop, config, header, now_ns, read_into, read_volatile};
use crate::maps::{WINDOWS, count_error, entry, own_slot, sample_ring, send};
use crate::schedule::state;
use crate::target::identify;
use crate::task::Task;

/// How long a busy thread's counts may stay here, where a killed Caliper would lose them.
const SEND_INTERVAL_NS: u64 = 5_000_000_000;

/// By the address of the task.
#[map]
static THREAD_COUNTS: HashMap<u64, ThreadCounts> =
    HashMap::with_max_entries(MAX_THREADS, BPF_F_NO_PREALLOC);

#[repr(C)]
struct Cpu {
    readings: Counts,
    read_ns: u64,
    /// The address of the task that was last seen to come, or 0.
    running: u64,
    /// Whether the running thread has been counted since then.
    is_counting: u64,
    /// User space's call interrupts the other programs.
    is_busy: u64,
    /// Its counts stay zero.
    blank: ThreadCounts,
}

#[map]
static CPU_COUNTS: PerCpuArray<Cpu> = PerCpuArray::with_max_entries(1, 0);

/// An array of events holds one for each CPU, and no more.
macro_rules! counters {
    ($($index:pat => $name:ident),*) => {
        $(
            #[map]
            static $name: PerfEventArray<u8> = PerfEventArray::new(0);
        )*

        #[inline(always)]
        fn counter(index: u32) -> *mut c_void {
            match index {
                $($index => (&raw const $name).cast_mut().cast(),)*
            }
        }
    };
}

counters! {
    0 => COUNTER_0, 1 => COUNTER_1, 2 => COUNTER_2, 3 => COUNTER_3,
    4 => COUNTER_4, 5 => COUNTER_5, 6 => COUNTER_6, 7 => COUNTER_7,
    8 => COUNTER_8, 9 => COUNTER_9, 10 => COUNTER_10, 11 => COUNTER_11,
    12 => COUNTER_12, 13 => COUNTER_13, 14 => COUNTER_14, _ => COUNTER_15
}

/// What becomes of the current thread.
mod then {
    pub const GOES_ON: u64 = 0;
    /// What it counts from now on may belong to another image, or be filtered otherwise.
    pub const CHANGES: u64 = 1;
    pub const DIES: u64 = 2;
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn switch_counts(context: RawTracePointContext) -> u32 {
    let dies = context.arg::<u32>(3) & state::DEAD != 0;
    settle(
        Task(context.arg(2)),
        if dies { then::DIES } else { then::GOES_ON },
    );
    0
}

/// Some kernels now and then run no program at `sched_switch`. This catches the thread that came.
#[raw_tracepoint(tracepoint = "sched_exit_tp")]
pub fn resume_counts(_: RawTracePointContext) -> u32 {
    let task = Task::current();
    if let Some(cpu) = own_slot(&CPU_COUNTS, 0).filter(|cpu| cpu.running != task.0) {
        if cpu.is_counting == 0 {
            cpu.running = task.0;
        }
        settle(task, then::GOES_ON);
    }
    0
}

/// An exec renames its thread at the point where perf, too, starts to count the new program.
#[raw_tracepoint(tracepoint = "task_rename")]
pub fn rename_counts(context: RawTracePointContext) -> u32 {
    if context.arg::<u64>(0) == Task::current().0 {
        settle(Task::current(), then::CHANGES);
    }
    0
}

/// User space runs this on each CPU as the window opens and closes. It also follows a move between
/// cgroups, after which the mover may have come into the target.
#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
pub fn settle_counts(_: RawTracePointContext) -> u32 {
    settle(Task::current(), then::GOES_ON);
    0
}

#[inline(never)]
fn settle(next: Task, next_state: u64) {
    let (Some(cpu), Some(window)) = (own_slot(&CPU_COUNTS, 0), WINDOWS.get(window::COUNTS)) else {
        return;
    };
    if read_volatile(&cpu.is_busy) != 0 {
        return;
    }
    cpu.is_busy = 1;
    let (task, is_open) = (Task::current(), window.is_open());
    let is_counting = cpu.is_counting != 0;
    let last_seen = core::mem::replace(&mut cpu.running, next.0);
    if is_open
        && last_seen != 0
        && last_seen != task.0
        && (is_counting || identify(&mut cpu.blank.sample, task) == Outcome::Sent)
    {
        count_error(error_counter::UNSEEN_SWITCH);
    }
    let counts_next = is_open && identify(&mut cpu.blank.sample, next) == Outcome::Sent;
    let mut thread = if is_counting { enter(cpu, task) } else { None };
    match &mut thread {
        Some(thread) => read_counters(cpu, &mut thread.counts),
        None if counts_next => skip_to_now(cpu),
        None => {}
    }
    cpu.is_counting = counts_next.into();
    if !is_counting && next_state != then::GOES_ON {
        thread = entry(&THREAD_COUNTS, &task.0);
    }
    // User space takes what is left in a closed window.
    if let Some(thread) = thread.filter(|_| is_open)
        && (next_state != then::GOES_ON || cpu.read_ns > thread.sent_ns + SEND_INTERVAL_NS)
    {
        send_counts(thread, &cpu.blank, next_state);
    }
    cpu.is_busy = 0;
}

/// The thread's entry, under its present identity.
#[inline(always)]
fn enter(cpu: &mut Cpu, task: Task) -> Option<&'static mut ThreadCounts> {
    let known = entry(&THREAD_COUNTS, &task.0);
    if identify(&mut cpu.blank.sample, task) != Outcome::Sent {
        return known;
    }
    cpu.blank.sample.flags |= flag::COUNTS;
    cpu.blank.sample.detail_words = (size_of::<Counts>() / 8) as u16;
    if let Some(thread) = known {
        read_into(&mut thread.sample, &raw const cpu.blank.sample as u64);
        return Some(thread);
    }
    cpu.blank.sent_ns = cpu.read_ns;
    #[expect(
        clippy::needless_borrows_for_generic_args,
        reason = "a copy would not fit on the stack"
    )]
    let inserted = THREAD_COUNTS.insert(task.0, &cpu.blank, 0);
    if inserted.is_err() {
        count_error(error_counter::LOST_COUNTS);
    }
    entry(&THREAD_COUNTS, &task.0)
}

#[inline(always)]
fn send_counts(thread: &mut ThreadCounts, blank: &ThreadCounts, next_state: u64) {
    thread.sample.header = header(kind::SAMPLE);
    let ring = sample_ring(thread.sample.header.cpu);
    let sent = send(ring, config!(ring_bytes), thread.record(), false);
    if !sent && next_state == then::GOES_ON {
        return;
    }
    if !sent {
        count_error(error_counter::LOST_COUNTS);
    }
    thread.sent_ns = thread.sample.header.time_ns;
    read_into(&mut thread.counts, &raw const blank.counts as u64);
    if next_state != then::GOES_ON {
        let _ = THREAD_COUNTS.remove(Task::current().0);
    }
}

#[inline(always)]
fn read_counter(index: u32) -> Option<Count> {
    if config!(reads_counter_times) == 0 {
        return read_pinned_counter(index);
    }
    let mut now = Count::default();
    let (buffer, size) = ((&raw mut now).cast(), size_of::<Count>() as u32);
    // SAFETY: the map is an array of events, and the helper writes `size` bytes.
    let error = unsafe {
        helper::bpf_perf_event_read_value(counter(index), BPF_F_CURRENT_CPU, buffer, size)
    };
    (error == 0).then_some(now)
}

/// A pinned event has a counter all the time, or cannot be read.
#[inline(always)]
fn read_pinned_counter(index: u32) -> Option<Count> {
    // SAFETY: the map is an array of events.
    let count = unsafe { helper::bpf_perf_event_read(counter(index), BPF_F_CURRENT_CPU) };
    let now = now_ns();
    (count as i64 >= 0).then_some(Count {
        count,
        enabled_ns: now,
        running_ns: now,
    })
}

/// Linux 6.1's verifier loses a bound that was checked on another copy of the index.
#[inline(always)]
fn position(index: u32) -> usize {
    core::hint::black_box(index as usize) % MAX_COUNTERS
}

#[inline(never)]
fn skip_to_now(cpu: &mut Cpu) {
    struct Skip<'a>(&'a mut Counts);
    impl Loop for Skip<'_> {
        #[inline(always)]
        fn round(&mut self, index: u32) -> bool {
            if let (Some(last), Some(now)) = (self.0.get_mut(position(index)), read_counter(index))
            {
                *last = now;
            }
            true
        }
    }
    cpu.read_ns = now_ns();
    Skip(&mut cpu.readings).repeat(config!(counters));
}

#[inline(never)]
fn read_counters(cpu: &mut Cpu, totals: &mut Counts) {
    struct Add<'a> {
        readings: &'a mut Counts,
        totals: &'a mut Counts,
        elapsed_ns: u64,
    }
    impl Loop for Add<'_> {
        #[inline(always)]
        fn round(&mut self, index: u32) -> bool {
            let at = position(index);
            let (Some(last), Some(total)) = (self.readings.get_mut(at), self.totals.get_mut(at))
            else {
                return false;
            };
            let Some(now) = read_counter(index) else {
                // This CPU lacks the event, which is as if it had had no counter.
                total.enabled_ns += self.elapsed_ns;
                return true;
            };
            // After CPU hotplug the event is a new one.
            if now.enabled_ns < last.enabled_ns || now.count < last.count {
                *last = Count::default();
            }
            total.count += now.count.saturating_sub(last.count);
            total.enabled_ns += now.enabled_ns - last.enabled_ns;
            total.running_ns += now.running_ns.saturating_sub(last.running_ns);
            *last = now;
            true
        }
    }
    let now = now_ns();
    Add {
        elapsed_ns: now - core::mem::replace(&mut cpu.read_ns, now),
        readings: &mut cpu.readings,
        totals,
    }
    .repeat(config!(counters));
}
