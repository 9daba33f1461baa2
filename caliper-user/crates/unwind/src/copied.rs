//! Walks a copy of a stack, with every register and the full call frame information.

use std::sync::Arc;

use bytemuck::Zeroable;
use caliper_binary::Binary;
use caliper_common::record::CopyContext;
use caliper_common::rule::{Kind, Rule};
use caliper_common::runtime::Left;
use caliper_common::status::StackStatus;
use caliper_common::walk::{Cursor, MAX_FRAMES, Memory, Reached, Step};

use super::Part;
use super::arch::{self, RegisterFile};
use super::cfi::Context;
use super::full_rules::{FullRules, RecentRules};
pub use super::stack_copy::StackCopy;

/// What lies at an address of the process.
pub enum Code<'a> {
    Unmapped,
    /// Generated at run time, or in a file that cannot be read.
    Opaque,
    File {
        binary: &'a Binary,
        part: Arc<Part>,
        /// In the file's own terms.
        address: u64,
    },
}

pub trait AddressSpace {
    fn code_at(&self, address: u64) -> Code<'_>;
    fn code_word(&self, address: u64) -> Option<u64>;
}

pub struct Snapshot<'a> {
    pub context: &'a CopyContext,
    pub stack: &'a StackCopy,
    /// The copy is known not to reach the top of the stack.
    pub is_cut: bool,
}

struct View<'a, S> {
    stack: &'a StackCopy,
    space: &'a S,
}

impl<S: AddressSpace> Memory for View<'_, S> {
    fn stack_word(&self, address: u64) -> Option<u64> {
        self.stack.word(address)
    }

    fn code_word(&self, address: u64) -> Option<u64> {
        self.space.code_word(address)
    }
}

/// Sees each frame before the walk leaves it, and may know better how to.
pub trait Guide {
    /// `depth` is the frame's index.
    fn leave(&mut self, depth: usize, cursor: &mut Cursor, stack: &StackCopy) -> Left;
}

/// For a process that has no runtime.
impl Guide for () {
    fn leave(&mut self, _: usize, _: &mut Cursor, _: &StackCopy) -> Left {
        Left::Declined
    }
}

impl<G: Guide> Guide for Option<G> {
    fn leave(&mut self, depth: usize, cursor: &mut Cursor, stack: &StackCopy) -> Left {
        (self.as_mut()).map_or(Left::Declined, |guide| guide.leave(depth, cursor, stack))
    }
}

#[derive(Default)]
pub struct Walker {
    context: Box<Context>,
    recent: RecentRules,
}

/// How to leave one frame: a rule, and what the full rules gave if there are any.
type Way = (Rule, Option<Result<RegisterFile, StackStatus>>);

impl Walker {
    /// Appends the frames, leaf first, to those that the kernel has found. The leaf is there even if
    /// nothing is mapped at it.
    pub fn walk(
        &mut self,
        snapshot: &Snapshot,
        space: &impl AddressSpace,
        frames: &mut Vec<u64>,
    ) -> StackStatus {
        self.walk_with(snapshot, space, &mut (), frames)
    }

    pub fn walk_with(
        &mut self,
        snapshot: &Snapshot,
        space: &impl AddressSpace,
        guide: &mut impl Guide,
        frames: &mut Vec<u64>,
    ) -> StackStatus {
        let stack = snapshot.stack;
        let memory = View { stack, space };
        let (context, tops) = (snapshot.context, snapshot.context.tops);
        let (mut registers, mut cursor) = if frames.is_empty() {
            let registers = &context.registers;
            (RegisterFile::new(registers), Cursor::at(registers))
        } else {
            (RegisterFile::at(&context.cursor), context.cursor)
        };
        for depth in frames.len().. {
            stack.missed.set(false);
            let address = cursor.code_address();
            match guide.leave(depth, &mut cursor, stack) {
                Left::Declined => stack.missed.set(false),
                _ if depth >= MAX_FRAMES => return StackStatus::TooDeep,
                Left::Caller => {
                    frames.push(address);
                    registers = RegisterFile::at(&cursor);
                    continue;
                }
                Left::Lost => {
                    frames.push(address);
                    if stack.missed.get() && snapshot.is_cut {
                        return StackStatus::CopyTruncated;
                    }
                    break;
                }
            }
            let (stated, evaluated) = match space.code_at(cursor.code_address()) {
                Code::Unmapped if depth == 0 => {
                    frames.push(cursor.pc);
                    return StackStatus::UnknownMapping;
                }
                Code::Unmapped if cursor.reached == Reached::GUESSED => break,
                Code::Unmapped => return StackStatus::BadUnwindInfo,
                Code::Opaque => (Rule::UNKNOWN, None),
                Code::File {
                    binary,
                    part,
                    address,
                } => self.way_out((binary, &part, address), &cursor, &registers, stack),
            };
            let Some(rule) = cursor.confirm(stated, &tops, &memory) else {
                break;
            };
            if depth >= MAX_FRAMES {
                return StackStatus::TooDeep;
            }
            frames.push(cursor.frame_address(rule));
            let moved = match evaluated.filter(|_| rule == stated) {
                Some(caller) => caller.and_then(|caller| {
                    cursor = caller.cursor(if rule == Rule::SIGNAL {
                        Reached::INTERRUPTED
                    } else {
                        Reached::RETURN
                    });
                    match cursor.arrive(&tops) {
                        Step::Stop(status) => Err(status),
                        _ => Ok(caller),
                    }
                }),
                None => match cursor.step(rule, &tops, &memory) {
                    Step::Caller => Ok(RegisterFile::at(&cursor)),
                    Step::Stop(status) => Err(status),
                    Step::NeedsCopy => Err(StackStatus::BadUnwindInfo),
                },
            };
            let changes_stack = matches!(rule.kind(), Kind::Switch | Kind::Goroutine);
            match moved {
                Ok(caller) => registers = caller,
                Err(StackStatus::Complete) => return StackStatus::Complete,
                Err(_) if stack.missed.get() && (snapshot.is_cut || changes_stack) => {
                    return StackStatus::CopyTruncated;
                }
                Err(status) => return status,
            }
        }
        StackStatus::NoUnwindInfo
    }

    /// Whether the unwind data says that the code at this address has no caller.
    pub fn is_outermost(&mut self, space: &impl AddressSpace, address: u64) -> bool {
        let Code::File {
            binary,
            part,
            address,
        } = space.code_at(address)
        else {
            return false;
        };
        let cursor = Cursor {
            reached: Reached::RETURN,
            ..Zeroable::zeroed()
        };
        let (registers, stack) = (RegisterFile::at(&cursor), StackCopy::default());
        let (rule, _) = self.way_out((binary, &part, address), &cursor, &registers, &stack);
        rule == Rule::END
    }

    fn way_out(
        &mut self,
        (binary, part, address): (&Binary, &Arc<Part>, u64),
        cursor: &Cursor,
        registers: &RegisterFile,
        stack: &StackCopy,
    ) -> Way {
        let Some(function) = part.function_at(address) else {
            return (part.derived_rule(address), None);
        };
        if cursor.reached == Reached::INTERRUPTED
            && let Some(rule) = part.correction(binary, function, &mut self.context, address)
        {
            return (rule, None);
        }
        const BROKEN: Way = (Rule::FALLBACK, Some(Err(StackStatus::BadUnwindInfo)));
        // Only a compact rule can find a lost stack pointer again.
        if !cursor.knows_sp() {
            let rule = function.at(&mut self.context, address, arch::compact_rule);
            return rule.map_or(BROKEN, |rule| (rule, None));
        }
        let read = || function.at(&mut self.context, address, FullRules::of);
        let Some(rules) = self.recent.get(part, address, read) else {
            return BROKEN;
        };
        let caller = rules.evaluate(function.section_bytes(), registers, stack);
        let rule = match caller {
            Err(StackStatus::Complete) => Rule::END,
            _ if rules.is_signal_frame => Rule::SIGNAL,
            _ => Rule::FALLBACK,
        };
        (rule, Some(caller))
    }
}
