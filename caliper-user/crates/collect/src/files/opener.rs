//! Turns a region of a followed process into a mapping of an open file.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

use caliper_base::threads::lock;
use caliper_binary::deadline::{self, Awaited};
use caliper_binary::{MappedFile, Root, Stamp};
use caliper_plan::Plan;
use caliper_symbolize::is_jitdump;
use caliper_sys::clock::{self, Epoch};
use caliper_sys::files::{has_cached_lookups, path_of};
use caliper_sys::procfs::Region;

use super::cache::FileCache;
use super::code_file::{CodeFile, is_memfd};
use super::identity::Identity;
use super::mapping::Mapping;

const DELETED: &[u8] = b" (deleted)";
/// How long a process that holds the lock on its mappings can hold the reader up.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

/// A process, and one of its threads.
pub type Thread = (u32, u32);

pub struct Opener(Mutex<FileCache>);

impl Opener {
    pub fn new(plan: &Plan) -> Self {
        Self(Mutex::new(FileCache::new(plan)))
    }

    pub fn cache(&self) -> MutexGuard<'_, FileCache> {
        lock(&self.0)
    }

    /// Also gives the process's identity, if the memory may hold generated code.
    pub fn just_mapped(
        &self,
        thread: Thread,
        region: &Region,
        time_ns: u64,
    ) -> (Mapping, Option<Arc<Identity>>) {
        let mapping = self.mapping(thread, region, Some(time_ns));
        let may_be_generated = mapping.file.is_none() || is_memfd(&region.path);
        (
            mapping,
            may_be_generated
                .then(|| Identity::recent(thread.1))
                .flatten(),
        )
    }

    /// For a line of `/proc/PID/maps`.
    pub fn found(&self, thread: Thread, region: &Region) -> Mapping {
        self.mapping(thread, region, None)
    }

    fn mapping(&self, thread: Thread, region: &Region, mapped_ns: Option<u64>) -> Mapping {
        static VDSO: LazyLock<Arc<CodeFile>> = LazyLock::new(|| CodeFile::new(MappedFile::vdso()));
        let (file, offset) = match region.path.as_os_str().as_bytes() {
            // A 32-bit process has another vDSO than ours, and has it below 4 GiB.
            b"[vdso]" if region.range.start >> 32 != 0 => (Some(VDSO.clone()), 0),
            b"[vdso]" | b"[vsyscall]" => (Some(CodeFile::missing(&region.path, "no file")), 0),
            _ if region.inode == 0 || is_memory(&region.path) => (None, 0),
            _ => (Some(self.file(thread, region, mapped_ns)), region.offset),
        };
        Mapping::new(region.range.clone(), offset, file)
    }

    fn file(&self, (pid, tid): Thread, region: &Region, mapped_ns: Option<u64>) -> Arc<CodeFile> {
        let path = without_deleted(&region.path);
        let key = (region.device, region.inode, path.clone());
        let mut files = self.cache();
        if let Some(known) = files.current(&key) {
            return known;
        }
        if !files.make_room() {
            return CodeFile::missing(
                &path,
                "Caliper holds as many files as it may; raise `ulimit -n`, or an agent's --max-memory",
            );
        }
        let roots = files.roots();
        drop(files);

        let epoch = Epoch::now();
        let since_mapped = |time| {
            mapped_ns.is_some_and(|mapped_ns| {
                (epoch.micros(mapped_ns)..=epoch.micros(clock::now_ns())).contains(&time)
            })
        };
        let mut root = Root::open(tid).ok();
        // Any root in which the path leads to that inode will do, unless the inode has been given
        // to a new file.
        let confirm = |handle: io::Result<OwnedFd>| {
            let handle = handle.ok()?;
            let stamp = Stamp::of(handle.as_fd()).ok()?;
            (stamp.inode() == region.inode && !since_mapped(stamp.times().1))
                .then_some((handle, stamp))
        };
        let locate = |root: &Arc<Root>| confirm(root.locate(&path));
        // Where the kernel cannot promise a quick lookup, the last resort is one with a deadline.
        let look_up = |root: &Arc<Root>| {
            if has_cached_lookups() {
                locate(root)
            } else {
                confirm(root.find(&path))
            }
        };
        let program = || through_proc(format!("/proc/{tid}/exe"), region);
        // These two wait for nothing. An overlay or a subvolume shows another device than is mapped.
        let device = libc::makedev(region.device.0, region.device.1);
        let is_it =
            |(_, stamp): &(_, Stamp)| (stamp.device(), stamp.inode()) == (device, region.inode);
        let at_hand = root.as_ref().and_then(locate).filter(is_it);
        let at_hand = at_hand.or_else(|| program().ok().filter(is_it));
        let opened = at_hand.map_or_else(|| through_mapping((pid, tid), region), Ok);
        // The process may be gone.
        let opened = opened.or_else(|error| program().or(Err(error)));
        let opened = opened.or_else(|error| {
            let find = |root: &Arc<Root>| Some((look_up(root)?, root.clone()));
            let (file, found_in) = root.iter().chain(&roots).find_map(find).ok_or(error)?;
            root.get_or_insert(found_in);
            io::Result::Ok(file)
        });
        let (handle, stamp) = match opened {
            Ok(file) => file,
            Err(error) => return CodeFile::missing(&path, &format!("cannot open it: {error}")),
        };
        // A jitdump grows all the time, and holds no code that runs.
        let is_code = !is_jitdump(&path);
        if is_code && since_mapped(stamp.times().0) {
            return CodeFile::missing(&path, "it was rewritten before Caliper could open it");
        }
        let file = CodeFile::new(MappedFile::new(path, handle, stamp, root.clone()));
        if is_code && mapped_ns.is_some() {
            file.mapped.prefetch();
        }
        self.cache().insert(key, file, root.as_ref())
    }

    /// A program that is about to be run.
    pub fn program(&self, path: &Path) -> Option<Arc<CodeFile>> {
        let (path, file) = (fs::canonicalize(path).ok()?, fs::metadata(path).ok()?);
        let own = std::process::id();
        let region = Region {
            range: 0..0,
            offset: 0,
            device: (libc::major(file.dev()), libc::minor(file.dev())),
            inode: file.ino(),
            path,
        };
        Some(self.file((own, own), &region, Some(clock::now_ns())))
    }
}

/// Whether the kernel's name for a mapping is one that it gives to plain memory.
pub fn is_memory(path: &Path) -> bool {
    let prefixes = [&b"/dev/zero"[..], b"/anon_hugepage", b"/SYSV", b"//", b"["];
    let name = path.as_os_str().as_bytes();
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The kernel adds a mark to the path of a file that has been unlinked.
pub fn without_deleted(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    std::ffi::OsStr::from_bytes(bytes.strip_suffix(DELETED).unwrap_or(bytes)).into()
}

fn through_mapping((pid, tid): Thread, region: &Region) -> io::Result<(OwnedFd, Stamp)> {
    let (start, end, region) = (region.range.start, region.range.end, region.clone());
    let open = move || through_proc(format!("/proc/{tid}/map_files/{start:x}-{end:x}"), &region);
    let opened = deadline::run_awaiting(Awaited::Process(pid), LOCK_TIMEOUT, open);
    opened.unwrap_or_else(|| Err(io::Error::other("its process kept its memory locked")))
}

/// `O_PATH` does not call into the file system, so this cannot hang on a dead mount.
fn through_proc(link: String, region: &Region) -> io::Result<(OwnedFd, Stamp)> {
    let file: File = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(link)?;
    let stamp = Stamp::of(file.as_fd())?;
    // Something else may be at that address by now. On an overlay the inodes can differ.
    let same_path = || {
        let path = fs::read_link(path_of(file.as_fd()));
        path.is_ok_and(|path| path == region.path && !is_memfd(&path))
    };
    if stamp.inode() != region.inode && !same_path() {
        return Err(io::Error::other("it was unmapped at once"));
    }
    Ok((file.into(), stamp))
}
