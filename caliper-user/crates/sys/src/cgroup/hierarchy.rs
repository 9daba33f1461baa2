//! One mounted cgroup hierarchy.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use caliper_base::text;

use super::mounts::{Membership, Mount, parse_memberships, parse_mounts};

/// The v1 hierarchies that best tell workloads apart come first.
const V1_PREFERENCE: [&str; 5] = ["name=systemd", "perf_event", "cpu", "pids", "memory"];

/// A cgroup has two names: its *folder* under a mount, and its *path* as `/proc/PID/cgroup`
/// prints it, which is relative to the root of the reader's cgroup namespace. They differ by more
/// than a prefix when the mount was made outside that namespace. Its top is then `/../..` to us,
/// our own `/` is a folder some levels down, and that folder's siblings are `/../NAME`.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    id: u32,
    controllers: Vec<String>,
    has_perf_event: bool,
    device: u64,
    mount: PathBuf,
    /// The path of the folder `mount`.
    root: String,
    /// The folders from `mount` down to our namespace's root, where that lies below it.
    descent: Vec<String>,
}

impl Hierarchy {
    /// The hierarchy that a run without cgroup filters names by: v2 if it is mounted.
    pub fn preferred() -> Option<Self> {
        Self::all().into_iter().next()
    }

    /// The hierarchy whose cgroups can limit CPU time: v2, unless one of v1 has that controller.
    pub fn of_cpu_controller() -> Option<Self> {
        let all = Self::all();
        let claims = |hierarchy: &&Self| hierarchy.controllers.iter().any(|name| name == "cpu");
        let unified = || all.iter().find(|hierarchy| hierarchy.id == 0);
        all.iter().find(claims).or_else(unified).cloned()
    }

    /// Every usable mount, the preferred one first. Of two mounts of one hierarchy, the one that
    /// shows more comes first.
    pub fn all() -> Vec<Self> {
        let own = parse_memberships(&fs::read("/proc/self/cgroup").unwrap_or_default());
        let mounts = parse_mounts(&fs::read("/proc/self/mountinfo").unwrap_or_default());
        let mut all: Vec<Self> = mounts
            .into_iter()
            .filter_map(|m| Self::new(m, &own))
            .collect();
        all.sort_by_key(|mount| {
            let depth = components(&mount.root).filter(|name| *name != "..").count();
            let rank = V1_PREFERENCE
                .iter()
                .position(|name| mount.controllers.iter().any(|c| c == name));
            (mount.id != 0, rank.unwrap_or(usize::MAX), mount.id, depth)
        });
        all
    }

    fn new(mount: Mount, own: &[Membership]) -> Option<Self> {
        if fs::metadata(&mount.point).ok()?.dev() != mount.device {
            return None;
        }
        let membership = own.iter().find(|line| match &mount.v1_options {
            None => line.hierarchy == 0,
            Some(options) => line
                .controllers
                .first()
                .is_some_and(|c| options.contains(c)),
        })?;
        let has_perf = |line: &Membership| line.controllers.iter().any(|c| c == "perf_event");
        let mut hierarchy = Self {
            id: membership.hierarchy,
            controllers: membership.controllers.clone(),
            // The controller belongs to v2 unless a v1 hierarchy has claimed it.
            has_perf_event: has_perf(membership)
                || (membership.hierarchy == 0 && !own.iter().any(has_perf)),
            device: mount.device,
            mount: mount.point,
            root: mount.root,
            descent: Vec::new(),
        };
        let levels = components(&hierarchy.root).count();
        if levels > 0 && components(&hierarchy.root).all(|name| name == "..") {
            let folder = find_namespace_root(&hierarchy.mount, levels, &membership.path)?;
            hierarchy.descent = hierarchy.names_below_mount(&folder)?;
        }
        Some(hierarchy)
    }

    /// The first field of `/proc/PID/cgroup`: 0 for v2.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Whether perf events can be scoped to its cgroups.
    pub fn has_perf_event(&self) -> bool {
        self.has_perf_event
    }

    /// `v2`, or `v1 (cpu,cpuacct)`.
    pub fn name(&self) -> String {
        match self.id {
            0 => "v2".to_owned(),
            _ => format!("v1 ({})", self.controllers.join(",")),
        }
    }

    pub fn mount_point(&self) -> &Path {
        &self.mount
    }

    /// The path of the topmost cgroup that we can see.
    pub fn root_path(&self) -> String {
        self.root.clone()
    }

    /// The ID and path of every cgroup that we can see, parents before their children.
    pub fn scan(&self) -> Vec<(u64, String)> {
        let named = |(id, folder): (u64, PathBuf)| Some((id, self.path_of_folder(&folder)?));
        self.folders().into_iter().filter_map(named).collect()
    }

    /// The cgroup that a process or thread is in now.
    pub fn path_of(&self, pid: u32) -> Option<String> {
        let lines = parse_memberships(&fs::read(format!("/proc/{pid}/cgroup")).ok()?);
        lines
            .into_iter()
            .find(|line| line.hierarchy == self.id)
            .map(|line| line.path)
    }

    /// Opens the folder of the cgroup at `path`.
    pub fn open(&self, path: &str) -> io::Result<File> {
        File::open(self.folder_of(path).ok_or(io::ErrorKind::NotFound)?)
    }

    /// The ID of the cgroup at `path`, if there is one.
    pub fn id_of(&self, path: &str) -> Option<u64> {
        let metadata = fs::metadata(self.folder_of(path)?).ok()?;
        (metadata.is_dir() && metadata.dev() == self.device).then(|| metadata.ino())
    }

    /// The path of a folder under this mount. The folder need not exist.
    pub fn path_of_folder(&self, folder: &Path) -> Option<String> {
        let names = self.names_below_mount(folder)?;
        let pairs = names.iter().zip(&self.descent);
        let shared = pairs.take_while(|(name, own)| name == own).count();
        let top = components(&self.root).skip(shared);
        let path: Vec<&str> = top
            .chain(names[shared..].iter().map(String::as_str))
            .collect();
        Some(format!("/{}", path.join("/")))
    }

    /// The folder of a path, if the mount reaches that far. The cgroup need not exist.
    pub fn folder_of(&self, path: &str) -> Option<PathBuf> {
        let mut rest = components(path).peekable();
        let mut names: Vec<&str> = self.descent.iter().map(String::as_str).collect();
        if names.is_empty() && !components(&self.root).all(|name| rest.next() == Some(name)) {
            return None;
        }
        for name in rest {
            match name {
                ".." => drop(names.pop()?),
                _ => names.push(name),
            }
        }
        let descend = |folder: PathBuf, name| child(&folder, name);
        Some(names.into_iter().fold(self.mount.clone(), descend))
    }

    fn names_below_mount(&self, folder: &Path) -> Option<Vec<String>> {
        let below = folder.strip_prefix(&self.mount).ok()?;
        let names = below.iter().map(|name| text::from_bytes(name.as_bytes()));
        Some(names.collect())
    }

    fn folders(&self) -> Vec<(u64, PathBuf)> {
        let top = fs::metadata(&self.mount).map(|top| (top.ino(), self.mount.clone()));
        let mut folders: Vec<_> = top.into_iter().collect();
        let mut next = 0;
        while let Some((_, folder)) = folders.get(next) {
            let children: Vec<_> = subfolders(folder)
                .map(|entry| (entry.ino(), entry.path()))
                .collect();
            folders.extend(children);
            next += 1;
        }
        folders
    }
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/')
        .filter(|name| !name.is_empty() && *name != ".")
}

fn subfolders(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
}

/// `folder/name`, where `\xNN` in the name is either meant literally, as systemd means it, or
/// stands for a byte that is not UTF-8.
fn child(folder: &Path, name: &str) -> PathBuf {
    let literal = folder.join(name);
    if !name.contains("\\x") || literal.exists() {
        return literal;
    }
    subfolders(folder)
        .find(|entry| text::from_bytes(entry.file_name().as_bytes()) == name)
        .map_or(literal, |entry| entry.path())
}

/// The kernel does not name the root of a cgroup namespace. It is the one folder, `levels` below
/// `folder`, from which our own path leads to a cgroup that lists us.
fn find_namespace_root(folder: &Path, levels: usize, own_path: &str) -> Option<PathBuf> {
    if levels > 0 {
        return subfolders(folder)
            .find_map(|entry| find_namespace_root(&entry.path(), levels - 1, own_path));
    }
    let own = components(own_path).fold(folder.to_owned(), |folder, name| child(&folder, name));
    let members = fs::read_to_string(own.join("cgroup.procs")).ok()?;
    let pid = std::process::id().to_string();
    members
        .lines()
        .any(|member| member == pid)
        .then(|| folder.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_names(root: &str, descent: &[&str], pairs: &[(&str, &str)]) -> Hierarchy {
        let hierarchy = Hierarchy {
            id: 0,
            controllers: Vec::new(),
            has_perf_event: true,
            device: 0,
            mount: "/m".into(),
            root: root.to_owned(),
            descent: descent.iter().map(ToString::to_string).collect(),
        };
        for (folder, path) in pairs {
            assert_eq!(hierarchy.path_of_folder(Path::new(folder)).unwrap(), *path);
            assert_eq!(hierarchy.folder_of(path).unwrap(), Path::new(folder));
        }
        hierarchy
    }

    #[test]
    fn a_whole_mount_adds_only_a_prefix() {
        let hierarchy = assert_names("/", &[], &[("/m", "/"), ("/m/a/b", "/a/b")]);
        assert_eq!(hierarchy.folder_of("/../etc"), None);
    }

    #[test]
    fn a_mount_of_a_subtree_reaches_only_that_subtree() {
        let hierarchy = assert_names("/a", &[], &[("/m", "/a"), ("/m/b", "/a/b")]);
        assert_eq!(hierarchy.folder_of("/b"), None);
    }

    #[test]
    fn a_mount_from_outside_the_namespace_is_named_from_inside() {
        let pairs = [
            ("/m", "/../.."),
            ("/m/a", "/.."),
            ("/m/a/b", "/"),
            ("/m/a/b/c", "/c"),
            ("/m/a/x", "/../x"),
            ("/m/y/b", "/../../y/b"),
        ];
        assert_names("/../..", &["a", "b"], &pairs);
    }
}
