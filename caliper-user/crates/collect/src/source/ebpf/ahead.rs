//! What has come ahead of its sample: the pages of a stack's copy, or some of its runtime frames.

use caliper_common::record::Header;
use rustc_hash::FxHashMap;

/// A timer can interrupt the task iterator in the middle of a sample. Beyond that, what is left over is
/// of a sample that was lost.
const MAX_UNFINISHED: usize = 3;

/// By CPU, each with the time of its sample, oldest first.
#[derive(Default)]
pub struct Ahead<T>(FxHashMap<u32, Vec<(u64, T)>>);

impl<T: Default> Ahead<T> {
    pub fn of(&mut self, header: &Header) -> &mut T {
        let waiting = self.0.entry(header.cpu).or_default();
        let known = waiting.iter().position(|one| one.0 == header.time_ns);
        let index = known.unwrap_or_else(|| {
            if waiting.len() == MAX_UNFINISHED {
                waiting.remove(0);
            }
            waiting.push((header.time_ns, T::default()));
            waiting.len() - 1
        });
        &mut waiting[index].1
    }

    pub fn take(&mut self, header: &Header) -> T {
        let waiting = self.0.entry(header.cpu).or_default();
        let own = waiting.extract_if(.., |one| one.0 == header.time_ns).next();
        own.map(|(_, value)| value).unwrap_or_default()
    }
}
