//! One version of a file, with what the collector has worked out about it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use caliper_binary::{Binary, MappedFile, Unreadable, unless_stalled};
use caliper_runtime::{Build, SMALLEST_FILE};

use super::variables::Variables;

pub struct CodeFile {
    pub mapped: Arc<MappedFile>,
    variables: OnceLock<Variables>,
    runtime: OnceLock<Option<Arc<Build>>>,
}

impl CodeFile {
    pub fn new(mapped: Arc<MappedFile>) -> Arc<Self> {
        Arc::new(Self {
            mapped,
            variables: OnceLock::new(),
            runtime: OnceLock::new(),
        })
    }

    pub fn missing(path: &Path, reason: &str) -> Arc<Self> {
        Self::new(MappedFile::missing(path.to_owned(), reason.to_owned()))
    }

    /// `None` unless stacks can be walked through it. Reads the file the first time.
    pub fn walkable(&self) -> Option<&Binary> {
        self.mapped.binary().ok().filter(|binary| binary.is_64())
    }

    /// Reads the file the first time.
    pub fn variables(&self) -> Option<(&Binary, &Variables)> {
        let binary = self.mapped.binary().ok()?;
        if self.variables.get().is_none() {
            let _ = (self.variables).set(unless_stalled(|| Variables::read(binary))?);
        }
        Some((binary, self.variables.get()?))
    }

    /// The language runtime that it is. Reads the file unless it [`Self::is_examined`].
    pub fn runtime(&self) -> Option<&Arc<Build>> {
        if !self.is_examined() {
            let recognize = || caliper_runtime::recognize(self.mapped.binary().ok()?);
            let _ = self.runtime.set(unless_stalled(recognize)?.map(Arc::new));
        }
        self.known_runtime()
    }

    /// The same, but it never reads the file.
    pub fn known_runtime(&self) -> Option<&Arc<Build>> {
        self.runtime.get()?.as_ref()
    }

    pub fn is_examined(&self) -> bool {
        self.mapped.stamp().size() < SMALLEST_FILE || self.runtime.get().is_some()
    }

    /// Some runtimes write their generated code to a memfd, and map it a second time to run it.
    pub fn holds_generated_code(&self) -> bool {
        is_memfd(self.mapped.path()) && matches!(self.mapped.binary(), Err(Unreadable::NotElf))
    }
}

/// Its frames may wait a long time for their names, behind those of thousands of other files.
impl Drop for CodeFile {
    fn drop(&mut self) {
        self.mapped.release_handle();
    }
}

pub fn is_memfd(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"/memfd:")
}
