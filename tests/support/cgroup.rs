//! Cgroups below the tests' own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};

use caliper_sys::cgroup::Hierarchy;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Guard, holds_in_time};

/// Dropping one kills the processes in and below it, and removes it.
pub struct Cgroup {
    folder: PathBuf,
    path: String,
}

impl Cgroup {
    /// In the hierarchy that Caliper names samples by.
    pub fn new() -> Self {
        Self::within(&Hierarchy::preferred().expect("no cgroup file system is mounted"))
    }

    /// In the v1 hierarchy of a controller, if one is mounted.
    pub fn v1(controller: &str) -> Option<Self> {
        Hierarchy::all()
            .iter()
            .find(|hierarchy| hierarchy.name().contains(controller))
            .map(Self::within)
    }

    fn within(hierarchy: &Hierarchy) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let own = hierarchy.path_of(process::id()).unwrap();
        let name = format!(
            "caliper-test-{}-{}",
            process::id(),
            NEXT.fetch_add(1, Ordering::Relaxed)
        );
        Self::make(&hierarchy.folder_of(&own).unwrap(), &own, &name)
    }

    fn make(folder: &Path, path: &str, name: &str) -> Self {
        fs::create_dir_all(folder.join(name)).unwrap();
        Self {
            folder: folder.join(name),
            path: format!("{}/{name}", path.trim_end_matches('/')),
        }
    }

    /// A cgroup below this one. The name may have several levels.
    pub fn child(&self, name: &str) -> Self {
        Self::make(&self.folder, &self.path, name)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// As `/proc/PID/cgroup` prints it.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Moves a running process in.
    pub fn add(&self, pid: u32) {
        fs::write(self.folder.join("cgroup.procs"), pid.to_string()).unwrap();
    }

    /// Has a command join the cgroup before its exec.
    pub fn holding<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let mut members = File::options()
            .write(true)
            .open(self.folder.join("cgroup.procs"))
            .unwrap();
        // SAFETY: the closure makes one `write` call.
        unsafe { command.pre_exec(move || members.write_all(b"0")) }
    }

    /// Starts `words[0]` in the cgroup.
    #[track_caller]
    pub fn start(&self, words: Vec<OsString>) -> Guard {
        Guard::spawn(self.holding(Command::new(&words[0]).args(&words[1..])))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        holds_in_time(|| remove(&self.folder));
    }
}

fn remove(folder: &Path) -> bool {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            remove(&entry.path());
        }
    }
    let members = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    let pids = members.lines().filter_map(|pid| pid.parse::<u32>().ok());
    for pid in pids.filter(|&pid| pid != 0 && pid != process::id()) {
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    fs::remove_dir(folder).is_ok() || !folder.exists()
}
