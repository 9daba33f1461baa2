//! Caliper's kernel programs: one samples, the others follow processes, cgroups and CPUs.

#![no_std]
#![no_main]

mod cgroup;
mod copy;
mod hotplug;
mod kernel;
mod lifecycle;
mod maps;
mod sample;
mod stack;
mod target;
mod task;
mod unwind;
mod user;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that can reach this.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
