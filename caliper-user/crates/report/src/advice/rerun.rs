//! The command line that measures a saved run's target again.

use caliper_model::RunTarget;
use caliper_plan::measurement::{self, Measurement};
use caliper_profile::catalog::RunEntry;
use itertools::chain;

const CGROUPS: [&str; 4] = ["--cgroup", "--unit", "--container", "--pod"];
/// A store may cover months.
const MOST_SECONDS_FOR_A_STORE: u64 = 60;

/// `measurement` is `None` for the run's own. `given` are the words that chose the data for `advise`.
pub fn command(
    entry: &RunEntry,
    measurement: Option<&str>,
    options: &[&str],
    given: &[String],
) -> Vec<String> {
    let (run, target) = (&entry.run, &entry.run.target);
    // A stored name may be that of a file which is gone, or no name at all. The modules that were
    // probed are not stored, so the probes cannot be placed again.
    let same =
        Measurement::built_in_names().find(|name| *name == run.measurement && run.probes.is_none());
    let measurement = measurement.or(same).unwrap_or(measurement::DEFAULT);
    let mut words =
        Vec::from_iter(chain(&["caliper", measurement], options).map(|&word| word.into()));
    // Another tool's file does not say for certain what was measured.
    if run.file().is_some() {
        return [words, vec!["--".to_owned(), "PROGRAM".to_owned()]].concat();
    }
    words.extend(target.system_wide.then(|| "-w".to_owned()));
    words.extend(filters(target, given));
    if target.exit_status.is_none() {
        words.extend(["-e".to_owned(), length(entry)]);
        // Each repeat must have ended before the next.
        words.extend(options.contains(&"--repeat").then(|| "--kill".to_owned()));
    }
    words.extend(target.pids.iter().map(u32::to_string));
    words.extend((!target.command.is_empty()).then(|| "--".to_owned()));
    words.extend(target.command.iter().cloned());
    words
}

/// What `-e` was, as far as the run's length tells: a run takes a moment to end.
fn length(entry: &RunEntry) -> String {
    let millis = entry.length_ns() / 1_000_000;
    let seconds = (millis + 500) / 1000;
    if millis < 2000 && !(1000..1100).contains(&millis) {
        format!("{}ms", (millis / 100).max(1) * 100)
    } else if entry.run.intervals.is_empty() {
        seconds.to_string()
    } else {
        seconds.min(MOST_SECONDS_FOR_A_STORE).to_string()
    }
}

/// The run's filters, narrowed by the `given` ones. Filters of one kind add up on a command line,
/// so a given one that includes something takes the place of the run's that do.
fn filters(target: &RunTarget, given: &[String]) -> Vec<String> {
    // With any other target, a cgroup filter would turn the run into one of the host.
    let applies = |(flag, _): &(&str, &str)| match *flag {
        "-p" | "--thread-include" => true,
        "--exclude-cgroup" => target.system_wide,
        flag => target.system_wide && CGROUPS.contains(&flag),
    };
    let given = Vec::from_iter(options(given).into_iter().filter(applies));
    let includes = |(flag, value): (&str, &str)| match flag {
        "-p" => measures(value).then_some("processes"),
        "--thread-include" => Some("threads"),
        flag => CGROUPS.contains(&flag).then_some("cgroups"),
    };
    let is_replaced = |kind| given.iter().any(|&option| includes(option) == Some(kind));
    let own = target.filters.iter().filter_map(|text| shlex::split(text));
    let own = Vec::from_iter(own.filter(|words| match &words[..] {
        [flag, value] => !includes((flag, value)).is_some_and(is_replaced),
        _ => true,
    }));
    let (own, given) = (
        own.concat(),
        given.iter().flat_map(|(flag, value)| [flag, value]),
    );
    let given = Vec::from_iter(given.map(ToString::to_string));
    // The last -p that matches decides, so what is left out comes last.
    if is_replaced("processes") {
        [given, own].concat()
    } else {
        [own, given].concat()
    }
}

/// The options among some words, each with its value.
fn options(words: &[String]) -> Vec<(&str, &str)> {
    let (mut words, mut options) = (words.iter(), Vec::new());
    while let Some(word) = words.find(|word| word.starts_with('-')) {
        let next = || Some((word.as_str(), words.next()?.as_str()));
        options.extend(match word.split_once('=').or_else(next) {
            Some(("--process", value)) => Some(("-p", value)),
            other => other,
        });
    }
    options
}

/// Whether a `-p` chooses processes, and does not leave them out.
fn measures(spec: &str) -> bool {
    let options = spec.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let mut options = options.into_iter().flat_map(|(list, _)| list.split(','));
    !options.any(|option| ["ignore", "track"].contains(&option.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filters_given_to_advise_narrow_those_of_the_run() {
        for (system_wide, own, given, expected) in [
            (
                false,
                "-p a;-p (ignore)b",
                "db --since +1s",
                "-p a -p (ignore)b",
            ),
            (
                false,
                "-p a*;-p (ignore)b",
                "db -p ab",
                "-p ab -p (ignore)b",
            ),
            (false, "-p a*", "--process=(track)ab", "-p a* -p (track)ab"),
            (
                false,
                "",
                "--unit x --thread-include t",
                "--thread-include t",
            ),
            (
                true,
                "--cgroup /a;-p c",
                "--where -p --unit x",
                "-p c --unit x",
            ),
        ] {
            let target = RunTarget {
                system_wide,
                filters: own.split(';').map(Into::into).collect(),
                ..RunTarget::default()
            };
            let given = shlex::split(given).unwrap();
            assert_eq!(filters(&target, &given).join(" "), expected);
        }
    }
}
