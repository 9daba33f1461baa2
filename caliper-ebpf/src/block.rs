//! Reads a stack in blocks. A read costs little more for a block than for a word.

use core::cell::Cell;
use core::mem::offset_of;

use caliper_common::record::{Header, StackPage};
use caliper_common::runtime::Reader;
use caliper_common::walk::Memory;

use crate::kernel::read_volatile;
use crate::user::User;

const WORDS: usize = 512;
/// The bits of an address that choose a word within its block.
const WITHIN: u64 = (WORDS as u64 - 1) * 8;
/// No address gives this without its [`WITHIN`] bits.
const NOWHERE: u64 = WITHIN;

/// One page of a stack, laid out as the record that carries it in a copy.
#[repr(C)]
pub struct Block {
    header: Header,
    start: Cell<u64>,
    words: Cell<[u64; WORDS]>,
}

const _: () = assert!(size_of::<Block>() == size_of::<StackPage>());
const _: () = assert!(offset_of!(Block, words) == offset_of!(StackPage, bytes));

// SAFETY: each CPU has its own for each program.
unsafe impl Sync for Block {}

impl Block {
    #[inline(always)]
    pub fn forget(&self) {
        self.start.set(NOWHERE);
    }

    /// The record of the page that starts at `address`, if that can be read.
    #[inline(always)]
    pub fn page(&mut self, user: impl User, address: u64, header: Header) -> Option<&StackPage> {
        self.header = header;
        let is_read = self.holds(address) || fetch(self, user, address);
        // SAFETY: the layouts agree, and the borrow keeps the cells from changing.
        is_read.then_some(unsafe { &*(&raw const *self).cast() })
    }

    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        address & !WITHIN == self.start.get()
    }

    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        self.words.as_array_of_cells()[(address & WITHIN) as usize / 8].get()
    }
}

/// Gives only what has been read already.
impl Memory for Block {
    #[inline(always)]
    fn stack_word(&self, address: u64) -> Option<u64> {
        self.holds(address).then_some(self.word(address))
    }

    #[inline(always)]
    fn code_word(&self, _: u64) -> Option<u64> {
        None
    }
}

/// What a walk reads through.
pub struct LiveMemory<'a, U>(pub U, pub &'a Block);

impl<U: User> Memory for LiveMemory<'_, U> {
    #[inline(always)]
    fn stack_word(&self, address: u64) -> Option<u64> {
        let Self(user, block) = *self;
        (block.holds(address) || fetch(block, user, address)).then_some(block.word(address))
    }

    #[inline(always)]
    fn code_word(&self, address: u64) -> Option<u64> {
        self.0.word(address)
    }
}

impl<U: User> Reader for LiveMemory<'_, U> {
    #[inline(always)]
    fn read(&self, bytes: &mut [u8], address: u64) -> bool {
        self.0.read(bytes, address)
    }
}

/// A word that is not aligned is read alone, into the place where it will be sought.
#[inline(never)]
fn fetch(block: &Block, user: impl User, address: u64) -> bool {
    block.forget();
    // SAFETY: no other reference to the words is in use until this returns.
    let words = unsafe { &mut *block.words.as_ptr() };
    if address & 7 != 0 {
        let word = &mut words[(read_volatile(&address) & WITHIN) as usize / 8];
        return user.read(bytemuck::bytes_of_mut(word), address);
    }
    let is_read = user.read(bytemuck::bytes_of_mut(words), address & !WITHIN);
    if is_read {
        block.start.set(address & !WITHIN);
    }
    is_read
}
