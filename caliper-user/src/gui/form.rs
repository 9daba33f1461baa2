//! The Collect form: its command line, and which of its fields the command line's checks refuse.

use std::collections::BTreeMap;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::text::shell_words;
use caliper_plan::Plan;
use caliper_plan::measurement::{self, Measurement};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::library;
use super::reply::Refusal;

/// The options that a form may give, by their long names. None of them is a path to read or write.
pub const OPTIONS: [&str; 27] = [
    "cgroup",
    "exclude-cgroup",
    "unit",
    "container",
    "pod",
    "duration",
    "user",
    "kill",
    "repeat",
    "metrics",
    "function",
    "syscall",
    "module-include",
    "module-exclude",
    "sampling-spec",
    "unwind",
    "no-runtimes",
    "min-wait",
    "max-slowdown",
    "switch-interval",
    "fprof-sampling-spec",
    "dcache-sampling-spec",
    "cstack-sampling-spec",
    "process",
    "thread-include",
    "label",
    "record-args",
];
const FLAGS: [&str; 3] = ["kill", "no-runtimes", "record-args"];
/// Takes a refused target's place, so that the other fields are still checked.
const STAND_IN: [&str; 2] = ["--", "/proc/self/exe"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Form {
    measurement: Option<String>,
    target: Target,
    /// A name in the databases folder.
    database: Option<String>,
    /// A flag is given if it has any value.
    #[serde(default)]
    options: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    /// A program and its arguments, quoted as for a shell.
    Program(String),
    Pids(String),
    /// It may have a program, for as long as which the host is measured.
    Host(String),
}

#[derive(Serialize)]
pub struct Checked {
    /// As a shell would take it.
    pub command: String,
    /// By field: `measurement`, `target`, `database` or an option.
    pub errors: BTreeMap<String, Refusal>,
    pub notes: Vec<String>,
    /// The words after `caliper` and their plan, if there are no errors.
    #[serde(skip)]
    pub run: Option<(Vec<String>, Plan)>,
}

/// The words of each field, in the order of the command line.
type Fields = Vec<(String, Vec<String>)>;

impl Target {
    fn words(&self) -> Result<Vec<String>> {
        let program = |text: &str| -> Result<Vec<String>> {
            let words = shlex::split(text).filter(|_| !text.contains('\0'));
            let words = words.ok_or_else(|| usage("a quote is open", "quote as in a shell"))?;
            let dashes = words.first().map(|_| "--".to_owned());
            Ok(dashes.into_iter().chain(words).collect())
        };
        match self {
            Self::Program(text) if text.trim().is_empty() => Err(usage(
                "there is no program to launch",
                "name it, with its arguments",
            )),
            Self::Program(text) => program(text),
            Self::Pids(text) => {
                let mut pids = text.split([',', ' ']).filter(|pid| !pid.is_empty());
                match pids.join(",").as_str() {
                    "" => Err(usage("no process is chosen", "pick some from the list")),
                    pids => Ok(spell("attach", pids)),
                }
            }
            Self::Host(text) => Ok([vec!["-w".to_owned()], program(text)?].concat()),
        }
    }
}

fn spell(option: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        return vec![format!("--{option}={value}")];
    }
    vec![format!("--{option}"), value.to_owned()]
}

fn option_words(option: &str, values: &[String]) -> Result<Vec<String>> {
    if !OPTIONS.contains(&option) {
        let hint = format!("the options are {}", OPTIONS.join(", "));
        let message = format!("`{option:.100}` is not an option here");
        return Err(usage(message, hint));
    } else if values.iter().any(|value| value.contains('\0')) {
        return Err(usage("it has a NUL character", "take it out"));
    }
    if FLAGS.contains(&option) {
        return Ok(vec![format!("--{option}"); values.len()]);
    }
    Ok(values
        .iter()
        .flat_map(|value| spell(option, value))
        .collect())
}

/// A file's path would do on the command line, but not here.
fn measurement_words(name: &str) -> Result<Vec<String>> {
    if Measurement::names().iter().any(|known| known == name) {
        return Ok(vec![name.to_owned()]);
    }
    let message = format!("there is no measurement `{name:.100}`");
    Err(usage(message, "`caliper info measurements` lists them"))
}

fn joined(fields: &Fields) -> Vec<String> {
    fields.iter().flat_map(|(_, words)| words.clone()).collect()
}

/// The same with one field at its default.
fn without(fields: &Fields, index: usize) -> Fields {
    let mut fields = fields.clone();
    let (name, words) = &mut fields[index];
    *words = match name.as_str() {
        "measurement" => vec![measurement::DEFAULT.to_owned()],
        "target" => STAND_IN.map(String::from).into(),
        _ => Vec::new(),
    };
    fields
}

impl Form {
    pub fn check(&self, plan: fn(&[String]) -> Result<Plan>) -> Checked {
        let name = self.measurement.as_deref().unwrap_or(measurement::DEFAULT);
        // The command line would push an older run out.
        let database = self.database.clone().or_else(|| library::other_name(name));
        let database = database.iter().map(|name| {
            let words = library::free_place_for(name)
                .map(|path| spell("database", &path.to_string_lossy()));
            ("database", words)
        });
        let options = self.options.iter();
        let spelt = [("measurement", measurement_words(name))]
            .into_iter()
            .chain(options.map(|(key, values)| (key.as_str(), option_words(key, values))))
            .chain(database)
            .chain([("target", self.target.words())]);
        let (mut fields, mut errors) = (Fields::new(), BTreeMap::new());
        for (name, words) in spelt {
            let words = words.unwrap_or_else(|error| {
                errors.insert(name.to_owned(), Refusal::of(&error));
                Vec::new()
            });
            fields.push((name.to_owned(), words));
        }
        let words = joined(&fields);
        let command = format!("caliper {}", shell_words(&words));
        for index in 0..fields.len() {
            if errors.contains_key(&fields[index].0) {
                fields = without(&fields, index);
            }
        }

        // The field to blame for an error is one without which the error is gone or another.
        let try_out = |fields: &Fields| plan(&joined(fields)).map_err(|why| Refusal::of(&why));
        let mut outcome = try_out(&fields);
        while let Err(error) = &outcome {
            let suspects = (0..fields.len() - 1).rev().chain([fields.len() - 1]);
            let mut trials = suspects
                .filter(|&index| !errors.contains_key(&fields[index].0))
                .map(|index| (index, try_out(&without(&fields, index))));
            let blamed = trials.find(|(_, trial)| {
                !trial
                    .as_ref()
                    .is_err_and(|other| other.error == error.error)
            });
            let Some((index, next)) = blamed else {
                errors.entry("target".to_owned()).or_insert(error.clone());
                break;
            };
            errors.insert(fields[index].0.clone(), error.clone());
            fields = without(&fields, index);
            outcome = next;
        }
        let plan = outcome.ok().filter(|_| errors.is_empty());
        let notes = plan.iter().flat_map(|plan| &plan.notes);
        Checked {
            command,
            errors,
            notes: notes.map(|note| note.message.clone()).collect(),
            run: plan.map(|plan| (words, plan)),
        }
    }
}
