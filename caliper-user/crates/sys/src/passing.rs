//! Passes descriptors over a Unix socket.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

/// A control message with room for one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fd: RawFd,
}

const RIGHTS_LENGTH: usize = size_of::<libc::cmsghdr>() + size_of::<RawFd>();

/// Runs `call` on a message of one byte, with `rights` as its control data.
fn transfer(
    rights: Option<&mut Rights>,
    mut call: impl FnMut(&mut libc::msghdr) -> isize,
) -> io::Result<libc::msghdr> {
    let mut byte = 0u8;
    let mut vector = libc::iovec {
        iov_base: (&raw mut byte).cast(),
        iov_len: 1,
    };
    // SAFETY: a message header of zeros is a valid, empty one.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_iov = &raw mut vector;
    message.msg_iovlen = 1;
    if let Some(rights) = rights {
        message.msg_control = std::ptr::from_mut(rights).cast();
        message.msg_controllen = RIGHTS_LENGTH as _;
    }
    match call(&mut message) {
        1 => Ok(message),
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn rights(fd: RawFd) -> Rights {
    // SAFETY: the structure holds only integers.
    let mut rights: Rights = unsafe { std::mem::zeroed() };
    rights.header.cmsg_len = RIGHTS_LENGTH as _;
    rights.header.cmsg_level = libc::SOL_SOCKET;
    rights.header.cmsg_type = libc::SCM_RIGHTS;
    rights.fd = fd;
    rights
}

/// Sends one byte, which carries `fd` if there is one.
pub fn send(socket: &UnixStream, fd: Option<BorrowedFd>) -> io::Result<()> {
    let mut rights = fd.map(|fd| rights(fd.as_raw_fd()));
    // SAFETY: the message points to buffers that outlive the call.
    transfer(rights.as_mut(), |message| unsafe {
        libc::sendmsg(socket.as_raw_fd(), message, libc::MSG_NOSIGNAL)
    })?;
    Ok(())
}

/// Receives what [`send`] sent.
pub fn receive(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut rights = rights(-1);
    // SAFETY: the message points to buffers that outlive the call.
    let message = transfer(Some(&mut rights), |message| unsafe {
        libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
    })?;
    let arrived = message.msg_controllen != 0 && rights.header.cmsg_type == libc::SCM_RIGHTS;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok((arrived && rights.fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(rights.fd) }))
}
