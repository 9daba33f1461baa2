//! Measures what one hit costs on this machine, with a probe in Caliper itself.

use std::hint::black_box;

use caliper_sys::uprobe::Probe;
use caliper_sys::{heap, procfs};
use nix::time::{ClockId, clock_gettime};

use super::closer::Closer;
use super::program::Program;

/// Rounds of each kind of hit, of which the fastest counts. A few do for a figure that is only shown.
pub const FEW_ROUNDS: usize = 5;
/// A figure that results are scaled by has to outlast a slow moment of the machine.
pub const MANY_ROUNDS: usize = 100;
const CALLS: u32 = 40;

/// The kernel emulates a few instructions, such as this one, a push and a jump.
#[unsafe(naked)]
extern "C" fn emulated() {
    std::arch::naked_asm!("nop", "ret")
}

/// On x86-64 it steps through the rest, which takes a second trap.
#[unsafe(naked)]
extern "C" fn stepped() {
    std::arch::naked_asm!("ret")
}

/// The least and the most, in nanoseconds of CPU time. `pid` is Caliper's own, or `None`.
pub fn of_one_hit(
    program: &Program,
    cookie: u64,
    pid: Option<u32>,
    rounds: usize,
    closer: &mut Closer,
) -> Option<[u64; 2]> {
    let _code = heap::keep_code();
    let mut measure = |function| {
        let probe = Probe {
            offset: offset_of(function)?,
            cookie,
        };
        let link = program.link("/proc/self/exe".into(), &[probe], pid).ok()?;
        let ns = time(function, rounds);
        closer.close_all(vec![link]);
        ns
    };
    let mut times = [measure(emulated)?, measure(stepped)?];
    times.sort();
    Some(times)
}

fn offset_of(function: extern "C" fn()) -> Option<u64> {
    let address = function as usize as u64;
    let regions = procfs::executable_regions(std::process::id(), |region| region)?;
    let region = regions
        .iter()
        .find(|region| region.range.contains(&address))?;
    Some(address - region.range.start + region.offset)
}

fn time(function: extern "C" fn(), rounds: usize) -> Option<u64> {
    let round = |_| {
        let now = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok();
        let start = now()?;
        (0..CALLS).for_each(|_| black_box(function)());
        Some(std::time::Duration::from(now()? - start) / CALLS)
    };
    let least = (0..rounds).filter_map(round).min();
    Some(least?.as_nanos() as u64)
}
