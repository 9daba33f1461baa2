//! Asks the kernel what its eBPF can do, by loading tiny programs. A vendor's kernel may have
//! features that its version would not.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::bpf::call;

/// The newest helpers that Caliper's programs call, by their numbers in `linux/bpf.h`.
const HELPERS: [(u32, &str); 4] = [
    (181, "bpf_loop"),
    (180, "bpf_find_vma"),
    (175, "bpf_task_pt_regs"),
    (174, "bpf_get_attach_cookie"),
];

const BPF_MAP_CREATE: libc::c_int = 0;
const BPF_PROG_LOAD: libc::c_int = 5;
const BPF_MAP_TYPE_HASH: u32 = 1;
const BPF_PROG_TYPE_PERF_EVENT: u32 = 7;
pub const BPF_F_NO_PREALLOC: u32 = 1;

/// An instruction is its opcode and registers, and then its operand.
type Instruction = [u32; 2];
const CALL: u32 = 0x85;
/// `r1 = MAP`, which takes a second instruction of zeros.
const LOAD_MAP: u32 = 0x1118;
const RETURN_ZERO: [Instruction; 2] = [[0xb7, 0], [0x95, 0]];

/// The first helper that the kernel lacks. It fails if no program can be loaded at all.
pub fn missing_helper() -> io::Result<Option<&'static str>> {
    load(&[], &mut [])?;
    let is_missing = |&(number, _): &(u32, &str)| {
        let mut log = [0; 4096];
        // A call of a helper that exists is refused too, but for its arguments.
        let is_refused = load(&[[CALL, number]], &mut log).is_err();
        let reasons = String::from_utf8_lossy(&log);
        let phrases = ["invalid func", "unknown func", "cannot use helper"];
        is_refused && phrases.iter().any(|phrase| reasons.contains(phrase))
    };
    Ok(HELPERS.into_iter().find(is_missing).map(|(_, name)| name))
}

/// Whether a sampling program may use only hash maps whose memory is allocated in advance, as
/// before Linux 6.1.
pub fn needs_preallocation() -> bool {
    let mut attributes = [BPF_MAP_TYPE_HASH, 4, 4, 1, BPF_F_NO_PREALLOC];
    // SAFETY: these are the type, the sizes of a key and a value, the most entries and the flags. The
    // call makes a descriptor for us.
    let map = unsafe { call(BPF_MAP_CREATE, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) };
    map.is_ok_and(|map| {
        let loaded = load(&[[LOAD_MAP, map.as_raw_fd() as u32], [0, 0]], &mut []);
        loaded.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    })
}

/// Loads a sampling program that has these instructions and then returns.
fn load(start: &[Instruction], log: &mut [u8]) -> io::Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        kind: u32,
        instruction_count: u32,
        instructions: *const Instruction,
        license: *const libc::c_char,
        log_level_and_size: [u32; 2],
        log: *mut u8,
    }
    let (instructions, has_log) = ([start, &RETURN_ZERO].concat(), !log.is_empty());
    let mut attributes = Load {
        kind: BPF_PROG_TYPE_PERF_EVENT,
        instruction_count: instructions.len() as u32,
        instructions: instructions.as_ptr(),
        license: c"Dual MIT/GPL".as_ptr(),
        log_level_and_size: [has_log.into(), log.len() as u32],
        log: if has_log {
            log.as_mut_ptr()
        } else {
            std::ptr::null_mut()
        },
    };
    // SAFETY: it is laid out as the start of the command's attributes, each pointer has its length
    // beside it, and the call makes a descriptor for us.
    unsafe { call(BPF_PROG_LOAD, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}
