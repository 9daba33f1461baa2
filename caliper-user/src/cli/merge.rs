//! `caliper merge`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_database::manifest::StoredRun;
use caliper_database::store::Scope;
use caliper_database::{Database, Writer};
use caliper_report::numbers::{counted, date};
use clap::{Args, ValueHint};

use crate::import;

const EXAMPLES: &str = "\
Examples:
  caliper merge run1 run2 run3 -d base  three runs as one database, for report or diff
  caliper merge all latest -d all       add the latest run to a collection";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES)]
pub struct MergeArgs {
    /// Databases or stores: paths, or names in the databases folder; a run that comes twice is taken once
    #[arg(value_name = "DB", required = true)]
    databases: Vec<PathBuf>,

    /// Where to save the result; it may be one of the inputs, which is then kept as OUT.old
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    database: PathBuf,
}

impl MergeArgs {
    pub fn run(self) -> Result<()> {
        let paths = (self.databases.iter())
            .map(|name| import::resolve(Some(name)))
            .collect::<Result<Vec<_>>>()?;
        // One word must not mean two folders in one command.
        let named = self
            .databases
            .iter()
            .position(|name| *name == self.database);
        let out = named.map_or(&self.database, |index| &paths[index]);
        // With the lock taken first, no other merge can add a run that this one would drop.
        let writer = Writer::create(out)?;
        let sources = (paths.iter())
            .map(|path| import::open(path)?.within(&Scope::all(), None))
            .collect::<Result<Vec<_>>>()?;
        for note in sources.iter().flat_map(Database::notes) {
            log::warn!("{}", note.message);
        }
        let runs = distinct_runs(&sources);
        if runs.is_empty() {
            let hint = "wait for the agent's first interval";
            return Err(failure("there is no run to merge", hint));
        }
        writer.merge_runs(runs.iter().copied())?;
        log::info!("saved {} in {}", counted(runs.len(), "run"), out.display());
        Ok(())
    }
}

/// Each run once, in its longest version, as its database and its index there.
fn distinct_runs(sources: &[Database]) -> Vec<(&Database, usize)> {
    let mut runs: Vec<(&Database, usize)> = Vec::new();
    let mut by_start: HashMap<_, Vec<(usize, &StoredRun)>> = HashMap::new();
    for source in sources {
        for (index, stored) in source.manifest().runs.iter().enumerate() {
            let run = &stored.run;
            let peers = by_start
                .entry((&run.host, run.start, &run.measurement))
                .or_default();
            // A copy that was taken while the run lasted has other files.
            let same = |other: &StoredRun| {
                other.parts == stored.parts || !other.run.finished || !run.finished
            };
            let Some((place, kept)) = peers.iter_mut().find(|(_, other)| same(other)) else {
                peers.push((runs.len(), stored));
                runs.push((source, index));
                continue;
            };
            log::warn!(
                "{} repeats the run of {} on {}, which is taken once",
                source.path().display(),
                date(run.start),
                run.host,
            );
            if (run.finished, run.end) > (kept.run.finished, kept.run.end) {
                runs[*place] = (source, index);
                *kept = stored;
            }
        }
    }
    for &(source, index) in &runs {
        if !source.manifest().runs[index].run.finished {
            let path = source.path().display();
            log::warn!("a run in {path} has not finished: its last few seconds are missing");
        }
    }
    runs
}
