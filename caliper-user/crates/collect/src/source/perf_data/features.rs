//! What a recording says about itself: its events, its host, and the build IDs of its files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use caliper_base::text;
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustc_hash::FxHashMap;

use crate::event::until_zero;
use crate::source::perf_records::Layout;
use crate::source::split::Fields;

const BUILD_ID: u64 = 2;
const HOSTNAME: u64 = 3;
const OS_RELEASE: u64 = 4;
const ARCH: u64 = 6;
const CPU_COUNT: u64 = 7;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const SAMPLE_TIMES: u64 = 21;
const FOLDER_FORMAT: u64 = 24;
const CLOCK: u64 = 29;
pub const WANTED: [u64; 10] = [
    BUILD_ID,
    HOSTNAME,
    OS_RELEASE,
    ARCH,
    CPU_COUNT,
    COMMAND_LINE,
    EVENT_NAMES,
    SAMPLE_TIMES,
    FOLDER_FORMAT,
    CLOCK,
];

/// A sample names its event in one byte.
pub const MOST_EVENTS: usize = 255;
const LONGEST_TEXT: usize = 4096;
/// The record of a build ID states its length, which is otherwise 20.
const HAS_LENGTH: u16 = 1 << 15;

#[derive(Default)]
pub struct Features {
    pub events: Vec<FileEvent>,
    /// The kernel gives an event an ID for each CPU and thread.
    pub event_ids: FxHashMap<u64, usize>,
    pub build_ids: FxHashMap<PathBuf, Vec<u8>>,
    pub host: String,
    pub release: String,
    pub arch: String,
    pub cpus: u32,
    pub command: Vec<String>,
    pub last_sample_ns: Option<u64>,
    /// One moment in UTC, and by the clock of the samples.
    pub clock_ns: Option<[u64; 2]>,
    /// The records are in other files, one for each of perf's threads.
    pub is_folder: bool,
}

pub struct FileEvent {
    pub attributes: perf_event_attr,
    pub layout: Layout,
    pub name: Option<String>,
}

fn text_of(bytes: &[u8]) -> String {
    text::from_bytes(until_zero(&bytes[..bytes.len().min(LONGEST_TEXT)]))
}

fn string(fields: &mut Fields) -> Option<String> {
    let length: u32 = fields.take()?;
    fields.items(length.into(), 1).map(text_of)
}

impl Features {
    /// The structure has grown with the kernel, so a file's may be shorter or longer than ours.
    pub fn add_event(&mut self, stored: &[u8], ids: &[u8]) {
        let mut attributes = perf_event_attr::default();
        let length = stored.len().min(size_of_val(&attributes));
        // SAFETY: the structure holds only integers, and has room for that many bytes.
        unsafe {
            std::ptr::copy_nonoverlapping(stored.as_ptr(), (&raw mut attributes).cast(), length)
        };
        let ids = ids.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        self.event_ids.extend(ids.map(|id| (id, self.events.len())));
        self.events.push(FileEvent {
            layout: Layout::of(&attributes),
            attributes,
            name: None,
        });
    }

    pub fn name_event(&mut self, id: u64, name: &[u8]) {
        if let Some(&index) = self.event_ids.get(&id) {
            self.events[index].name = Some(text_of(name));
        }
    }

    pub fn add_build_id(&mut self, flags: u16, body: &[u8]) -> Option<()> {
        let mut fields = Fields(body);
        let (_pid, id): (u32, [u8; 24]) = (fields.take()?, fields.take()?);
        let length = if flags & HAS_LENGTH == 0 {
            20
        } else {
            id[20].min(20)
        };
        let mode = u32::from(flags) & abi::PERF_RECORD_MISC_CPUMODE_MASK;
        if matches!(
            mode,
            abi::PERF_RECORD_MISC_KERNEL | abi::PERF_RECORD_MISC_USER
        ) {
            let path = OsStr::from_bytes(until_zero(fields.0)).into();
            self.build_ids.insert(path, id[..length.into()].to_vec());
        }
        Some(())
    }

    /// `None` if it is damaged.
    pub fn add(&mut self, feature: u64, bytes: &[u8]) -> Option<()> {
        let fields = &mut Fields(bytes);
        match feature {
            HOSTNAME => self.host = string(fields)?,
            OS_RELEASE => self.release = string(fields)?,
            ARCH => self.arch = string(fields)?,
            CPU_COUNT => self.cpus = fields.take::<[u32; 2]>()?[1],
            COMMAND_LINE => {
                let words = 0..fields.take::<u32>()?.min(LONGEST_TEXT as u32);
                self.command = words.map(|_| string(fields)).collect::<Option<_>>()?;
            }
            SAMPLE_TIMES => {
                self.last_sample_ns = Some(fields.take::<[u64; 2]>()?[1]).filter(|&last| last > 0);
            }
            CLOCK => self.clock_ns = fields.take::<u64>().and_then(|_| fields.take()),
            FOLDER_FORMAT => self.is_folder = true,
            BUILD_ID => {
                while !fields.0.is_empty() {
                    let [_, _, flags, size]: [u16; 4] = fields.take()?;
                    self.add_build_id(flags, fields.items(size.checked_sub(8)?.into(), 1)?)?;
                }
            }
            EVENT_NAMES => {
                let [count, attribute_bytes]: [u32; 2] = fields.take()?;
                for event in self.events.iter_mut().take(count as usize) {
                    fields.items(attribute_bytes.into(), 1)?;
                    let ids: u32 = fields.take()?;
                    event.name = Some(string(fields)?);
                    fields.items(ids.into(), 8)?;
                }
            }
            _ => {}
        }
        Some(())
    }
}
