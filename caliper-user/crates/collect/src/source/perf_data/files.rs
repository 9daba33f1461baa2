//! Finds the files that a recording's processes had mapped: on this host, in perf's cache, or on a
//! debuginfod server. A file of another build would give wrong names, so it gives none.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use caliper_base::text::hex;
use caliper_binary::{MappedFile, Root, Stamp};
use caliper_model::{Micros, Note};
use caliper_symbolize::{Downloader, RecordedKernel, is_jitdump};
use caliper_sys::{host, user};
use rustc_hash::FxHashMap;

use super::features::Features;
use super::ordering::Entry;
use crate::files::{CodeFile, Mapping, is_memory, without_deleted};
use crate::source::perf_records::{Mmap, Mode, Record};

const KERNEL: &str = "[kernel.kallsyms]";
const VDSO: &str = "[vdso]";
/// Each takes a descriptor, and any more are left unnamed.
const MOST_FILES: usize = 1 << 16;

/// A path, an inode and a build ID.
type FileKey = (PathBuf, u64, Option<Vec<u8>>);

pub struct RecordedFiles {
    root: Arc<Root>,
    downloader: Downloader,
    /// When the recording was last written.
    written: Micros,
    known: FxHashMap<FileKey, Arc<CodeFile>>,
    /// Those that were taken on trust.
    unproven: Vec<Weak<MappedFile>>,
}

/// The folder in which perf's cache has all that belongs to a build.
fn cache_folder(id: &[u8]) -> Option<PathBuf> {
    let home = user::sudo_invoker().map_or_else(std::env::home_dir, |invoker| invoker.home.clone());
    let caches = [home, std::env::home_dir()]
        .into_iter()
        .flatten()
        .map(|home| home.join(".debug"));
    let named = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let (first, rest) = id
        .split_at_checked(1)
        .filter(|(_, rest)| !rest.is_empty())?;
    let place = |cache: PathBuf| cache.join(".build-id").join(hex(first)).join(hex(rest));
    (named.into_iter().chain(caches)).find_map(|cache| place(cache).canonicalize().ok())
}

/// An older perf fills a short ID up with zeros.
fn is_build(file: &MappedFile, id: &[u8]) -> bool {
    let own = file.binary().ok().and_then(|binary| binary.build_id());
    let padding = own.and_then(|own| id.strip_prefix(&own[..own.len().min(20)]));
    padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}

/// `ahead` has the records before the first sample, among which perf says where the kernel was.
pub fn kernel<'a>(
    features: &Features,
    mut ahead: impl Iterator<Item = &'a Entry>,
) -> RecordedKernel {
    let mapping = ahead.find_map(|entry| match &entry.record {
        Record::Mmap(mmap) if mmap.mode == Mode::Kernel => {
            Some((mmap.region.path.to_str()?.strip_prefix(KERNEL)?, mmap))
        }
        _ => None,
    });
    let listed = features.build_ids.get(Path::new(KERNEL)).cloned();
    let build_id = listed.or_else(|| mapping?.1.build_id.clone());
    RecordedKernel {
        saved_symbols: (build_id.as_deref().and_then(cache_folder))
            .map(|folder| folder.join("kallsyms")),
        build_id,
        release: features.release.clone(),
        landmark: mapping.map(|(symbol, mmap)| (symbol.to_owned(), mmap.region.offset)),
    }
}

impl RecordedFiles {
    pub fn new(root: Arc<Root>, written: Micros) -> Self {
        Self {
            root,
            downloader: Downloader::from_environment(),
            written,
            known: FxHashMap::default(),
            unproven: Vec::new(),
        }
    }

    pub fn root(&self) -> &Arc<Root> {
        &self.root
    }

    pub fn mapping(&mut self, mmap: &Mmap, features: &Features) -> Mapping {
        let region = &mmap.region;
        let (path, is_vdso) = (without_deleted(&region.path), region.path == *VDSO);
        if !is_vdso && (is_memory(&path) || !path.as_os_str().as_bytes().starts_with(b"/")) {
            return Mapping::new(region.range.clone(), 0, None);
        }
        let id = mmap
            .build_id
            .as_ref()
            .or(features.build_ids.get(&region.path));
        let key = (path, region.inode, id.cloned());
        let file = self.known.get(&key).cloned().unwrap_or_else(|| {
            let found = match id {
                _ if self.known.len() >= MOST_FILES => {
                    Err("the recording names too many files".to_owned())
                }
                Some(id) => self.find_build(&key.0, id),
                None if is_vdso && features.release == host::uname().release => {
                    Ok(MappedFile::vdso())
                }
                None => self.find_unidentified(&key.0, region.inode),
            };
            let file = found.map_or_else(|why| CodeFile::missing(&key.0, &why), CodeFile::new);
            self.known.entry(key).or_insert(file).clone()
        });
        Mapping::new(
            region.range.clone(),
            if is_vdso { 0 } else { region.offset },
            Some(file),
        )
    }

    /// The file at `place`, under the path that the process saw.
    fn open(&self, path: &Path, place: &Path) -> std::io::Result<Arc<MappedFile>> {
        let handle = self.root.find(place)?;
        let stamp = Stamp::of(handle.as_fd())?;
        Ok(MappedFile::new(
            path.to_owned(),
            handle,
            stamp,
            Some(self.root.clone()),
        ))
    }

    fn find_build(&mut self, path: &Path, id: &[u8]) -> Result<Arc<MappedFile>, String> {
        let is_vdso = path == Path::new(VDSO);
        let on_host = if is_vdso {
            Some(MappedFile::vdso())
        } else {
            self.open(path, path).ok()
        };
        let cached = || {
            let folder = cache_folder(id)?;
            let place = folder.join(if is_vdso { "vdso" } else { "elf" });
            // An older cache has the file in the folder's place.
            self.open(path, &place)
                .or_else(|_| self.open(path, &folder))
                .ok()
        };
        let is_it = |file: &Arc<MappedFile>| is_build(file, id);
        if let Some(file) = on_host
            .clone()
            .filter(is_it)
            .or_else(|| cached().filter(is_it))
        {
            return Ok(file);
        }
        let downloaded = self
            .downloader
            .program(id)
            .map_err(|error| format!("debuginfod failed: {error:#}"))?;
        downloaded
            .and_then(|place| self.open(path, &place).ok())
            .ok_or_else(|| {
                let here = if on_host.is_some() {
                    "has another build"
                } else {
                    "lacks it"
                };
                format!(
                    "this host {here}; bring build {} with `perf archive`, or set DEBUGINFOD_URLS",
                    hex(id)
                )
            })
    }

    fn find_unidentified(&mut self, path: &Path, inode: u64) -> Result<Arc<MappedFile>, String> {
        let file = self
            .open(path, path)
            .map_err(|error| format!("cannot open it: {error}"))?;
        if is_jitdump(path) {
            return Ok(file);
        } else if file.stamp().times().0 > self.written {
            return Err(
                "it has changed since the recording, which has no build ID for it".to_owned(),
            );
        } else if file.stamp().inode() != inode {
            self.unproven.push(Arc::downgrade(&file));
        }
        Ok(file)
    }

    pub fn note(&self) -> Option<Note> {
        // Besides its entry here, only the frames that are in a file hold on to it.
        let mut used = self.unproven.iter().filter(|file| file.strong_count() > 1);
        let message = format!(
            "this host's files may be other builds, with wrong names, where the recording has no build ID \
             (files: {}), as for {}; `perf record --buildid-mmap` records the IDs",
            used.clone().count(),
            used.next()?.upgrade()?.path().display(),
        );
        Some(Note::warning("builds_unproven", message))
    }
}
