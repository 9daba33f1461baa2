//! A child process that waits just before its exec.

use std::ffi::{CStr, CString, c_char};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr;

use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::{self, AccessFlags, ForkResult, Pid};

use super::signals::Signals;
use super::user::Account;

pub struct Exec<'a> {
    pub path: CString,
    pub args: Vec<CString>,
    pub environment: Vec<CString>,
    pub user: Option<&'a Account>,
    /// Hand the file to `/bin/sh` if the kernel does not know its format.
    pub may_be_script: bool,
    /// Give up the controlling terminal, so that `/dev/tty` cannot be opened. The process group
    /// stays, and with it the signals from the keyboard.
    pub leaves_terminal: bool,
}

#[derive(Debug)]
pub enum SpawnError {
    Fork(io::Error),
    User(io::Error),
    Exec(io::Error),
}

/// The child reports an `errno` over `channel` after each step: taking on the user, checking the
/// file, and the exec, whose success closes the channel instead. Before the exec it waits for one
/// byte. If the channel closes first, because Caliper failed or was killed, it exits.
pub struct SuspendedChild {
    pid: Pid,
    channel: UnixStream,
    released: bool,
}

impl SuspendedChild {
    pub fn fork(exec: &Exec, signals: &Signals) -> Result<Self, SpawnError> {
        let (channel, theirs) = UnixStream::pair().map_err(SpawnError::Fork)?;
        let args = pointers(exec.args.iter().map(CString::as_c_str));
        let rest = exec.args.iter().skip(1).map(CString::as_c_str);
        let shell_args = pointers([c"/bin/sh", &exec.path].into_iter().chain(rest));
        let environment = pointers(exec.environment.iter().map(CString::as_c_str));

        // SAFETY: the child makes only async-signal-safe calls, on memory that is already allocated.
        let pid = match unsafe { unistd::fork() }.map_err(|errno| SpawnError::Fork(errno.into()))? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                drop(channel);
                if exec.leaves_terminal {
                    leave_terminal();
                }
                let report = |step: nix::Result<()>| {
                    let errno = step.err().map_or(0, |errno| errno as i32);
                    (&theirs).write_all(&errno.to_ne_bytes()).is_ok() && errno == 0
                };
                if report(exec.user.map_or(Ok(()), become_user))
                    && report(unistd::access(exec.path.as_c_str(), AccessFlags::X_OK))
                    && (&theirs).read_exact(&mut [0]).is_ok()
                {
                    signals.restore_for_exec();
                    // SAFETY: each list ends in a null pointer, and `exec` keeps the strings alive.
                    unsafe {
                        libc::execve(exec.path.as_ptr(), args.as_ptr(), environment.as_ptr());
                        if Errno::last() == Errno::ENOEXEC && exec.may_be_script {
                            libc::execve(shell_args[0], shell_args.as_ptr(), environment.as_ptr());
                        }
                    }
                    report(Err(Errno::last()));
                }
                // SAFETY: it ends the child without running the parent's destructors.
                unsafe { libc::_exit(127) }
            }
        };
        drop(theirs);
        let held = Self {
            pid,
            channel,
            released: false,
        };
        held.outcome().map_err(SpawnError::User)?;
        held.outcome().map_err(SpawnError::Exec)?;
        Ok(held)
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Returns once the program has replaced the child. The caller must reap it.
    pub fn release(mut self) -> Result<(), SpawnError> {
        // If a signal has killed the child, its exit status will say so.
        if self.channel.write_all(&[1]).is_ok() {
            self.outcome().map_err(SpawnError::Exec)?;
        }
        self.released = true;
        Ok(())
    }

    fn outcome(&self) -> io::Result<()> {
        let mut errno = [0; 4];
        match (&self.channel)
            .read_exact(&mut errno)
            .map(|()| i32::from_ne_bytes(errno))
        {
            Ok(0) | Err(_) => Ok(()),
            Ok(errno) => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

impl Drop for SuspendedChild {
    fn drop(&mut self) {
        if !self.released {
            let _ = self.channel.shutdown(std::net::Shutdown::Both);
            let _ = waitpid(self.pid, None);
        }
    }
}

fn leave_terminal() {
    // SAFETY: the path is a C string, and the request takes no argument. The exec closes the file.
    unsafe {
        let terminal = libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        libc::ioctl(terminal, libc::TIOCNOTTY);
    }
}

fn become_user(account: &Account) -> nix::Result<()> {
    unistd::setgroups(&account.groups)?;
    unistd::setgid(account.gid)?;
    unistd::setuid(account.uid)
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*const c_char> {
    strings.map(CStr::as_ptr).chain([ptr::null()]).collect()
}
