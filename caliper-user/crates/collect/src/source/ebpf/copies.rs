//! The pages of stack copies whose samples are still to come.

use caliper_common::record::Header;
use caliper_unwind::copied::StackCopy;
use rustc_hash::FxHashMap;

/// A timer can interrupt the task iterator in the middle of a copy. Beyond that, a copy that is left over is
/// one whose sample was lost.
const MAX_UNFINISHED: usize = 3;

/// By CPU, each with the time of its sample, oldest first.
#[derive(Default)]
pub struct Copies(FxHashMap<u32, Vec<(u64, StackCopy)>>);

impl Copies {
    pub fn of(&mut self, header: &Header) -> &mut StackCopy {
        let copies = self.0.entry(header.cpu).or_default();
        let known = copies.iter().position(|copy| copy.0 == header.time_ns);
        let index = known.unwrap_or_else(|| {
            if copies.len() == MAX_UNFINISHED {
                copies.remove(0);
            }
            copies.push((header.time_ns, StackCopy::default()));
            copies.len() - 1
        });
        &mut copies[index].1
    }

    pub fn take(&mut self, header: &Header) -> StackCopy {
        let copies = self.0.entry(header.cpu).or_default();
        let own = copies
            .extract_if(.., |copy| copy.0 == header.time_ns)
            .next();
        own.map(|(_, copy)| copy).unwrap_or_default()
    }
}
