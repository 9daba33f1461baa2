//! Running commands, and the folders that tasks use.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, thread};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is in the repository")
}

pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Where downloads live that every clone can share. The tests look there too.
pub fn tools() -> PathBuf {
    Path::new(&env::var_os("HOME").unwrap_or_default()).join(".cache/caliper-dev")
}

/// A command of plain words, to run in the repository's root.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = program(words.next().unwrap_or_default());
    command.args(words);
    command
}

pub fn program(name: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(name);
    command.current_dir(root());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    let of_xtask = |name: &String| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    for name in env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(of_xtask)
    {
        command.env_remove(name);
    }
    command
}

pub fn is_root() -> bool {
    command("id -u").read().is_ok_and(|uid| uid.trim() == "0")
}

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

/// Makes `folder` anew and empty.
pub fn fresh(folder: &Path) -> Result {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

/// Does a step, and says how long it took.
pub fn timed(name: &str, step: impl FnOnce() -> Result) -> Result {
    let start = Instant::now();
    let result = step();
    let verdict = if result.is_ok() { "" } else { ", and failed" };
    println!("-- {name} took {} s{verdict}", start.elapsed().as_secs());
    result
}

/// Does each step on a thread of its own, and waits for all.
pub fn at_once(steps: &[&(dyn Fn() -> Result + Sync)]) -> Result {
    thread::scope(|scope| {
        let threads: Vec<_> = steps.iter().map(|step| scope.spawn(step)).collect();
        let mut threads = threads.into_iter();
        threads.try_for_each(|thread| thread.join().expect("a step panicked"))
    })
}

pub fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let mut words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    // A run of the tests names hundreds.
    if words.len() > 20 {
        words.splice(20.., ["...".into()]);
    }
    words.join(" ")
}

pub fn cannot_run(command: &Command, error: &io::Error) -> String {
    let line = command_line(command);
    format!("cannot run `{line}`: {error}; `cargo xtask setup` installs the tools")
}

pub trait Run {
    fn run(&mut self) -> Result;
    /// Returns its stdout.
    fn read(&mut self) -> Result<String>;
    /// Runs it without showing its output.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| cannot_run(self, &error))?;
        if !output.status.success() {
            let line = command_line(self);
            return Err(format!("`{line}` failed ({})", output.status).into());
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}
