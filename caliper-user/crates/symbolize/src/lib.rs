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

pub use address::FrameAddress;
pub use jit::JitProcess;
pub use roles::run_as_helper;
pub use symbolizer::Symbolizer;
