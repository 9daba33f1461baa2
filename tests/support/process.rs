//! Child processes that cannot outlive their test.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::holds_in_time;

#[derive(Debug)]
pub struct Output {
    /// As a shell gives it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status, status,
            "{}\n{}\n{}",
            self.command, self.stdout, self.stderr
        );
        self
    }

    /// Asserts that stderr has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "{}\nstderr lacks {text:?}:\n{}",
            self.command,
            self.stderr
        );
        self
    }

    /// Asserts that stdout has `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "{}\nstdout lacks {text:?}:\n{}",
            self.command,
            self.stdout
        );
        self
    }
}

/// A child in a process group of its own, all of which is killed when the guard is dropped. Its
/// output goes to files, so a descendant that lives on holds nothing up. Its stdin is a pipe, open
/// until [`wait`](Self::wait).
pub struct Guard {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    command: String,
}

impl Guard {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| fs::File::options().append(true).open(file).unwrap();
        command
            .stdin(Stdio::piped())
            .stdout(append(&stdout))
            .stderr(append(&stderr))
            .process_group(0);
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {command:?}: {error}; `cargo xtask setup` installs what the tests need")
        });
        Self {
            child,
            stdout,
            stderr,
            command: format!("{command:?}"),
        }
    }

    /// Starts `words[0]` with the rest as its arguments.
    #[track_caller]
    pub fn start(words: Vec<OsString>) -> Self {
        Self::spawn(Command::new(&words[0]).args(&words[1..]))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The CPU time that it has used.
    pub fn cpu_ms(&self) -> f64 {
        caliper_sys::clock::process_cpu_ns(self.pid()).unwrap() as f64 / 1e6
    }

    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits until its stdout or stderr has `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let said = || self.stdout().contains(text) || self.stderr().contains(text);
        holds_in_time(|| said() || !self.is_running());
        assert!(
            said(),
            "{} never said {text:?}:\n{}",
            self.command,
            self.stderr()
        );
    }

    /// The number before `word` on its stdout, once that has come.
    #[track_caller]
    pub fn number_before(&self, word: &str) -> u32 {
        let number = |line: &str| line.strip_suffix(word)?.trim().parse().ok();
        let find = || self.stdout().lines().find_map(number);
        holds_in_time(|| find().is_some());
        find().unwrap_or_else(|| {
            panic!(
                "{} never said {word:?}:
{}",
                self.command,
                self.stderr()
            )
        })
    }

    pub fn signal(&self, signal: Signal) {
        assert!(
            self.is_running(),
            "{} has ended:\n{}",
            self.command,
            self.stderr()
        );
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        is_running(self.pid())
    }

    /// Waits for it to end while its stdin stays open, for the descendants that read it.
    #[track_caller]
    pub fn wait_with_stdin_open(&mut self) -> Output {
        let stdin = self.child.stdin.take();
        let output = self.wait();
        self.child.stdin = stdin;
        output
    }

    /// Closes its stdin and waits for it to end. Its descendants live until the guard is dropped.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        drop(self.child.stdin.take());
        let ended = holds_in_time(|| self.child.try_wait().unwrap().is_some());
        assert!(ended, "{} hangs:\n{}", self.command, self.stderr());
        let status = self.child.wait().unwrap();
        // The run would go on with perf events, and so could pass.
        let refusal = "as the kernel refused the eBPF";
        assert!(
            !self.stderr().contains(refusal),
            "{}\n{}",
            self.command,
            self.stderr()
        );
        Output {
            status: status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
            command: self.command.clone(),
        }
    }

    /// Ends an attached or system-wide run with SIGINT, and asserts that it succeeded.
    #[track_caller]
    pub fn interrupt(&mut self) -> Output {
        self.signal(Signal::SIGINT);
        self.wait().exits(0)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Once the leader is reaped, a process with its PID is a stranger, and the group is gone.
        let pid = Pid::from_raw(self.pid() as i32);
        if self.child.try_wait().is_ok_and(|status| status.is_none()) || kill(pid, None).is_err() {
            let _ = killpg(pid, Signal::SIGKILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn is_running(pid: u32) -> bool {
    caliper_sys::process::Status::of(pid).is_some_and(|status| !status.has_exited)
}

/// Runs a command to its end, and then kills what it left in its process group.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    Guard::spawn(command).wait()
}

/// Runs a program that must succeed, and returns its stdout.
#[track_caller]
pub fn tool(program: impl AsRef<OsStr>, args: Vec<OsString>) -> String {
    run(Command::new(program).args(args)).exits(0).stdout
}
