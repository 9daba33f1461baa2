//! Passes descriptors over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// Sends one byte, which carries `fd` if there is one.
pub fn send(socket: &UnixStream, fd: Option<BorrowedFd>) -> io::Result<()> {
    let fd = fd.map(|fd| [fd.as_raw_fd()]);
    let rights = fd.as_ref().map(|fd| ControlMessage::ScmRights(fd));
    let byte = [IoSlice::new(&[0])];
    let flags = MsgFlags::MSG_NOSIGNAL;
    sendmsg::<()>(socket.as_raw_fd(), &byte, rights.as_slice(), flags, None)?;
    Ok(())
}

/// Receives what [`send`] sent. The descriptor is lost if this process has no room for it.
pub fn receive(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut byte = [0];
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let mut control = nix::cmsg_space!(RawFd);
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut control), flags)?;
    if message.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let Some(ControlMessageOwned::ScmRights(fds)) = message.cmsgs().into_iter().flatten().next()
    else {
        return Ok(None);
    };
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(fds.first().map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) }))
}
