//! The screen's thread: it waits for keys and for news, and draws when either has come.

use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_base::threads::lock;
use caliper_report::style::PathMap;
use nix::poll::{PollFd, PollFlags, poll};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::draw::{self, Scene};
use super::history::History;
use super::load::HostLoad;
use super::messages::Messages;
use super::state::Sheet;
use super::terminal::keys::{self, Key};
use super::terminal::{Device, Terminal};
use super::viewer::Viewer;

/// How soon news, a new size or the foreground is noticed, in milliseconds.
const TICK_MS: u16 = 200;
/// How long the rest of an escape sequence may take to follow its Esc.
const SEQUENCE_MS: u16 = 40;
/// The clock and the messages move on after this long, even if no samples come.
const LONGEST_STILL: Duration = Duration::from_millis(1500);
/// A page that took some time to make is kept this many times as long, up to a limit.
const REST_FACTOR: u32 = 400;
const LONGEST_REST: Duration = Duration::from_secs(5);

/// No thread holds both locks at once.
pub struct Shared {
    pub terminal: Mutex<Terminal>,
    pub history: Mutex<History>,
    pub messages: Messages,
    pub path_maps: Vec<PathMap>,
    /// How long the run may last.
    pub limit: Option<Duration>,
    pub is_over: AtomicBool,
}

pub struct Session<'a> {
    shared: &'a Shared,
    viewer: Viewer<'a>,
    load: HostLoad,
    has_colour: bool,
    started: Instant,
    /// When the page may next be made for newer samples.
    rests_until: Instant,
}

impl<'a> Session<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            viewer: Viewer::new(&shared.history, &shared.path_maps),
            load: HostLoad::default(),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            started: Instant::now(),
            rests_until: Instant::now(),
        }
    }

    /// Returns when the user quits or the run is over.
    pub fn run(mut self) {
        let device = lock(&self.shared.terminal).device.clone();
        let (mut drawn_at, mut has_keys) = (Instant::now(), false);
        while !self.viewer.state.has_quit && !self.shared.is_over.load(Ordering::Relaxed) {
            let mut terminal = lock(&self.shared.terminal);
            let Some(area) = terminal.claim() else {
                drop(terminal);
                std::thread::sleep(Duration::from_millis(TICK_MS.into()));
                continue;
            };
            let typed = if has_keys {
                read_keys(&device)
            } else {
                Vec::new()
            };
            if typed.contains(&Key::Redraw) {
                terminal.forget_screen();
            }
            let mut is_due = !typed.is_empty() || !terminal.is_drawn(area);
            drop(terminal);

            typed.iter().for_each(|&key| self.viewer.press(key));
            let now = Instant::now();
            if now >= self.rests_until && self.viewer.has_news() {
                self.viewer.refresh();
                self.rests_until = now + (now.elapsed() * REST_FACTOR).min(LONGEST_REST);
                is_due = true;
            }
            if is_due || drawn_at.elapsed() >= LONGEST_STILL {
                drawn_at = Instant::now();
                self.draw(area);
            }
            if has_keys && typed.is_empty() {
                // An input that has hung up is always ready.
                std::thread::sleep(Duration::from_millis(SEQUENCE_MS.into()));
            }
            has_keys = !self.viewer.state.has_quit && has_input(&device, TICK_MS);
        }
    }

    fn draw(&mut self, area: Rect) {
        self.load.update();
        let shows_output = self.viewer.state.sheet == Some(Sheet::Output);
        let output = shows_output.then(|| lock(&self.shared.terminal).output());
        let scene = Scene {
            run: &self.viewer.run,
            page: &self.viewer.page,
            elapsed: self.started.elapsed(),
            limit: self.shared.limit,
            load: &self.load,
            log: &self.shared.messages.log(),
            output: &output.unwrap_or_default(),
            has_colour: self.has_colour,
        };
        let mut screen = Buffer::empty(area);
        draw::draw(&scene, &mut self.viewer.state, &mut screen);
        lock(&self.shared.terminal).draw(screen);
    }
}

fn has_input(device: &Device, timeout_ms: u16) -> bool {
    let input = PollFd::new(device.input.as_fd(), PollFlags::POLLIN);
    poll(&mut [input], timeout_ms) == Ok(1)
}

fn read_keys(device: &Device) -> Vec<Key> {
    let mut bytes = device.read();
    if keys::is_unfinished(&bytes) && has_input(device, SEQUENCE_MS) {
        bytes.extend(device.read());
    }
    keys::parse(&bytes)
}
