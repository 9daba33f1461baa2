//! The terminal that stderr goes to.

use std::io::{self, IsTerminal};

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
    /// `None` unless stderr is a terminal that moves its cursor and is not busy with another job.
    pub fn of_stderr() -> Option<Self> {
        let stderr = io::stderr();
        let dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if !stderr.is_terminal() || dumb || tcgetpgrp(&stderr).is_ok_and(|group| group != getpgrp())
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
        unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) };
        Some(Self {
            rows: if size.ws_row == 0 { 24 } else { size.ws_row },
            columns: if size.ws_col == 0 { 80 } else { size.ws_col },
            line_mode: tcgetattr(&stderr)
                .is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON)),
        })
    }
}
