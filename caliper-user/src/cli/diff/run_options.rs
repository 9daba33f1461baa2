//! The options of `diff --run`, and the two plans that they make.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_model::{ALLOCATED, LIVE};
use caliper_plan::Plan;
use caliper_plan::measurement::{self, Measurement};
use caliper_profile::diff::{CPU_TIME, MAX_RUNS, PAIRING};
use clap::{Args, ValueHint};

use crate::cli::measure;

/// Enough to fail twice the limit where runs vary by nearly as much as the limit.
const MOST_PAIRS: u32 = 50;
const PAIRS_WITHOUT_GATE: u32 = 10;
/// A command with any of these needs a shell. Quotes alone do not.
const SHELL_SYNTAX: &[u8] = b"|&;<>()$`*?[]{}#~!\n";

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Measuring two commands")]
pub struct RunOptions {
    /// BASE and NEW are commands: measure them by turns, until the gate can decide
    #[arg(long, conflicts_with_all = ["per", "since", "until", "base_since", "base_until"])]
    pub run: bool,

    /// Run each command at most N times [default: 50, or 10 without --fail-above]
    #[arg(long, value_name = "N", requires = "run", value_parser = clap::value_parser!(u32).range(1..=MAX_RUNS as i64))]
    repeat: Option<u32>,

    /// First run each command N times that do not count [default: 1]
    #[arg(long, value_name = "N", requires = "run", value_parser = clap::value_parser!(u32).range(0..=MAX_RUNS as i64))]
    warmup: Option<u32>,

    /// What to measure with [default: scgprof, or the one that --metric needs]
    #[arg(long, value_name = "NAME", requires = "run")]
    measurement: Option<String>,

    /// How often to sample, and what, as when measuring
    #[arg(short, long, value_name = "SPEC", requires = "run")]
    sampling_spec: Vec<String>,

    /// Who runs the commands [default under sudo: the invoking user]
    #[arg(long, value_name = "NAME", requires = "run", value_hint = ValueHint::Username)]
    user: Option<String>,

    /// Save the runs as DIR/base and DIR/new [default: diff-base and diff-new, in the databases folder]
    #[arg(short, long, value_name = "DIR", requires = "run", value_hint = ValueHint::DirPath)]
    database: Option<PathBuf>,

    /// Send the commands' standard output to standard error, and do not discard it
    #[arg(long, requires = "run")]
    pub show_output: bool,

    /// Show no progress line
    #[arg(long, requires = "run")]
    pub no_progress: bool,
}

impl RunOptions {
    pub fn most_pairs(&self, has_gate: bool) -> u32 {
        let usual = if has_gate {
            MOST_PAIRS
        } else {
            PAIRS_WITHOUT_GATE
        };
        self.repeat.unwrap_or(usual)
    }

    pub fn warmup(&self) -> u32 {
        self.warmup.unwrap_or(1)
    }

    /// The base's plan, and the new side's.
    pub fn plans(&self, commands: [&OsStr; 2], metric: Option<&str>) -> Result<[Plan; 2]> {
        let options = self.measuring_words(metric)?;
        let pairing = format!("{:016x}", rand::random::<u64>());
        let plan = |program: Vec<OsString>, name: &str| -> Result<Plan> {
            // Planning sets the level of the log by its own words, which lack our -v.
            let level = log::max_level();
            let mut plan = measure::plan(&[&options[..], &["--".into()], &program].concat())?;
            log::set_max_level(level.max(log::max_level()));
            plan.database = match &self.database {
                Some(folder) => folder.join(name),
                None => caliper_database::default_path(&format!("diff-{name}")),
            };
            // A default for all runs must not cut these short.
            plan.duration = None;
            plan.labels.insert(PAIRING.to_owned(), pairing.clone());
            Ok(plan)
        };
        let [base, new] = programs(commands)?;
        Ok([plan(base, "base")?, plan(new, "new")?])
    }

    /// The metric is counted, for an exact total, and sampled, to say where it changed.
    fn measuring_words(&self, metric: Option<&str>) -> Result<Vec<OsString>> {
        let (usual, event) = match metric.map(str::to_ascii_lowercase).as_deref() {
            None | Some(CPU_TIME) => (measurement::DEFAULT, Some("task-clock")),
            Some("calls") => ("fcount", None),
            Some("offcpu") => ("offcpu", None),
            Some(ALLOCATED | LIVE) => ("heap", None),
            Some("wall-clock") => ("cstack", None),
            Some(_) => (measurement::DEFAULT, metric),
        };
        let name = self.measurement.as_deref().unwrap_or(usual);
        let measurement = Measurement::find(Path::new(name))?.ok_or_else(|| {
            usage(
                format!("`{name}` is not a measurement"),
                "`caliper info` lists them",
            )
        })?;
        let mut specs = self.sampling_spec.clone();
        if let Some(event) =
            event.filter(|&event| event != "task-clock" && self.measurement.is_none())
        {
            specs.insert(0, format!(",,{event}"));
        }
        let counted = event.filter(|_| measurement.takes("metrics"));
        let words = itertools::chain!(
            [name.to_owned()],
            counted.map(|event| format!("--metrics={event}")),
            specs.iter().map(|spec| format!("--sampling-spec={spec}")),
            self.user.iter().map(|user| format!("--user={user}")),
        );
        Ok(words.map(OsString::from).collect())
    }
}

/// The words to execute. If one command needs a shell, both get one, so that its cost is on both sides.
fn programs(commands: [&OsStr; 2]) -> Result<[Vec<OsString>; 2]> {
    let needs_shell = |command: &&OsStr| {
        let bytes = command.as_encoded_bytes().trim_ascii();
        let mut first_word = bytes.iter().take_while(|byte| !byte.is_ascii_whitespace());
        first_word.any(|&byte| byte == b'=') || bytes.iter().any(|byte| SHELL_SYNTAX.contains(byte))
    };
    let uses_shell = commands.iter().any(needs_shell);
    let program = |command: &OsStr| {
        let hint = "give each command as one word: caliper diff --run './old -n 5' './new -n 5'";
        let bytes = command.as_encoded_bytes();
        if bytes.trim_ascii().is_empty() {
            return Err(usage("the command is empty", hint));
        } else if uses_shell {
            return Ok(vec!["/bin/sh".into(), "-c".into(), command.to_owned()]);
        }
        let words = shlex::bytes::split(bytes)
            .ok_or_else(|| usage("the command has an open quote", hint))?;
        Ok(words.into_iter().map(OsString::from_vec).collect())
    };
    Ok([
        program(commands[0]).context("BASE")?,
        program(commands[1]).context("NEW")?,
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_runs_both_commands_or_neither() {
        let words = |base: &str, new: &str| programs([base, new].map(OsStr::new)).unwrap();
        assert_eq!(
            words("./a --n=5 'b c'", "b"),
            [vec!["./a", "--n=5", "b c"], vec!["b"]]
        );
        for new in ["b | c", "b < in", "N=5 b", "b $HOME", "b *.c", "cd x && b"] {
            assert_eq!(
                words("a", new),
                [["/bin/sh", "-c", "a"], ["/bin/sh", "-c", new]]
            );
        }
    }
}
