//! The `bpf` calls that aya does not offer.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const BPF_MAP_UPDATE_ELEM: libc::c_int = 2;
const BPF_PROG_LOAD: libc::c_int = 5;
const BPF_PROG_TEST_RUN: libc::c_int = 10;
const BPF_BTF_LOAD: libc::c_int = 18;
const BPF_LINK_CREATE: libc::c_int = 28;
const BPF_ITER_CREATE: libc::c_int = 33;

const BPF_PROG_TYPE_KPROBE: u32 = 2;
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

/// Runs `program` at each of the offsets in a file, until the link is closed. `pid` is the only
/// process that gets the probes, or 0 for all.
pub fn link_to_uprobes(
    program: BorrowedFd,
    path: &CStr,
    offsets: &[u64],
    cookies: &[u64],
    pid: i32,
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
        pid: [i32; 2],
    }
    let mut attributes = LinkCreate {
        program: [program.as_raw_fd(), 0],
        attach_type: [BPF_TRACE_UPROBE_MULTI, 0],
        path: path.as_ptr(),
        offsets: offsets.as_ptr(),
        semaphores: 0,
        cookies: cookies.as_ptr(),
        count: [offsets.len().min(cookies.len()) as u32, 0],
        pid: [pid, 0],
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

/// The two parameters are the caller's bindings of `bpf_insn` and `bpf_func_info`.
pub struct ProbeProgram<'a, Instruction, Function> {
    pub name: &'a str,
    pub license: &'a CStr,
    pub instructions: &'a [Instruction],
    pub btf: BorrowedFd<'a>,
    pub functions: &'a [Function],
    /// Whether it is for [`link_to_uprobes`] or for [`link_to_event`]. It cannot serve both.
    pub multi_links: bool,
}

/// An error comes with the verifier's reasons.
pub fn load_probe_program<Instruction, Function>(
    program: &ProbeProgram<Instruction, Function>,
) -> Result<OwnedFd, (io::Error, String)> {
    #[repr(C)]
    #[derive(Default)]
    struct Load {
        kind: u32,
        instruction_count: u32,
        instructions: u64,
        license: u64,
        log_level_and_size: [u32; 2],
        log: u64,
        version_and_flags: [u32; 2],
        name: [u8; 16],
        device: u32,
        attach_type: u32,
        btf: i32,
        function_size: u32,
        functions: u64,
        function_count: [u32; 2],
    }
    const { assert!(size_of::<Instruction>() == 8) };
    let attempt = |log: &mut [u8]| {
        let mut load = Load {
            kind: BPF_PROG_TYPE_KPROBE,
            instruction_count: program.instructions.len() as u32,
            instructions: program.instructions.as_ptr() as u64,
            license: program.license.as_ptr() as u64,
            btf: program.btf.as_raw_fd(),
            function_size: size_of::<Function>() as u32,
            functions: program.functions.as_ptr() as u64,
            function_count: [program.functions.len() as u32, 0],
            ..Load::default()
        };
        let name = &program.name.as_bytes()[..program.name.len().min(15)];
        load.name[..name.len()].copy_from_slice(name);
        if program.multi_links {
            load.attach_type = BPF_TRACE_UPROBE_MULTI;
        }
        if !log.is_empty() {
            load.log_level_and_size = [1, log.len() as u32];
            load.log = log.as_mut_ptr() as u64;
        }
        // SAFETY: it is laid out as the start of the command's attributes, each pointer has its
        // length beside it, and the call makes a descriptor for us.
        unsafe { call(BPF_PROG_LOAD, &mut load).map(|fd| OwnedFd::from_raw_fd(fd)) }
    };
    attempt(&mut []).map_err(|error| {
        // Before Linux 6.4, a log that is too short loses its end, which has the reason.
        let mut log = vec![0; 64 << 20];
        drop(attempt(&mut log));
        let whole = CStr::from_bytes_until_nul(&log).map_or(&log[..], CStr::to_bytes);
        let end = &whole[whole.len().saturating_sub(64 << 10)..];
        (error, String::from_utf8_lossy(end).into_owned())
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
    attributes[16] = BPF_F_TEST_RUN_ON_CPU;
    attributes[17] = cpu;
    // SAFETY: in `test`, these are the program, the flags and the CPU; all pointers are null.
    unsafe { call(BPF_PROG_TEST_RUN, &mut attributes).map(drop) }
}
