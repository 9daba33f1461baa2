//! The program that runs at each hit of a probe. It can be preempted, so it has no scratch space.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::{map, uprobe};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::ProbeContext;
use bytemuck::Zeroable;
use caliper_common::arch::{self, Registers};
use caliper_common::config::{Window, window};
use caliper_common::probe::{Cookie, FirstHit, HitCounter, HitKey, MAX_HIT_COUNTERS, condition};
use caliper_common::record::flag;
use caliper_common::statistics::{Outcome, error_counter};
use caliper_common::status::StackStatus;

use crate::area::Area;
use crate::kernel::{config, field};
use crate::maps::{WINDOWS, count_error, entry, sample_ring, send};
use crate::target::identify;
use crate::task::Task;
use crate::user::{Current, User};

#[map]
static HIT_COUNTERS: HashMap<HitKey, HitCounter> =
    HashMap::with_max_entries(MAX_HIT_COUNTERS, BPF_F_NO_PREALLOC);

/// The probe that has been hit and the thread's registers, if the hit counts.
#[inline(always)]
pub fn hit(context: &ProbeContext) -> Option<(Cookie, &Registers)> {
    // SAFETY: the helper is given the program's context.
    let cookie = Cookie::from_bits(unsafe { helper::bpf_get_attach_cookie(context.as_ptr()) });
    // SAFETY: the context is the thread's registers, and only those of the ABI are read.
    let registers = unsafe { &*context.as_ptr().cast::<Registers>() };
    let counts = match cookie.condition {
        condition::ALWAYS => true,
        condition::NEVER => false,
        code => registers.meets(code),
    };
    (counts && is_open()).then_some((cookie, registers))
}

#[inline(always)]
pub fn is_open() -> bool {
    WINDOWS.get(window::PROBES).is_some_and(Window::is_open)
}

/// Starts the key of the current thread's hits of a site. Gives false if that is not measured.
#[inline(always)]
pub fn prepare(first: &mut FirstHit, site: u32) -> bool {
    if identify(&mut first.sample, Task::typed()) != Outcome::Sent {
        return false;
    }
    first.key.image = first.sample.image;
    first.key.thread_name = first.sample.thread_name;
    first.key.tid = first.sample.tid;
    first.key.site = site;
    true
}

#[uprobe]
pub fn count_hit(context: ProbeContext) -> u32 {
    let Some((cookie, registers)) = hit(&context) else {
        return 0;
    };
    let mut first = FirstHit::zeroed();
    if !prepare(&mut first, cookie.site) {
        count_error(error_counter::FOREIGN_HIT);
        return 0;
    }
    first.key.pc = registers.pc;
    if config!(counts_callers) != 0 {
        let address = registers.return_address_at_entry(|address| Current.word(address));
        first.key.caller = arch::strip_return_address(address, first.sample.main_stack);
        let mut area = Area::default();
        area.find(first.key.caller);
        first.key.caller_mapping = area.identity();
    }
    count(&mut first, cookie.copy, 0);
    // Anything else would have perf write a sample of its own.
    0
}

/// `length_ns` is that of a call that has returned, or 0.
#[inline(always)]
pub fn count(first: &mut FirstHit, copy: u16, length_ns: u64) {
    match entry(&HIT_COUNTERS, &first.key) {
        Some(counter) if counter.copy == u64::from(copy) => {
            counter.hits += 1;
            counter.total_ns += length_ns;
            counter.max_ns = counter.max_ns.max(length_ns);
        }
        Some(_) => {}
        None => begin(first, copy, length_ns),
    }
}

#[inline(always)]
fn begin(first: &mut FirstHit, copy: u16, length_ns: u64) {
    first.caller_frame = first.key.caller.wrapping_sub(1);
    first.sample.flags |= flag::COUNTS | flag::FIRST_HIT;
    first.sample.user_frames = 1;
    first.sample.detail_words = (size_of::<HitKey>() / 8) as u16;
    first.sample.status = StackStatus::NotWalked as u8;
    let counter = HitCounter {
        hits: 1,
        copy: copy.into(),
        total_ns: length_ns,
        max_ns: length_ns,
    };
    let (ring, record) = (
        sample_ring(first.sample.header.cpu),
        bytemuck::bytes_of(first),
    );
    let urgent = config!(removes_probes) != 0;
    let key = &first.key;
    if HIT_COUNTERS.insert(key, counter, 0).is_err() {
        count_error(error_counter::LOST_HIT);
    } else if !send(ring, config!(ring_bytes), record, urgent) {
        let _ = HIT_COUNTERS.remove(key);
        count_error(error_counter::LOST_HIT);
    }
}

/// The kernel runs a probed instruction from a copy. Gives its real address, if the thread is there.
#[inline(always)]
pub fn displaced_pc(task: Task) -> Option<u64> {
    if config!(offsets.task_probing) == 0 {
        return None;
    }
    let probing: u64 = field!(task.0, task_probing);
    let active: u64 = field!(probing, probing_active);
    (active != 0).then(|| field!(probing, probing_address))
}
