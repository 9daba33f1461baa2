//! One version of a file, with what the collector has worked out about it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use caliper_binary::{Binary, MappedFile, Unreadable};
use caliper_unwind::UnwindInfo;

use super::variables::Variables;

pub struct CodeFile {
    pub mapped: Arc<MappedFile>,
    unwind: OnceLock<UnwindInfo>,
    variables: OnceLock<Variables>,
}

impl CodeFile {
    pub fn new(mapped: Arc<MappedFile>) -> Arc<Self> {
        Arc::new(Self {
            mapped,
            unwind: OnceLock::new(),
            variables: OnceLock::new(),
        })
    }

    pub fn missing(path: &Path, reason: &str) -> Arc<Self> {
        Self::new(MappedFile::missing(path.to_owned(), reason.to_owned()))
    }

    /// Reads the file the first time.
    pub fn unwind(&self) -> Option<(&Binary, &UnwindInfo)> {
        let binary = self.mapped.binary().ok().filter(|binary| binary.is_64())?;
        Some((binary, self.unwind.get_or_init(|| UnwindInfo::read(binary))))
    }

    /// Reads the file the first time.
    pub fn variables(&self) -> Option<(&Binary, &Variables)> {
        let binary = self.mapped.binary().ok()?;
        Some((
            binary,
            self.variables.get_or_init(|| Variables::read(binary)),
        ))
    }

    /// Some runtimes write their generated code to a memfd, and map it a second time to run it.
    pub fn holds_generated_code(&self) -> bool {
        is_memfd(self.mapped.path()) && matches!(self.mapped.binary(), Err(Unreadable::NotElf))
    }
}

pub fn is_memfd(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"/memfd:")
}
