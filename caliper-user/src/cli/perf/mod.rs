//! Command lines that were written for perf, and the hint that gives Caliper's command for each.
//! A hint never changes what runs, nor the exit status.

mod measuring;
mod options;
mod reading;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{IsTerminal, stderr};

use anyhow::Result;
use caliper_base::error::{Problem, USAGE, with_status};
use caliper_base::text::sanitize;
use caliper_plan::measurement::{self, Measurement};
use caliper_plan::target::{self, NOT_FOUND};
use clap::Command;
use itertools::{Itertools, chain};

use self::options::{Scanner, Table, Translation, Word};
use super::console;

/// The commands of perf that have a counterpart and that Caliper does not have.
const COMMANDS: [&str; 6] = ["record", "stat", "top", "annotate", "script", "list"];

/// Does what `words` say by calling `run`, with a hint if they look like perf's. `command` is the
/// whole command line's.
pub fn with_hint(
    words: &[OsString],
    command: &Command,
    run: impl FnOnce() -> Result<u8>,
) -> Result<u8> {
    let texts = words.iter().map(|word| word.to_str().map(str::to_owned));
    let texts: Vec<_> = texts.collect::<Option<_>>().unwrap_or_default();
    let Some(mut line) = translate(&texts, command) else {
        return run();
    };
    let first = &texts[0];
    let is_perfs_command = COMMANDS.contains(&first.as_str());
    let subject = if is_perfs_command {
        format!("`perf {first}`")
    } else {
        "what such options mean to perf".to_owned()
    };
    let print = |hint: &str| console::emit(&format!("hint: {}\n", sanitize(hint)));
    if let Some(program) = target::locate(first.as_ref()).filter(|_| is_perfs_command) {
        if first == "stat" && !is_target_runnable(&texts[1..], command) {
            line = Translation::default();
            line.push(&["ecount", "PROGRAM"]);
        }
        let hint = format!(
            "this measures {}; {}",
            program.display(),
            hint(&subject, &line)
        );
        print(&hint);
        let outcome = run();
        // The program and the report have pushed it off the screen.
        if stderr().is_terminal() && outcome.is_ok() {
            print(&hint);
        }
        return outcome;
    }
    let hint = hint(&subject, &line);
    let outcome = run();
    match outcome.as_ref().err().and_then(as_mistake) {
        Some((status, _)) if is_perfs_command => {
            let message = format!("`{first}` is a command of perf, not of Caliper");
            Err(with_status(status, message, hint))
        }
        Some((status, message)) => Err(with_status(status, message, hint)),
        None => {
            print(&hint);
            outcome
        }
    }
}

/// The exit status and the message of an error in the command line.
fn as_mistake(error: &anyhow::Error) -> Option<(u8, String)> {
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        let text = error.render().to_string();
        let message = text.lines().next()?.trim_start_matches("error: ");
        return error.use_stderr().then(|| (USAGE, message.to_owned()));
    }
    let status = Problem::of(error)?.status;
    ([USAGE, NOT_FOUND].contains(&status)).then(|| (status, format!("{error:#}")))
}

/// False for the real `stat`'s `stat /etc/passwd`.
fn is_target_runnable(words: &[String], command: &Command) -> bool {
    let (_, rest) = scanner(measuring::STAT, command).scan(words);
    let name = rest.iter().find(|word| *word != "--");
    name.is_none_or(|name| target::program(vec![name.into()], None).is_ok())
}

fn hint(subject: &str, line: &Translation) -> String {
    let left_out =
        (!line.left_out.is_empty()).then(|| format!("it leaves out {}", line.left_out.join(", ")));
    let remarks = line.remarks.iter().unique().map(ToString::to_string);
    let run = format!("for {subject}, run `{}`", spelt(line));
    chain!([run], remarks, left_out).join("; ")
}

/// For a shell. shlex alone would quote `99Hz,,cycles`.
fn spelt(line: &Translation) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./,:+=%@".contains(c);
    let quoted = |word: &String| match shlex::try_quote(word) {
        Ok(quoted) if word.is_empty() || !word.chars().all(is_plain) => quoted.into_owned(),
        _ => word.clone(),
    };
    chain(["caliper".to_owned()], line.words.iter().map(quoted)).join(" ")
}

/// Caliper's command for a command line of perf's, given without `perf`.
pub fn counterpart(line: &str, command: &Command) -> Option<String> {
    Some(spelt(&translate(&shlex::split(line)?, command)?))
}

fn scanner(perfs: Table, own: &Command) -> Scanner<'_> {
    Scanner {
        perfs,
        own,
        is_perfs: |_, _| true,
    }
}

/// `None` if nothing in `words` is perf's.
fn translate(words: &[String], command: &Command) -> Option<Translation> {
    let (first, rest) = words.split_first()?;
    // A user's own measurement may have the name of one of perf's commands.
    if COMMANDS.contains(&first.as_str()) && Measurement::names().contains(first) {
        return None;
    }
    let measures = |table, name, start: &[&str]| {
        let (options, target) = scanner(table, command).scan(rest);
        let measurement = Measurement::built_in(name).ok()?;
        Some(measuring::translate(&measurement, start, options, target))
    };
    match first.as_str() {
        "record" => measures(measuring::RECORD, measurement::DEFAULT, &[]),
        "stat" => measures(measuring::STAT, "ecount", &["ecount"]),
        "top" => measures(measuring::TOP, measurement::DEFAULT, &["--live"]),
        "list" => Some(reading::list(rest)),
        "report" | "annotate" | "script" => reads(first, rest, command),
        _ if Measurement::built_in_names().any(|name| name == first) => {
            among_own(&Measurement::built_in(first).ok()?, &[first], rest, command)
        }
        _ => among_own(
            &Measurement::built_in(measurement::DEFAULT).ok()?,
            &[],
            words,
            command,
        ),
    }
}

/// A line of Caliper's with some options of perf's in it.
fn among_own(
    measurement: &Measurement,
    start: &[&str],
    words: &[String],
    command: &Command,
) -> Option<Translation> {
    let counts = measurement.name == "ecount";
    let scanner = Scanner {
        perfs: if counts {
            measuring::STAT
        } else {
            measuring::RECORD
        },
        own: command,
        is_perfs: measuring::is_perfs_by_value,
    };
    let (mut options, mut target) = scanner.scan(words);
    // Only a program's name ends the options, so more may follow PIDs.
    let pids = target
        .iter()
        .take_while(|word| options::is_numbers(word))
        .count();
    if pids > 0 {
        options.push(Word::Own(vec!["--attach".into(), target[..pids].join(",")]));
        let (more, rest) = scanner.scan(&target[pids..]);
        options.extend(more);
        target = rest;
    }
    has_perfs(&options).then(|| measuring::translate(measurement, start, options, target))
}

fn reads(name: &str, mut words: &[String], command: &Command) -> Option<Translation> {
    let (table, start): (_, &[&str]) = match name {
        "annotate" => (reading::ANNOTATE, &["report", "-r", "all"]),
        "script" => (reading::SCRIPT, &["export", "-o", "-"]),
        _ => (reading::REPORT, &["report"]),
    };
    let scanner = scanner(table, command.find_subcommand(start[0])?);
    let (mut line, mut options) = (Translation::default(), Vec::new());
    line.push(start);
    while !words.is_empty() {
        let (found, rest) = scanner.scan(words);
        options.extend(found);
        options.extend(rest.first().and_then(|word| match name {
            "report" => Some(Word::Own(vec![word.clone()])),
            "annotate" => Some(Word::Perf {
                name: "symbol",
                value: word.clone(),
                typed: word.clone(),
            }),
            _ => None,
        }));
        words = rest.get(1..).unwrap_or_default();
    }
    if name == "script" {
        (line.remarks).push("-o flame.svg draws a flame graph, and -o out.folded folds the stacks");
    }
    (name != "report" || has_perfs(&options)).then(|| reading::translate(line, options))
}

fn has_perfs(options: &[Word]) -> bool {
    (options.iter()).any(|option| matches!(option, Word::Perf { .. }))
}
