//! `--repeat`: several runs of one program, in one database.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::failure;
use caliper_database::{Database, Writer};
use caliper_model::{Note, Repeat};
use caliper_plan::Plan;
use caliper_sys::heap;
use caliper_sys::user::as_invoker;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::cli::progress::ProgressLine;
use crate::run;

/// Why the runs ended early.
enum Stop {
    Signalled(Signal),
    /// With the program's exit status.
    Failed(u8),
    Broken(anyhow::Error),
}

/// Returns the exit status that the runs call for.
///
/// A run that is interrupted or fails is the last. It would distort the mean, so it is kept only
/// if there is no other.
pub fn execute(plan: &Plan, times: u32, shows_progress: bool) -> Result<u8> {
    let signals = run::hold_signals(plan)?;
    let writer = Writer::create(&plan.database)?;
    let mut staging = Staging::beside(&plan.database)?;

    let (mut kept, mut stopped) = (Vec::new(), None);
    for number in 1..=times {
        let plan = Plan {
            repeat: Some(Repeat { number, of: times }),
            database: staging.path().join(number.to_string()),
            ..plan.clone()
        };
        staging.prepare_run()?;
        let mut progress = ProgressLine::new(&plan, shows_progress);
        let outcome = run::execute_holding(&plan, &signals, &mut progress);
        let stop = match (outcome, signals.asked_to_end()) {
            (Err(error), _) if kept.is_empty() => return Err(error),
            (Err(error), _) => Some(Stop::Broken(error)),
            (Ok(_), Some(signal)) => Some(Stop::Signalled(signal)),
            (Ok(0), None) => None,
            (Ok(status), None) => Some(Stop::Failed(status)),
        };
        if stop.is_none() || kept.is_empty() {
            kept.push(plan.database.clone());
        }
        if let Some(stop) = stop {
            stopped = Some((stop.note(number, times), stop));
            break;
        }
    }

    let (note, stop) = stopped.unzip();
    staging.merge(&kept, writer.noting(note.clone()))?;
    if let Some(note) = note {
        log::warn!("{}", note.message);
    }
    match stop {
        None => Ok(0),
        Some(Stop::Signalled(signal)) => Ok(128 + signal as u8),
        Some(Stop::Failed(status)) => Ok(status),
        Some(Stop::Broken(error)) => Err(error),
    }
}

impl Stop {
    fn note(&self, number: u32, times: u32) -> Note {
        let what = match self {
            Self::Signalled(signal) => format!("was interrupted by {signal}"),
            Self::Failed(status) => format!("exited with status {status}"),
            Self::Broken(_) => "could not be measured".to_owned(),
        };
        let before = number - 1;
        let kept = match number {
            1 => "only that run was kept".to_owned(),
            2 => "it was left out, and the run before it was kept".to_owned(),
            _ => format!("it was left out, and the {before} runs before it were kept"),
        };
        let message = format!("run {number} of {times} {what}; {kept}");
        Note::warning("repeat_stopped", message)
    }
}

/// The folder that holds each run until all are merged. It is the invoking user's.
pub struct Staging {
    folder: TempDir,
    /// The soft and the hard limit from before the first run.
    open_files: (rlim_t, rlim_t),
    is_kept: bool,
}

impl Staging {
    /// On the database's own file system, which has been chosen to hold this much.
    pub fn beside(database: &Path) -> Result<Self> {
        let make = || -> io::Result<TempDir> {
            let database = database.canonicalize()?;
            let name = database.file_name().unwrap_or_default().to_string_lossy();
            let prefix = format!(".{name}.runs-");
            let mut builder = tempfile::Builder::new();
            builder.prefix(&prefix).disable_cleanup(true);
            // A database can be a folder that was set aside for it, in one that is not writable.
            let beside = builder.tempdir_in(database.parent().unwrap_or(&database));
            beside.or_else(|_| builder.tempdir())
        };
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        let staging = |folder| Self {
            folder,
            open_files,
            is_kept: false,
        };
        as_invoker(make).map(staging).map_err(|error| {
            failure(
                format!("cannot make a folder beside {}: {error}", database.display()),
                "--repeat keeps its runs there until the last one ends; choose another place with -d",
            )
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Undoes what an earlier run would pass on to the next one's program.
    pub fn prepare_run(&self) -> Result<()> {
        // A run raises the limit for itself, and the next program must not inherit that.
        setrlimit(
            Resource::RLIMIT_NOFILE,
            self.open_files.0,
            self.open_files.1,
        )?;
        // The program's exec has to drop its copy of our memory, and its peak includes that copy.
        heap::trim();
        Ok(())
    }

    /// If it fails, the folder stays on the disk.
    pub fn merge(&mut self, runs: &[PathBuf], writer: Writer) -> Result<()> {
        // Each open database takes a descriptor.
        setrlimit(
            Resource::RLIMIT_NOFILE,
            self.open_files.1,
            self.open_files.1,
        )?;
        let runs: Result<Vec<_>> = runs.iter().map(|path| Database::open(path)).collect();
        if let Err(error) = runs.and_then(|runs| writer.merge(&runs)) {
            self.is_kept = true;
            let folder = self.path().display();
            log::warn!("each run is still a database of its own, in {folder}");
            return Err(error);
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        if let Err(error) = as_invoker(|| std::fs::remove_dir_all(self.path())) {
            log::warn!("cannot remove {}: {error}", self.path().display());
        }
    }
}
