//! A store in a folder. No link inside it is followed.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use bytes::Bytes;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, fsync, linkat, unlinkat};

use super::backend::{Backend, Listing};
use super::layout::StoreTable;
use crate::folder::Folder;
use crate::manifest::MAX_PART_BYTES;

/// Where a partition's next state is put together, and its last is taken apart.
const STAGING: &str = ".staging";
const DRAFT: &str = ".draft";

pub struct Local(Folder);

/// Makes a folder that only its owner may enter, since a profile shows other users' programs.
pub fn make_private(path: &Path) -> io::Result<Folder> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    (DirBuilder::new().recursive(true).mode(0o700)).create(path)?;
    Folder::open(path)
}

/// The folder at `path` below `top`, which is made if need be.
pub fn make_below(top: &Folder, path: &str) -> io::Result<Folder> {
    path.split('/').try_fold(top.child(".")?, |above, name| {
        if let Some(found) = unless_missing(above.child(name))? {
            return Ok(found);
        }
        match mkdirat(&above, name, Mode::from_bits_truncate(0o777)) {
            Ok(()) | Err(nix::errno::Errno::EEXIST) => sync(&above),
            Err(error) => return Err(error.into()),
        }
        above.child(name)
    })
}

pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn size_of(folder: &Folder, name: &str) -> io::Result<u64> {
    Ok(fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_size as u64)
}

/// Some file systems cannot sync a folder.
fn sync(folder: &Folder) {
    let _ = fsync(folder);
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or((".", path))
}

impl Local {
    pub fn open(path: &Path) -> io::Result<Self> {
        Folder::open(path).map(Self)
    }

    pub fn create(path: &Path) -> io::Result<()> {
        let root = make_private(path)?;
        let mut tables = StoreTable::ALL.iter();
        tables.try_for_each(|table| make_below(&root, table.name()).map(drop))
    }

    fn folder(&self, path: &str) -> io::Result<Folder> {
        (path.split('/')).try_fold(self.0.child(".")?, |above, name| above.child(name))
    }

    /// Writers take turns, for as long as they hold this. Readers need not.
    fn lock(&self) -> io::Result<File> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let lock = File::from(openat(&self.0, ".", flags, Mode::empty())?);
        // A file system without locks must have one writer.
        let _ = lock.lock();
        Ok(lock)
    }

    fn clear_staging(&self) -> io::Result<()> {
        let Some(staging) = unless_missing(self.0.child(STAGING))? else {
            return Ok(());
        };
        (staging.names()?.iter()).try_for_each(|name| staging.remove(name))?;
        Ok(unlinkat(&self.0, STAGING, UnlinkatFlags::RemoveDir)?)
    }

    /// Swaps a folder for one that has the staged files, and its own but for the `old` ones.
    fn exchange(&self, path: &str, staging: &Folder, old: &[String]) -> io::Result<()> {
        let current = self.folder(path)?;
        let (above, name) = split(path);
        for kept in current.names()?.iter().filter(|name| !old.contains(name)) {
            linkat(&current, &**kept, staging, &**kept, AtFlags::empty())?;
        }
        let metadata = current.metadata()?;
        staging.set_permissions(metadata.permissions())?;
        fchown(staging.as_fd(), Some(metadata.uid()), Some(metadata.gid()))?;
        sync(staging);
        let above = self.folder(above)?;
        caliper_sys::files::exchange((self.0.as_fd(), STAGING), (above.as_fd(), name))?;
        sync(&above);
        Ok(())
    }
}

impl Backend for Local {
    fn list(&self, path: &str) -> io::Result<Listing> {
        let identity = |folder: &Folder| folder.metadata().map(|status| status.ino());
        loop {
            let mut listing = Listing::default();
            let Some(folder) = unless_missing(self.folder(path))? else {
                return Ok(listing);
            };
            for name in unless_missing(folder.names())?.unwrap_or_default() {
                let status = fstatat(&folder, &*name, AtFlags::AT_SYMLINK_NOFOLLOW);
                match unless_missing(status.map_err(Into::into))? {
                    // What has the name of a partition is taken for one, so that a link is refused.
                    Some(status)
                        if status.st_mode & libc::S_IFMT == libc::S_IFDIR || name.contains('=') =>
                    {
                        listing.folders.push(name);
                    }
                    Some(status) => listing.files.push((name, status.st_size as u64)),
                    None => {}
                }
            }
            // A folder that has been swapped out is being emptied.
            let there = unless_missing(self.folder(path))?;
            if there.as_ref().map(identity).transpose()? == Some(identity(&folder)?) {
                return Ok(listing);
            }
        }
    }

    fn read(&self, paths: &[&str]) -> Vec<io::Result<Bytes>> {
        let read = |(folder, name)| Ok(self.folder(folder)?.read(name, MAX_PART_BYTES)?.into());
        paths.iter().map(|path| read(split(path))).collect()
    }

    fn take(&self, from: &Folder, name: &str, path: &str) -> io::Result<()> {
        let _lock = self.lock()?;
        let (folder, new_name) = split(path);
        let folder = make_below(&self.0, folder)?;
        renameat(from, name, &folder, new_name)?;
        sync(&folder);
        Ok(())
    }

    /// Other engines would count a rollup and its sources twice, so all changes at one stroke.
    fn replace(&self, path: &str, new: Option<(&str, Bytes)>, old: &[String]) -> io::Result<()> {
        let _lock = self.lock()?;
        let folder = self.folder(path)?;
        if let Some((name, bytes)) = new {
            // If one is gone, another writer has been here since the new file was made.
            (old.iter()).try_for_each(|name| size_of(&folder, name).map(drop))?;
            self.clear_staging()?;
            let staging = make_below(&self.0, STAGING)?;
            staging.write(DRAFT, &bytes)?;
            staging.rename(DRAFT, name)?;
            if self.exchange(path, &staging, old).is_ok() {
                return self.clear_staging();
            }
            // Not every file system can link files and swap folders.
            renameat(&staging, name, &folder, name)?;
            sync(&folder);
            self.clear_staging()?;
        }
        (old.iter()).try_for_each(|name| unless_missing(folder.remove(name)).map(drop))
    }

    fn remove(&self, paths: &[String]) -> io::Result<()> {
        let _lock = self.lock()?;
        for path in paths {
            let (host, name) = split(path);
            unless_missing(self.folder(host).and_then(|folder| folder.remove(name)))?;
            for (above, name) in [split(host), split(split(host).0)] {
                // It fails unless the partition is now empty.
                let remove = |above| Ok(unlinkat(&above, name, UnlinkatFlags::RemoveDir)?);
                let _ = self.folder(above).and_then(remove);
            }
        }
        Ok(())
    }

    fn tidy(&self) -> io::Result<()> {
        let _lock = self.lock()?;
        self.clear_staging()
    }
}
