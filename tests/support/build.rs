//! Workloads, compiled from `tests/workloads` when a test first asks for them.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Word, args, in_guest, run};

/// The path of a file in `tests/workloads`.
pub fn workload_source(name: &str) -> PathBuf {
    super::repository("tests/workloads").join(name)
}

/// `spinner MS [STATUS]`, called `name` and burning in a function of that name.
pub fn spinner(name: &str) -> PathBuf {
    Build::c("spinner.c")
        .flag(format!("-Dspin={name}"))
        .named(name)
        .path()
}

/// One compiler run: `COMPILER BEFORE... -o OUTPUT SOURCE FLAG...`. Its result is shared between
/// tests and kept between runs, so a test that changes or deletes it must take a copy.
#[derive(Clone, Debug, Hash)]
pub struct Build {
    compiler: String,
    before: Vec<OsString>,
    source: PathBuf,
    flags: Vec<OsString>,
    environment: Vec<(String, String)>,
    name: OsString,
    for_arm64: bool,
}

impl Build {
    /// Any compiler, with the words that must come before the source.
    pub fn new(compiler: &str, before: Vec<OsString>, source: &str) -> Self {
        let source = workload_source(source);
        Self {
            compiler: compiler.to_owned(),
            before,
            name: source.file_stem().unwrap().to_owned(),
            source,
            flags: Vec::new(),
            environment: Vec::new(),
            for_arm64: false,
        }
    }

    /// gcc, optimized, with debug information and without frame pointers. Later flags override these.
    pub fn c(source: &str) -> Self {
        let headers = workload_source("");
        Self::new(
            "gcc",
            args![
                "-O2",
                "-g",
                "-fomit-frame-pointer",
                "-pthread",
                "-I",
                headers
            ],
            source,
        )
    }

    pub fn cpp(source: &str) -> Self {
        Self::c(source).compiler("g++")
    }

    pub fn rust(source: &str) -> Self {
        Self::new("rustc", args!["--edition=2024", "-O", "-g"], source)
    }

    /// Go takes its flags before the source: give them here.
    pub fn go(source: &str, flags: Vec<OsString>) -> Self {
        Self::new("go", [args!["build"], flags].concat(), source)
    }

    pub fn compiler(mut self, compiler: &str) -> Self {
        self.compiler = compiler.to_owned();
        self
    }

    pub fn flag(self, flag: impl Word) -> Self {
        self.flags(args![flag])
    }

    pub fn flags(mut self, flags: Vec<OsString>) -> Self {
        self.flags.extend(flags);
        self
    }

    pub fn env(mut self, key: &str, value: &str) -> Self {
        self.environment.push((key.to_owned(), value.to_owned()));
        self
    }

    /// The output's file name, which is otherwise the source's stem.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Builds it for arm64, whatever this machine is.
    pub fn arm64(mut self) -> Self {
        self.for_arm64 = true;
        self
    }

    /// Compiles it unless that has been done, and returns the output's path.
    #[track_caller]
    pub fn path(&self) -> PathBuf {
        let cache = std::env::var_os("CALIPER_TEST_WORKLOADS").map_or_else(
            || Path::new(env!("CARGO_TARGET_TMPDIR")).join("workloads"),
            PathBuf::from,
        );
        // `cargo xtask vm --arch arm64` asks for a twin of each workload, to take into its guests.
        if let Some(twins) = std::env::var_os("CALIPER_TEST_ARM64_WORKLOADS") {
            self.compile(Path::new(&twins), true);
        }
        self.compile(&cache, self.for_arm64)
    }

    #[track_caller]
    fn compile(&self, cache: &Path, for_arm64: bool) -> PathBuf {
        let folder = cache.join(self.key());
        if !folder.exists() {
            assert!(
                !in_guest(),
                "a guest has no compiler: build {:?} before `guest_only!()`",
                self.source
            );
            fs::create_dir_all(cache).unwrap();
            let draft = tempfile::tempdir_in(cache).unwrap();
            let mut command = self.command(for_arm64);
            command
                .args(&self.before)
                .arg("-o")
                .arg(draft.path().join(&self.name));
            run(command
                .arg(&self.source)
                .args(&self.flags)
                .envs(self.environment.clone()))
            .exits(0);
            fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
            // If another test has got there first, its copy is as good.
            let _ = fs::rename(&draft, &folder);
        }
        folder.join(&self.name)
    }

    fn command(&self, for_arm64: bool) -> Command {
        if !for_arm64 {
            return Command::new(&self.compiler);
        }
        let mut command = match self.compiler.as_str() {
            name @ ("gcc" | "g++") => Command::new(format!("aarch64-linux-gnu-{name}")),
            name => Command::new(name),
        };
        match self.compiler.as_str() {
            "clang" => command.arg("--target=aarch64-linux-gnu"),
            "rustc" => command
                .arg("--target=aarch64-unknown-linux-gnu")
                .arg("-Clinker=aarch64-linux-gnu-gcc"),
            _ => command.env("GOARCH", "arm64"),
        };
        command
    }

    /// Covers the command, the source, the shared headers and any file that a flag names.
    fn key(&self) -> String {
        let mut inputs = vec![self.source.clone()];
        for folder in [&workload_source(""), self.source.parent().unwrap()] {
            let files = fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path());
            inputs.extend(
                files.filter(|file| file.extension().is_some_and(|extension| extension == "h")),
            );
        }
        inputs.extend(
            self.flags
                .iter()
                .map(PathBuf::from)
                .filter(|file| file.is_absolute() && file.is_file()),
        );
        inputs.sort();
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        for input in inputs {
            fs::read(&input)
                .unwrap_or_else(|error| panic!("{input:?}: {error}"))
                .hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    }
}
