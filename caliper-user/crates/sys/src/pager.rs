//! The user's pager.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::signals::while_ignoring;
use crate::terminal::Terminal;
use crate::user::sudo_invoker;

/// It makes no complaint on a host that lacks `less`.
const DEFAULT: &str = "command -v less >/dev/null || exit 127; exec less";
/// A shell's statuses for a command that it cannot run or find.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Shows text of so many rows in `PAGER`, if stdout is a terminal with no room for them and a
/// prompt. It returns whether it did.
pub fn show(rows: usize, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> bool {
    let is_long = |terminal: Terminal| rows >= terminal.rows.into();
    let pager = env::var_os("PAGER").unwrap_or(DEFAULT.into());
    if pager.is_empty() || !Terminal::of(io::stdout()).is_some_and(is_long) {
        return false;
    }
    let Ok(mut child) = command(pager).spawn() else {
        return false;
    };
    // The keyboard's signals are the pager's business, and the prompt must not come back before it ends.
    while_ignoring([Signal::SIGINT, Signal::SIGQUIT], || {
        // A write fails if the user has seen enough.
        let _ = child.stdin.take().map(|mut input| content(&mut input));
        let status = child.wait().ok().and_then(|status| status.code());
        !status.is_some_and(|status| NOT_STARTED.contains(&status))
    })
}

fn command(pager: OsString) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(pager).stdin(Stdio::piped());
    // `less` passes colours on with -R, and leaves the text on the screen with -X.
    let mut options = OsString::from("-R ");
    options.push(env::var_os("LESS").unwrap_or("-FX".into()));
    shell.env("LESS", options);
    // A pager can start a shell, which must not be root's.
    if let Some(account) = sudo_invoker() {
        shell.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        shell.envs(account.home.iter().map(|home| ("HOME", home)));
    }
    shell
}
