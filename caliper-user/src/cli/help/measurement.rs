//! `caliper help MEASUREMENT`.

use anyhow::{Context, Result};
use caliper_base::text::{sanitize, shell_words};
use caliper_plan::Machine;
use caliper_plan::heap::USUAL_PERIOD_KIB;
use caliper_plan::kind::Kind;
use caliper_plan::measurement::{DEFAULT, Measurement};
use clap::{Arg, Command};
use itertools::Itertools;

use super::pages::{MEASUREMENTS, page, wrapped};
use crate::cli::info::measurements::details;

const TARGETS: &str = "[OPTIONS] PROGRAM [ARG...] | PID... | -w";

pub struct Explanation<'a> {
    measurement: &'a Measurement,
    /// What stands for it on the command line.
    word: String,
    question: String,
    method: String,
    reading: &'static str,
    examples: String,
}

impl<'a> Explanation<'a> {
    /// A user's own measurement is read as the built-in one that is most like it.
    pub fn new(word: &str, measurement: &'a Measurement) -> Result<Self> {
        let like = match page(MEASUREMENTS, word) {
            Some(_) => word,
            None => most_like(measurement),
        };
        let text = page(MEASUREMENTS, like).and_then(|text| text.split("\n\n").collect_tuple());
        let (question, method, reading, examples) = text.context("the help is missing")?;
        let mut explanation = Self {
            measurement,
            word: sanitize(&shell_words(&[word.to_owned()])).into_owned(),
            question: question.to_owned(),
            method: method.to_owned(),
            reading,
            examples: examples.to_owned(),
        };
        if like != word {
            let word = &explanation.word;
            explanation.question = sanitize(&measurement.description).into_owned();
            explanation.method = format!("It is one of your own, and works as {like} does.");
            let settings = measurement.settings.iter();
            let mut settings =
                settings.map(|set| format!("--{} {}", set.key, set.values.join(",")));
            if !measurement.settings.is_empty() {
                explanation.method += &format!(" It sets {}.", sanitize(&settings.join(", ")));
            }
            explanation.examples = format!("  caliper {word} ./app\n  caliper {word} -e 30 1234");
        }
        Ok(explanation)
    }

    /// One screen, for `-h`.
    pub fn brief(&self, command: &Command) -> String {
        let (word, examples) = (&self.word, &self.examples);
        let (question, options) = (wrapped("", &self.question), self.options(command));
        format!(
            "Examples:\n{examples}\n\nUsage: caliper {word} {TARGETS}\n{question}\n{options}\n\n\
             `caliper help {word}` says how to read it, and --help lists every option.\n"
        )
    }

    pub fn whole(&self, command: &Command) -> String {
        let (word, examples, options) = (&self.word, &self.examples, self.options(command));
        let here = details(&Machine::this(), self.measurement).join(" ");
        let [question, method] = [&self.question, &self.method].map(|text| wrapped("", text));
        let [reading, here] = [self.reading, &sanitize(&here)].map(|text| wrapped("  ", text));
        format!(
            "{question}\n\nUsage: caliper {word} {TARGETS}\n\n{method}\n\n\
             How to read it:\n{reading}\n\nOn this host:\n{here}\n\nOptions:\n{options}\n\n\
             Examples:\n{examples}\n\n\
             `caliper --help` lists the targets, filters and report options, which all\n\
             measurements share.\n"
        )
    }

    /// Those that it takes and that some other measurement does not, and `-m`.
    fn options(&self, command: &Command) -> String {
        let measurement = self.measurement;
        let is_special = |arg: &&Arg| match arg.get_long().unwrap_or_default() {
            "since" | "until" | "where" => false,
            "unwind" => {
                measurement.stacks
                    && measurement.takes("unwind")
                    && measurement.kind != Kind::Phases
            }
            "metrics" => true,
            "repeat" => measurement.kind == Kind::Counts && measurement.probes.is_none(),
            "module-include" => measurement.probes.is_some(),
            long => {
                let kinds = [
                    Kind::Event,
                    Kind::Waits,
                    Kind::Counts,
                    Kind::Heap,
                    Kind::Phases,
                ];
                measurement.takes(long) && !kinds.iter().all(|kind| kind.takes(long))
            }
        };
        let describe = |arg: &Arg| match (measurement.kind, arg.get_short()) {
            (Kind::Heap, Some('s')) => {
                let help = format!(
                    "The mean bytes between samples, or 1 for every allocation [default: {USUAL_PERIOD_KIB}KiB]"
                );
                option(&arg.clone().value_name("SIZE").help(help))
            }
            _ => option(arg),
        };
        command
            .get_arguments()
            .filter(is_special)
            .map(describe)
            .join("\n")
    }
}

fn option(arg: &Arg) -> String {
    const COLUMN: usize = 28;
    let long = || format!("--{}", arg.get_long().unwrap_or_default());
    let flag = arg
        .get_short()
        .map_or_else(long, |letter| format!("-{letter}"));
    let name = format!(
        "  {flag} {}",
        arg.get_value_names().unwrap_or_default().join(" ")
    );
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let help = help
        .trim_start_matches("offcpu: ")
        .trim_start_matches("heap: ")
        .trim_start_matches("latency: ")
        .trim_start_matches("overview: ");
    if name.len() < COLUMN {
        return wrapped(&format!("{name:COLUMN$}"), help);
    }
    format!("{name}\n{}", wrapped(&" ".repeat(COLUMN), help))
}

fn most_like(measurement: &Measurement) -> &'static str {
    let traits = |of: &Measurement| {
        let samples = of.kind == Kind::Event && of.probes.is_none();
        let counts_events = samples && (of.is_about_its_event() || of.data_addresses);
        let event = (of.sampling.event.as_ref()).filter(|_| counts_events);
        let event = event.map(|event| event.definition.name.clone());
        (
            of.kind,
            of.probes,
            samples && !counts_events && !of.stacks,
            event,
        )
    };
    let is_alike = |name: &&str| {
        Measurement::built_in(name).is_ok_and(|other| traits(&other) == traits(measurement))
    };
    Measurement::built_in_names()
        .find(is_alike)
        .unwrap_or(DEFAULT)
}
