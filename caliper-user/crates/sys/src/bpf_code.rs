//! Where the machine code of the loaded BPF programs lies.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::bpf::call;

const PROG_GET_NEXT_ID: libc::c_int = 11;
const PROG_GET_FD_BY_ID: libc::c_int = 13;
const OBJ_GET_INFO_BY_FD: libc::c_int = 15;
/// The verifier's limit on the functions of one program.
const MOST_FUNCTIONS: usize = 256;

/// The start of `bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    unused: [u64; 13],
    start_count: u32,
    length_count: u32,
    starts: u64,
    lengths: u64,
}

#[repr(C)]
struct InfoRequest {
    fd: u32,
    length: u32,
    info: u64,
}

/// Each function of each program, with the program's ID. Empty without `CAP_SYS_ADMIN`.
pub fn functions() -> Vec<(u32, Range<u64>)> {
    let mut functions = Vec::new();
    let mut ids = [0u32; 3];
    // SAFETY: the command takes the last ID, the next one and flags.
    while unsafe { call(PROG_GET_NEXT_ID, &mut ids) }.is_ok() {
        let id = ids[1];
        // A program may be unloaded at any moment.
        let ranges = functions_of(id).unwrap_or_default();
        functions.extend(ranges.into_iter().map(|range| (id, range)));
        ids = [id, 0, 0];
    }
    functions
}

fn functions_of(id: u32) -> io::Result<Vec<Range<u64>>> {
    // SAFETY: the command takes an ID, an unused word and flags, and returns a new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(call(PROG_GET_FD_BY_ID, &mut [id, 0, 0])?) };
    let mut starts = [0u64; MOST_FUNCTIONS];
    let mut lengths = [0u32; MOST_FUNCTIONS];
    let mut info = ProgramInfo {
        start_count: MOST_FUNCTIONS as u32,
        length_count: MOST_FUNCTIONS as u32,
        starts: starts.as_mut_ptr() as u64,
        lengths: lengths.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let mut request = InfoRequest {
        fd: program.as_raw_fd() as u32,
        length: size_of::<ProgramInfo>() as u32,
        info: &raw mut info as u64,
    };
    // SAFETY: `info` and the two arrays outlive the call, and have the sizes that it is told.
    unsafe { call(OBJ_GET_INFO_BY_FD, &mut request) }?;
    let functions = starts
        .into_iter()
        .zip(lengths)
        .take_while(|(start, _)| *start != 0);
    Ok(functions
        .map(|(start, length)| start..start + u64::from(length))
        .collect())
}
