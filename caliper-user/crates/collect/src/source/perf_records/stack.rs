//! Makes a sample's stack out of its call chain, or its registers and copy.

use caliper_common::arch::RuntimeRegisters;
use caliper_common::record::{CopyContext, MAX_KERNEL_FRAMES};
use caliper_common::walk::{Cursor, StackTops};
use caliper_model::{StackStatus, ThreadState};
use caliper_unwind::copied::StackCopy;
use perf_event_open_sys::bindings as abi;

use super::record::{Mode, RawSample, UserState};
use super::registers::registers;
use super::tops::Top;
use crate::event::{Sample, Task, UserStack};

/// How much of a sample's stack is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Walk {
    Leaf,
    /// The thread has no user code that the registers or the mappings would fit.
    KernelOnly,
    Whole,
}

impl RawSample {
    /// In user code, even if the sample is in the kernel.
    pub fn user_pc(&self) -> Option<u64> {
        match &self.user {
            _ if self.mode == Mode::User => Some(self.ip),
            Some(user) => Some(registers(&user.registers).pc),
            None => self.frames(abi::PERF_CONTEXT_USER).next(),
        }
    }

    pub fn user_sp(&self) -> Option<u64> {
        Some(registers(&self.user.as_ref()?.registers).sp)
    }

    pub fn runtime_registers(&self) -> Option<RuntimeRegisters> {
        Some(registers(&self.user.as_ref()?.registers).of_runtimes())
    }

    fn frames(&self, marker: u64) -> impl Iterator<Item = u64> {
        let from_marker = self
            .call_chain
            .iter()
            .skip_while(move |&&word| word != marker);
        let frames = from_marker.skip(1).copied();
        frames.take_while(|&word| word < abi::PERF_CONTEXT_MAX)
    }

    pub fn into_sample(mut self, sampler: u8, walk: Walk, task: &Task, top: &mut Top) -> Sample {
        let is_in_kernel = self.mode == Mode::Kernel;
        let mut kernel_frames = Vec::new();
        if walk != Walk::Leaf {
            kernel_frames.extend(self.frames(abi::PERF_CONTEXT_KERNEL));
        }
        if is_in_kernel && kernel_frames.is_empty() {
            kernel_frames.push(self.ip);
        }
        let user_stack = match (walk, self.user.take()) {
            (Walk::Leaf, _) if is_in_kernel => walked(Vec::new(), StackStatus::NotWalked),
            (Walk::Leaf, _) => walked(vec![self.ip], StackStatus::NotWalked),
            (Walk::KernelOnly, _) => walked(Vec::new(), StackStatus::Complete),
            (Walk::Whole, Some(user)) => copied(*user, task, top),
            (Walk::Whole, None) => self.by_frame_pointers(),
        };
        let leaf = kernel_frames.first().copied().or(user_stack.leaf());
        Sample {
            sampler,
            weight: self.period,
            cpu: self.cpu,
            state: ThreadState::Running,
            precise_address: (leaf != Some(self.ip)).then_some(self.ip),
            kernel_frames,
            user_stack,
            wait: None,
            fault: None,
        }
    }

    fn by_frame_pointers(&self) -> UserStack {
        let mut frames = Vec::from_iter(self.frames(abi::PERF_CONTEXT_USER));
        if frames.is_empty() && self.mode == Mode::User {
            return walked(vec![self.ip], StackStatus::NotWalked);
        }
        // A return address may already belong to the next line or function.
        (frames.iter_mut().skip(1)).for_each(|address| *address = address.wrapping_sub(1));
        let length = frames.len() + self.frames(abi::PERF_CONTEXT_KERNEL).count();
        let status = match length {
            _ if frames.is_empty() => StackStatus::Complete,
            MAX_KERNEL_FRAMES => StackStatus::CopyTruncated,
            _ => StackStatus::NoUnwindInfo,
        };
        walked(frames, status)
    }
}

fn walked(frames: Vec<u64>, status: StackStatus) -> UserStack {
    UserStack::Walked {
        frames,
        status,
        generation: None,
        runtime: None,
    }
}

fn copied(user: UserState, task: &Task, known_top: &mut Top) -> UserStack {
    let registers = registers(&user.registers);
    // The kernel's workers inside a process, such as those of io_uring, have no program counter.
    if registers.pc == 0 {
        return walked(Vec::new(), StackStatus::Complete);
    }
    if !user.is_64_bit {
        return walked(vec![registers.pc], StackStatus::Unsupported);
    }
    let (is_first, sp) = (task.tid == task.key.pid, registers.sp);
    let top = match task.main_stack {
        known @ 1.. if is_first => Some(known),
        _ => known_top.find(is_first, (sp, &user.stack), user.is_cut),
    };
    let tops = StackTops {
        // On arm64 its highest bit tells how wide addresses are, which any stack's does.
        main: match (top.filter(|_| is_first), task.main_stack) {
            (Some(main), _) | (None, main @ 1..) => main,
            (None, 0) => sp | 0xffff_ffff,
        },
        thread: top.filter(|_| !is_first).unwrap_or(0),
        // With no top, nothing on this stack passes for the start of a fiber.
        own: top.unwrap_or(sp.wrapping_add(user.stack.len() as u64)),
        goroutine: registers.goroutine(),
    };
    // The kernel also stops at the first page that has never been touched.
    let ends_early = top.is_some_and(|top| sp.saturating_add(user.stack.len() as u64) < top);
    UserStack::Copied {
        context: Box::new(CopyContext {
            registers,
            tops,
            cursor: Cursor::at(&registers),
        }),
        copy: StackCopy::new(sp, user.stack),
        is_cut: user.is_cut || ends_early,
        walked: (Vec::new(), 0),
        runtime: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: u64 = abi::PERF_CONTEXT_KERNEL;
    const USER: u64 = abi::PERF_CONTEXT_USER;

    fn stack(walk: Walk, call_chain: &[u64]) -> (Vec<u64>, Vec<u64>, StackStatus) {
        let raw = RawSample {
            mode: Mode::Kernel,
            ip: 10,
            call_chain: call_chain.to_vec(),
            ..RawSample::default()
        };
        let sample = raw.into_sample(0, walk, &Task::default(), &mut Top::default());
        let UserStack::Walked { frames, status, .. } = sample.user_stack else {
            panic!("there was no copy");
        };
        (sample.kernel_frames, frames, status)
    }

    #[test]
    fn a_call_chain_divides_at_its_markers() {
        let chain = [KERNEL, 10, 20, USER, 30, 40];
        assert_eq!(
            stack(Walk::Whole, &chain),
            (vec![10, 20], vec![30, 39], StackStatus::NoUnwindInfo)
        );
        assert_eq!(
            stack(Walk::KernelOnly, &chain),
            (vec![10, 20], vec![], StackStatus::Complete)
        );
        assert_eq!(
            stack(Walk::Leaf, &chain),
            (vec![10], vec![], StackStatus::NotWalked)
        );
    }

    #[test]
    fn a_chain_of_the_kernels_greatest_length_is_marked_as_cut() {
        let chain = [&[KERNEL, 10, USER][..], &[30; 126]].concat();
        assert_eq!(stack(Walk::Whole, &chain).2, StackStatus::CopyTruncated);
    }
}
