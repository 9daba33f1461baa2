//! Go's runtime samples its own heap, into a list of buckets: one for each stack and size. It needs no
//! probe, only reading.

use std::sync::Arc;

use caliper_binary::Binary;
use caliper_common::runtime::Reader;
use caliper_common::walk::MAX_FRAMES;
use caliper_model::StackStatus;
use rustc_hash::FxHashMap;

use crate::event::{ReportedStack, sampled_weight};
use crate::files::{CodeFile, Mapping};

const BUCKETS: &str = "runtime.mbuckets";
const RATE: &str = "runtime.MemProfileRate";
const MOST_BUCKETS: usize = 200_000;
/// Of all their stacks.
const MOST_WORDS: u64 = 8 << 20;
/// The runtime cuts a stack at one of these lengths, depending on its version.
const DEEPEST: [usize; 2] = [32, 128];
/// No count of bytes is believed past this.
const MOST_BYTES: u64 = 1 << 50;

/// Why a Go program's heap cannot be read, and the remedy.
pub const STRIPPED: &str = "it has no symbols; build it without -ldflags=-s";
pub const SWITCHED_OFF: &str = "its runtime takes no samples, which the linker arranges unless the program imports net/http/pprof or writes a heap profile";
pub const UNREADABLE: &str = "its runtime's samples could not be read";

/// A bucket as it is in the process. Its stack comes next, and then its [`Cycles`].
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Header {
    same_hash: u64,
    next: u64,
    kind: u64,
    hash: u64,
    size: u64,
    depth: u64,
}

/// Allocations, frees, and the bytes of each: as of the last collection, and for three to come.
type Cycles = [[u64; 4]; 4];

#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    address: u64,
    size: u64,
    stack: Vec<u64>,
    /// In samples.
    allocated: u64,
    live: u64,
}

/// Where a process has the list, and the bytes between samples.
#[derive(Clone, Copy)]
pub struct Variables {
    buckets: u64,
    rate: u64,
}

impl Variables {
    /// For tests and fuzzing.
    pub const FIRST_WORDS: Self = Self {
        rate: 0,
        buckets: 8,
    };

    /// An error says why they cannot be used. A rate of 0 is none.
    pub fn read(self, memory: &impl Reader) -> Result<(u64, Vec<Bucket>), &'static str> {
        fn read<T: bytemuck::Pod>(memory: &impl Reader, address: u64) -> Result<T, &'static str> {
            let mut value = T::zeroed();
            let is_read = memory.read(bytemuck::bytes_of_mut(&mut value), address);
            is_read.then_some(value).ok_or(UNREADABLE)
        }
        let rate: u64 = read(memory, self.rate)?;
        if !(1..MOST_BYTES).contains(&rate) {
            return Err(SWITCHED_OFF);
        }
        let (mut address, mut buckets): (u64, _) = (read(memory, self.buckets)?, Vec::new());
        let mut words = 0;
        while address != 0 {
            let Header {
                next, size, depth, ..
            } = read(memory, address)?;
            if buckets.len() == MOST_BUCKETS || words > MOST_WORDS || depth > MAX_FRAMES as u64 + 8
            {
                return Err(UNREADABLE);
            }
            let (mut stack, start) = (
                vec![0; depth as usize],
                address.wrapping_add(size_of::<Header>() as u64),
            );
            let is_read = memory.read(bytemuck::cast_slice_mut(&mut stack), start);
            let cycles: Cycles = read(memory, start.wrapping_add(8 * depth))?;
            let allocated = cycles
                .iter()
                .fold(0u64, |sum, cycle| sum.saturating_add(cycle[0]));
            let [published, freed, published_bytes, _] = cycles[0];
            if !is_read || allocated.saturating_mul(size.max(rate)) > MOST_BYTES {
                return Err(UNREADABLE);
            }
            // Either a collection is just publishing its counts, or this version has another layout.
            if published.wrapping_mul(size) != published_bytes {
                return Err(UNREADABLE);
            }
            words += depth;
            buckets.push(Bucket {
                address,
                size,
                stack,
                allocated,
                live: published.saturating_sub(freed),
            });
            address = next;
        }
        Ok((rate, buckets))
    }
}

/// The heap of one process.
pub struct GoHeap {
    file: Arc<CodeFile>,
    /// What the process adds to the file's addresses.
    bias: u64,
    pub variables: Variables,
    /// By bucket: the allocated and the live samples that have been reported.
    reported: FxHashMap<u64, (u64, u64)>,
}

impl GoHeap {
    pub fn find(
        file: &Arc<CodeFile>,
        binary: &Binary,
        mapping: &Mapping,
    ) -> Result<Self, &'static str> {
        let symbols = binary.find_symbols(&[BUCKETS, RATE]);
        let start = binary.address_of(mapping.offset).ok_or(UNREADABLE)?;
        let bias = mapping.range.start.wrapping_sub(start);
        let address = |name| Some(symbols.get(name)?.address.wrapping_add(bias));
        let (buckets, rate) = address(BUCKETS).zip(address(RATE)).ok_or(STRIPPED)?;
        Ok(Self {
            file: file.clone(),
            bias,
            variables: Variables { buckets, rate },
            reported: FxHashMap::default(),
        })
    }

    /// The stacks that have changed since the last call. What `is_earlier` was allocated before the run.
    pub fn changes(
        &mut self,
        rate: u64,
        buckets: Vec<Bucket>,
        is_earlier: bool,
    ) -> Vec<ReportedStack> {
        let mut changed = Vec::new();
        for bucket in buckets {
            let known = self.reported.entry(bucket.address).or_default();
            // A cycle that is being moved can be missed or read twice.
            let now = (bucket.allocated.max(known.0), bucket.live);
            let before = std::mem::replace(known, now);
            if let Some((frames, status)) = (now != before).then(|| self.frames(&bucket.stack)) {
                changed.push(ReportedStack {
                    id: bucket.address,
                    frames,
                    status,
                    weight: sampled_weight(bucket.size, rate),
                    allocated: if is_earlier { 0 } else { now.0 - before.0 },
                    live: bucket.live,
                });
            }
        }
        changed
    }

    /// Go lists each inlined call as a frame of its own, and begins with its allocator's.
    fn frames(&self, stack: &[u64]) -> (Vec<u64>, StackStatus) {
        let binary = self.file.walkable();
        let table = binary.and_then(|binary| binary.go_table().ok()?);
        let (mut frames, mut inlined, mut is_whole) = (Vec::new(), (0, 0..0), false);
        for (index, address) in stack.iter().map(|pc| pc.wrapping_sub(1)).enumerate() {
            let own = address.wrapping_sub(self.bias);
            if inlined.0 > 0 && inlined.1.contains(&own) {
                inlined.0 -= 1;
                continue;
            }
            let (name, range) = (table.as_ref())
                .and_then(|table| table.function_at(own))
                .unwrap_or_default();
            let calls = (table.as_ref())
                .and_then(|table| table.calls_at(own, |at, length| binary?.read(at, length)));
            inlined = (calls.map_or(0, |calls| calls.len() - 1), range);
            is_whole = name == b"runtime.goexit";
            let is_allocator = frames.is_empty() && index + 1 < stack.len() && is_allocator(name);
            frames.extend((!is_allocator).then_some(address));
        }
        let is_cut = !is_whole && (stack.len() == DEEPEST[0] || stack.len() >= DEEPEST[1]);
        let status = if is_cut {
            StackStatus::TooDeep
        } else {
            StackStatus::Complete
        };
        (frames, status)
    }
}

fn is_allocator(function: &[u8]) -> bool {
    let starts = [
        "malloc",
        "newobject",
        "newarray",
        "makeslice",
        "growslice",
        "profilealloc",
        "mProf_",
    ];
    let name = function.strip_prefix(b"runtime.").unwrap_or_default();
    starts
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::source::ebpf::heap::fuzzing::Bytes;

    fn read(words: &[u64]) -> Result<(u64, Vec<Bucket>), &'static str> {
        Variables::FIRST_WORDS.read(&Bytes(bytemuck::cast_slice(words)))
    }

    fn one_bucket(next: u64) -> Vec<u64> {
        let cycles = [[5, 2, 320, 128], [1, 0, 64, 0], [0; 4], [4, 1, 256, 64]];
        [
            &[4096, 16, 0, next, 1, 0, 64, 2, 0x41, 0x42],
            cycles.as_flattened(),
        ]
        .concat()
    }

    #[test]
    fn live_samples_are_as_of_the_last_collection_and_allocated_ones_as_of_now() {
        let bucket = Bucket {
            address: 16,
            size: 64,
            stack: vec![0x41, 0x42],
            allocated: 10,
            live: 3,
        };
        assert_eq!(read(&one_bucket(0)), Ok((4096, vec![bucket])));
    }

    #[test]
    fn a_list_that_never_ends_is_refused() {
        assert_eq!(read(&one_bucket(16)), Err(UNREADABLE));
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn no_memory_gives_weights_that_overflow(index in 0..26usize, word in prop_oneof![0..300u64, any::<u64>()]) {
            let mut memory = one_bucket(0);
            memory[index] = word;
            let (rate, buckets) = read(&memory).unwrap_or_default();
            for bucket in buckets {
                let most = bucket.allocated.max(bucket.live);
                prop_assert!(sampled_weight(bucket.size, rate).saturating_mul(most) <= 2 * MOST_BYTES);
            }
        }
    }
}
