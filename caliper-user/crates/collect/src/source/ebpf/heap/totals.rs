//! What the probes have counted.

use std::sync::Mutex;

use aya::maps::{MapData, PerCpuArray};
use caliper_base::threads::lock;
use caliper_common::heap::Totals;

use crate::source::ebpf::object::Plain;

pub struct KernelTotals {
    map: PerCpuArray<MapData, Plain<Totals>>,
    /// What does not count.
    before: Mutex<Totals>,
}

impl KernelTotals {
    pub fn new(map: PerCpuArray<MapData, Plain<Totals>>) -> Self {
        let before = Mutex::default();
        Self { map, before }
    }

    pub fn reset(&self) {
        let (so_far, mut before) = (self.read(), lock(&self.before));
        *before = combine(*before, so_far, u64::wrapping_add);
    }

    /// Over all CPUs. A request that fails is taken back, perhaps on another.
    pub fn read(&self) -> Totals {
        let Ok(by_cpu) = self.map.get(&0, 0) else {
            return Totals::default();
        };
        let sums = by_cpu.iter().fold(Totals::default(), |sums, own| {
            combine(sums, own.0, u64::wrapping_add)
        });
        combine(sums, *lock(&self.before), u64::wrapping_sub)
    }
}

fn combine(one: Totals, other: Totals, with: fn(u64, u64) -> u64) -> Totals {
    std::array::from_fn(|index| with(one[index], other[index]))
}
