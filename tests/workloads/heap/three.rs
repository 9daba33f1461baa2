//! As three.c. With `--cfg pool` its allocator is its own, and calls no other.

use std::hint::black_box;

const BYTES: usize = 100_000;

#[cfg(pool)]
mod pool {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::atomic::{AtomicUsize, Ordering};

    static mut MEMORY: [u8; 1 << 30] = [0; 1 << 30];
    static USED: AtomicUsize = AtomicUsize::new(0);

    struct Bump;

    #[global_allocator]
    static ALLOCATOR: Bump = Bump;

    unsafe impl GlobalAlloc for Bump {
        #[inline(never)]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let start = USED.fetch_add(layout.size() + layout.align(), Ordering::Relaxed);
            let block = (&raw mut MEMORY).cast::<u8>().wrapping_add(start);
            block.wrapping_add(block.align_offset(layout.align()))
        }

        #[inline(never)]
        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            std::hint::black_box(block);
        }
    }
}

#[inline(never)]
fn six() {
    black_box(Vec::<u8>::with_capacity(BYTES));
}

#[inline(never)]
fn three() {
    black_box(String::with_capacity(BYTES));
    black_box(3);
}

#[inline(never)]
fn one() {
    std::mem::forget(black_box(Vec::<u16>::with_capacity(BYTES / 2)));
}

fn main() {
    for _ in 0..100_000_000 / BYTES {
        (0..6).for_each(|_| six());
        (0..3).for_each(|_| three());
        one();
    }
}
