//! nested MS: keeps busy for MS milliseconds, two calls below main.

use std::hint::black_box;
use std::time::Instant;

#[inline(never)]
fn inner(ms: u128) -> u64 {
    let (start, mut sum) = (Instant::now(), 0);
    while start.elapsed().as_millis() < ms {
        for turn in 0..100_000 {
            sum = black_box(sum ^ turn);
        }
    }
    sum
}

#[inline(never)]
fn outer(ms: u128) -> u64 {
    black_box(inner(ms))
}

fn main() {
    black_box(outer(std::env::args().nth(1).unwrap().parse().unwrap()));
}
