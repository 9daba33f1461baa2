//! The command line.

mod advise;
mod afterword;
mod agent;
mod common;
mod compact;
mod completions;
mod console;
mod diff;
mod export;
mod filters;
mod gui;
mod info;
mod layers;
mod manual;
mod measure;
mod measure_options;
mod merge;
mod output_file;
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
use clap::{Arg, ArgAction, Args, Command, FromArgMatches, Subcommand};
use layers::Layer;
use measure_options::MeasureOptions;

const USAGE_LINES: &str = "\
caliper [MEASUREMENT] [OPTIONS] [--] PROGRAM [ARG...]
       caliper [MEASUREMENT] [OPTIONS] PID...
       caliper [MEASUREMENT] [OPTIONS] -w
       caliper COMMAND [OPTIONS]";

const AFTER_HELP: &str = "\
Measurements:
  scgprof    call graph: callers, callees and hot call paths (the default)
  fprof      flat profile: takes no stacks, so it costs the least
  cstack     wall clock: the stack of every thread, running, runnable or blocked
  offcpu     each wait: how long, where, why, and who ended it
  ecount     exact totals of CPU time and other events, with no sampling
  overview   a first look: fprof, dcache and cstack in turn
  traps      page faults, by code and by the data touched
  dcache, icache, dtlb, itlb, branch, stalls
             where misses, mispredictions and stalls happen (need hardware counters)
  fcount     exact calls of each function; cgprof adds callers and sampled time
  acount     exact runs of each basic block of the functions that --function names
  fcover     which functions ran, and which did not
  FILE.toml  one of your own

Examples:
  caliper ./server --port 8080          launch a program; options end at its name
  caliper fprof -p cc1:ld make -j8      only the compiler and the linker of a build
  caliper -e 30 1234                    attach to a process for 30 seconds
  caliper -w -e 10                      the whole host, kernel included
  caliper --unit nginx -e 1m            one systemd service
  caliper -s 250us,10% -d fast ./bench  sample faster, and save in ./fast
  caliper overview -o rpt ./server      CPU time, cache misses and waits in one report
  caliper offcpu --min-wait 5ms 1234    what a process waits for
  caliper ecount --repeat 5 ./bench     exact totals, with their mean and spread
  caliper fcount ./server               how often each function is called
  caliper report                        print the latest run again
  caliper advise                        what stands out in it
  caliper diff scgprof.old scgprof      what changed since the run before
  caliper agent --store /srv/profiles   always on, at 19 Hz
  caliper gui                           do all this in a browser
  caliper info                          what this host and user can do";

#[derive(Subcommand)]
enum Commands {
    /// Print the report of saved runs
    Report(report::ReportArgs),
    /// Say what stands out in saved runs, and what to run next
    Advise(advise::AdviseArgs),
    /// Show what changed between two databases; with --fail-above, a regression gate
    Diff(diff::DiffArgs),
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
            Self::Completions(args) => args.run()?,
            Self::Manual(args) => args.run()?,
        }
        Ok(0)
    }
}

pub fn main() -> ExitCode {
    console::set_verbosity(0);
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    // A panic's own status, 101, could be taken for the launched program's.
    let outcome = std::panic::catch_unwind(|| dispatch(&words)).unwrap_or_else(|_| {
        Err(failure(
            "Caliper has met a bug of its own",
            "please report it, with the lines above",
        ))
    });
    let status = outcome.unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(error) => print_clap(&error),
        Err(error) => console::print_error(&error),
    });
    ExitCode::from(status)
}

fn dispatch(words: &[OsString]) -> Result<u8> {
    match words.first().map(|word| word.to_string_lossy()) {
        Some(word) if !is_for_the_full_command(&word) => measure::run(words),
        _ => run_command(words),
    }
}

fn is_for_the_full_command(word: &str) -> bool {
    matches!(word, "help" | "-h" | "--help") || command_names().iter().any(|name| name == word)
}

fn run_command(words: &[OsString]) -> Result<u8> {
    let command = full_command()
        .no_binary_name(true)
        .arg_required_else_help(true);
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

/// The command that measures. It knows no subcommands, so that a program may have any name.
fn measuring_command() -> Command {
    let verbose = Arg::new("verbose")
        .short('v')
        .long("verbose")
        .action(ArgAction::Count)
        .global(true)
        .help("Log what Caliper and its eBPF programs do; twice, its libraries too");
    MeasureOptions::augment_args(Command::new("caliper").arg(verbose))
        .bin_name("caliper")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Measures where a program, a process, a cgroup or the whole host spends its time")
        .override_usage(USAGE_LINES)
        .after_help(AFTER_HELP)
        .args_override_self(true)
        .max_term_width(110)
}

fn full_command() -> Command {
    Commands::augment_subcommands(measuring_command())
}

fn command_names() -> Vec<String> {
    let commands = Commands::augment_subcommands(Command::new("caliper"));
    commands
        .get_subcommands()
        .map(|command| command.get_name().to_owned())
        .collect()
}
