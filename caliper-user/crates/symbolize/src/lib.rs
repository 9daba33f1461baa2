//! Turns code addresses into functions, files and lines.

mod address;
mod arch;
mod code;
mod debug_file;
mod debuginfod;
pub mod demangle;
mod dwarf;
pub mod exercise;
mod file;
mod folded;
mod frame;
mod functions;
pub mod inventory;
mod itanium;
mod jit;
mod kallsyms;
mod kernel;
mod named;
mod names;
mod plt;
mod recorded_kernel;
mod roles;
mod symbolizer;
mod vmlinux;
mod warnings;

pub use address::FrameAddress;
pub use debuginfod::Downloader;
pub use jit::{JitProcess, PerfMap, Room, is_jitdump};
pub use recorded_kernel::RecordedKernel;
pub use roles::run_as_helper;
pub use symbolizer::Symbolizer;
