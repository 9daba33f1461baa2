//! The terminal that output goes to.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};

use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terminal {
    pub rows: u16,
    pub columns: u16,
    /// False while a program such as an editor or a shell reads it key by key.
    pub line_mode: bool,
}

impl Terminal {
    pub fn of_stderr() -> Option<Self> {
        Self::of(io::stderr())
    }

    /// `None` unless it is a terminal that moves its cursor and is not busy with another job.
    pub fn of(output: impl AsFd) -> Option<Self> {
        let output = output.as_fd();
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if !output.is_terminal() || dumb || tcgetpgrp(output).is_ok_and(|group| group != getpgrp())
        {
            return None;
        }
        let mut size = libc::winsize {
            ws_row: 0,
            ws_col: 0,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        // SAFETY: the request writes one `winsize`. If it fails, the size stays unknown.
        unsafe { libc::ioctl(output.as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
        Some(Self {
            rows: if size.ws_row == 0 { 24 } else { size.ws_row },
            columns: if size.ws_col == 0 { 80 } else { size.ws_col },
            line_mode: tcgetattr(output)
                .is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON)),
        })
    }
}
