//! `caliper diff`.

mod run_options;
mod streams;
mod turns;

use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_database::Database;
use caliper_export::flamegraph;
use caliper_profile::Profile;
use caliper_profile::diff::{Comparison, Outcome, Per, SIDES};
use caliper_query::Dataset;
use caliper_report::diff::DiffReport;
use caliper_report::numbers::counted;
use caliper_report::page::{Layout, Page};
use caliper_report::style::SortBy;
use caliper_sys::{output, pager};
use clap::{Args, ValueEnum};

use self::run_options::RunOptions;
use super::common::RowOptions;
use super::output_file::extension;
use super::selection::{ModuleOptions, SelectionOptions, TypedMoment};
use crate::import;

/// Exit status when `--fail-above` trips.
const REGRESSION: u8 = 1;
/// Exit status when the gate is undecided, with `--strict`.
const UNDECIDED: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  caliper diff scgprof.old scgprof                  the last run against the one before
  caliper diff base new --fail-above 10%            exit with 1 if CPU time grew by more
  caliper diff --run ./old ./new --fail-above 10%   measure two commands by turns, until it can tell
  caliper diff base new --metric page-faults        any event that both sampled or counted
  caliper diff base new -p cc1 --format json        one program, for a script
  caliper diff base new -o change.svg               a flame graph, coloured by change
  caliper diff db db --base-until +1m --since +1m   one long run's start against its rest
  caliper diff s s --base-until 1h --since 1h       a store's last hour, per host-second

Exit status, with --fail-above:
  0    the gate passed, or is undecided
  1    it failed
  3    it is undecided, with --strict
  125  a run failed, is empty or cannot be compared";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct DiffArgs {
    /// The database from before the change: a path, a name in the databases folder, or a store; with --run, a command
    base: PathBuf,

    /// The database from after it; with --run, a command
    new: PathBuf,

    /// Exit with 1 if the total grew by more than this, and by more than the noise
    #[arg(long, value_name = "PCT%", value_parser = parse_limit, allow_hyphen_values = true)]
    fail_above: Option<f64>,

    /// Exit with 3 if the noise leaves the gate undecided
    #[arg(long, requires = "fail_above")]
    strict: bool,

    /// Compare this sampled or counted event, or `calls` [default: cpu_ns, the CPU time]
    #[arg(long, value_name = "EVENT")]
    metric: Option<String>,

    /// What to divide each side by [default: run if every program ran to its end, else second]
    #[arg(long, value_name = "BASIS")]
    per: Option<Per>,

    /// Where to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output_file: PathBuf,

    /// [default: json for FILE.json, flamegraph for FILE.svg, else text]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    /// On a terminal, do not send a long diff to PAGER; with --fail-above, none is sent
    #[arg(long)]
    no_pager: bool,

    #[command(flatten)]
    rows: RowOptions,

    /// As --since, for BASE. With this or --base-until, --since and --until narrow only NEW
    #[arg(long, value_name = "TIME", help_heading = "Samples")]
    base_since: Option<TypedMoment>,

    /// As --until, for BASE
    #[arg(long, value_name = "TIME", help_heading = "Samples")]
    base_until: Option<TypedMoment>,

    #[command(flatten)]
    modules: ModuleOptions,

    #[command(flatten)]
    selection: SelectionOptions,

    #[command(flatten)]
    running: RunOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Flamegraph,
}

impl DiffArgs {
    /// Returns the exit status.
    pub fn run(self) -> Result<u8> {
        output::check(&self.output_file)?;
        if self.running.run {
            return self.measure();
        }
        self.judge([&self.base, &self.new])
    }

    /// What it prints is read back from the databases, so a later `diff` of them says the same.
    fn measure(&self) -> Result<u8> {
        self.selection.check()?;
        let commands = [&self.base, &self.new].map(|command| command.as_os_str());
        let plans = self.running.plans(commands, self.metric.as_deref())?;
        for note in plans[0].notes.iter().filter(|note| note.warning) {
            log::warn!("{}", note.message);
        }
        let read = |pair| Ok(self.compare(pair)?.0.run_totals);
        let ending = turns::measure(&plans, &self.running, self.fail_above, read)?;
        let judge = || self.judge(plans.each_ref().map(|plan| plan.database.as_path()));
        let Some(signal) = ending.signal else {
            return judge();
        };
        log::warn!(
            "{signal} ended the runs after {}",
            counted(ending.pairs, "whole pair")
        );
        if ending.pairs > 0 {
            judge()?;
        }
        Ok(128 + signal as u8)
    }

    fn judge(&self, names: [&Path; 2]) -> Result<u8> {
        let databases = [
            import::open(&import::resolve(Some(names[0]))?)?,
            import::open(&import::resolve(Some(names[1]))?)?,
        ];
        let (mut comparison, [base, new]) = self.compare(databases)?;
        self.warn(&mut comparison, [&base, &new])?;
        let report = DiffReport {
            comparison: &comparison,
            sides: [(names[0], &base), (names[1], &new)],
            sort_by: self.rows.sort_by,
            cutoff: self.rows.summary_cutoff,
            gate: self.fail_above.map(|limit| comparison.gate(limit)),
        };
        self.write(&report)?;
        let Some(gate) = report.gate.filter(|gate| gate.outcome != Outcome::Passed) else {
            return Ok(0);
        };
        let (verb, status) = match gate.outcome {
            Outcome::Failed => ("", REGRESSION),
            _ => ("is ", UNDECIDED * u8::from(self.strict)),
        };
        log::warn!("the gate {verb}{}", report.gate_sentence(&gate));
        Ok(status)
    }

    fn compare(&self, databases: [Database; 2]) -> Result<(Comparison, [Dataset; 2])> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let paths = databases.each_ref().map(|database| real(database.path()));
        let mut base_selection = self.selection.clone();
        let own_range = self.base_since.is_some() || self.base_until.is_some();
        if own_range {
            base_selection.since = self.base_since.clone();
            base_selection.until = self.base_until.clone();
            self.selection.check()?;
            base_selection.check().map_err(|_| {
                usage(
                    "--base-until is not later than --base-since",
                    "an age counts back from now: --base-since 2h --base-until 1h",
                )
            })?;
        } else if paths[0] == paths[1] {
            log::warn!("BASE and NEW are the same database; NAME.old holds the run before");
        }
        let [base, new] = databases;
        let base = base_selection.load_quietly(vec![base], &self.modules)?;
        let new = self.selection.load_quietly(vec![new], &self.modules)?;
        // Two stretches of time need not be equally long.
        let per = self.per.or(own_range.then_some(Per::Second));
        let comparison = Comparison::new([&base, &new], self.metric.as_deref(), per)?;
        Ok((comparison, [base, new]))
    }

    /// Fails if a gate was asked for that would be a guess.
    fn warn(&self, comparison: &mut Comparison, profiles: [&Profile; 2]) -> Result<()> {
        let remarks = &mut comparison.remarks;
        for (side, profile) in SIDES.iter().zip(profiles) {
            for mut note in profile.notes.iter().cloned() {
                note.message = format!("in {side}, {}", note.message);
                remarks.notes.push(note);
            }
        }
        let fatal = self.fail_above.and(remarks.objections.first());
        for note in remarks.notes.iter().filter(|note| note.warning) {
            if fatal.is_none_or(|(message, _)| *message != note.message) {
                log::warn!("{}", note.message);
            }
        }
        fatal.map_or(Ok(()), |(message, hint)| {
            Err(failure(
                format!("--fail-above cannot judge these runs: {message}"),
                hint,
            ))
        })
    }

    fn write(&self, report: &DiffReport) -> Result<()> {
        if self.rows.sort_by == SortBy::Calls && report.comparison.calls.is_empty() {
            log::warn!("sampling does not count calls, so the rows are sorted by self");
        }
        let path = &self.output_file;
        match self.format.unwrap_or(Format::of_file(path)) {
            Format::Text => {
                let mut page = Page::new(Layout::for_output(path, self.rows.width));
                report.print(&mut page, self.rows.top);
                // A gate is for scripts, which must not wait for a key.
                let may_page = output::is_stdout(path) && !self.no_pager && report.gate.is_none();
                if may_page && pager::show(page.rows(), |out| page.write_to(out)) {
                    return Ok(());
                }
                output::write(path, |out| page.write_to(out))
            }
            Format::Json => output::write(path, |out| report.write_json(out)),
            Format::Flamegraph => {
                let [base, new] = report.sides.map(|side| side.0.display());
                let title = format!("From {base} to {new}");
                let samples = report.comparison.samples.as_ref().ok_or_else(|| {
                    failure(
                        "a flame graph needs samples, and these runs have only counts of the metric",
                        "use --format text or json, or measure with scgprof",
                    )
                })?;
                output::write(path, |out| {
                    flamegraph::write_difference(out, report.comparison, samples, title)
                })
            }
        }
    }
}

impl Format {
    fn of_file(path: &Path) -> Self {
        match extension(path).as_str() {
            "json" => Self::Json,
            "svg" => Self::Flamegraph,
            _ => Self::Text,
        }
    }
}

/// A bare `0.1` could mean either 10% or 0.1%, and a gate must not guess.
fn parse_limit(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>();
    match number
        .ok()
        .filter(|limit| limit.is_finite() && *limit >= 0.0)
    {
        Some(limit) if text.ends_with('%') || limit == 0.0 || limit >= 1.0 => Ok(limit),
        _ => Err("give a percentage of 0 or more, such as 10% or 0.5%".to_owned()),
    }
}
