//! Where code lies.

use std::sync::Arc;

use caliper_binary::MappedFile;
use caliper_model::{Language, Symbol};

use super::jit::JitProcess;

/// Where a frame's code lies. A caller's address is already inside its call instruction.
#[derive(Clone, Debug)]
pub enum FrameAddress {
    File {
        file: Arc<MappedFile>,
        /// Into the file.
        offset: u64,
        /// The language whose runtime the file is.
        runtime: Option<Language>,
    },
    Kernel {
        address: u64,
    },
    Jit {
        process: Arc<JitProcess>,
        address: u64,
        /// Of a sample, on the monotonic clock. Other code may be at the address at other times.
        time_ns: u64,
    },
    /// A runtime's frame has no address, and its names are read as soon as it is seen.
    Runtime {
        language: Language,
        /// None if that failed.
        symbols: Vec<Symbol>,
    },
    SystemCall {
        number: usize,
    },
    Unknown {
        address: u64,
    },
}
