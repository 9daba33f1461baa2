use caliper_plan::measurement::Measurement;
use itertools::chain;
use regex::Regex;

use super::{PERF_LINES, brief, topic};
use crate::cli::{full_command, perf};

/// Each first word, with its `-h`.
fn screens() -> Vec<(String, String)> {
    let command = full_command();
    let commands = command.get_subcommands().map(|sub| sub.get_name());
    let names = chain!(
        ["-h"],
        commands,
        Measurement::built_in_names().map(|name| name as &str)
    );
    let screen = |name: &str| (name.to_owned(), brief(&[name.into()], &command).unwrap());
    names.map(screen).collect()
}

#[test]
fn each_brief_help_starts_with_its_examples_and_leaves_a_line_for_the_prompt() {
    for (name, text) in screens() {
        let own = format!("caliper {}", name.replace("-h", "./app"));
        assert!(
            text.starts_with("Examples:\n") && text.contains(&own),
            "{text}"
        );
        assert!(text.lines().count() < 24, "{text}");
        assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    }
}

#[test]
fn the_first_screen_names_every_command_and_measurement() {
    let screens = screens();
    for (name, _) in &screens[1..] {
        assert!(screens[0].1.contains(&format!(" {name}")), "{name}");
    }
}

#[test]
fn each_option_that_a_brief_help_names_exists() {
    let (command, flag) = (
        full_command(),
        Regex::new(r" (--[a-z-]+|-[a-z])\b").unwrap(),
    );
    for (name, text) in screens() {
        let mut owner = command.find_subcommand(&name).unwrap_or(&command).clone();
        let mut known = owner.render_long_help().to_string();
        // An example may go on to read the run.
        known.push_str(if name == "agent" { " --since" } else { "" });
        for found in flag.find_iter(&text.replace("make -j8", "")) {
            assert!(known.contains(found.as_str()), "{name}:{}", found.as_str());
        }
    }
}

#[test]
fn each_measurement_is_explained_with_the_options_that_it_takes() {
    let command = full_command();
    for name in Measurement::built_in_names() {
        let text = topic(name.as_ref(), &command).unwrap();
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
        assert_eq!(
            text.contains("  --min-wait TIME"),
            name == "offcpu",
            "{text}"
        );
        let is_precise = Measurement::built_in(name).unwrap().probes.is_some();
        assert_eq!(text.contains("  --function GLOB"), is_precise, "{text}");
    }
}

#[test]
fn the_guide_translates_perf_as_the_hints_do() {
    let (guide, command) = (include_str!("../../../../docs/guide.md"), full_command());
    for line in PERF_LINES {
        let own = perf::counterpart(line, &command).unwrap();
        let row = format!("| `perf {line}` | `{own}` |");
        assert!(guide.contains(&row), "{row}");
    }
}
