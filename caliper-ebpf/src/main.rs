//! Caliper's kernel programs: they sample, time waits and calls, count events and hits, watch allocators, and follow
//! processes, cgroups and CPUs.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features, reason = "this target has no other atomic addition")]

mod area;
mod block;
mod cgroup;
mod copy;
mod counts;
mod fault_address;
mod heap;
mod hotplug;
mod kernel;
mod latency;
mod lifecycle;
mod maps;
mod pool;
mod probe;
mod rule_cache;
mod run_queue;
mod runtime;
mod sample;
mod schedule;
mod scratch;
mod stack;
mod target;
mod task;
mod task_iterator;
mod tracepoint;
mod unwind;
mod user;
mod waits;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses a program that can reach this.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
