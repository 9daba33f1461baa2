//! The names of this processor's system calls.

use syscalls::Sysno;

/// One that is newer than Caliper is named for its number.
pub fn name(number: usize) -> String {
    Sysno::new(number).map_or_else(
        || format!("syscall_{number}"),
        |call| call.name().to_owned(),
    )
}
