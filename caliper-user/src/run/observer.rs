//! What a front end is told of a run.

use std::time::Duration;

use caliper_collect::Progress;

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
}
