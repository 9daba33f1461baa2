//! The terminal while a run lasts: it is ours whenever our job is in the foreground.

mod device;
mod keeper;
pub mod keys;
mod streams;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

pub use device::Device;
use keeper::{Keeper, Request};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{OpenptyResult, openpty};
use nix::sys::termios::{OutputFlags, SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Uid, fchown};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use streams::Streams;

/// Of columns and of rows. A larger terminal is left partly empty.
const LARGEST: u16 = 1000;

pub struct Terminal {
    pub device: Arc<Device>,
    /// Until it is closed. The streams must be turned back before the keeper prints.
    held: Option<(Streams, Keeper)>,
    /// The modes to go back to, while the screen is up.
    usual: Option<Termios>,
    is_lent: bool,
    /// What is on the screen. It has no area if that is not known.
    drawn: Buffer,
}

impl Terminal {
    /// It forks, so no other thread may have started. `user` runs the launched program.
    pub fn new(device: Device, user: Option<Uid>) -> io::Result<Self> {
        let OpenptyResult { master, slave } = openpty(&device.size(), None)?;
        // The real terminal turns newlines into its own line ends later.
        let mut modes = tcgetattr(&slave)?;
        modes.output_flags -= OutputFlags::OPOST;
        tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
        fcntl(&slave, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        // So that it can open /dev/stderr. If we may not do this, the launch says what is wrong.
        let _ = fchown(&slave, user, None);
        let (keeper, slave) = Keeper::start(&device, master, slave)?;
        Ok(Self {
            device: Arc::new(device),
            held: Some((Streams::redirect(slave.as_fd())?, keeper)),
            usual: None,
            is_lent: false,
            drawn: Buffer::default(),
        })
    }

    fn ask(&mut self, request: Request) -> Vec<u8> {
        let answer = self.held.as_mut().map(|(_, keeper)| keeper.ask(request));
        answer.unwrap_or_default()
    }

    /// Puts the screen up if it may be and is not, and gives its area.
    pub fn claim(&mut self) -> Option<Rect> {
        if self.held.is_none() || self.is_lent || self.device.is_in_background() {
            self.leave();
            return None;
        }
        if !(self.usual.as_ref()).is_some_and(|usual| self.device.is_entered(usual)) {
            self.leave();
            let usual = self.device.modes()?;
            self.ask(Request::Entering);
            self.device.enter(&usual);
            self.usual = Some(usual);
        }
        let size = self.device.size();
        Some(Rect::new(
            0,
            0,
            size.ws_col.min(LARGEST),
            size.ws_row.min(LARGEST),
        ))
    }

    fn leave(&mut self) {
        if let Some(usual) = self.usual.take() {
            self.device.leave(&usual);
            self.ask(Request::Left);
            self.forget_screen();
        }
    }

    /// Gives the terminal back until [`reclaim`](Self::reclaim).
    pub fn lend(&mut self) {
        self.is_lent = true;
        self.leave();
    }

    pub fn reclaim(&mut self) {
        self.is_lent = false;
    }

    /// Gives the terminal back for good, and prints the output that was held back.
    pub fn close(&mut self) {
        self.leave();
        self.held = None;
    }

    /// The end of the output that is being held back.
    pub fn output(&mut self) -> Vec<u8> {
        self.ask(Request::Tail)
    }

    pub fn forget_screen(&mut self) {
        self.drawn = Buffer::default();
    }

    pub fn is_drawn(&self, area: Rect) -> bool {
        self.drawn.area == area
    }

    /// Sends the cells that have changed, in one write.
    pub fn draw(&mut self, screen: Buffer) {
        if self.usual.is_none() || self.drawn == screen {
            return;
        }
        let mut bytes = Vec::new();
        if !self.is_drawn(screen.area) {
            bytes.extend(b"\x1b[2J");
            self.drawn = Buffer::empty(screen.area);
        }
        // Writing to memory cannot fail.
        let _ = CrosstermBackend::new(&mut bytes).draw(self.drawn.diff_iter(&screen));
        self.device.write(&bytes);
        self.drawn = screen;
    }
}
