//! What a front end is told of a run.

use std::time::Duration;

use caliper_collect::Progress;
use caliper_model::{Run, Segment};

/// What a run is doing.
pub enum Stage {
    Measuring {
        elapsed: Duration,
        progress: Progress,
    },
    Saving,
    /// Stopped or done, so that the terminal is about to be another program's.
    Away,
}

/// A front end's view of a run. It hears several times a second.
pub trait Observer {
    fn show(&mut self, stage: Stage);

    /// Early in [`Stage::Saving`], when taking time no longer makes the run longer.
    fn sampling_has_stopped(&mut self) {}

    /// Whether the user has asked the front end itself to end the run, and the launched program.
    fn has_quit(&self) -> bool {
        false
    }

    /// Whether it reads the keyboard, so that a launched program must not.
    fn owns_terminal(&self) -> bool {
        false
    }

    /// Asked for once, before the run starts.
    fn listener(&self) -> Option<Box<dyn Listener>> {
        None
    }
}

/// Sees a run's rows before they are stored. It is called on the thread that stores them.
pub trait Listener: Send {
    /// The names of a sample's frames may come later than the sample.
    fn add(&mut self, rows: &Segment);

    /// About once a second, when all the rows up to `run.end` have come with their names.
    fn publish(&mut self, run: &Run);
}

/// How long a run has lasted, as front ends show it.
pub fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}
