//! What the collector knows of a runtime.

use std::ops::Range;

use caliper_binary::Binary;
use caliper_common::arch::WALKS_EVERY_RUNTIME;
use caliper_common::runtime::{RuntimeFrame, Runtimes};
use caliper_model::Language;

use crate::function::Function;
use crate::memory::Memory;

/// A file that implements a runtime. Its addresses are the file's own.
pub struct Build {
    pub language: Language,
    /// With its version, as far as the file tells.
    pub name: String,
    /// Of an interpreter: the function that is called for each entry, with its parts.
    pub dispatch: Vec<Range<u64>>,
    /// What that calls to run the instructions, or all such code of a runtime that compiles.
    pub handlers: Vec<Range<u64>>,
    /// Or else why its frames cannot be read.
    pub runtime: Result<Box<dyn Runtime>, String>,
}

/// Where a process has a runtime's file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// What the process adds to the file's addresses.
    pub bias: u64,
    pub has_musl: bool,
    /// Each place at which it has the [`Build::handlers`]. V8 maps them a second time.
    pub handlers: Vec<Range<u64>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unready {
    Starting,
    /// The runtime's name with its version, and why its frames cannot be read.
    Unknown(String, String),
}

pub trait Runtime: Send + Sync {
    /// One for a process of its own, which has read nothing yet.
    fn duplicate(&self) -> Box<dyn Runtime>;

    /// Adds what the walk needs. It must succeed before any frame is named.
    fn describe(
        &mut self,
        place: &Place,
        memory: Memory,
        runtimes: &mut Runtimes,
    ) -> Result<(), Unready>;

    /// `None` unless the frame's objects are still those that the walk saw.
    fn function(&mut self, frame: &RuntimeFrame, memory: Memory) -> Option<Function>;

    /// Drops what it has kept from earlier frames, which may be out of date.
    fn forget(&mut self) {}
}

pub const UNKNOWN_VERSION: &str = "Caliper does not know this version";

/// An error if the file is for a processor on which the runtime's frames are not read.
pub fn check_processor(binary: &Binary, language: Language) -> Result<(), String> {
    if !binary.is_64() {
        Err("it is 32-bit code".into())
    } else if language != Language::Python && !WALKS_EVERY_RUNTIME {
        Err("Caliper reads this runtime only on x86-64".into())
    } else {
        Ok(())
    }
}
