//! `--live`: a screen that shows a run's samples as they come.
//!
//! The committer's thread sums rows into a `history`. The `session`'s thread reads keys into a
//! `state`, for which the `viewer` makes a `page` of `tables`, and draws that on the `terminal`.
//! The main thread keeps the signals and the run, so a terminal that hangs stops no sampling.

mod draw;
mod history;
mod listing;
mod load;
mod messages;
mod page;
mod session;
mod state;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod viewer;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_base::threads::{self, lock};
use caliper_model::{Run, Segment};
use caliper_plan::Plan;
use caliper_profile::runtimes::frames::Frames;
use caliper_report::style::PathMap;
use history::History;
pub use messages::Messages;
use session::{Session, Shared};
use terminal::Terminal;

use crate::run::{self, Listener, Observer, Stage};

pub struct Options {
    pub frames: Frames,
    pub path_maps: Vec<PathMap>,
    pub messages: Messages,
}

/// [`run::execute`] behind a screen. The terminal is as it was when this returns.
pub fn execute(plan: &Plan, options: Options) -> Result<u8> {
    if plan.phases.is_empty() {
        let name = &plan.measurement;
        return Err(usage(
            format!("--live shows samples, and {name} takes none"),
            "leave --live out, or use a measurement that samples, such as scgprof, offcpu or cgprof",
        ));
    }
    let device = terminal::Device::find()?;
    let signals = run::hold_signals(plan)?;
    let user = (plan.target.program.as_ref()).and_then(|program| program.user.as_ref());
    let terminal = Terminal::new(device, user.map(|account| account.uid))
        .context("cannot set up the terminal for --live")?;
    let history = History::new(plan.describe(), options.frames);
    let mut screen = Screen {
        shared: Arc::new(Shared {
            terminal: Mutex::new(terminal),
            history: Mutex::new(history),
            messages: options.messages,
            path_maps: options.path_maps,
            limit: plan.duration,
            is_over: false.into(),
        }),
        session: None,
    };
    let status = run::execute_holding(plan, &signals, &mut screen)?;
    if let Some(session) = screen.session.take() {
        threads::join(session?)?;
    }
    Ok(status)
}

/// Dropping it gives the terminal back.
struct Screen {
    shared: Arc<Shared>,
    /// It starts with the sampling, since the run forks before that.
    session: Option<Result<JoinHandle<()>>>,
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.sampling_has_stopped();
    }
}

impl Observer for Screen {
    fn show(&mut self, stage: Stage) {
        match stage {
            Stage::Measuring { .. } if self.session.is_none() => {
                let shared = self.shared.clone();
                self.session = Some(threads::spawn("screen", move || {
                    Session::new(&shared).run()
                }));
            }
            // If the session is drawing, the terminal has not been lent.
            Stage::Measuring { .. } => {
                if let Ok(mut terminal) = self.shared.terminal.try_lock() {
                    terminal.reclaim();
                }
            }
            Stage::Away => lock(&self.shared.terminal).lend(),
            Stage::Saving => {}
        }
    }

    fn sampling_has_stopped(&mut self) {
        self.shared.is_over.store(true, Ordering::Relaxed);
        lock(&self.shared.terminal).close();
    }

    fn has_quit(&self) -> bool {
        (self.session.iter()).any(|session| session.as_ref().map_or(true, JoinHandle::is_finished))
    }

    fn owns_terminal(&self) -> bool {
        true
    }

    fn listener(&self) -> Option<Box<dyn Listener>> {
        Some(Box::new(self.shared.clone()))
    }
}

impl Listener for Arc<Shared> {
    fn add(&mut self, rows: &Segment) {
        lock(&self.history).add(rows);
    }

    fn publish(&mut self, run: &Run) {
        lock(&self.history).publish(run);
    }
}
