//! `-p`: which processes are measured, tracked or ignored.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_model::{Handling, Origin};
use globset::GlobSet;
use regex::Regex;

const OPTIONS: [&str; 11] = [
    "measure", "track", "ignore", "glob", "regexp", "file", "arg0", "arg1", "root", "fork", "exec",
];
const FORM: &str =
    "-p takes root, root-forks, all or [(OPTION,...)]PATTERN, as in -p cc1:ld or -p '(ignore)sed'";

/// One process image, as the filter sees it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub arg0: Option<&'a str>,
    pub arg1: Option<&'a str>,
    pub origin: Origin,
    /// It is the root, or descends from it by forks alone.
    pub in_root_forks: bool,
}

/// The `-p` options in order. The default measures every process.
#[derive(Clone, Debug, Default)]
pub struct ProcessFilter {
    rules: Vec<Rule>,
    /// Each rule as typed, and whether it has matched yet. Clones share it.
    matched: Arc<[(String, AtomicBool)]>,
}

#[derive(Clone, Debug)]
struct Rule {
    handling: Handling,
    /// Empty for any origin.
    origins: Vec<Origin>,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Always,
    RootForks,
    Glob(Field, GlobSet),
    Regexp(Field, Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Name,
    Arg0,
    Arg1,
}

impl ProcessFilter {
    pub fn parse(specs: &[String]) -> Result<Self> {
        let parse = |spec: &String| {
            super::quantity::check_length(spec).context("-p")?;
            Rule::parse(spec).with_context(|| format!("-p '{spec}'"))
        };
        Ok(Self {
            rules: specs.iter().map(parse).collect::<Result<_>>()?,
            matched: specs
                .iter()
                .map(|spec| (spec.clone(), AtomicBool::new(false)))
                .collect(),
        })
    }

    /// The last rule that matches decides. That the descendants of an ignored process are dropped
    /// too is for the caller to see to.
    pub fn handling_of(&self, candidate: &Candidate) -> Handling {
        let mut last = None;
        for (rule, (_, matched)) in self.rules.iter().zip(&*self.matched) {
            if rule.matches(candidate) {
                matched.store(true, Ordering::Relaxed);
                last = Some(rule);
            }
        }
        match last {
            Some(rule) => rule.handling,
            None if self.rules.iter().any(Rule::measures) => Handling::Track,
            None => Handling::Measure,
        }
    }

    /// Whether [`handling_of`](Self::handling_of) says `Measure` whatever it is asked.
    pub fn measures_all(&self) -> bool {
        let mut last_measuring = self.rules.iter().rev().take_while(|rule| rule.measures());
        let catches_all =
            |rule: &Rule| matches!(rule.test, Test::Always) && rule.origins.is_empty();
        self.rules.is_empty() || last_measuring.any(catches_all)
    }

    /// Whether any rule matches, whatever it then decides.
    pub fn matches(&self, candidate: &Candidate) -> bool {
        self.rules.iter().any(|rule| rule.matches(candidate))
    }

    /// The rules, as typed, that no candidate has matched so far.
    pub fn unmatched(&self) -> impl Iterator<Item = &str> {
        // A filter that measures all may never be asked.
        let asked = !self.measures_all();
        let unmatched = self
            .matched
            .iter()
            .filter(move |(_, matched)| asked && !matched.load(Ordering::Relaxed));
        unmatched.map(|(spec, _)| spec.as_str())
    }

    pub fn needs_arg1(&self) -> bool {
        let reads_arg1 = |rule: &Rule| {
            matches!(
                rule.test,
                Test::Glob(Field::Arg1, _) | Test::Regexp(Field::Arg1, _)
            )
        };
        self.rules.iter().any(reads_arg1)
    }
}

impl Rule {
    fn parse(spec: &str) -> Result<Self> {
        let keyword = |origins, test| {
            Ok(Self {
                handling: Handling::Measure,
                origins,
                test,
            })
        };
        match spec {
            "all" => keyword(Vec::new(), Test::Always),
            "root" => keyword(vec![Origin::Root], Test::Always),
            "root-forks" => keyword(Vec::new(), Test::RootForks),
            "" => Err(usage("the pattern is empty", FORM)),
            _ => match spec.strip_prefix('(').map(|rest| rest.split_once(')')) {
                None => Self::with_options("glob", spec),
                Some(Some((options, pattern))) => Self::with_options(options, pattern),
                Some(None) => Err(usage("the options lack their closing `)`", FORM)),
            },
        }
    }

    fn measures(&self) -> bool {
        self.handling == Handling::Measure
    }

    fn with_options(options: &str, pattern: &str) -> Result<Self> {
        let mut handling = None;
        let mut regexp = None;
        let mut field = None;
        let mut origins = Vec::new();
        for option in options.split(',').map(str::trim) {
            match option.to_ascii_lowercase().as_str() {
                "measure" => choose(&mut handling, Handling::Measure, option)?,
                "track" => choose(&mut handling, Handling::Track, option)?,
                "ignore" => choose(&mut handling, Handling::Ignore, option)?,
                "glob" => choose(&mut regexp, false, option)?,
                "regexp" => choose(&mut regexp, true, option)?,
                "file" => choose(&mut field, Field::Name, option)?,
                "arg0" => choose(&mut field, Field::Arg0, option)?,
                "arg1" => choose(&mut field, Field::Arg1, option)?,
                "root" => origins.push(Origin::Root),
                "fork" => origins.push(Origin::Fork),
                "exec" => origins.push(Origin::Exec),
                _ => {
                    let advice = format!("the options are {}", OPTIONS.join(", "));
                    return Err(usage(
                        format!("unknown option `{option}`"),
                        suggest::hint(option, OPTIONS, &advice),
                    ));
                }
            }
        }
        let field = field.map_or(Field::Name, |(field, _)| field);
        let test = match regexp {
            _ if pattern.is_empty() => Test::Always,
            Some((true, _)) => Test::Regexp(field, compile_regexp(pattern)?),
            _ => Test::Glob(field, super::glob::compile(alternatives(pattern))?),
        };
        Ok(Self {
            handling: handling.map_or(Handling::Measure, |(handling, _)| handling),
            origins,
            test,
        })
    }

    fn matches(&self, candidate: &Candidate) -> bool {
        let text = |field: &Field| match field {
            Field::Name => Some(candidate.name),
            Field::Arg0 => candidate.arg0,
            Field::Arg1 => candidate.arg1,
        };
        (self.origins.is_empty() || self.origins.contains(&candidate.origin))
            && match &self.test {
                Test::Always => true,
                Test::RootForks => candidate.in_root_forks,
                Test::Glob(field, globs) => text(field).is_some_and(|text| globs.is_match(text)),
                Test::Regexp(field, regex) => text(field).is_some_and(|text| regex.is_match(text)),
            }
    }
}

/// Takes one option of a group whose members exclude each other.
fn choose<'a, T: PartialEq>(
    slot: &mut Option<(T, &'a str)>,
    value: T,
    word: &'a str,
) -> Result<()> {
    match slot {
        Some((chosen, earlier)) if *chosen != value => Err(usage(
            format!("`{earlier}` and `{word}` contradict each other"),
            "keep one of them, or give -p twice",
        )),
        _ => {
            *slot = Some((value, word));
            Ok(())
        }
    }
}

fn compile_regexp(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        // The message draws the pattern over several lines, and ends with the reason.
        let message = error.to_string();
        let reason = message
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        usage(
            format!("`{pattern}` is not a valid regular expression: {reason}"),
            "the syntax is Perl's, without look-around and backreferences",
        )
    })
}

/// Splits at each colon that is neither quoted by a backslash nor inside `[...]`.
fn alternatives(pattern: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let mut in_class = false;
    let is_separator = move |c| {
        match c {
            _ if quoted => quoted = false,
            '\\' => quoted = true,
            '[' => in_class = true,
            ']' => in_class = false,
            _ => return c == ':' && !in_class,
        }
        false
    };
    pattern.split(is_separator).filter(|glob| !glob.is_empty())
}
