//! The launched program: starting it, learning of its end, and ending it.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use anyhow::Result;
use caliper_base::error::{failure, with_status};
use caliper_plan::Program;
use caliper_plan::target::{NOT_FOUND, NOT_RUNNABLE};
use caliper_sys::process::{Handle, Status, descendants, reap};
use caliper_sys::signals::Signals;
use caliper_sys::spawn::{Exec, SpawnError, SuspendedChild};
use nix::sys::prctl::set_child_subreaper;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long `--kill` waits after SIGTERM, and then after SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(2);

pub struct Launch<'a> {
    program: &'a Program,
    held: Option<SuspendedChild>,
    pid: u32,
    exit_status: Option<i32>,
    /// Children that Caliper took over from the process that exec'ed it. They are not the program's.
    strangers: Vec<u32>,
}

impl<'a> Launch<'a> {
    /// Forks the program's process, which waits for [`release`](Self::release). With `killable`,
    /// its orphans become our children, so that [`kill_all`](Self::kill_all) finds daemons too.
    /// So they do if it runs `behind_screen`, whose user can end it, and which it must not disturb.
    pub fn prepare(
        program: &'a Program,
        signals: &Signals,
        killable: bool,
        behind_screen: bool,
    ) -> Result<Self> {
        let mut strangers = Vec::new();
        if killable || behind_screen {
            strangers.extend(
                descendants(process::id(), &[])
                    .into_iter()
                    .map(|(pid, _)| pid),
            );
            set_child_subreaper(true)?;
        }
        let exec = Exec {
            path: c_string(program.path.as_os_str())?,
            args: program
                .args
                .iter()
                .map(|arg| c_string(arg))
                .collect::<Result<_>>()?,
            environment: environment(program)?,
            user: program.user.as_ref(),
            may_be_script: !head(program).contains(&0),
            leaves_terminal: behind_screen,
        };
        let held = SuspendedChild::fork(&exec, signals).map_err(|error| explain(program, error))?;
        Ok(Self {
            program,
            pid: held.pid(),
            held: Some(held),
            exit_status: None,
            strangers,
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn release(&mut self) -> Result<()> {
        self.held
            .take()
            .map_or(Ok(()), SuspendedChild::release)
            .map_err(|error| explain(self.program, error))
    }

    /// The program's exit status as a shell gives it, once it has ended.
    pub fn poll(&mut self) -> Option<i32> {
        while let Some((pid, status)) = reap() {
            if pid == self.pid {
                self.exit_status.get_or_insert(status);
            }
        }
        self.exit_status
    }

    pub fn signal(&mut self, signal: Signal) {
        // Until we reap the program, its PID cannot be reused.
        if self.poll().is_none() {
            let _ = kill(Pid::from_raw(self.pid as i32), signal);
        }
    }

    /// Asks the program and all its descendants to end, and returns whether they soon did.
    pub fn terminate_all(&mut self) -> bool {
        self.signal_all(&[Signal::SIGTERM, Signal::SIGCONT]);
        self.await_all(&[])
    }

    /// Ends the program and all its descendants: by asking first, then by force.
    pub fn kill_all(&mut self) {
        if !self.terminate_all() && !self.await_all(&[Signal::SIGKILL]) {
            log::warn!(
                "{} of the program's processes outlived SIGKILL",
                self.signal_all(&[])
            );
        }
    }

    /// Sends the signals again and again, and returns whether all processes ended in time.
    fn await_all(&mut self, signals: &[Signal]) -> bool {
        let deadline = Instant::now() + KILL_GRACE;
        while Instant::now() < deadline {
            if self.signal_all(signals) == 0 {
                return true;
            }
            thread::sleep(Duration::from_millis(20));
        }
        false
    }

    /// Returns how many processes are left.
    fn signal_all(&mut self, signals: &[Signal]) -> usize {
        let tree = descendants(process::id(), &self.strangers);
        for &(pid, parent) in &tree {
            // The PID may have been reused since the scan. The handle pins it, and then the parent tells.
            let is_ours =
                |status: Status| status.parent == parent || status.parent == process::id();
            if let Some(handle) = Handle::open(pid)
                .ok()
                .filter(|_| Status::of(pid).is_some_and(is_ours))
            {
                signals.iter().for_each(|&signal| handle.signal(signal));
            }
        }
        self.poll();
        tree.len()
    }
}

fn c_string(text: &OsStr) -> Result<CString> {
    Ok(CString::new(text.as_bytes())?)
}

/// The user's environment, but for the variables that say who the user is.
fn environment(program: &Program) -> Result<Vec<CString>> {
    let mut own: Vec<(OsString, OsString)> = Vec::new();
    if let Some(account) = &program.user {
        own.extend(["USER", "LOGNAME"].map(|key| (key.into(), account.name.clone().into())));
        own.extend(
            account
                .home
                .clone()
                .map(|home| ("HOME".into(), home.into())),
        );
    }
    let kept = caliper_sys::environment::as_given()
        .into_iter()
        .filter(|(key, _)| own.iter().all(|(replaced, _)| replaced != key));
    kept.chain(own.clone())
        .map(|(key, value)| c_string(&[key, value].join(OsStr::new("="))))
        .collect()
}

/// The start of the program's file, which tells a script from a binary.
fn head(program: &Program) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = fs::File::open(&program.path).and_then(|file| file.take(128).read_to_end(&mut head));
    head
}

fn explain(program: &Program, error: SpawnError) -> anyhow::Error {
    let path = program.path.display();
    let user = program.user.as_ref().map(|account| account.name.as_str());
    match error {
        SpawnError::Fork(error) => failure(
            format!("cannot start {path}: fork: {error}"),
            "check the limits on processes and memory",
        ),
        SpawnError::User(error) => failure(
            format!("cannot run {path} as {}: {error}", user.unwrap_or_default()),
            "only root can change users: run Caliper with sudo, or leave --user out",
        ),
        SpawnError::Exec(error) if error.kind() == io::ErrorKind::NotFound => {
            let head = caliper_base::text::from_bytes(&head(program));
            let (missing, hint) = match head
                .strip_prefix("#!")
                .and_then(|rest| rest.split('\n').next())
            {
                Some(line) if line.ends_with('\r') => (
                    format!("interpreter `{line}`"),
                    "the script has DOS line ends; `dos2unix` mends that",
                ),
                Some(line) => (
                    format!("interpreter `{}`", line.trim()),
                    "install it, or correct the script's first line",
                ),
                None => (
                    "dynamic loader".to_owned(),
                    "`file` shows which system it was built for",
                ),
            };
            with_status(
                NOT_FOUND,
                format!("cannot run {path}: its {missing} does not exist"),
                hint,
            )
        }
        SpawnError::Exec(error) => {
            let hint = match (error.raw_os_error(), user) {
                (Some(libc::EACCES), Some(user)) => {
                    format!("it would run as {user}; --user root keeps root's rights")
                }
                (Some(libc::EACCES), None) => {
                    "check its permissions, and that its file system is not mounted noexec"
                        .to_owned()
                }
                _ => "`file` shows what kind of file it is".to_owned(),
            };
            with_status(NOT_RUNNABLE, format!("cannot run {path}: {error}"), hint)
        }
    }
}
