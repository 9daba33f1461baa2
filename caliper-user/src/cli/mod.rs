//! The command line.

mod advise;

mod agent;
mod command;
mod common;
mod compact;
mod completions;
mod console;
mod diff;
mod export;
mod filters;
mod gui;
mod help;
mod info;
mod layers;
mod manual;
mod measure;
mod measure_options;
mod merge;
mod output_file;
mod perf;
mod progress;
mod query;
mod report;
mod selection;
pub mod store_options;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use caliper_base::error::{USAGE, failure};
use caliper_base::text::sanitize;
use caliper_plan::settings::STYLE_KEYS;
use clap::error::ErrorKind;
use clap::{Command, FromArgMatches, Subcommand};
use command::measuring_command;
use layers::Layer;

#[derive(Subcommand)]
enum Commands {
    /// Print the report of saved runs
    Report(report::ReportArgs),
    /// Say what stands out in saved runs, and what to run next
    Advise(advise::AdviseArgs),
    /// Show what changed between two databases; with --fail-above, a regression gate
    Diff(Box<diff::DiffArgs>),
    /// Make one database out of several
    Merge(merge::MergeArgs),
    /// Run SQL over the tables of saved runs
    Query(query::QueryArgs),
    /// Write a run's tables or its profile in the formats of other tools
    Export(export::ExportArgs),
    /// Sample this host for good, into a store of Parquet files in a folder or in S3
    Agent(agent::AgentArgs),
    /// Roll a store's old samples up by the hour
    Compact(compact::CompactArgs),
    /// Collect and explore in a browser
    Gui(gui::GuiArgs),
    /// List the measurements, the events, and what this host and user can do
    Info(info::InfoArgs),
    /// Print a completion script for a shell
    Completions(completions::CompletionsArgs),
    /// Write the man pages
    Manual(manual::ManualArgs),
}

impl Commands {
    /// Returns the exit status.
    fn run(self) -> Result<u8> {
        match self {
            Self::Report(args) => args.run()?,
            Self::Advise(args) => args.run()?,
            Self::Diff(args) => return args.run(),
            Self::Merge(args) => args.run()?,
            Self::Query(args) => args.run()?,
            Self::Export(args) => args.run()?,
            Self::Agent(args) => args.run()?,
            Self::Compact(args) => args.run()?,
            Self::Gui(args) => args.run()?,
            Self::Info(args) => args.run()?,
            Self::Completions(args) => args.run(full_command())?,
            Self::Manual(args) => args.run(full_command())?,
        }
        Ok(0)
    }
}

pub fn main() -> ExitCode {
    console::set_verbosity(0);
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    // A panic's own status, 101, could be taken for the launched program's.
    let outcome = std::panic::catch_unwind(|| dispatch(&words)).unwrap_or_else(|_| {
        let hint = "please report it, with the lines above";
        Err(failure("Caliper has met a bug of its own", hint))
    });
    let status = outcome.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(error) => print_clap(&error),
        Err(error) => console::print_error(&error),
    });
    ExitCode::from(status)
}

fn dispatch(words: &[OsString]) -> Result<u8> {
    let command = full_command();
    let names = Vec::from_iter(command.get_subcommands().map(Command::get_name));
    let is_command =
        |word: &OsString| (names.iter().chain(&["help", "-h", "--help"])).any(|name| word == name);
    let print = |text: String| console::print_output(text.as_bytes()).map(|()| 0);
    let outcome = match words {
        [] => {
            console::emit(&help::brief(words, &command)?);
            Ok(USAGE)
        }
        [first, topic] if first == "help" && !is_command(topic) => {
            print(help::topic(topic, &command)?)
        }
        [first, ..] if is_command(first) => perf::with_hint(words, &command, || run_command(words)),
        _ => perf::with_hint(words, &command, || measure::run(words, &names)),
    };
    let is_help = |error: &anyhow::Error| {
        error.downcast_ref().map(<clap::Error>::kind) == Some(ErrorKind::DisplayHelp)
    };
    match outcome {
        Err(error) if is_help(&error) && help::is_brief(words) => {
            print(help::brief(words, &command)?)
        }
        other => other,
    }
}

fn run_command(words: &[OsString]) -> Result<u8> {
    let command = full_command().no_binary_name(true);
    let mut matches = command.clone().try_get_matches_from(words)?;
    // A report looks the same after the run as it did at its end.
    if let Some((name @ "report", given)) = matches.subcommand()
        && let Some(report) = command.find_subcommand(name)
    {
        let defaults = layers::defaults(&measuring_command(), &[])?;
        let styles = |long: &str| STYLE_KEYS.contains(&long) || long == "source-path-map";
        let added = layers::fill_in(defaults, &Layer::from_matches(report, given), styles);
        matches = command.try_get_matches_from([&words[..1], &added, &words[1..]].concat())?;
    }
    console::set_verbosity(matches.get_count("verbose"));
    Commands::from_arg_matches(&matches)?.run()
}

/// clap's errors, which include `--help` and `--version`.
fn print_clap(error: &clap::Error) -> u8 {
    let text = error.render().to_string();
    if !error.use_stderr() {
        return console::print_output(text.as_bytes())
            .map_or_else(|error| console::print_error(&error), |()| 0);
    }
    let lines: Vec<_> = text.split('\n').map(sanitize).collect();
    console::emit(&lines.join("\n"));
    USAGE
}

fn full_command() -> Command {
    Commands::augment_subcommands(measuring_command())
}
