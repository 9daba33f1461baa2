//! Four workers wait for a mutex that another thread holds while it sleeps, beside sixteen idle threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::thread::{scope, sleep};
use std::time::Duration;

static TABLE: Mutex<u64> = Mutex::new(0);
static QUEUE: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
static DONE: AtomicBool = AtomicBool::new(false);

#[inline(never)]
fn lookup() {
    *TABLE.lock().unwrap() += 1;
    std::hint::black_box(());
}

#[inline(never)]
fn refresh() {
    let guard = TABLE.lock();
    sleep(Duration::from_millis(20));
    drop(guard);
    std::hint::black_box(());
}

#[inline(never)]
fn await_work() {
    drop(QUEUE.1.wait_while(QUEUE.0.lock().unwrap(), |done| !*done));
}

fn main() {
    scope(|scope| {
        for _ in 0..16 {
            scope.spawn(await_work);
        }
        for _ in 0..4 {
            scope.spawn(|| {
                while !DONE.load(Ordering::Relaxed) {
                    lookup();
                    sleep(Duration::from_millis(1));
                }
            });
        }
        for _ in 0..40 {
            refresh();
            sleep(Duration::from_millis(1));
        }
        DONE.store(true, Ordering::Relaxed);
        *QUEUE.0.lock().unwrap() = true;
        QUEUE.1.notify_all();
    });
}
