//! The kernel's records, decoded, as the reader passes them on in the order of their times.

use bytemuck::{Pod, pod_read_unaligned};
use caliper_common::record::{CgroupMade, CopyContext, Header, Lifecycle, Sample, flag, kind};
use caliper_common::status::StackStatus;
use caliper_sys::procfs::Region;
use caliper_unwind::copied::StackCopy;

use super::space::Mapping;

pub struct Event {
    pub time_ns: u64,
    pub what: What,
}

pub enum What {
    Sample(Box<RawSample>),
    /// With the text that follows an exec's record.
    Lifecycle(Box<Lifecycle>, Vec<u8>),
    CgroupMade(Box<CgroupMade>),
    /// The process has dropped its old memory. The new program's mappings come next, and the
    /// record of the exec only after them.
    ExecBegan {
        pid: u32,
        name: Vec<u8>,
    },
    /// The reader turns this into [`What::Mapped`], or drops it unread.
    Region {
        pid: u32,
        tid: u32,
        region: Region,
    },
    Mapped {
        pid: u32,
        mapping: Mapping,
    },
    /// Records of processes or mappings were lost from here on.
    Gap,
    /// Nothing but that the time has come.
    Tick,
}

pub struct RawSample {
    pub head: Sample,
    /// The kernel's frames, then the user's or a [`CopyContext`], then the detail.
    words: Vec<u64>,
    pub copy: StackCopy,
}

impl RawSample {
    pub fn has(&self, flag: u16) -> bool {
        self.head.flags & flag != 0
    }

    pub fn kernel_frames(&self) -> &[u64] {
        &self.words[..self.head.kernel_frames as usize]
    }

    pub fn user_frames(&self) -> &[u64] {
        &self.words[self.head.kernel_frames as usize..self.detail_start()]
    }

    /// Keeps only the place where the copied stack starts.
    pub fn shed_copy(&mut self) {
        if let Some(pc) = self.copy_context().map(|context| context.registers.pc) {
            let user = usize::from(self.head.kernel_frames)..self.detail_start();
            self.words.splice(user, [pc]);
            self.head.flags &= !flag::COPIED;
            (self.head.user_frames, self.head.status) = (1, StackStatus::CopyTruncated as u8);
            self.copy = StackCopy::default();
        }
    }

    /// Which type it has follows from the sample's flags and source.
    pub fn detail<T: Pod>(&self) -> Option<&T> {
        bytemuck::try_from_bytes(bytemuck::cast_slice(&self.words[self.detail_start()..])).ok()
    }

    fn detail_start(&self) -> usize {
        self.words.len() - usize::from(self.head.detail_words)
    }

    /// Whether it is one of those that the accounts of an event are about.
    pub fn is_counted(&self) -> bool {
        !self.has(flag::BEGUN | flag::COUNTS)
    }

    pub fn copy_context(&self) -> Option<&CopyContext> {
        let bytes = bytemuck::cast_slice(self.user_frames());
        bytemuck::try_from_bytes(bytes)
            .ok()
            .filter(|_| self.has(flag::COPIED))
    }
}

/// A value from the start of a record, and the bytes after it.
pub fn split<T: Pod>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((pod_read_unaligned(value), rest))
}

/// The text before the first zero.
pub fn c_string(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Event {
    /// Any record of the eBPF programs but a stack page.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let (header, _) = split::<Header>(record)?;
        let what = match header.kind {
            kind::SAMPLE => {
                let (head, words) = split::<Sample>(record)?;
                let words: Vec<u64> = words.chunks_exact(8).map(pod_read_unaligned).collect();
                words.get(..usize::from(head.kernel_frames) + usize::from(head.detail_words))?;
                let copy = StackCopy::default();
                What::Sample(Box::new(RawSample { head, words, copy }))
            }
            kind::CGROUP_MADE => What::CgroupMade(Box::new(split(record)?.0)),
            _ => {
                let (process, text) = split(record)?;
                What::Lifecycle(Box::new(process), text.to_vec())
            }
        };
        let time_ns = header.time_ns;
        Some(Self { time_ns, what })
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        256 + match &self.what {
            What::Sample(sample) => sample.words.len() * 8 + sample.copy.size(),
            What::Lifecycle(_, text) => text.len(),
            _ => 0,
        }
    }
}
