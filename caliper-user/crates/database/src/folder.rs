//! An open database folder.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use caliper_base::text;
use nix::dir::Dir;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Files are reached through the folder's descriptor and never through a link, so neither renaming
/// the folder nor anything planted in it leads outside.
#[derive(Debug)]
pub struct Folder {
    handle: File,
    path: PathBuf,
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_with(path, 0)
    }

    /// Fails if `path` itself is a link.
    pub fn open_exactly(path: &Path) -> io::Result<Self> {
        Self::open_with(path, libc::O_NOFOLLOW)
    }

    fn open_with(path: &Path, flags: i32) -> io::Result<Self> {
        let handle = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_DIRECTORY | flags)
            .open(path)?;
        Ok(Self {
            handle,
            path: path.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn move_to(&mut self, path: &Path) -> io::Result<()> {
        std::fs::rename(&self.path, path)?;
        self.path = path.to_owned();
        Ok(())
    }

    /// A folder in this one.
    pub fn child(&self, name: &str) -> io::Result<Self> {
        Ok(Self {
            handle: self.open_file(name, OFlag::O_DIRECTORY)?,
            path: self.path.join(name),
        })
    }

    /// False if another process holds the lock, which lasts until this is dropped.
    pub fn try_lock(&self) -> bool {
        // Any other error means a file system without locks, where runs must take turns.
        !matches!(self.handle.try_lock(), Err(TryLockError::WouldBlock))
    }

    pub fn metadata(&self) -> io::Result<std::fs::Metadata> {
        self.handle.metadata()
    }

    pub fn set_permissions(&self, permissions: std::fs::Permissions) -> io::Result<()> {
        self.handle.set_permissions(permissions)
    }

    pub fn is_still_at_its_path(&self) -> bool {
        matches!((self.metadata(), self.path.symlink_metadata()), (Ok(held), Ok(there))
            if (held.dev(), held.ino()) == (there.dev(), there.ino()))
    }

    pub fn names(&self) -> io::Result<Vec<String>> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let mut names = Vec::new();
        for entry in Dir::openat(&self.handle, ".", flags, Mode::empty())? {
            names.push(text::from_bytes(entry?.file_name().to_bytes()));
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    /// Reads rather than maps, so a file that shrinks meanwhile is an error and not a signal.
    pub fn read(&self, name: &str, max_bytes: u64) -> io::Result<Vec<u8>> {
        let file = match self.open_file(name, OFlag::O_RDONLY | OFlag::O_NONBLOCK) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                return Err(io::Error::other("it is a symbolic link"));
            }
            other => other?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > max_bytes {
            return Err(io::Error::other(format!(
                "it is over {max_bytes} bytes long"
            )));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes a new file through to the disk, or leaves nothing.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.open_file(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        file.write_all(bytes)
            .and_then(|()| file.sync_data())
            .inspect_err(|_| drop(self.remove(name)))
    }

    /// Renames a file. Once this returns, the change outlasts a power cut.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        renameat(&self.handle, from, &self.handle, to)?;
        // Some file systems cannot sync a folder; the rename itself has happened.
        let _ = self.handle.sync_all();
        Ok(())
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unlinkat(&self.handle, name, UnlinkatFlags::NoRemoveDir)?)
    }

    fn open_file(&self, name: &str, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mode = Mode::from_bits_truncate(0o666);
        Ok(openat(&self.handle, name, flags, mode)?.into())
    }
}
