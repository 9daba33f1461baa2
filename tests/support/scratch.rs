//! A test's own folder, and running Caliper in it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Cgroup, Guard, Output, Table, args, run, tool, uses_perf_collector};

/// Variables of the developer's that would change what Caliper does.
const CLEARED: [&str; 9] = [
    "PERF_BUILDID_DIR",
    "CALIPER_DATABASES",
    "CALIPER_HOST_ROOT",
    "DEBUGINFOD_URLS",
    "SUDO_UID",
    "SUDO_GID",
    "SUDO_USER",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
];

/// The binary under test. Cargo does not build it with the tests, so a default could be stale.
pub fn binary() -> PathBuf {
    let path = std::env::var("CALIPER_BIN")
        .expect("use `cargo xtask test`, or name the binary in CALIPER_BIN");
    super::repository(&path)
}

/// A temporary folder that every user may enter. It is the current and the home folder of the
/// commands made here, so their databases land in it.
pub struct Scratch {
    path: PathBuf,
    /// For every measurement.
    options: &'static str,
    cgroup: Option<Cgroup>,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("caliper-test-")
            .tempdir()
            .unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        Self {
            path: folder.path().canonicalize().unwrap(),
            options: if uses_perf_collector() {
                "--collector perf"
            } else {
                ""
            },
            cgroup: None,
            _folder: folder,
        }
    }

    /// Its commands run in a cgroup of their own, to which Caliper scopes its events. Otherwise the
    /// periods that the kernel skips for other processes can count as `missed`, and scale a `diff`.
    pub fn in_own_cgroup() -> Self {
        Self {
            cgroup: Some(Cgroup::new()),
            ..Self::new()
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.join(name)).unwrap()
    }

    /// Copies a program in. A child process does the writing: while we held the file open, another
    /// test's fork would inherit it, and an exec of it would fail with ETXTBSY.
    pub fn install(&self, program: &Path, name: impl AsRef<Path>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A guest's BusyBox has no `install`.
        let script = r#"rm -f "$1" && cp "$0" "$1" && chmod 755 "$1""#;
        tool("sh", args!["-c", script, program, path]);
        path
    }

    /// Writes an executable file.
    pub fn script(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        self.install(&self.write(".script", contents), name)
    }

    /// Any program, with the folder and environment that Caliper gets.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.path).env("HOME", &self.path);
        for variable in CLEARED {
            command.env_remove(variable);
        }
        command.env("CALIPER_OPTS", self.options);
        if let Some(cgroup) = &self.cgroup {
            cgroup.holding(&mut command);
        }
        command
    }

    /// Caliper, not yet started.
    pub fn command(&self, args: Vec<OsString>) -> Command {
        let mut command = self.program(binary());
        command.args(args);
        command
    }

    /// Caliper, and what it launches, bound to one CPU.
    pub fn command_on_cpu(&self, cpu: u32, args: Vec<OsString>) -> Command {
        let mut command = self.program("taskset");
        command.args(args!["-c", cpu, binary()]).args(args);
        command
    }

    /// Caliper as the first process of a new PID namespace, where `-w` sees only what it launches.
    pub fn command_in_pid_namespace(&self, args: Vec<OsString>) -> Command {
        let mut command = self.program("unshare");
        command
            .args(args!["--pid", "--fork", "--mount-proc", binary()])
            .args(args);
        command
    }

    /// Runs Caliper to its end.
    #[track_caller]
    pub fn caliper(&self, args: Vec<OsString>) -> Output {
        run(&mut self.command(args))
    }

    /// Runs Caliper, and asserts that it succeeded.
    #[track_caller]
    pub fn ok(&self, args: Vec<OsString>) -> Output {
        self.caliper(args).exits(0)
    }

    /// Starts a measurement, and returns once it is sampling.
    #[track_caller]
    pub fn start(&self, args: Vec<OsString>) -> Guard {
        self.start_command(&mut self.command(args))
    }

    #[track_caller]
    pub fn start_command(&self, command: &mut Command) -> Guard {
        let caliper = Guard::spawn(command.env("CALIPER_OPTS", format!("-v {}", self.options)));
        caliper.wait_for("sampling has started");
        caliper
    }

    /// A table of the latest database.
    #[track_caller]
    pub fn table(&self, table: &str) -> Table {
        self.table_of(table, Vec::new())
    }

    /// A table, with more words for `export`: a database, or filters.
    #[track_caller]
    pub fn table_of(&self, table: &str, more: Vec<OsString>) -> Table {
        let words = [
            args!["export", "--table", table, "--format", "json", "-o", "-"],
            more,
        ];
        Table::from_json(&self.ok(words.concat()).stdout)
    }
}
