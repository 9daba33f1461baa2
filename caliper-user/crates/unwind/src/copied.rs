//! Walks a copy of a stack, with every register and the full call frame information.

use std::cell::Cell;
use std::sync::Arc;

use bytemuck::Zeroable;
use caliper_binary::Binary;
use caliper_common::arch::RED_ZONE;
use caliper_common::record::CopyContext;
use caliper_common::rule::{Kind, Rule};
use caliper_common::runtime::Left;
use caliper_common::status::StackStatus;
use caliper_common::walk::{Cursor, MAX_FRAMES, Memory, Reached, Step};
use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindExpression, Value};

use super::Part;
use super::arch::{self, RegisterFile};
use super::cfi::{Context, Row};

const MAX_EXPRESSION_STEPS: u32 = 256;

/// Some stretches of a thread's stack. It lives only in memory.
#[derive(Debug, Default)]
pub struct StackCopy {
    stretches: Vec<(u64, Vec<u8>)>,
    /// Whether anything has been asked for that is not here.
    missed: Cell<bool>,
}

impl StackCopy {
    pub fn new(address: u64, bytes: Vec<u8>) -> Self {
        Self {
            stretches: vec![(address, bytes)],
            missed: Cell::new(false),
        }
    }

    pub fn of_bytes(address: u64, bytes: &[u8]) -> Self {
        Self::new(address, bytes.to_vec())
    }

    pub fn add(&mut self, address: u64, bytes: &[u8]) {
        match self.stretches.last_mut() {
            Some((start, last)) if *start + last.len() as u64 == address => last.extend(bytes),
            _ => self.stretches.push((address, bytes.to_vec())),
        }
    }

    pub fn size(&self) -> usize {
        self.stretches.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let word = self.stretches.iter().find_map(|(start, bytes)| {
            let at = usize::try_from(address.checked_sub(*start)?).ok()?;
            Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
        });
        self.missed.set(self.missed.get() || word.is_none());
        word
    }
}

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
        (binary, part, address): (&Binary, &Part, u64),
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
        let way = function.find_in_rows(&mut self.context, |row| {
            row.rules.contains(address).then(|| {
                // Only a compact rule can find a lost stack pointer again.
                if !cursor.knows_sp() {
                    return (arch::compact_rule(row), None);
                }
                let caller = evaluate(row, registers, stack);
                let rule = match caller {
                    Err(StackStatus::Complete) => Rule::END,
                    _ if row.is_signal_frame => Rule::SIGNAL,
                    _ => Rule::FALLBACK,
                };
                (rule, Some(caller))
            })
        });
        way.unwrap_or((Rule::FALLBACK, Some(Err(StackStatus::BadUnwindInfo))))
    }
}

/// The caller's registers by the rules of one row.
pub(super) fn evaluate(
    row: &Row,
    registers: &RegisterFile,
    stack: &StackCopy,
) -> Result<RegisterFile, StackStatus> {
    const BAD: StackStatus = StackStatus::BadUnwindInfo;
    let load = |address| stack.word(address).ok_or(StackStatus::UnreadableStack);
    let own = |register| registers.get(register).ok_or(BAD);
    let compute = |place: &UnwindExpression<usize>, initial: Option<u64>| {
        let mut evaluation = row.expression(place).ok_or(BAD)?.evaluation(row.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(value) = initial {
            evaluation.set_initial_value(value);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.or(Err(BAD))? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(own(register)?))
                }
                EvaluationResult::RequiresMemory {
                    address,
                    size: size @ 1..=8,
                    ..
                } => {
                    let value = load(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return Err(BAD),
            };
        }
        let value = evaluation.value_result().ok_or(BAD)?;
        value.to_u64(u64::MAX).or(Err(BAD))
    };

    let Some(return_rule) = arch::return_address_rule(row) else {
        return Err(StackStatus::Complete);
    };
    let cfa = match row.rules.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            own(*register)?.wrapping_add_signed(*offset)
        }
        CfaRule::Expression(place) => compute(place, None)?,
    };
    let recover = |register, rule: &RegisterRule<usize>| match rule {
        RegisterRule::SameValue => own(register),
        RegisterRule::Offset(offset) => {
            let place = cfa.wrapping_add_signed(*offset);
            // The rule outlasts an epilogue's `pop`, and perf copies nothing below the stack pointer.
            let is_popped =
                own(arch::SP).is_ok_and(|sp| (1..=RED_ZONE).contains(&sp.wrapping_sub(place)));
            load(place).or_else(|error| own(register).ok().filter(|_| is_popped).ok_or(error))
        }
        RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
        RegisterRule::Register(other) => own(*other),
        RegisterRule::Expression(place) => load(compute(place, Some(cfa))?),
        RegisterRule::ValExpression(place) => compute(place, Some(cfa)),
        _ => Err(BAD),
    };
    // A register with no rule keeps its value.
    let mut caller = registers.clone();
    caller.set(arch::SP, Some(cfa));
    for (register, rule) in row.rules.registers() {
        caller.set(*register, recover(*register, rule).ok());
    }
    caller.set(arch::PC, Some(recover(row.return_register, &return_rule)?));
    if !row.is_signal_frame {
        caller.forget_link();
    }
    // A stack only grows one way, unless the rules say outright where the caller's is.
    let switches = row.is_signal_frame || row.rules.register(arch::SP).is_some();
    let stands_still = cfa == own(arch::SP)? && matches!(return_rule, RegisterRule::Offset(_));
    if !switches && (cfa < own(arch::SP)? || stands_still) {
        return Err(BAD);
    }
    Ok(caller)
}
