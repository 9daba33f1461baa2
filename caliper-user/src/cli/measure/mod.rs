//! `caliper [MEASUREMENT] [OPTIONS] TARGET`.

pub mod repeat;
mod warnings;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::{Plan, target};
use caliper_sys::user::Account;
use clap::{Arg, ArgMatches, Command, FromArgMatches, ValueHint};

use super::command::measuring_command;
use super::console;
use super::layers::{self, Layer};
use super::measure_options::MeasureOptions;
use super::measure_options::sampling::check_applies;
use super::progress::ProgressLine;
use super::selection::SelectionOptions;
use crate::{live, run};

/// `words` is the command line after the binary's name. `commands` are the names of the subcommands.
pub fn run(words: &[OsString], commands: &[&str]) -> Result<u8> {
    let (measurement, rest) = split_measurement(words, commands)?;
    let mut options = gather(&measurement, rest, commands)?;
    let plan = options.plan(&measurement)?;
    // The other filters have their effect while measuring.
    let shown = SelectionOptions {
        filters: Default::default(),
        ..options.selection.clone()
    };
    if plan.probing.is_some() {
        // They chose what to probe. Folding the rest would hide the callers.
        options.report.modules = Default::default();
    }
    shown.check()?;
    options.report.check_output()?;

    let live = options.live.then(|| live_options(&options));
    announce(&plan, &options);
    let shows_progress = !options.no_progress;
    let status = match (live, options.repeat) {
        (Some(live), _) => live::execute(&plan, live)?,
        (None, Some(times)) => repeat::execute(&plan, times, shows_progress)?,
        (None, None) => run::execute(&plan, &mut ProgressLine::new(&plan, shows_progress))?,
    };
    warnings::print(&plan)?;
    options.report.print(&plan.database, &shown)?;
    Ok(status)
}

/// From here on, the log is also copied to the screen.
fn live_options(options: &MeasureOptions) -> live::Options {
    let messages = live::Messages::default();
    let copy = messages.clone();
    console::copy_log_to(move |level, message| copy.add(level, message));
    live::Options {
        frames: options.selection.frames.unwrap_or_default(),
        path_maps: options.report.source_path_map.clone(),
        messages,
    }
}

/// The plan that `run` would carry out.
pub fn plan(words: &[OsString]) -> Result<Plan> {
    let (measurement, rest) = split_measurement(words, &[])?;
    gather(&measurement, rest, &[])?.plan(&measurement)
}

fn split_measurement<'a>(
    words: &'a [OsString],
    commands: &[&str],
) -> Result<(Measurement, &'a [OsString])> {
    if let Some(first) = words
        .first()
        .filter(|word| !word.as_encoded_bytes().starts_with(b"-"))
    {
        if let Some(measurement) = Measurement::find(Path::new(first))? {
            return Ok((measurement, &words[1..]));
        }
        catch_misspelling(first, commands)?;
    }
    Ok((Measurement::built_in(measurement::DEFAULT)?, words))
}

/// The options of the command line, over those of the settings.
fn gather(
    measurement: &Measurement,
    words: &[OsString],
    commands: &[&str],
) -> Result<MeasureOptions> {
    let command = measuring_command();
    let mut matches = parse(&command, words)?;
    let mut positional = target_words(&matches);
    let options = &words[..words.len() - positional.len()];
    let after_dashes = options.last().is_some_and(|word| word == "--");
    let mut pids = Vec::new();
    match positional.first() {
        Some(first) if !after_dashes && is_pid_list(first) => {
            // Only a program's name ends the options.
            let mixed = |arg: Arg| arg.trailing_var_arg(false).value_hint(ValueHint::Other);
            matches = parse(&command.clone().mut_arg("target", mixed), words)?;
            pids = parse_pids(&target_words(&matches))?;
            positional.clear();
        }
        Some(first) if !after_dashes => catch_misplaced(first, commands)?,
        _ => {}
    }

    let mut stack = layers::defaults(&command, &measurement.settings)?;
    stack
        .iter_mut()
        .for_each(|layer| layer.keep_to(measurement));
    // As a default it would break every script, and the runs that the GUI starts.
    if (stack.iter().flat_map(Layer::options)).any(|option| option == "live") {
        log::info!("--live counts only on the command line, and not in CALIPER_OPTS");
        stack.iter_mut().for_each(|layer| layer.forget(&["live"]));
    }
    if measurement.probes.is_some() {
        // Set for all reports, they must not put probes into a library that the whole host runs.
        let general = stack[measurement.settings.len()..].iter_mut();
        general.for_each(|layer| layer.forget(&["module-include", "module-exclude"]));
    }
    let typed = Layer::from_matches(&command, &matches);
    let typed_options: Vec<String> = typed.options().map(str::to_owned).collect();
    stack.push(typed);
    let combined = parse(&command, &layers::combine(stack, |_| true))?;
    console::set_verbosity(combined.get_count("verbose"));
    let mut options = MeasureOptions::from_arg_matches(&combined)?;
    options.target = positional;
    options.attach.extend(pids);
    let system_wide = options.is_system_wide()?;
    for option in &typed_options {
        check_applies(option, measurement, system_wide)?;
    }
    Ok(options)
}

fn parse(command: &Command, words: &[OsString]) -> Result<ArgMatches, clap::Error> {
    (command.clone().no_binary_name(true)).try_get_matches_from(words)
}

fn target_words(matches: &ArgMatches) -> Vec<OsString> {
    let words = matches.get_raw("target").into_iter().flatten();
    words.map(OsStr::to_owned).collect()
}

fn is_pid_list(word: &OsStr) -> bool {
    let bytes = word.as_encoded_bytes();
    let belongs = |byte: &u8| byte.is_ascii_digit() || *byte == b',' || byte.is_ascii_whitespace();
    bytes.first().is_some_and(u8::is_ascii_digit) && bytes.iter().all(belongs)
}

/// Also takes several PIDs in one word, as `"$(pgrep x)"` and `pgrep -d,` give them.
fn parse_pids(words: &[OsString]) -> Result<Vec<u32>> {
    let text = words.join(OsStr::new(" ")).to_string_lossy().into_owned();
    let hint = "give either PIDs or a program; `pgrep -a NAME` finds a PID";
    let parse = |pid: &str| (pid.parse()).map_err(|_| usage(format!("`{pid}` is not a PID"), hint));
    let pids = text.split(|c: char| c == ',' || c.is_whitespace());
    pids.filter(|pid| !pid.is_empty()).map(parse).collect()
}

fn first_words(commands: &[&str]) -> Vec<String> {
    let commands = commands.iter().map(ToString::to_string);
    Measurement::names().into_iter().chain(commands).collect()
}

/// A first word that is no program, and is close to a measurement or a command, was meant as that.
fn catch_misspelling(word: &OsStr, commands: &[&str]) -> Result<()> {
    let typed = word.to_string_lossy();
    if typed.contains('/') || target::locate(word).is_some() || Path::new(word).is_file() {
        return Ok(());
    }
    match suggest::nearest(&typed, first_words(commands)).filter(|near| *near != typed) {
        Some(near) => Err(usage(
            format!("`{typed}` is not a measurement, a command or a program in PATH"),
            format!("did you mean `{near}`? `caliper info` lists the measurements"),
        )),
        None => Ok(()),
    }
}

fn catch_misplaced(word: &OsStr, commands: &[&str]) -> Result<()> {
    let typed = word.to_string_lossy();
    if target::locate(word).is_none() && first_words(commands).iter().any(|known| *known == typed) {
        return Err(usage(
            format!("`{typed}` is in the wrong place"),
            format!("it comes first: caliper {typed} [OPTIONS] ..."),
        ));
    }
    Ok(())
}

fn announce(plan: &Plan, options: &MeasureOptions) {
    let account = plan
        .target
        .program
        .iter()
        .flat_map(|program| &program.user)
        .next();
    if let Some(Account { name, .. }) = account.filter(|_| options.user.is_none()) {
        log::info!("running the program as {name}, who invoked sudo; --user root keeps root");
    }
    if let Some(hint) = options.selection.filters.attach_hint() {
        log::warn!("{hint}");
    }
    for note in plan.notes.iter().filter(|note| note.warning) {
        log::warn!("{}", note.message);
    }
}
