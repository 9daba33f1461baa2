//! Just enough of `bpf` and `perf_event_open` to time programs and to run a few tiny ones.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};

pub const SOCKET_FILTER: u32 = 1;
pub const PERF_EVENT: u32 = 7;

/// Each helper's number.
pub mod helper {
    pub const MAP_LOOKUP: i32 = 1;
    pub const KTIME: i32 = 5;
    pub const RANDOM: i32 = 7;
    pub const GET_STACK: i32 = 67;
    pub const RING_OUTPUT: i32 = 130;
    pub const RING_QUERY: i32 = 134;
}

/// Opcodes, of operations on 64 bits unless they say otherwise.
pub mod op {
    pub const SET: u8 = 0xb7;
    pub const COPY: u8 = 0xbf;
    pub const ADD: u8 = 0x07;
    pub const MODULO: u8 = 0x97;
    pub const LOAD: u8 = 0x79;
    pub const STORE: u8 = 0x7b;
    pub const STORE_32: u8 = 0x63;
    pub const SKIP_IF_EQUAL: u8 = 0x15;
    pub const SKIP_IF_ABOVE: u8 = 0x25;
    pub const CALL: u8 = 0x85;
    pub const EXIT: u8 = 0x95;
}

pub const fn instruction(code: u8, to: u8, from: u8, offset: i16, value: i32) -> u64 {
    code as u64
        | ((from << 4 | to) as u64) << 8
        | (offset as u16 as u64) << 16
        | (value as u32 as u64) << 32
}

pub const fn call(helper: i32) -> u64 {
    instruction(op::CALL, 0, 0, 0, helper)
}

pub fn set_to_map(register: u8, map: &OwnedFd) -> [u64; 2] {
    [instruction(0x18, register, 1, 0, map.as_raw_fd()), 0]
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// # Safety
/// `words` must begin the command's member of `bpf_attr`, with valid pointers.
unsafe fn bpf(command: u32, words: &[u64]) -> io::Result<i32> {
    let mut attributes = [0; 16];
    attributes[..words.len()].copy_from_slice(words);
    // SAFETY: left to the caller.
    check(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            &raw mut attributes,
            size_of_val(&attributes),
        )
    })
}

/// # Safety
/// As for [`bpf`], and the command must make a descriptor.
unsafe fn make(command: u32, words: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: left to the caller.
    unsafe { bpf(command, words).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

fn check(result: libc::c_long) -> io::Result<i32> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result as i32)
    }
}

/// The kernel times all programs for as long as this is open.
pub fn enable_timing() -> Result<OwnedFd> {
    // SAFETY: `BPF_ENABLE_STATS` takes no pointer.
    unsafe { make(32, &[]) }.context("cannot have the kernel time eBPF programs")
}

pub fn program_by_id(id: u64) -> io::Result<OwnedFd> {
    // SAFETY: `BPF_PROG_GET_FD_BY_ID` takes no pointer.
    unsafe { make(13, &[id]) }
}

pub fn map_by_id(id: u64) -> io::Result<OwnedFd> {
    // SAFETY: `BPF_MAP_GET_FD_BY_ID` takes no pointer.
    unsafe { make(14, &[id]) }
}

/// An array with these values, which are all of one size.
pub fn array(values: &[Vec<u8>]) -> io::Result<OwnedFd> {
    let size = values.iter().map(Vec::len).min().unwrap_or(0);
    // SAFETY: `BPF_MAP_CREATE` takes the type, the key's size, the value's size and the length.
    let map = unsafe { make(0, &[pair(2, 4), pair(size as u32, values.len() as u32)]) }?;
    for (index, value) in (0u32..).zip(values) {
        // SAFETY: `BPF_MAP_UPDATE_ELEM` reads a key and a value of those sizes.
        unsafe {
            bpf(
                2,
                &[
                    map.as_raw_fd() as u64,
                    &raw const index as u64,
                    value.as_ptr() as u64,
                ],
            )
        }?;
    }
    Ok(map)
}

/// It adds the return of 0.
pub fn load(kind: u32, body: &[u64]) -> Result<OwnedFd> {
    let code = [
        body,
        &[
            instruction(op::SET, 0, 0, 0, 0),
            instruction(op::EXIT, 0, 0, 0, 0),
        ],
    ]
    .concat();
    let words = [
        pair(kind, code.len() as u32),
        code.as_ptr() as u64,
        c"Dual MIT/GPL".as_ptr() as u64,
    ];
    // SAFETY: `BPF_PROG_LOAD` reads that many instructions, and the licence.
    unsafe { make(5, &words) }.context("the kernel refused a program")
}

/// Runs a socket filter a number of times.
pub fn run(program: &OwnedFd, times: u32) -> io::Result<()> {
    let packet = [0u8; 64];
    let words = [
        program.as_raw_fd() as u64,
        packet.len() as u64,
        packet.as_ptr() as u64,
        0,
        times.into(),
    ];
    // SAFETY: `BPF_PROG_TEST_RUN` reads the packet, and has no place to write another.
    unsafe { bpf(10, &words).map(drop) }
}

/// Runs a program on the CPU clock of one process, until the result is closed.
pub fn on_timer(program: &OwnedFd, pid: u32, period_ns: u64) -> io::Result<OwnedFd> {
    const SET_BPF: libc::Ioctl = 0x4004_2408;
    // The software type, this size, the CPU clock and the period.
    let attributes = [pair(1, 64), 0, period_ns, 0, 0, 0, 0, 0];
    // SAFETY: the attributes state their own size, and the call makes a descriptor.
    let event = unsafe {
        OwnedFd::from_raw_fd(check(libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            pid,
            -1,
            -1,
            8,
        ))?)
    };
    // SAFETY: the argument is no pointer.
    check(unsafe { libc::ioctl(event.as_raw_fd(), SET_BPF, program.as_raw_fd()) }.into())?;
    Ok(event)
}

/// The number that follows `key` at the start of a line of a file in `/proc`.
pub fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// What the kernel says of each descriptor of a process.
pub fn descriptors(pid: u32) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fdinfo"))
        .into_iter()
        .flatten()
        .flatten();
    entries.flat_map(|entry| fs::read_to_string(entry.path()))
}

/// The nanoseconds that a program has run, and how many times.
pub fn timing(program: &OwnedFd) -> [f64; 2] {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd()))
        .unwrap_or_default();
    ["run_time_ns:", "run_cnt:"].map(|key| field(&info, key).unwrap_or(0) as f64)
}

/// A process's sampling program, if it has loaded one.
pub fn sampler_of(pid: u32) -> Option<OwnedFd> {
    let info =
        descriptors(pid).find(|info| field(info, "prog_type:") == Some(PERF_EVENT.into()))?;
    program_by_id(field(&info, "prog_id:")?).ok()
}
