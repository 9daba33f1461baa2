//! When a run ends.

use std::time::{Duration, Instant};

use caliper_plan::Plan;
use caliper_sys::process::Handle;
use caliper_sys::signals::{Received, Signals, is_ignored};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getpgrp};

use super::launch::Launch;
use super::observer::{Observer, Stage};
use super::recording::Recording;

const TICK: Duration = Duration::from_millis(100);
/// How long a launched program may take to exit after a signal, while still being measured.
const SIGNAL_GRACE: Duration = Duration::from_secs(3);
/// Two presses of Ctrl-C this close together end a run whose program outlives them.
const DOUBLE_PRESS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    TargetEnded,
    TimeUp,
    Quit,
    Signalled(Signal),
    RecordingFailed,
}

/// The signals that a run handles itself. One that was ignored, as under `nohup`, stays so; but a
/// script's background jobs all ignore SIGINT, and `kill -INT` should still end those.
pub fn handled_signals(launches: bool) -> impl Iterator<Item = Signal> {
    use Signal::*;
    let passed_on = [SIGQUIT, SIGUSR1, SIGUSR2]
        .into_iter()
        .filter(move |_| launches);
    let unless_ignored = [SIGTERM, SIGHUP, SIGTSTP]
        .into_iter()
        .chain(passed_on)
        .filter(|signal| !is_ignored(*signal));
    // With SIGXFSZ held, passing `ulimit -f` is an error of the write, like a full disk.
    unless_ignored.chain([SIGINT, SIGCHLD, SIGXFSZ])
}

pub struct Wait<'a, 'p> {
    pub plan: &'a Plan,
    pub recording: &'a Recording,
    pub signals: &'a Signals,
    pub launch: Option<&'a mut Launch<'p>>,
    pub attached: Vec<Handle>,
    pub observer: &'a mut dyn Observer,
}

/// The signals so far that asked the launched program to end.
#[derive(Default)]
struct Interruptions {
    last_press: Option<Instant>,
    ends_at: Option<(Instant, Signal)>,
}

impl Wait<'_, '_> {
    pub fn until_the_end(mut self) -> Ending {
        let start = Instant::now();
        let mut interruptions = Interruptions::default();
        loop {
            let elapsed = start.elapsed();
            let left = self
                .plan
                .duration
                .map_or(TICK, |duration| duration.saturating_sub(elapsed));
            let interrupted = interruptions.ends_at.is_some()
                || interruptions
                    .last_press
                    .is_some_and(|at| at.elapsed() < SIGNAL_GRACE);
            if self.target_has_ended(interrupted) {
                return Ending::TargetEnded;
            } else if self.recording.has_failed() {
                return Ending::RecordingFailed;
            } else if self.observer.has_quit() {
                return Ending::Quit;
            } else if left.is_zero() {
                return Ending::TimeUp;
            } else if let Some((_, signal)) = interruptions
                .ends_at
                .filter(|(at, _)| *at <= Instant::now())
            {
                return Ending::Signalled(signal);
            }
            self.observer.show(Stage::Measuring {
                elapsed,
                progress: self.recording.progress(),
            });
            if let Some(received) = self.signals.next(left.min(TICK))
                && self.handle(received, &mut interruptions)
            {
                return Ending::Signalled(received.signal);
            }
        }
    }

    fn target_has_ended(&mut self, interrupted: bool) -> bool {
        let system_wide = self.plan.target.system_wide;
        match &mut self.launch {
            Some(launch) => {
                let follows_descendants =
                    self.plan.duration.is_some() && !system_wide && !interrupted;
                launch.poll().is_some()
                    && (!follows_descendants || self.recording.progress().live_processes == 0)
            }
            None => {
                self.attached.retain(|process| !process.has_exited());
                !system_wide
                    && self.attached.is_empty()
                    && self.recording.progress().live_processes == 0
            }
        }
    }

    /// Returns whether the signal ends the run at once.
    fn handle(
        &mut self,
        Received { signal, sender }: Received,
        so_far: &mut Interruptions,
    ) -> bool {
        let from_keyboard = sender.is_none() && signal != Signal::SIGHUP;
        if matches!(signal, Signal::SIGCHLD | Signal::SIGXFSZ)
            || (from_keyboard && is_ignored(signal))
        {
            return false;
        }
        if signal == Signal::SIGTSTP {
            self.observer.show(Stage::Away);
            self.signals.deliver(signal);
            return false;
        }
        let asks_to_end = matches!(signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP);
        let Some(launch) = &mut self.launch else {
            return asks_to_end;
        };
        if launch.poll().is_some() {
            return asks_to_end;
        }
        // The keyboard signals the whole process group, and the program is in ours unless it left.
        let shares_group = getpgid(Some(Pid::from_raw(launch.pid() as i32))) == Ok(getpgrp());
        if !(from_keyboard && shares_group) && sender != Some(launch.pid()) {
            launch.signal(signal);
        }
        if asks_to_end && from_keyboard {
            // Ctrl-C may be an ordinary key to the program, as it is to an interpreter's prompt.
            return so_far
                .last_press
                .replace(Instant::now())
                .is_some_and(|at| at.elapsed() < DOUBLE_PRESS);
        }
        if asks_to_end {
            so_far
                .ends_at
                .get_or_insert((Instant::now() + SIGNAL_GRACE, signal));
        }
        false
    }
}
