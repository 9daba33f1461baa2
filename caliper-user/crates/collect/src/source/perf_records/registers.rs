//! perf's numbers for the registers, from each architecture's `asm/perf_regs.h`.

use bytemuck::Zeroable;
use caliper_common::arch::Registers;

/// All but the segment registers, which the kernel refuses for 64-bit code.
#[cfg(target_arch = "x86_64")]
pub const USER_REGISTERS: u64 = 0xff_0fff;
#[cfg(target_arch = "aarch64")]
pub const USER_REGISTERS: u64 = (1 << 33) - 1;

#[cfg(target_arch = "x86_64")]
pub fn registers(by_number: &[u64; 64]) -> Registers {
    let [rax, rbx, rcx, rdx, rsi, rdi, fp, sp, pc, flags, ..] = *by_number;
    let [r8, r9, r10, r11, r12, r13, r14, r15] = std::array::from_fn(|n| by_number[16 + n]);
    Registers {
        rax,
        rbx,
        rcx,
        rdx,
        rsi,
        rdi,
        fp,
        sp,
        pc,
        flags,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..Registers::zeroed()
    }
}

#[cfg(target_arch = "aarch64")]
pub fn registers(by_number: &[u64; 64]) -> Registers {
    Registers {
        x: std::array::from_fn(|n| by_number[n]),
        fp: by_number[29],
        lr: by_number[30],
        sp: by_number[31],
        pc: by_number[32],
        ..Registers::zeroed()
    }
}
