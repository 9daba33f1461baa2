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
mod roles;
mod symbolizer;
mod warnings;

use std::sync::Arc;

use caliper_binary::MappedFile;
pub use jit::JitProcess;
pub use roles::run_as_helper;
pub use symbolizer::Symbolizer;

/// Where a frame's code lies. A caller's address is already inside its call instruction.
#[derive(Clone, Debug)]
pub enum FrameAddress {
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

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
