//! The user frames of one sample: checked if the kernel walked them, else walked from the copy.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use caliper_common::arch;
use caliper_common::record::flag;
use caliper_common::status::StackStatus;
use caliper_sys::procfs;
use caliper_unwind::copied::{AddressSpace, Code, Snapshot, Walker};

use super::event::RawSample;
use super::space::Space;

/// Replaces `frames` by the sample's, leaf first. All but the leaf lie in a mapping.
pub fn walk(
    sample: &RawSample,
    space: &Space,
    walker: &mut Walker,
    frames: &mut Vec<u64>,
) -> StackStatus {
    frames.clear();
    let process = Process {
        space,
        tid: sample.head.tid,
        memory: OnceCell::new(),
    };
    let status = match sample.copy_context() {
        Some(context) => {
            let snapshot = Snapshot {
                context,
                main_stack: sample.head.main_stack,
                stack: &sample.copy,
                is_cut: sample.has(flag::COPY_CUT),
            };
            walker.walk(&snapshot, &process, frames)
        }
        None => check(sample, space, frames),
    };
    // On a new stack, the code after `clone` has no caller, whatever the parent's rules say. A
    // thread always gets one; a process has one if its walk got nowhere.
    let is_thread = sample.head.tid != sample.head.image.pid;
    let is_new = sample.has(flag::NEW_CHILD) && (is_thread || frames.len() == 1);
    if is_new || is_leaving_clone(status, frames, &process) {
        frames.truncate(1);
        return StackStatus::Complete;
    }
    status
}

/// Whether the walk failed at once, from the instructions with which `clone` tells the child from
/// the parent. Only the child's can: it has no caller, though a link register may still name one.
fn is_leaving_clone(status: StackStatus, frames: &[u64], process: &Process) -> bool {
    const TEST_BYTES: u64 = 8;
    let (StackStatus::BadUnwindInfo | StackStatus::UnreadableStack, &([pc] | [pc, _])) =
        (status, frames)
    else {
        return false;
    };
    let code_before = |back| process.code_word(pc.wrapping_sub(8 + back));
    (0..=TEST_BYTES)
        .filter_map(code_before)
        .any(arch::ends_in_clone)
}

/// Cuts the kernel's walk where it stops being certain.
fn check(sample: &RawSample, space: &Space, frames: &mut Vec<u64>) -> StackStatus {
    let status = StackStatus::ALL.get(usize::from(sample.head.status));
    let status = status.copied().unwrap_or(StackStatus::BadUnwindInfo);
    let walked = sample.user_frames();
    let used_tables = !sample.has(flag::UNCHECKED) && status != StackStatus::NotWalked;
    for &address in walked {
        let Some(mapping) = space.at(address) else {
            if !frames.is_empty() {
                return if used_tables {
                    StackStatus::UnknownMapping
                } else {
                    StackStatus::NoUnwindInfo
                };
            }
            frames.push(address);
            return match status {
                StackStatus::NotWalked | StackStatus::Unsupported => status,
                _ => StackStatus::UnknownMapping,
            };
        };
        frames.push(address);
        // This frame came from the ones before it, but the next from the old code's table.
        let replaced = mapping.replaced.filter(|_| used_tables && walked.len() > 1);
        if replaced.is_some_and(|replaced| replaced.generation > sample.head.generation) {
            return StackStatus::StaleMapping;
        }
    }
    status
}

struct Process<'a> {
    space: &'a Space,
    tid: u32,
    memory: OnceCell<Option<File>>,
}

impl AddressSpace for Process<'_> {
    fn code_at(&self, address: u64) -> Code<'_> {
        let Some(mapping) = self.space.at(address) else {
            return Code::Unmapped;
        };
        let code = mapping.file.as_ref().and_then(|file| {
            let (binary, info) = file.unwind()?;
            Some(Code::File {
                binary,
                info,
                address: binary.address_of(mapping.offset_of(address))?,
            })
        });
        code.unwrap_or(Code::Opaque)
    }

    /// Generated code exists only in the process, so it is read as it is now, if at all.
    fn code_word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        match self.code_at(address) {
            Code::Unmapped => return None,
            Code::File {
                binary, address, ..
            } => word = binary.read(address, 8)?.try_into().ok()?,
            Code::Opaque => {
                if self.space.at(address)?.compiled_file().is_some() {
                    return None;
                }
                let memory = self.memory.get_or_init(|| procfs::memory(self.tid));
                memory.as_ref()?.read_exact_at(&mut word, address).ok()?;
            }
        }
        Some(u64::from_le_bytes(word))
    }
}
