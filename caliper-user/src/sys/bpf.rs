//! The `bpf` calls that aya does not offer.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
const BPF_PROG_TEST_RUN: libc::c_int = 10;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_ITER_CREATE: libc::c_int = 33;

const BPF_TRACE_ITER: u32 = 28;
const BPF_PERF_EVENT: u32 = 41;
const BPF_F_TEST_RUN_ON_CPU: u32 = 1;

/// # Safety
/// `attributes` must be the start of the command's member of `bpf_attr`, with valid pointers.
unsafe fn call<T>(command: libc::c_int, attributes: &mut T) -> io::Result<i32> {
    // SAFETY: the kernel touches only that many bytes, and what the caller vouches for.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attributes, size_of::<T>()) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as i32),
    }
}

fn link(program: BorrowedFd, target: i32, attach_type: u32, cookie: u64) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct LinkCreate {
        program: i32,
        target: i32,
        attach_type: u32,
        flags: u32,
        cookie: u64,
    }
    let mut attributes = LinkCreate {
        program: program.as_raw_fd(),
        target,
        attach_type,
        flags: 0,
        cookie,
    };
    // SAFETY: it is laid out as the start of `link_create`, and the call makes a descriptor for us.
    unsafe { call(BPF_LINK_CREATE, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// Runs `program` each time `event` fires, until the link is closed. The program can read `cookie`.
pub fn link_to_event(program: BorrowedFd, event: BorrowedFd, cookie: u64) -> io::Result<OwnedFd> {
    link(program, event.as_raw_fd(), BPF_PERF_EVENT, cookie)
}

/// A link that [`iterate`] can use any number of times.
pub fn link_iterator(program: BorrowedFd) -> io::Result<OwnedFd> {
    link(program, 0, BPF_TRACE_ITER, 0)
}

/// Reading the file runs the link's program, and gives what that writes.
pub fn iterate(link: BorrowedFd) -> io::Result<File> {
    // SAFETY: `iter_create` is a link and flags, and the call makes a descriptor for us.
    unsafe { call(BPF_ITER_CREATE, &mut [link.as_raw_fd(), 0]).map(|fd| File::from_raw_fd(fd)) }
}

/// The event stays in the array until it is replaced, or this descriptor of the array is closed.
pub fn put_event(array: BorrowedFd, index: u32, event: BorrowedFd) -> io::Result<()> {
    #[repr(C)]
    struct Update {
        map: [i32; 2],
        key: *const u32,
        value: *const i32,
    }
    let event = event.as_raw_fd();
    let mut attributes = Update {
        map: [array.as_raw_fd(), 0],
        key: &index,
        value: &event,
    };
    // SAFETY: the keys and values of an array of events have four bytes each.
    unsafe { call(BPF_MAP_UPDATE_ELEM, &mut attributes).map(drop) }
}

/// Interrupts a CPU to run a raw tracepoint's program, which must not read its arguments.
pub fn run_on_cpu(program: BorrowedFd, cpu: u32) -> io::Result<()> {
    let mut attributes = [0; 18];
    attributes[0] = program.as_raw_fd() as u32;
    (attributes[16], attributes[17]) = (BPF_F_TEST_RUN_ON_CPU, cpu);
    // SAFETY: in `test`, these are the program, the flags and the CPU; all pointers are null.
    unsafe { call(BPF_PROG_TEST_RUN, &mut attributes).map(drop) }
}
