//! The terminal's device: its size, its modes and its alternate screen.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

use anyhow::Result;
use caliper_base::error::usage;
use nix::pty::Winsize;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::termios::SpecialCharacterIndices::{VMIN, VTIME};
use nix::sys::termios::{InputFlags, LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

/// The alternate screen, with no cursor, and no wrapping if a glyph is wider than we think.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
/// It first cancels any sequence that was cut short.
const LEAVE: &[u8] = b"\x18\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

pub struct Device {
    pub input: File,
    pub output: File,
}

impl Device {
    /// That of stdout, or else of stderr, so that the report can be redirected.
    pub fn find() -> Result<Self> {
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let outputs = [stdout.as_fd(), stderr.as_fd()];
        let Some(output) = outputs.into_iter().find(IsTerminal::is_terminal) else {
            return Err(usage(
                "--live needs a terminal, and neither stdout nor stderr is one",
                "use `ssh -t` or `docker exec -it`; in a script, leave --live out and give -e 10 for a report of ten seconds",
            ));
        };
        if std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return Err(usage(
                "--live needs a terminal that can move its cursor, and TERM is `dumb`",
                "set TERM to your terminal's type, or leave --live out and give -e 10 for a report of ten seconds",
            ));
        }
        let input = Some(stdin.as_fd()).filter(IsTerminal::is_terminal);
        Ok(Self {
            input: input.unwrap_or(output).try_clone_to_owned()?.into(),
            output: output.try_clone_to_owned()?.into(),
        })
    }

    pub fn size(&self) -> Winsize {
        let mut size = Winsize {
            ws_row: 0,
            ws_col: 0,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: the request writes one `winsize`. If it fails, the size stays unknown.
        unsafe { libc::ioctl(self.output.as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
        if size.ws_row == 0 || size.ws_col == 0 {
            (size.ws_row, size.ws_col) = (24, 80);
        }
        size
    }

    /// Whether another job has the keyboard.
    pub fn is_in_background(&self) -> bool {
        tcgetpgrp(&self.input).is_ok_and(|group| group != getpgrp())
    }

    /// `None` after a hangup.
    pub fn modes(&self) -> Option<Termios> {
        tcgetattr(&self.input).ok()
    }

    /// After a hangup there is nobody to tell of an error.
    pub fn write(&self, bytes: &[u8]) {
        let _ = (&self.output).write_all(bytes);
    }

    /// What has been typed. It does not wait once the terminal has been entered.
    pub fn read(&self) -> Vec<u8> {
        let mut bytes = [0; 4096];
        let length = (&self.input).read(&mut bytes).unwrap_or(0);
        bytes[..length].to_vec()
    }

    pub fn enter(&self, usual: &Termios) {
        let _ = tcsetattr(&self.input, SetArg::TCSANOW, &key_by_key(usual));
        self.write(ENTER);
    }

    /// False once someone else has set the modes, as a shell does when its job stops or is killed.
    pub fn is_entered(&self, usual: &Termios) -> bool {
        let ours = key_by_key(usual);
        self.modes().is_some_and(|modes| {
            modes.local_flags == ours.local_flags && modes.control_chars == ours.control_chars
        })
    }

    /// It works from the background too, where the shell may have put us already.
    pub fn leave(&self, usual: &Termios) {
        let mask = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK);
        self.write(LEAVE);
        if self.is_entered(usual) {
            let _ = tcsetattr(&self.input, SetArg::TCSANOW, usual);
        }
        let _ = mask.and_then(|mask| mask.thread_set_mask());
    }
}

/// Unlike in raw mode, Ctrl-C and Ctrl-Z still signal the whole job. Ctrl-S cannot block a write.
fn key_by_key(usual: &Termios) -> Termios {
    let mut modes = usual.clone();
    modes.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::IEXTEN;
    modes.local_flags |= LocalFlags::ISIG;
    modes.input_flags -= InputFlags::IXON;
    modes.control_chars[VMIN as usize] = 0;
    modes.control_chars[VTIME as usize] = 0;
    modes
}
