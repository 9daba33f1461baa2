//! The program that runs at each probe in an allocator.

mod blocks;
mod sampling;
mod state;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helper;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use caliper_common::arch::{self, Registers};
use caliper_common::heap::{
    Call, Cookie, MAX_REQUEST_BYTES, NO_REGISTER, change, is_allocation, role, total,
};
use caliper_common::probe::condition;

pub use self::state::forget_thread;
use self::state::{Thread, add, control};
use crate::kernel::{plain_address, random, read};
use crate::user::{Current, User};

/// The address of a thread's registers, and the probe that it has hit.
#[derive(Clone, Copy)]
struct Hit(u64, Cookie);

impl Hit {
    #[inline(always)]
    fn of(context: &ProbeContext) -> Self {
        // SAFETY: the helper is given the program's context.
        let cookie = unsafe { helper::bpf_get_attach_cookie(context.as_ptr()) };
        Self(plain_address(context.as_ptr()), bytemuck::cast(cookie))
    }

    #[inline(always)]
    fn register(self, index: u8) -> u64 {
        read(self.0 + 8 * u64::from(index))
    }

    #[inline(always)]
    fn operand(self, index: usize, absent: u64) -> u64 {
        match self.1.operands[index] {
            NO_REGISTER => absent,
            register => self.register(register),
        }
    }

    #[inline(always)]
    fn frame(self) -> u64 {
        (self.register(self.1.frame_register)).wrapping_add_signed(self.1.frame_offset.into())
    }
}

#[inline(always)]
fn registers(context: &ProbeContext) -> &Registers {
    // SAFETY: the context is the thread's registers, and only those of the ABI are read.
    unsafe { &*context.as_ptr().cast() }
}

/// The walk of a stack leaves little room on the program's own, so all else has a frame of its own.
#[uprobe]
pub fn heap_hit(context: ProbeContext) -> u32 {
    if handle(context.as_ptr()) != 0 {
        sampling::take(plain_address(context.as_ptr()));
    }
    // Anything else would have perf write a sample of its own.
    0
}

/// Gives 1 if a request is to be sampled.
#[inline(never)]
fn handle(context: *mut core::ffi::c_void) -> u64 {
    let context = ProbeContext::new(context);
    let hit = Hit::of(&context);
    let is_stepped = hit.1.condition & Cookie::STEPPED != 0;
    add(total::HITS + usize::from(is_stepped), 1);
    let counts = match hit.1.condition & !Cookie::STEPPED {
        condition::ALWAYS => true,
        condition::NEVER => false,
        code => registers(&context).meets(code),
    };
    if !counts || control().is_none_or(|control| control.period == 0) {
        return 0;
    }
    match hit.1.role {
        role::FREE => _ = blocks::free(hit.operand(2, 0)),
        role::UNMAP => blocks::unmap(hit.operand(2, 0), hit.operand(0, 0)),
        role::RETURN | role::RETURN_STORED => finish(hit),
        _ => return begin(hit, registers(&context)).into(),
    }
    0
}

#[inline(always)]
fn begin(hit: Hit, registers: &Registers) -> bool {
    let (size, factor, pointer) = (hit.operand(0, 0), hit.operand(1, 1), hit.operand(2, 0));
    let bytes = match hit.1.role {
        role::MAP if !is_allocation(factor, pointer) => return false,
        role::MAP => size,
        // The smaller one bounds the product below 2^64.
        _ if size.min(factor) >> 24 != 0 || (size.max(factor) >> 40 != 0 && factor != 1) => {
            u64::MAX
        }
        _ => size * factor,
    };
    if bytes >= MAX_REQUEST_BYTES {
        return false;
    }
    // Once the call has begun, another thread may be given that address.
    if hit.1.role == role::ALLOCATE && pointer != 0 {
        blocks::free(pointer);
    }
    let (Some(thread), Some(control)) = (Thread::current_or_new(), control()) else {
        add(total::UNFOLLOWED, 1);
        return false;
    };
    let frame = hit.frame();
    let guard = Current.word(frame).unwrap_or(0);
    let call = Call {
        frame,
        guard,
        return_address: arch::strip_return_address(
            registers.return_address_at_entry(|_| Some(guard)),
            frame,
        ),
        pc: registers.pc,
    };
    // `realloc(block, 0)` only frees.
    let only_frees = hit.1.role == role::ALLOCATE && pointer != 0 && bytes == 0;
    if only_frees || thread.call.encloses(&call, |address| Current.word(address)) {
        return false;
    }
    thread.call = call;
    thread.role = hit.1.role.into();
    thread.bytes = bytes;
    thread.destination = pointer;
    thread.period = control.period;
    thread.sample_ns = 0;
    add(total::CALLS, 1);
    add(total::BYTES, bytes);
    thread.countdown.picks(bytes, thread.period, random)
}

#[inline(always)]
fn finish(hit: Hit) {
    let Some(thread) = Thread::current().filter(|thread| thread.call.frame == hit.frame()) else {
        return;
    };
    let addend = hit.1.operands[1].cast_signed();
    let mut address = hit.operand(0, 0).wrapping_add_signed(addend.into());
    if thread.role == u64::from(role::ALLOCATE_INTO) {
        if hit.1.role != role::RETURN_STORED {
            return;
        }
        address = match address as u32 {
            0 => Current.word(thread.destination).unwrap_or(0),
            _ => 0,
        };
    }
    thread.call.frame = 0;
    // `mmap` fails with -1.
    if address.cast_signed() <= 0 {
        add(total::CALLS, 1u64.wrapping_neg());
        add(total::BYTES, thread.bytes.wrapping_neg());
        if thread.sample_ns != 0 {
            blocks::announce(change::FAILED, 0, thread.bytes, thread.sample_ns);
        }
    } else {
        blocks::place(thread, address);
    }
}
