//! The `bpf` calls that aya does not offer.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attr, bpf_func_info, bpf_insn, bpf_prog_type};

const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
const BPF_PROG_LOAD: libc::c_int = 5;
const BPF_PROG_TEST_RUN: libc::c_int = 10;
const BPF_BTF_LOAD: libc::c_int = 18;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_ITER_CREATE: libc::c_int = 33;

const BPF_TRACE_ITER: u32 = 28;
const BPF_PERF_EVENT: u32 = 41;
const BPF_TRACE_UPROBE_MULTI: u32 = 48;
const BPF_F_TEST_RUN_ON_CPU: u32 = 1;

/// # Safety
/// `attributes` must be the start of the command's member of `bpf_attr`, with valid pointers.
pub(super) unsafe fn call<T>(command: libc::c_int, attributes: &mut T) -> io::Result<i32> {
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

/// Runs `program` at each of the offsets in a file, until the link is closed.
pub fn link_to_uprobes(
    program: BorrowedFd,
    path: &CStr,
    offsets: &[u64],
    cookies: &[u64],
) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct LinkCreate {
        program: [i32; 2],
        attach_type: [u32; 2],
        path: *const libc::c_char,
        offsets: *const u64,
        semaphores: u64,
        cookies: *const u64,
        count: [u32; 2],
    }
    let mut attributes = LinkCreate {
        program: [program.as_raw_fd(), 0],
        attach_type: [BPF_TRACE_UPROBE_MULTI, 0],
        path: path.as_ptr(),
        offsets: offsets.as_ptr(),
        semaphores: 0,
        cookies: cookies.as_ptr(),
        count: [offsets.len().min(cookies.len()) as u32, 0],
    };
    // SAFETY: it is laid out as `link_create` with `uprobe_multi`, both lists are as long as it
    // says, and the call makes a descriptor for us.
    unsafe { call(BPF_LINK_CREATE, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

pub fn load_btf(bytes: &[u8]) -> io::Result<OwnedFd> {
    let mut attributes = [bytes.as_ptr() as u64, 0, u64::from(bytes.len() as u32)];
    // SAFETY: these are the data, no log, and the data's size; the call makes a descriptor for us.
    unsafe { call(BPF_BTF_LOAD, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

pub struct ProbeProgram<'a> {
    pub name: &'a str,
    pub license: &'a CStr,
    pub instructions: &'a [bpf_insn],
    pub btf: BorrowedFd<'a>,
    pub functions: &'a [bpf_func_info],
    /// Whether it is for [`link_to_uprobes`] or for [`link_to_event`]. It cannot serve both.
    pub multi_links: bool,
}

/// An error comes with the verifier's reasons.
pub fn load_probe_program(program: &ProbeProgram) -> Result<OwnedFd, (io::Error, String)> {
    let attempt = |log: &mut [u8]| {
        // SAFETY: all zeros is a value of each of its members.
        let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
        // SAFETY: as above.
        let load = unsafe { &mut attributes.__bindgen_anon_3 };
        load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
        load.expected_attach_type = if program.multi_links {
            BPF_TRACE_UPROBE_MULTI
        } else {
            0
        };
        (load.insns, load.insn_cnt) = (
            program.instructions.as_ptr() as u64,
            program.instructions.len() as u32,
        );
        load.license = program.license.as_ptr() as u64;
        for (place, byte) in load.prog_name.iter_mut().zip(program.name.bytes().take(15)) {
            *place = byte as _;
        }
        load.prog_btf_fd = program.btf.as_raw_fd() as u32;
        (load.func_info, load.func_info_cnt) = (
            program.functions.as_ptr() as u64,
            program.functions.len() as u32,
        );
        load.func_info_rec_size = size_of::<bpf_func_info>() as u32;
        if !log.is_empty() {
            (load.log_level, load.log_buf, load.log_size) =
                (1, log.as_mut_ptr() as u64, log.len() as u32);
        }
        // SAFETY: each pointer has its length beside it, and the call makes a descriptor for us.
        unsafe { call(BPF_PROG_LOAD, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
    };
    attempt(&mut []).map_err(|error| {
        let mut log = vec![0; 1 << 20];
        drop(attempt(&mut log));
        (
            error,
            String::from_utf8_lossy(&log)
                .trim_end_matches('\0')
                .to_owned(),
        )
    })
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
