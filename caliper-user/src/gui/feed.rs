//! How a run that the GUI started tells it of its progress: lines of JSON on an inherited pipe.

use std::env;
use std::fs::File;
use std::io::{PipeWriter, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use caliper_plan::Plan;
use serde::{Deserialize, Serialize};

use crate::run::Stage;

const VARIABLE: &str = "CALIPER_PROGRESS_FD";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub samples: u64,
    pub lost: u64,
    pub processes: u64,
    /// Of this run alone, if there are several.
    pub measured_ms: u64,
    /// Which run of `--repeat` it is, and of how many.
    pub repeat: Option<(u32, u32)>,
}

/// A line is the progress so far, or `null` once the run is being saved.
pub struct Feed(File);

impl Feed {
    /// Lets a command write to the pipe.
    pub(super) fn pass_to(command: &mut Command, pipe: PipeWriter) {
        command.env(VARIABLE, pipe.as_raw_fd().to_string());
        // SAFETY: the closure makes one signal-safe call, on a descriptor that it owns.
        unsafe {
            command.pre_exec(move || {
                libc::fcntl(pipe.as_raw_fd(), libc::F_SETFD, 0);
                Ok(())
            })
        };
    }

    /// The launched program gets neither the pipe nor the variable. Like a run itself, the first
    /// call must come before any other thread has started.
    pub fn inherited() -> Option<&'static Self> {
        static FEED: LazyLock<Option<Feed>> = LazyLock::new(|| {
            let fd: RawFd = env::var(VARIABLE).ok()?.parse().ok().filter(|&fd| fd > 2)?;
            // SAFETY: no other thread reads the environment yet. A descriptor without FD_CLOEXEC
            // was inherited, as all of our own have it, so nothing else owns it.
            unsafe {
                env::remove_var(VARIABLE);
                (libc::fcntl(fd, libc::F_GETFD) == 0).then(|| {
                    libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                    libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK);
                    Feed(File::from_raw_fd(fd))
                })
            }
        });
        FEED.as_ref()
    }

    pub fn tell(&self, plan: &Plan, stage: &Stage) {
        let progress = match stage {
            Stage::Measuring { elapsed, progress } => Some(Progress {
                samples: progress.samples,
                lost: progress.lost,
                processes: progress.processes,
                measured_ms: elapsed.as_millis() as u64,
                repeat: plan.repeat.map(|repeat| (repeat.number, repeat.of)),
            }),
            Stage::Saving => None,
            Stage::Away => return,
        };
        let line = format!("{}\n", serde_json::json!(progress));
        // The run goes on whether or not anyone listens.
        let _ = (&self.0).write(line.as_bytes());
    }
}
