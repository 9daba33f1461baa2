//! `-h`, which fits one screen, and `caliper help TOPIC`. `--help` is clap's.

mod measurement;
mod pages;
#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_plan::measurement::Measurement;
use clap::Command;
use itertools::{Itertools, chain};

use self::measurement::Explanation;
use self::pages::{BRIEF, page};
use super::perf;

/// The guide has the same table.
const PERF_LINES: [&str; 15] = [
    "record -g ./app",
    "record -F 99 -g -p 1234",
    "record -F 99 -ag -- sleep 10",
    "record -e cycles ./app",
    "record -e page-faults -c 10 ./app",
    "record --off-cpu ./app",
    "record -o before ./app",
    "report -i before",
    "report --children",
    "annotate",
    "script",
    "stat -r 5 ./app",
    "stat -e minor-faults ./app",
    "top",
    "list",
];

const PERF_DIFFERENCES: &str = "\
Caliper takes stacks without -g and without frame pointers, and prints the
report when the run ends. Some letters differ: -e is how long to measure, -p
chooses processes by name, -d is where the run is saved, and -o is where the
report goes. Type one of perf's lines with `caliper` in place of `perf`, and a
hint translates it.";

/// Whether the help that `words` ask for is `-h`. The first such option ends the parsing.
pub fn is_brief(words: &[OsString]) -> bool {
    let is_short = |word: &OsStr| {
        let letters = word.to_str().and_then(|word| word.strip_prefix('-'));
        letters.is_some_and(|letters| letters.trim_start_matches(['v', 'w']).starts_with('h'))
    };
    let mut before_long = words.iter().take_while(|word| *word != "--help");
    before_long.any(|word| is_short(word))
}

/// The `-h` of the command or the measurement that `words` start with, or else Caliper's own.
pub fn brief(words: &[OsString], command: &Command) -> Result<String> {
    let first = words.first().map(|word| word.to_string_lossy());
    let first = first.unwrap_or_default();
    if let Some(text) = command.find_subcommand(&*first).and(page(BRIEF, &first)) {
        return Ok(format!(
            "{text}\n\n`caliper {first} --help` lists every option.\n"
        ));
    }
    Ok(match Measurement::find(Path::new(&*first))? {
        Some(measurement) => Explanation::new(&first, &measurement)?.brief(command),
        None => format!("{}\n", page(BRIEF, "caliper").unwrap_or_default()),
    })
}

/// What `caliper help WORD` prints, unless WORD is a command.
pub fn topic(word: &OsStr, command: &Command) -> Result<String> {
    let typed = word.to_string_lossy();
    if let Some(measurement) = Measurement::find(Path::new(word))? {
        return Ok(Explanation::new(&typed, &measurement)?.whole(command));
    }
    if typed == "perf" || perf::counterpart(&typed, command).is_some() {
        let row = |line| {
            Some(format!(
                "  perf {line:35}{}",
                perf::counterpart(line, command)?
            ))
        };
        let rows = PERF_LINES.into_iter().filter_map(row).join("\n");
        return Ok(format!("Coming from perf:\n{rows}\n\n{PERF_DIFFERENCES}\n"));
    }
    let commands = command
        .get_subcommands()
        .map(|sub| sub.get_name().to_owned());
    let topics = chain!(Measurement::names(), commands, ["perf".to_owned()]).collect_vec();
    let advice = format!("the topics are {}", topics.join(", "));
    let hint = suggest::hint(&typed, &topics, &advice);
    Err(usage(format!("there is no help on `{typed}`"), hint))
}
