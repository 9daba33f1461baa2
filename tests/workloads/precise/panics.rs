//! Panics through 5 frames with destructors, 100 times, and prints what it counted.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

static DROPPED: AtomicU32 = AtomicU32::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

#[inline(never)]
fn descend(depth: u32) {
    let _guard = Guard;
    assert!(depth > 1, "bottom");
    descend(black_box(depth - 1));
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let turns = (0..100).map(|_| std::panic::catch_unwind(|| descend(black_box(5))));
    let caught = turns.filter(Result::is_err).count();
    println!("caught {caught}, destroyed {}", DROPPED.load(Ordering::Relaxed));
}
