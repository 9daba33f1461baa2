//! What lies at the address of a page fault, from the records of all that a process has mapped.

use std::os::unix::ffi::OsStrExt;

use bytemuck::Zeroable;
use caliper_common::detail::{FaultAddress, memory};
use caliper_sys::procfs::{self, Region};
use rpds::RedBlackTreeMapSync;
use rustc_hash::FxHashMap;

use crate::files::{is_memory, without_deleted};
use crate::source::perf_records::RawSample;

/// The kernel reports no unmapping. A process with more than this starts afresh.
const MOST_MAPPINGS: usize = 1 << 17;
/// How far below the stack pointer a stack may be touched.
const STACK_MARGIN: u64 = 64 << 10;

/// By start: each mapping's end, and what a fault in it has touched. A fork shares its parent's.
type Mappings = RedBlackTreeMapSync<u64, (u64, FaultAddress)>;

/// By PID, each with whether its heap has been found.
#[derive(Default)]
pub struct DataMappings(FxHashMap<u32, (Mappings, bool)>);

impl DataMappings {
    pub fn forget(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    pub fn inherit(&mut self, child: u32, parent: u32) {
        let mappings = self.0.get(&parent).cloned();
        self.0.insert(child, mappings.unwrap_or_default());
    }

    pub fn add(&mut self, pid: u32, Region { range, path, .. }: &Region) {
        let (mappings, has_heap) = self.0.entry(pid).or_default();
        let starts_heap = || procfs::progress(pid).is_some_and(|now| now.heap_start == range.start);
        if mappings.size() >= MOST_MAPPINGS {
            *mappings = Mappings::default();
        }
        let overlapping = mappings.range(..range.end).rev();
        let overlapping = overlapping.take_while(|(_, (end, _))| *end > range.start);
        for (start, (end, old)) in Vec::from_iter(overlapping.map(|(start, old)| (*start, *old))) {
            mappings.remove_mut(&start);
            for rest in [start..range.start, range.end..end] {
                if !rest.is_empty() {
                    mappings.insert_mut(rest.start, (rest.end, old));
                }
            }
        }
        let mut touched = FaultAddress::zeroed();
        touched.memory = match path.as_os_str().as_bytes() {
            b"[heap]" => memory::HEAP,
            b"[stack]" => memory::STACK,
            // The kernel reports the heap's first piece before it counts as the heap.
            b"//anon" if !*has_heap && starts_heap() => memory::HEAP,
            name if name.is_empty() || is_memory(path) => memory::ANONYMOUS,
            _ => {
                let path = without_deleted(path);
                let name = path.file_name().unwrap_or_default().as_bytes();
                (touched.file.iter_mut().zip(name).take(63)).for_each(|(to, from)| *to = *from);
                memory::FILE
            }
        };
        *has_heap |= touched.memory == memory::HEAP;
        mappings.insert_mut(range.start, (range.end, touched));
    }

    pub fn touched(&self, sample: &RawSample) -> FaultAddress {
        let ((pid, tid), address) = (sample.thread, sample.data_address);
        let holding = |address| {
            let (start, (end, touched)) = self.0.get(&pid)?.0.range(..=address).next_back()?;
            (address < *end).then_some((*start, *touched))
        };
        let (start, mut touched) = holding(address).unwrap_or_else(Zeroable::zeroed);
        let sp = sample.user_sp();
        if let Some(sp) = sp.filter(|sp| address >= sp.saturating_sub(STACK_MARGIN)) {
            let is_stack = match touched.memory {
                // The first stack grows after the fault.
                memory::UNKNOWN => address.abs_diff(sp) <= STACK_MARGIN,
                // Another thread's is plain memory.
                memory::ANONYMOUS => pid != tid && holding(sp).is_some_and(|(own, _)| own == start),
                _ => false,
            };
            if is_stack {
                touched.memory = memory::STACK;
            }
        }
        FaultAddress { address, ..touched }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mapping_covers_only_its_own_part_of_an_earlier_one() {
        let mut mappings = DataMappings::default();
        for (range, path) in [(100..400, "/lib/libz.so"), (200..300, "//anon")] {
            let region = Region {
                range,
                offset: 0,
                device: (0, 0),
                inode: 0,
                path: path.into(),
            };
            mappings.add(1, &region);
        }
        mappings.inherit(2, 1);
        let found = [150, 250, 350, 450].map(|data_address| {
            let sample = RawSample {
                thread: (2, 2),
                data_address,
                ..RawSample::default()
            };
            mappings.touched(&sample).memory
        });
        assert_eq!(
            found,
            [
                memory::FILE,
                memory::ANONYMOUS,
                memory::FILE,
                memory::UNKNOWN
            ]
        );
    }
}
