//! `diff --run`: measuring two commands by turns, into a database each.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use caliper_base::error::failure;
use caliper_base::text::shell_words;
use caliper_database::{Database, Writer};
use caliper_model::{Note, Repeat};
use caliper_plan::Plan;
use caliper_profile::diff::{RunTotals, SIDES, are_enough};
use caliper_report::numbers::counted;
use caliper_sys::signals::Signals;
use log::LevelFilter;
use nix::sys::signal::Signal;

use super::run_options::RunOptions;
use super::streams::Streams;
use crate::cli::console;
use crate::cli::measure::repeat::Staging;
use crate::run::{self, Observer, Stage};

/// Why the turns ended early.
enum Stop {
    Signalled(Signal),
    Failed(anyhow::Error),
}

/// How the turns ended, if no command failed.
pub struct Ending {
    /// How many were saved.
    pub pairs: usize,
    pub signal: Option<Signal>,
}

struct Turns<'a> {
    plans: &'a [Plan; 2],
    options: &'a RunOptions,
    most: u32,
    signals: Signals,
    staging: Staging,
    /// The databases of each whole pair.
    kept: Vec<[PathBuf; 2]>,
    /// For each side that has run, the kinds of warning that it has had.
    warned: [Option<HashSet<String>>; 2],
}

/// Saves each plan's runs in its database. `read` gives the totals of one pair's databases.
///
/// Only whole pairs are kept. If there is none, the older databases stay as they are.
pub fn measure(
    plans: &[Plan; 2],
    options: &RunOptions,
    limit: Option<f64>,
    read: impl Fn([Database; 2]) -> Result<RunTotals>,
) -> Result<Ending> {
    let signals = run::hold_signals(&plans[0])?;
    let writers = [
        Writer::create(&plans[0].database)?.unlisted(),
        Writer::create(&plans[1].database)?,
    ];
    let mut turns = Turns {
        plans,
        options,
        most: options.most_pairs(limit.is_some()),
        signals,
        staging: Staging::beside(&plans[1].database)?,
        kept: Vec::new(),
        warned: [None, None],
    };
    let streams = Streams::redirect(options.show_output).context("cannot redirect the commands")?;
    let stop = turns.take(limit, read).err();
    drop(streams);
    console::hide_status();

    let pairs = turns.kept.len();
    let note = match &stop {
        Some(Stop::Failed(error)) => {
            let message = format!("{error:#}, after {} of runs", counted(pairs, "pair"));
            Some(Note::warning("repeat_stopped", message))
        }
        _ => None,
    };
    if pairs > 0 {
        turns.save(writers, note)?;
    }
    match stop {
        None => Ok(Ending {
            pairs,
            signal: None,
        }),
        Some(Stop::Signalled(signal)) => Ok(Ending {
            pairs,
            signal: Some(signal),
        }),
        Some(Stop::Failed(error)) => Err(error),
    }
}

impl Turns<'_> {
    fn take(
        &mut self,
        limit: Option<f64>,
        read: impl Fn([Database; 2]) -> Result<RunTotals>,
    ) -> Result<(), Stop> {
        for number in 1..=self.options.warmup() {
            self.pair(number, &format!("warm-up-{number}"), "warming up")?;
        }
        let mut totals = RunTotals::default();
        for number in 1..=self.most {
            let bound = if limit.is_some() { "at most " } else { "" };
            let mut status = format!("pair {number} of {bound}{}", self.most);
            let [base, new] =
                (totals.each_ref()).map(|runs| runs.iter().map(|run| run.value).sum::<f64>());
            status.extend(
                (base > 0.0).then(|| format!(", {:+.1}% so far", (new / base - 1.0) * 100.0)),
            );
            let paths = self.pair(number, &number.to_string(), &status)?;
            let look = || read([Database::open(&paths[0])?, Database::open(&paths[1])?]);
            for (all, more) in totals.iter_mut().zip(look().map_err(Stop::Failed)?) {
                all.extend(more);
            }
            self.kept.push(paths);
            if limit.is_some_and(|limit| are_enough(&totals, limit)) {
                break;
            }
        }
        Ok(())
    }

    /// The sides take turns to go first, since the second finds the caches and the clock rate
    /// as the first has left them.
    fn pair(&mut self, number: u32, name: &str, status: &str) -> Result<[PathBuf; 2], Stop> {
        let paths = [0, 1].map(|side| self.staging.path().join(format!("{name}-{side}")));
        for side in if number % 2 == 1 { [0, 1] } else { [1, 0] } {
            self.check_signals()?;
            let status = format!("caliper: {status}, running {}", SIDES[side]);
            let outcome = self.run(side, number, &paths[side], status);
            self.check_signals()?;
            outcome.map_err(Stop::Failed)?;
        }
        Ok(paths)
    }

    fn check_signals(&self) -> Result<(), Stop> {
        (self.signals.asked_to_end()).map_or(Ok(()), |signal| Err(Stop::Signalled(signal)))
    }

    fn run(&mut self, side: usize, number: u32, database: &Path, status: String) -> Result<()> {
        let plan = Plan {
            repeat: Some(Repeat {
                number,
                of: self.most,
            }),
            database: database.to_owned(),
            ..self.plans[side].clone()
        };
        self.staging.prepare_run()?;
        let mut progress = Progress(Some(status).filter(|_| !self.options.no_progress));
        progress.draw();
        match self.warning_once(side, &plan, &mut progress)? {
            0 => Ok(()),
            status => {
                let command = shell_words(&plan.describe().target.command);
                Err(failure(
                    format!(
                        "the command of {}, `{command}`, exited with status {status}",
                        SIDES[side]
                    ),
                    "a run that fails may have skipped work: --show-output shows what it printed, and `COMMAND || true` accepts any status",
                ))
            }
        }
    }

    /// Carries out one run. After a side's first, only a new kind of warning is shown.
    fn warning_once(&mut self, side: usize, plan: &Plan, progress: &mut Progress) -> Result<u8> {
        let level = log::max_level();
        let is_quiet = self.warned[side].is_some() && level == LevelFilter::Info;
        log::set_max_level(if is_quiet { LevelFilter::Error } else { level });
        let status = run::execute_holding(plan, &self.signals, progress);
        log::set_max_level(level);
        let (status, warned) = (status?, self.warned[side].get_or_insert_default());
        for stored in &Database::open(&plan.database)?.manifest().runs {
            for note in stored.run.notes.iter().filter(|note| note.warning) {
                if warned.insert(note.kind.clone()) && is_quiet {
                    log::warn!("{}", note.message);
                }
            }
        }
        Ok(status)
    }

    fn save(mut self, writers: [Writer; 2], note: Option<Note>) -> Result<()> {
        for (side, writer) in writers.into_iter().enumerate() {
            let runs = Vec::from_iter(self.kept.iter().map(|pair| pair[side].clone()));
            self.staging.merge(&runs, writer.noting(note.clone()))?;
        }
        Ok(())
    }
}

/// The line to show while a command runs, if any.
struct Progress(Option<String>);

impl Progress {
    fn draw(&self) {
        if let Some(line) = &self.0 {
            console::show_status(line, true);
        }
    }
}

impl Observer for Progress {
    fn show(&mut self, stage: Stage) {
        match stage {
            Stage::Away => console::hide_status(),
            _ => self.draw(),
        }
    }
}
