//! System calls on files that belong to other processes. Those that glibc 2.17 has no function for
//! are made by number.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// The attributes that the kernel has cached. It asks no server, so it does not block.
pub fn cached_status(fd: BorrowedFd) -> io::Result<libc::statx> {
    let mut status = MaybeUninit::<libc::statx>::zeroed();
    // SAFETY: the path is a C string, and `status` has room for the kernel's answer.
    let result = unsafe {
        libc::syscall(
            libc::SYS_statx,
            fd.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC,
            libc::STATX_BASIC_STATS | libc::STATX_BTIME | libc::STATX_MNT_ID,
            status.as_mut_ptr(),
        )
    };
    Errno::result(result)?;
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

/// Whether [`resolve`] works with these flags: with none from Linux 5.6 on.
pub fn can_resolve(flags: u64) -> bool {
    let errno = resolve(AT_FDCWD, Path::new("/"), flags).map_err(|error| error.raw_os_error());
    !matches!(errno, Err(Some(libc::EINVAL | libc::ENOSYS | libc::EPERM)))
}

/// Whether a lookup can be confined to the kernel's cache, as from Linux 5.12 on.
pub fn has_cached_lookups() -> bool {
    static HAS: LazyLock<bool> = LazyLock::new(|| can_resolve(libc::RESOLVE_CACHED));
    *HAS
}

/// Swaps two entries, each given by its folder and name, in one step.
pub fn exchange(one: (BorrowedFd, &str), other: (BorrowedFd, &str)) -> io::Result<()> {
    let names = [CString::new(one.1)?, CString::new(other.1)?];
    // SAFETY: both names are C strings that outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_renameat2,
            one.0.as_raw_fd(),
            names[0].as_ptr(),
            other.0.as_raw_fd(),
            names[1].as_ptr(),
            libc::RENAME_EXCHANGE,
        )
    };
    Ok(Errno::result(result).map(drop)?)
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
    let name = c"caliper".as_ptr();
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, name, libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(Errno::result(fd)? as i32) })
}
