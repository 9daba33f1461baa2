//! System calls on files that belong to other processes.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The attributes that the kernel has cached. It asks no server, so it does not block.
pub fn cached_status(fd: BorrowedFd) -> io::Result<libc::statx> {
    let mut status = MaybeUninit::<libc::statx>::zeroed();
    // SAFETY: the path is a C string, and `status` has room for the kernel's answer.
    let result = unsafe {
        libc::statx(
            fd.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC,
            libc::STATX_BASIC_STATS | libc::STATX_BTIME | libc::STATX_MNT_ID,
            status.as_mut_ptr(),
        )
    };
    nix::errno::Errno::result(result)?;
    // SAFETY: the structure holds only integers, and was zeroed.
    Ok(unsafe { status.assume_init() })
}

/// Opens an `O_PATH` handle, with `libc::RESOLVE_*` flags. Links under `/proc` are not followed.
pub fn resolve(folder: BorrowedFd, path: &Path, flags: u64) -> io::Result<OwnedFd> {
    let how = OpenHow::new()
        .flags(OFlag::O_PATH | OFlag::O_CLOEXEC)
        .resolve(ResolveFlag::from_bits_retain(
            flags | libc::RESOLVE_NO_MAGICLINKS,
        ));
    Ok(openat2(folder, path, how)?)
}

/// The path by which this process can open a descriptor again.
pub fn path_of(fd: BorrowedFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

/// Opens a handle's file for reading, without waiting for the holder of a lease.
pub fn reopen(handle: BorrowedFd) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path_of(handle))
}

/// Each file that a measured process maps takes a descriptor.
pub fn raise_descriptor_limit() -> io::Result<()> {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?)
}

/// An empty file in memory.
pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"caliper", MFdFlags::MFD_CLOEXEC)?.into())
}
