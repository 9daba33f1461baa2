//! Gives up rights, for the helper processes.

use std::io;

use super::capabilities::Capabilities;

/// Whether the executable's file, and not its caller, gave this process its rights.
pub fn rights_come_from_file() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn drop_capabilities() -> io::Result<()> {
    Capabilities::default().apply()
}
