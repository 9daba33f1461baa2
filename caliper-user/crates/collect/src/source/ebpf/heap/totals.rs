//! What the probes have counted.

use aya::maps::{MapData, PerCpuArray};
use caliper_common::heap::Totals;

use crate::source::ebpf::object::Plain;

pub struct KernelTotals(pub PerCpuArray<MapData, Plain<Totals>>);

impl KernelTotals {
    /// Over all CPUs. A request that fails is taken back, perhaps on another.
    pub fn read(&self) -> Totals {
        let by_cpu = self.0.get(&0, 0);
        let by_cpu = by_cpu.iter().flat_map(|all| all.iter());
        by_cpu.fold(Totals::default(), |sums, own| {
            std::array::from_fn(|index| sums[index].wrapping_add(own.0[index]))
        })
    }
}
