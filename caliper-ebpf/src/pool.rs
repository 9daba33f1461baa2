//! Scratch space for the programs that can be preempted by another run of themselves, for which a CPU's
//! own will not do.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

use crate::kernel::{Loop, add_atomically, config, own_cpu, read, read_volatile};
use crate::runtime::Workspace;
use crate::scratch::Scratch;

#[repr(C)]
pub struct Slot {
    /// How many runs want it.
    claims: u64,
    /// For a value that outlives the walk. Linux 6.1 would verify that anew for each that is in a register.
    pub kept: u64,
    pub scratch: Scratch,
    pub work: Workspace,
}

/// User space sets their number.
#[map]
static POOL: Array<Slot> = Array::with_max_entries(1, 0);

#[inline(always)]
fn slot(index: u32) -> Option<&'static mut Slot> {
    // SAFETY: all but `claims` is used only by the run that has claimed it.
    POOL.get_ptr_mut(index).map(|slot| unsafe { &mut *slot })
}

impl Slot {
    /// `None` if all are in use.
    #[inline(always)]
    pub fn claim() -> Option<&'static mut Self> {
        slot(claim())
    }

    #[inline(always)]
    pub fn release(&mut self) {
        add_atomically(&mut self.claims, 1u64.wrapping_neg());
    }
}

/// Gives the index of a slot, or one past the last.
#[inline(never)]
fn claim() -> u32 {
    struct Search(u32);
    impl Loop for Search {
        #[inline(always)]
        fn round(&mut self, round: u32) -> bool {
            let index = (own_cpu() + round) & config!(pooled_slots).wrapping_sub(1);
            let Some(slot) = slot(index) else {
                return false;
            };
            add_atomically(&mut slot.claims, 1);
            if read_volatile(&slot.claims) == 1 {
                self.0 = index;
                return false;
            }
            add_atomically(&mut slot.claims, 1u64.wrapping_neg());
            true
        }
    }
    let mut search = Search(u32::MAX);
    search.repeat(config!(pooled_slots));
    // Read back, so that the verifier knows of one outcome only.
    read(&raw const search.0 as u64)
}
