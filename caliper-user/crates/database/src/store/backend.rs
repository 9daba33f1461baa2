//! What a store needs of the place that holds its files.

use std::io;

use bytes::Bytes;

use crate::folder::Folder;

/// What is directly in a folder.
#[derive(Default)]
pub struct Listing {
    pub folders: Vec<String>,
    /// With their sizes.
    pub files: Vec<(String, u64)>,
}

pub(super) trait Backend: Send + Sync {
    /// Empty if there is no such folder.
    fn list(&self, folder: &str) -> io::Result<Listing>;

    fn read(&self, paths: &[&str]) -> Vec<io::Result<Bytes>>;

    /// Moves a local file in. It appears whole or not at all, and a second try does no harm.
    fn take(&self, from: &Folder, name: &str, path: &str) -> io::Result<()>;

    /// Puts a new file, if any, in the place of old ones. Whatever interrupts it, the old ones go
    /// only once the new one is there.
    fn replace(&self, folder: &str, new: Option<(&str, Bytes)>, old: &[String]) -> io::Result<()>;

    /// A file that is not there is no error.
    fn remove(&self, paths: &[String]) -> io::Result<()>;

    /// Clears away what an interrupted `replace` left outside the tables.
    fn tidy(&self) -> io::Result<()> {
        Ok(())
    }
}
