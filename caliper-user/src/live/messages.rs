//! The warnings and notes of the log, for the screen to show while it hides stderr.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use caliper_base::threads::lock;
use log::Level;

/// Older ones are still on stderr.
const MOST: usize = 200;

#[derive(Clone, Default)]
pub struct Messages(Arc<Mutex<Log>>);

#[derive(Clone, Default)]
pub struct Log {
    /// The latest, oldest first.
    pub lines: VecDeque<String>,
    pub warnings: usize,
    pub last_warning: String,
}

impl Messages {
    pub fn add(&self, level: Level, message: &str) {
        let mut log = lock(&self.0);
        let label = match level {
            Level::Error | Level::Warn => {
                log.warnings += 1;
                log.last_warning = message.to_owned();
                "warning"
            }
            Level::Info => "note",
            Level::Debug | Level::Trace => return,
        };
        if log.lines.len() == MOST {
            log.lines.pop_front();
        }
        log.lines.push_back(format!("{label}: {message}"));
    }

    pub(super) fn log(&self) -> Log {
        lock(&self.0).clone()
    }
}
