//! A cgroup below our own, to which the profilers narrow their sampling.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

/// Dropping it kills what is left in it.
pub struct Cgroup {
    pub folder: PathBuf,
    members: Arc<File>,
}

impl Cgroup {
    pub fn new() -> Result<Self> {
        let mounts = fs::read_to_string("/proc/mounts")?;
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let mount = mounts.lines().find(|line| line.contains(" cgroup2 "));
        let mount = mount
            .and_then(|line| line.split(' ').nth(1))
            .context("no mount")?;
        let own = own
            .lines()
            .find_map(|line| line.strip_prefix("0::"))
            .context("no membership")?;
        let folder = PathBuf::from(format!("{mount}{own}/caliper-bench-{}", std::process::id()));
        fs::create_dir(&folder)?;
        let members = File::options()
            .write(true)
            .open(folder.join("cgroup.procs"))?
            .into();
        Ok(Self { folder, members })
    }

    pub fn id(&self) -> Result<u64> {
        Ok(self.folder.metadata()?.ino())
    }

    pub fn holding(&self, command: &mut Command) {
        let members = self.members.clone();
        // SAFETY: the child makes one system call.
        unsafe { command.pre_exec(move || (&*members).write_all(b"0")) };
    }

    pub fn pids(&self) -> Vec<u32> {
        let text = fs::read_to_string(self.folder.join("cgroup.procs")).unwrap_or_default();
        text.lines().flat_map(str::parse).collect()
    }

    pub fn empty(&self) {
        while !self.pids().is_empty() && fs::write(self.folder.join("cgroup.kill"), "1").is_ok() {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.empty();
        let _ = fs::remove_dir(&self.folder);
    }
}
