//! Settings from several places, combined into one command line.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_plan::event::EventName;
use caliper_plan::heap::MaxSlowdown;
use caliper_plan::measurement::Measurement;
use caliper_plan::quantity::{parse_min_wait, parse_switch_interval};
use caliper_plan::sampling::Spec;
use caliper_plan::settings::{self, Setting};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;

const VARIABLE: &str = "CALIPER_OPTS";

/// Options whose values add up over the layers. Of any other, the strongest layer's values stand.
const CUMULATIVE: [&str; 5] = [
    "sampling-spec",
    "fprof-sampling-spec",
    "dcache-sampling-spec",
    "cstack-sampling-spec",
    "label",
];

/// The options that one place gives, each by its long name and with its words.
pub struct Layer(Vec<(String, Vec<OsString>)>);

impl Layer {
    pub fn from_matches(command: &Command, matches: &ArgMatches) -> Self {
        let given = |arg: &&Arg| {
            matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let spell = |arg: &Arg| {
            let (id, long) = (arg.get_id().as_str(), arg.get_long()?);
            let flag = OsString::from(format!("--{long}"));
            let with_flag = |value| [flag.as_os_str(), value].join(OsStr::new("="));
            let words = match arg.get_action() {
                ArgAction::Count => vec![flag; matches.get_count(id).into()],
                ArgAction::SetTrue => vec![flag],
                _ => matches.get_raw(id)?.map(with_flag).collect(),
            };
            Some((long.to_owned(), words))
        };
        let arguments = command.get_arguments().filter(given);
        Self(arguments.filter_map(spell).collect())
    }

    /// Checks words that do not come from the command line.
    fn parse(command: &Command, words: Vec<String>) -> Result<Self> {
        let bare = command.clone().no_binary_name(true);
        let bare = bare.disable_help_flag(true).disable_version_flag(true);
        let matches = bare.try_get_matches_from(words).map_err(|error| {
            let text = error.render().to_string();
            let is_advice =
                |line: &&str| !line.starts_with("Usage:") && !line.starts_with("For more");
            let mut lines = text.lines().map(str::trim).take_while(is_advice);
            let message = lines.next().unwrap_or_default();
            let advice = lines.filter(|line| !line.is_empty());
            let advice = advice
                .chain(["`caliper --help` describes the options"])
                .join("; ");
            usage(message.trim_start_matches("error: "), advice)
        })?;
        if let Some(word) = matches.get_raw("target").into_iter().flatten().next() {
            return Err(usage(
                format!("`{}` is not an option", word.display()),
                "name the measurement and the target on the command line",
            ));
        }
        let layer = Self::from_matches(command, &matches);
        for (long, words) in &layer.0 {
            for value in words.iter().filter_map(|word| value_of(word)) {
                match long.as_str() {
                    "metrics" => drop(EventName::parse_list(value)?),
                    "max-slowdown" => drop(MaxSlowdown::parse(value)?),
                    "min-wait" => drop(parse_min_wait(value)?),
                    "switch-interval" => drop(parse_switch_interval(value)?),
                    _ if long.ends_with("sampling-spec") => drop(Spec::parse(value)?),
                    _ => {}
                }
            }
        }
        Ok(layer)
    }

    /// The long names of its options.
    pub fn options(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(long, _)| long.as_str())
    }

    pub fn forget(&mut self, options: &[&str]) {
        self.0.retain(|(long, _)| !options.contains(&long.as_str()));
    }

    /// Drops what was set for all measurements and cannot be meant for this one.
    pub fn keep_to(&mut self, measurement: &Measurement) {
        self.0.retain(|(long, _)| measurement.takes(long));
        for (_, words) in (self.0.iter_mut()).filter(|(long, _)| long == "sampling-spec") {
            words.retain(|word| {
                let text = value_of(word).unwrap_or_default();
                let suits = Spec::parse(text).is_ok_and(|spec| measurement.suits(&spec));
                if !suits {
                    let name = &measurement.name;
                    log::info!("{name} passes over your default sampling spec, {text}, which does not suit it");
                }
                suits
            });
        }
    }

    fn from_setting(command: &Command, setting: &Setting) -> Result<Self> {
        let arg = (command.get_arguments()).find(|arg| arg.get_long() == Some(setting.key));
        let action = arg.map(Arg::get_action);
        if matches!(action, Some(ArgAction::SetTrue)) {
            let words = setting.flag()?.then(|| format!("--{}", setting.key).into());
            return Ok(Self(vec![(setting.key.into(), Vec::from_iter(words))]));
        }
        if !matches!(action, Some(ArgAction::Append)) || CUMULATIVE.contains(&setting.key) {
            setting.single()?;
        }
        let spell = |value| format!("--{}={value}", setting.key);
        Self::parse(command, setting.values.iter().map(spell).collect())
    }
}

/// What follows the `=` of `--option=value`.
fn value_of(word: &OsStr) -> Option<&str> {
    Some(word.to_str()?.split_once('=')?.1)
}

/// What lies under the command line, weakest first: the measurement's settings, `.caliperinit`
/// and `CALIPER_OPTS`. `command` is the measuring command, whose options they may give.
pub fn defaults(command: &Command, of_measurement: &[Setting]) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    for setting in of_measurement.iter().chain(&settings::load_init_file()?) {
        layers.push(Layer::from_setting(command, setting).context(setting.place.clone())?);
    }
    if let Some(value) = std::env::var_os(VARIABLE) {
        let text = value
            .to_str()
            .map(|text| text.trim_end_matches(['\r', '\n']));
        let hint = "quote its words as in a shell";
        let words = (text.and_then(shlex::split))
            .ok_or_else(|| usage("it has an open quote, or is not UTF-8", hint));
        let layer = words.and_then(|words| Layer::parse(command, words));
        layers.push(layer.context(VARIABLE)?);
    }
    Ok(layers)
}

/// The words that give each `wanted` option its final values.
pub fn combine(layers: Vec<Layer>, wanted: impl Fn(&str) -> bool) -> Vec<OsString> {
    let mut options: Vec<(String, Vec<OsString>)> = Vec::new();
    let given = layers.into_iter().flat_map(|layer| layer.0);
    for (long, words) in given.filter(|(long, _)| wanted(long)) {
        if !CUMULATIVE.contains(&long.as_str()) {
            options.retain(|(earlier, _)| *earlier != long);
        }
        options.push((long, words));
    }
    options.into_iter().flat_map(|(_, words)| words).collect()
}

/// The words of the options that `defaults` sets and `given` does not.
pub fn fill_in(
    defaults: Vec<Layer>,
    given: &Layer,
    wanted: impl Fn(&str) -> bool,
) -> Vec<OsString> {
    combine(defaults, |long| {
        wanted(long) && given.0.iter().all(|(typed, _)| typed != long)
    })
}
