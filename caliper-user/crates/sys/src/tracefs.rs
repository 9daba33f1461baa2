//! The kernel's tracepoints, which only tracefs lists.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::files;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const FSCONFIG_CMD_CREATE: u32 = 6;
/// Of `fsopen` and of `fsmount`.
const CLOEXEC: u32 = 1;
const MOUNT_ATTR_RDONLY: u32 = 1;

pub struct Tracefs(OwnedFd);

impl Tracefs {
    /// Where it is not mounted, as in most containers, this makes a mount that is in no folder.
    pub fn open() -> io::Result<Self> {
        match MOUNT_POINTS
            .iter()
            .find(|root| Path::new(root).join("events").is_dir())
        {
            Some(root) => File::open(root).map(OwnedFd::from),
            None => mount_detached(),
        }
        .map(Self)
    }

    fn path(&self, name: &str) -> PathBuf {
        files::path_of(self.0.as_fd()).join(name)
    }

    /// Each as `SYSTEM:EVENT`.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let list = fs::read_to_string(self.path("available_events"))?;
        Ok(list.lines().map(str::to_owned).collect())
    }

    /// perf's `config` for one of those names.
    pub fn id(&self, name: &str) -> io::Result<u64> {
        let file = self.path(&format!("events/{}/id", name.replace(':', "/")));
        (fs::read_to_string(file)?.trim().parse()).map_err(io::Error::other)
    }
}

fn mount_detached() -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, and nothing else owns it.
    let own = |result| Errno::result(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) });
    // SAFETY: the only pointers are to a C string, or null where the command takes none.
    unsafe {
        let context = own(libc::syscall(
            libc::SYS_fsopen,
            c"tracefs".as_ptr(),
            CLOEXEC,
        ))?;
        let (context, none) = (context.as_raw_fd(), std::ptr::null::<u8>());
        Errno::result(libc::syscall(
            libc::SYS_fsconfig,
            context,
            FSCONFIG_CMD_CREATE,
            none,
            none,
            0,
        ))?;
        Ok(own(libc::syscall(
            libc::SYS_fsmount,
            context,
            CLOEXEC,
            MOUNT_ATTR_RDONLY,
        ))?)
    }
}
