//! Gives up rights, for the helper processes.

use std::io;

/// Whether the executable's file, and not its caller, gave this process its rights.
pub fn rights_come_from_file() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layouts of the header and of the two data structures of version 3.
    match unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
