//! The user frames of one sample: checked if the kernel walked them, else walked from the copy.

use std::sync::Arc;

use caliper_common::arch;
use caliper_model::StackStatus;
use caliper_unwind::Cache;
use caliper_unwind::copied::{AddressSpace as _, Snapshot, Walker};

use super::runtime::ProcessRuntimes;
use super::sampled::SampledProcess;
use super::unwound::Unwound;
use crate::event::{Task, UserStack};
use crate::process::{AddressSpace, Image};

pub struct Unwinder {
    walker: Walker,
    rules: Arc<Cache>,
}

impl Unwinder {
    pub fn new(rules: Arc<Cache>) -> Self {
        Self {
            walker: Walker::default(),
            rules,
        }
    }

    pub fn rules(&self) -> &Cache {
        &self.rules
    }

    /// Takes the frames out of `stack`.
    pub fn unwind(
        &mut self,
        stack: &mut UserStack,
        (image, task, time_ns): (&Image, &Task, u64),
        runtimes: &mut ProcessRuntimes,
    ) -> Unwound {
        let (space, live) = (image.space(), runtimes.live_memory());
        let process = SampledProcess {
            space,
            rules: &self.rules,
            live: &live,
            task,
            time_ns,
        };
        let mut found = stack
            .runtime()
            .and_then(Option::take)
            .map(|found| *found)
            .unwrap_or_default();
        let mut frames;
        let mut status = match stack {
            UserStack::Copied {
                context,
                copy,
                is_cut,
                walked: (walked, generation),
                ..
            } => {
                frames = std::mem::take(walked);
                let snapshot = Snapshot {
                    context,
                    stack: copy,
                    is_cut: *is_cut,
                };
                // Its next step has been taken, as if by a walk that then failed.
                let open = StackStatus::UnreadableStack;
                match check(&frames, open, Some(*generation), space) {
                    (_, status) if status == open => {
                        let mut guide = runtimes.guide(
                            image.id(),
                            &process,
                            context,
                            (&mut found, frames.len()),
                        );
                        self.walker
                            .walk_with(&snapshot, &process, &mut guide, &mut frames)
                    }
                    (length, status) => {
                        frames.truncate(length);
                        status
                    }
                }
            }
            UserStack::Walked {
                frames: walked,
                status,
                generation,
                ..
            } => {
                frames = std::mem::take(walked);
                let (length, status) = check(&frames, *status, *generation, space);
                frames.truncate(length);
                // A chain of frame pointers does not say whether it has ended or broken.
                let is_chain = generation.is_none() && status == StackStatus::NoUnwindInfo;
                let last = frames.last().filter(|_| is_chain);
                if last.is_some_and(|&last| self.walker.is_outermost(&process, last)) {
                    StackStatus::Complete
                } else {
                    status
                }
            }
            UserStack::Earlier { .. } => return Unwound::MISSING,
        };
        // On a new stack, the code after `clone` has no caller, whatever the parent's rules say. A
        // thread always gets one; a process has one if its walk got nowhere.
        let is_new = task.is_new_child && (task.tid != task.key.pid || frames.len() == 1);
        if is_new || is_leaving_clone(status, &frames, &process) {
            frames.truncate(1);
            status = StackStatus::Complete;
        }
        let merged = runtimes.merge(image.id(), &found, &process, (&frames, status));
        Unwound {
            frames,
            runtime: merged.frames,
            status: if status == StackStatus::Complete {
                found.status
            } else {
                status
            },
            was_copied: matches!(stack, UserStack::Copied { .. }),
            lacks_runtime_frames: merged.is_lacking,
        }
    }
}

/// Whether the walk failed at once, from the instructions with which `clone` tells the child from
/// the parent. Only the child's can: it has no caller, though a link register may still name one.
fn is_leaving_clone(status: StackStatus, frames: &[u64], process: &SampledProcess) -> bool {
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

/// How many frames of the kernel's walk are certain, and the status of those.
fn check(
    frames: &[u64],
    status: StackStatus,
    generation: Option<u64>,
    space: &AddressSpace,
) -> (usize, StackStatus) {
    use StackStatus::{BadUnwindInfo, UnreadableStack};
    let took_a_step = frames.len() > 1 || matches!(status, BadUnwindInfo | UnreadableStack);
    for (index, &address) in frames.iter().enumerate() {
        let Some(mapping) = space.at(address) else {
            return match (index, status, generation) {
                (0, StackStatus::NotWalked | StackStatus::Unsupported, _) => (1, status),
                (1.., _, None) => (index, StackStatus::NoUnwindInfo),
                _ => (index.max(1), StackStatus::UnknownMapping),
            };
        };
        // This frame came from the ones before it, but the next from the old code's table.
        let replaced = mapping.replaced.zip(generation).filter(|_| took_a_step);
        if replaced.is_some_and(|(replaced, used)| replaced.generation > used) {
            return (index + 1, StackStatus::StaleMapping);
        }
    }
    (frames.len(), status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::{CodeFile, Mapping};

    #[test]
    fn a_walk_that_the_old_codes_table_led_astray_is_stale() {
        let mut space = AddressSpace::default();
        for path in ["/old.so", "/new.so"] {
            let file = CodeFile::missing(path.as_ref(), "it is made up");
            space.map(Mapping::new(0x1000..0x2000, 0, Some(file)), 0);
        }
        let (failed, stale) = (StackStatus::UnreadableStack, StackStatus::StaleMapping);
        assert_eq!(check(&[0x1000], failed, Some(0), &space), (1, stale));
        assert_eq!(check(&[0x1000], failed, Some(1), &space), (1, failed));
        let (two, whole) = ([0x1000, 0x1800], StackStatus::Complete);
        assert_eq!(check(&two, whole, Some(0), &space), (1, stale));
        assert_eq!(check(&two, whole, Some(1), &space), (2, whole));
    }
}
