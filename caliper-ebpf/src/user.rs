//! The memory of the thread whose stack is being walked.

use caliper_common::walk::Memory;

use crate::kernel::read_user;
use crate::task::Task;

pub trait User: Copy {
    fn task(self) -> Task;

    fn read(self, bytes: &mut [u8], address: u64) -> bool;

    #[inline(always)]
    fn word(self, address: u64) -> Option<u64> {
        let mut word = 0;
        self.read(bytemuck::bytes_of_mut(&mut word), address)
            .then_some(word)
    }
}

/// The thread that the program runs in. Only its resident pages can be read.
#[derive(Clone, Copy)]
pub struct Current;

impl User for Current {
    #[inline(always)]
    fn task(self) -> Task {
        Task::current()
    }

    #[inline(always)]
    fn read(self, bytes: &mut [u8], address: u64) -> bool {
        read_user(bytes, address)
    }
}

/// What a walk reads through.
pub struct Live<U>(pub U);

impl<U: User> Memory for Live<U> {
    #[inline(always)]
    fn stack_word(&self, address: u64) -> Option<u64> {
        self.0.word(address)
    }

    #[inline(always)]
    fn code_word(&self, address: u64) -> Option<u64> {
        self.0.word(address)
    }
}
