//! Turns code addresses into functions, files and lines.

mod arch;
mod code;
mod debug_file;
mod debuginfod;
pub mod demangle;
mod dwarf;
pub mod exercise;
mod file;
mod frame;
mod functions;
pub mod inventory;
mod jit;
mod kallsyms;
mod kernel;
mod names;
pub mod perf_map;
mod plt;
mod symbolizer;
mod troubles;

use std::process::ExitCode;
use std::sync::Arc;

pub use jit::JitProcess;
pub use symbolizer::Symbolizer;

use crate::binary::{MappedFile, helper, remote};
use crate::sys::confine;

/// Where a frame's code lies. A caller's address is already inside its call instruction.
#[derive(Clone, Debug)]
pub enum Place {
    File {
        file: Arc<MappedFile>,
        /// Into the file.
        offset: u64,
    },
    Kernel {
        address: u64,
    },
    Jit {
        process: Arc<JitProcess>,
        address: u64,
    },
    Unknown {
        address: u64,
    },
}

/// If Caliper started this process as one of its helpers, serves it until it hangs up.
pub fn run_as_helper() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    if arguments.next()? != helper::NAME {
        return None;
    }
    let role = arguments.next()?;
    let serve = || {
        // Anyone can start a helper, so it must not lend out capabilities set on the executable.
        if confine::rights_come_from_file() {
            confine::drop_capabilities()?;
        }
        let _ = std::fs::write("/proc/self/comm", helper::NAME);
        let mut channel = helper::Channel::from_stdin()?;
        match role.to_str() {
            Some(remote::ROLE) => remote::serve(&mut channel),
            Some(dwarf::ROLE) => dwarf::serve(&mut channel),
            _ => Err(std::io::ErrorKind::InvalidInput.into()),
        }
    };
    Some(match serve() {
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
