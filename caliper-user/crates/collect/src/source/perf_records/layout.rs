//! Decodes records, whose fields depend on their event's attributes. `perf_event_open(2)` describes
//! them. They may come from an untrusted file, so no length is believed until it fits the record.
//!
//! The crate linux-perf-event-reader has no cgroup IDs, and misreads the samples of groups.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use caliper_common::detail::Count;
use caliper_sys::procfs::Region;
use perf_event_open_sys::bindings as abi;

use super::record::{Mmap, Mode, RawSample, Record, UserState};
use crate::event::until_zero;
use crate::files::Thread;
use crate::source::split::Fields;

/// 73 years, which leaves room to add to any time.
const LATEST_NS: u64 = 1 << 61;

/// What follows a record that is no sample, in this order. Each takes one word.
const TRAILER: [u32; 6] = [
    abi::PERF_SAMPLE_TID,
    abi::PERF_SAMPLE_TIME,
    abi::PERF_SAMPLE_ID,
    abi::PERF_SAMPLE_STREAM_ID,
    abi::PERF_SAMPLE_CPU,
    abi::PERF_SAMPLE_IDENTIFIER,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    sample_type: u64,
    read_format: u64,
    branch_type: u64,
    user_registers: u64,
    has_trailer: bool,
    /// Of a sample that states none.
    period: u64,
}

impl Fields<'_> {
    fn thread(&mut self) -> Option<Thread> {
        self.take::<[u32; 2]>().map(Thread::from)
    }
}

impl Layout {
    pub fn of(attributes: &abi::perf_event_attr) -> Self {
        // SAFETY: both members of the union are one integer.
        let period = unsafe { attributes.__bindgen_anon_1.sample_period };
        Self {
            sample_type: attributes.sample_type,
            read_format: attributes.read_format,
            branch_type: attributes.branch_sample_type,
            user_registers: attributes.sample_regs_user,
            has_trailer: attributes.sample_id_all() != 0,
            period: if attributes.freq() == 0 { period } else { 1 },
        }
    }

    pub fn has(&self, field: u32) -> bool {
        self.sample_type & u64::from(field) != 0
    }

    fn count(&self, fields: &[u32]) -> usize {
        fields.iter().filter(|&&field| self.has(field)).count()
    }

    /// The ID of the event that wrote a record. All events of a file have it in the same place.
    pub fn event_id(&self, kind: u32, body: &[u8]) -> Option<u64> {
        let is_identified = self.has(abi::PERF_SAMPLE_IDENTIFIER);
        (is_identified || self.has(abi::PERF_SAMPLE_ID)).then_some(())?;
        let before = [
            abi::PERF_SAMPLE_IP,
            abi::PERF_SAMPLE_ADDR,
            TRAILER[0],
            TRAILER[1],
        ];
        let offset = match (kind, is_identified) {
            (abi::PERF_RECORD_SAMPLE, true) => 0,
            (abi::PERF_RECORD_SAMPLE, false) => 8 * self.count(&before),
            _ if !self.has_trailer => return None,
            (_, true) => body.len().checked_sub(8)?,
            (_, false) => body.len().checked_sub(8 * self.count(&TRAILER[2..]))?,
        };
        Fields(body.get(offset..)?).take()
    }

    /// A record with its time, which is 0 if it has none. `None` if it is damaged.
    pub fn decode(&self, kind: u32, flags: u16, body: &[u8]) -> Option<(u64, Record)> {
        let flags = u32::from(flags);
        let (time_ns, record) = if kind == abi::PERF_RECORD_SAMPLE {
            self.sample(flags, Fields(body))?
        } else {
            let words = if self.has_trailer {
                self.count(&TRAILER)
            } else {
                0
            };
            let (body, trailer) = body.split_at(body.len().checked_sub(8 * words)?);
            let mut trailer = Fields(trailer);
            trailer.take_if::<u64>(words > 0 && self.has(abi::PERF_SAMPLE_TID))?;
            let time_ns = trailer.take_if(words > 0 && self.has(abi::PERF_SAMPLE_TIME))?;
            (time_ns, self.side_band(kind, flags, Fields(body))?)
        };
        (time_ns < LATEST_NS).then_some((time_ns, record))
    }

    fn side_band(&self, kind: u32, flags: u32, mut fields: Fields) -> Option<Record> {
        Some(match kind {
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => {
                Record::Mmap(Box::new(mmap(kind, flags, fields)?))
            }
            abi::PERF_RECORD_COMM => Record::Name {
                thread: fields.thread()?,
                name: until_zero(fields.0).to_vec(),
                is_exec: flags & abi::PERF_RECORD_MISC_COMM_EXEC != 0,
            },
            // perf makes these up for the threads that it finds running.
            abi::PERF_RECORD_FORK if flags & abi::PERF_RECORD_MISC_FORK_EXEC != 0 => Record::Other,
            abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
                let [pid, parent_pid, tid, parent_tid] = fields.take()?;
                let (child, parent) = ((pid, tid), (parent_pid, parent_tid));
                if kind == abi::PERF_RECORD_FORK {
                    Record::Fork { child, parent }
                } else {
                    Record::Exit(child)
                }
            }
            abi::PERF_RECORD_READ => {
                let thread = fields.thread()?;
                Record::Read(thread, self.counts(&mut fields)?.first()?.1)
            }
            abi::PERF_RECORD_LOST => Record::Lost(fields.take::<[u64; 2]>()?[1]),
            abi::PERF_RECORD_THROTTLE => Record::Throttle,
            _ => Record::Other,
        })
    }

    fn sample(&self, flags: u32, mut fields: Fields) -> Option<(u64, Record)> {
        let mut word = |field| fields.take_if::<u64>(self.has(field));
        word(abi::PERF_SAMPLE_IDENTIFIER)?;
        let ip = word(abi::PERF_SAMPLE_IP)?;
        let ids = word(abi::PERF_SAMPLE_TID)?;
        let time_ns = word(abi::PERF_SAMPLE_TIME)?;
        let data_address = word(abi::PERF_SAMPLE_ADDR)?;
        word(abi::PERF_SAMPLE_ID)?;
        word(abi::PERF_SAMPLE_STREAM_ID)?;
        let cpu = word(abi::PERF_SAMPLE_CPU)? as u32;
        let period = word(abi::PERF_SAMPLE_PERIOD)?;
        let mut sample = RawSample {
            mode: mode(flags),
            ip,
            thread: (ids as u32, (ids >> 32) as u32),
            data_address,
            cpu,
            period: if self.has(abi::PERF_SAMPLE_PERIOD) {
                period
            } else {
                self.period
            },
            ..RawSample::default()
        };
        if self.has(abi::PERF_SAMPLE_READ) {
            sample.counts = self.counts(&mut fields)?;
        }
        let frames = fields.take_if(self.has(abi::PERF_SAMPLE_CALLCHAIN))?;
        sample.call_chain = bytemuck::pod_collect_to_vec(fields.items(frames, 8)?);
        let raw_bytes: u32 = fields.take_if(self.has(abi::PERF_SAMPLE_RAW))?;
        fields.items(raw_bytes.into(), 1)?;
        if self.has(abi::PERF_SAMPLE_BRANCH_STACK) {
            let has = |flag: u32| u64::from(self.branch_type & u64::from(flag) != 0);
            let branches = fields.take()?;
            fields.items(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX), 8)?;
            fields.items(branches, 24 + 8 * has(abi::PERF_SAMPLE_BRANCH_COUNTERS))?;
        }
        sample.user = self.user_state(&mut fields)?;
        // Only a file's samples have fields before it, and a file's cgroups are not read.
        sample.cgroup = fields.take_if(self.has(abi::PERF_SAMPLE_CGROUP))?;
        Some((time_ns, Record::Sample(Box::new(sample))))
    }

    /// The inner `None` is for a thread that has no user code, or an event that did not ask.
    fn user_state(&self, fields: &mut Fields) -> Option<Option<Box<UserState>>> {
        let kind: u64 = fields.take_if(self.has(abi::PERF_SAMPLE_REGS_USER))?;
        let mut registers = [0; 64];
        for (number, register) in registers.iter_mut().enumerate() {
            *register = fields.take_if(kind != 0 && self.user_registers >> number & 1 == 1)?;
        }
        let room = fields.take_if(self.has(abi::PERF_SAMPLE_STACK_USER))?;
        let stack = fields.items(room, 1)?;
        let used: u64 = fields.take_if(room != 0)?;
        let stack = stack.get(..usize::try_from(used).ok()?)?;
        Some((kind != 0 && room != 0).then(|| {
            Box::new(UserState {
                is_64_bit: kind == u64::from(abi::PERF_SAMPLE_REGS_ABI_64),
                registers,
                stack: stack.to_vec(),
                is_cut: used == room,
            })
        }))
    }

    fn counts(&self, fields: &mut Fields) -> Option<Vec<(u64, Count)>> {
        let has = |flag: u32| self.read_format & u64::from(flag) != 0;
        let is_group = has(abi::PERF_FORMAT_GROUP);
        // The size of the group, or the only count.
        let first: u64 = fields.take()?;
        let enabled_ns = fields.take_if(has(abi::PERF_FORMAT_TOTAL_TIME_ENABLED))?;
        let running_ns = fields.take_if(has(abi::PERF_FORMAT_TOTAL_TIME_RUNNING))?;
        let member = |_| {
            let count = if is_group { fields.take()? } else { first };
            let id = fields.take_if(has(abi::PERF_FORMAT_ID))?;
            fields.take_if::<u64>(has(abi::PERF_FORMAT_LOST))?;
            let count = Count {
                count,
                enabled_ns,
                running_ns,
            };
            Some((id, count))
        };
        (0..if is_group { first } else { 1 }).map(member).collect()
    }
}

fn mode(flags: u32) -> Mode {
    match flags & abi::PERF_RECORD_MISC_CPUMODE_MASK {
        abi::PERF_RECORD_MISC_KERNEL => Mode::Kernel,
        abi::PERF_RECORD_MISC_USER | abi::PERF_RECORD_MISC_CPUMODE_UNKNOWN => Mode::User,
        _ => Mode::Foreign,
    }
}

fn mmap(kind: u32, flags: u32, mut fields: Fields) -> Option<Mmap> {
    let thread = fields.thread()?;
    let [start, length, offset]: [u64; 3] = fields.take()?;
    let is_extended = kind == abi::PERF_RECORD_MMAP2;
    let file: [u8; 24] = fields.take_if(is_extended)?;
    fields.take_if::<u64>(is_extended)?;
    let mut mmap = Mmap {
        thread,
        mode: mode(flags),
        is_code: flags & abi::PERF_RECORD_MISC_MMAP_DATA == 0,
        region: Region {
            range: start..start.saturating_add(length),
            offset,
            device: (0, 0),
            inode: 0,
            path: OsStr::from_bytes(until_zero(fields.0)).into(),
        },
        build_id: None,
    };
    if is_extended && flags & abi::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
        mmap.build_id = Some(file[4..].get(..usize::from(file[0]))?.to_vec());
    } else {
        let mut file = Fields(&file);
        mmap.region.device = file.take::<[u32; 2]>()?.into();
        mmap.region.inode = file.take()?;
    }
    Some(mmap)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bytes(words: &[u64]) -> &[u8] {
        bytemuck::cast_slice(words)
    }

    fn layout(fields: &[u32]) -> Layout {
        Layout {
            sample_type: fields.iter().map(|&field| u64::from(field)).sum(),
            has_trailer: true,
            period: 7,
            ..Layout::default()
        }
    }

    fn sample(layout: &Layout, words: &[u64]) -> Option<(u64, Box<RawSample>)> {
        match layout.decode(abi::PERF_RECORD_SAMPLE, 2, bytes(words))? {
            (time_ns, Record::Sample(sample)) => Some((time_ns, sample)),
            _ => None,
        }
    }

    #[test]
    fn a_copy_keeps_only_the_bytes_that_the_kernel_filled() {
        let layout = Layout {
            user_registers: 0b1010,
            ..layout(&[
                abi::PERF_SAMPLE_TID,
                abi::PERF_SAMPLE_TIME,
                abi::PERF_SAMPLE_REGS_USER,
                abi::PERF_SAMPLE_STACK_USER,
                abi::PERF_SAMPLE_CGROUP,
            ])
        };
        let words = |used| [5 | 6 << 32, 100, 2, 11, 33, 16, 1, 2, used, 9];
        let (time_ns, whole) = sample(&layout, &words(8)).unwrap();
        assert_eq!(
            (time_ns, whole.thread, whole.period, whole.cgroup),
            (100, (5, 6), 7, 9)
        );
        let user = whole.user.unwrap();
        assert_eq!(user.registers[..4], [0, 11, 0, 33]);
        assert_eq!((&user.stack[..], user.is_cut), (bytes(&[1]), false));
        assert!(sample(&layout, &words(16)).unwrap().1.user.unwrap().is_cut);
        assert!(sample(&layout, &words(24)).is_none());
    }

    #[test]
    fn the_counts_of_a_group_come_before_the_call_chain() {
        let layout = Layout {
            read_format: (abi::PERF_FORMAT_GROUP | abi::PERF_FORMAT_ID).into(),
            ..layout(&[abi::PERF_SAMPLE_READ, abi::PERF_SAMPLE_CALLCHAIN])
        };
        let (_, found) = sample(&layout, &[2, 10, 1, 20, 2, 1, 0xabc]).unwrap();
        let counts = Vec::from_iter(found.counts.iter().map(|(id, of)| (*id, of.count)));
        assert_eq!(
            (counts, found.call_chain),
            (vec![(1, 10), (2, 20)], vec![0xabc])
        );
        assert!(sample(&layout, &[u64::MAX, 10, 1]).is_none());
        assert!(sample(&layout, &[0, u64::MAX / 4]).is_none());
    }

    #[test]
    fn a_records_event_is_found_in_its_trailer() {
        let layout = layout(&[
            abi::PERF_SAMPLE_TIME,
            abi::PERF_SAMPLE_ID,
            abi::PERF_SAMPLE_CPU,
        ]);
        let lost = bytes(&[0, 3, 100, 42, 1]);
        assert_eq!(layout.event_id(abi::PERF_RECORD_LOST, lost), Some(42));
        let decoded = layout.decode(abi::PERF_RECORD_LOST, 0, lost);
        assert!(matches!(decoded, Some((100, Record::Lost(3)))));
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn no_record_holds_more_than_its_bytes(
            (sample_type, read_format, user_registers) in any::<(u32, u8, u8)>(),
            (kind, flags) in (1..11u32, any::<u16>()),
            words in prop::collection::vec(prop_oneof![0..20u64, any::<u64>()], 0..40),
        ) {
            let layout = Layout {
                read_format: read_format.into(),
                user_registers: user_registers.into(),
                ..layout(&[sample_type])
            };
            layout.event_id(kind, bytes(&words));
            if let Some((_, Record::Sample(sample))) = layout.decode(kind, flags, bytes(&words)) {
                let copied = sample.user.map_or(0, |user| user.stack.len() / 8);
                prop_assert!(sample.call_chain.len() + sample.counts.len() + copied <= words.len());
            }
        }
    }
}
