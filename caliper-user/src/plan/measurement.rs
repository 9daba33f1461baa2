//! Measurements: the built-in ones and users' own, each defined by a settings file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::sampling::Spec;
use super::settings::{self, SAMPLING_KEYS, STYLE_KEYS, Setting};
use crate::error::usage;
use crate::suggest;

pub const DEFAULT: &str = "scgprof";

const BUILT_IN: [(&str, &str); 2] = [
    ("scgprof", include_str!("../../measurements/scgprof.toml")),
    ("fprof", include_str!("../../measurements/fprof.toml")),
];

/// What a measurement file may set besides sampling and report style.
const OWN_KEYS: [&str; 9] = [
    "description",
    "extends",
    "stacks",
    "no-pmu-sampling-spec",
    "system-wide-sampling-spec",
    "max-rate",
    "duration",
    "process",
    "thread-include",
];

#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub name: String,
    pub description: String,
    pub stacks: bool,
    pub sampling: Spec,
    /// Laid over `sampling` on a host without hardware counters.
    pub no_pmu_sampling: Spec,
    /// Laid over `sampling` with `-w`.
    pub system_wide_sampling: Spec,
    pub max_rate: Option<u64>,
    /// Defaults for other options.
    pub settings: Vec<Setting>,
}

impl Measurement {
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.into_iter().map(|(name, _)| name)
    }

    /// The built-in names, then those in the user's folder.
    pub fn names() -> Vec<String> {
        let entries = own_folder()
            .and_then(|folder| folder.read_dir().ok())
            .into_iter()
            .flatten()
            .flatten();
        let mut own: Vec<String> = entries
            .filter_map(|entry| {
                Some(
                    entry
                        .file_name()
                        .to_str()?
                        .strip_suffix(".toml")?
                        .to_owned(),
                )
            })
            .filter(|name| Self::built_in_names().all(|built_in| built_in != name))
            .collect();
        own.sort();
        Self::built_in_names()
            .map(str::to_owned)
            .chain(own)
            .collect()
    }

    pub fn built_in(name: &str) -> Result<Self> {
        let (name, text) = BUILT_IN
            .into_iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| {
                let advice = "`caliper info measurements` lists them";
                usage(
                    format!("there is no built-in measurement `{name}`"),
                    suggest::hint(name, Self::built_in_names(), advice),
                )
            })?;
        Self::parse(name, name, text.as_bytes())
    }

    /// The measurement that a word on the command line stands for: a built-in one, a `.toml` file,
    /// or one in the user's folder. `None` if it is none of those.
    pub fn find(word: &Path) -> Result<Option<Self>> {
        let file = word.display().to_string();
        if Self::built_in_names().any(|name| name == file) {
            return Self::built_in(&file).map(Some);
        }
        if word
            .extension()
            .is_some_and(|extension| extension == "toml")
        {
            let (_, bytes) = settings::read(word).map_err(|error| {
                usage(
                    format!("cannot read the measurement file {file}: {error}"),
                    "check the path; to run a program of this name, put `--` before it",
                )
            })?;
            let name = word.file_stem().unwrap_or_default().to_string_lossy();
            if name.starts_with('.') || name == "latest" {
                return Err(usage(
                    format!("a measurement cannot be called `{name}`"),
                    "rename the file: its name becomes the database's",
                ));
            }
            return Self::parse(&name, &file, &bytes).map(Some);
        }
        let own = own_folder()
            .filter(|_| !file.contains('/'))
            .map(|folder| folder.join(format!("{file}.toml")));
        let Some((bytes, path)) =
            own.and_then(|path| Some((settings::read_if_trusted(&path)?, path)))
        else {
            return Ok(None);
        };
        Self::parse(&file, &path.display().to_string(), &bytes).map(Some)
    }

    /// What the file leaves unset comes from the built-in measurement that it `extends`.
    pub fn parse(name: &str, file: &str, bytes: &[u8]) -> Result<Self> {
        let keys = [&OWN_KEYS[..], &SAMPLING_KEYS, &STYLE_KEYS].concat();
        let mut settings = settings::parse(file, bytes, &keys)?;
        let mut measurement = match settings.iter().find(|setting| setting.key == "extends") {
            Some(base) => base
                .single()
                .and_then(Self::built_in)
                .context(base.place.clone())?,
            None if file == DEFAULT => Self::default(),
            None => Self::built_in(DEFAULT)?,
        };
        measurement.name = name.to_owned();
        measurement.description = format!("defined in {file}");
        // It clears inherited keys, so it must come before the file's own.
        settings.sort_by_key(|setting| setting.key != "sampling-spec");
        for setting in settings {
            let place = setting.place.clone();
            measurement.apply(setting).context(place)?;
        }
        Ok(measurement)
    }

    fn apply(&mut self, setting: Setting) -> Result<()> {
        let wrong = |expected: &str| {
            usage(
                format!("`{}` has a wrong value", setting.key),
                format!("give {expected}"),
            )
        };
        match setting.key {
            "extends" => {}
            "description" => self.description = setting.single()?.to_owned(),
            "stacks" => {
                self.stacks = setting
                    .single()?
                    .parse()
                    .map_err(|_| wrong("true or false"))?
            }
            "max-rate" => {
                let rate = setting
                    .single()?
                    .parse()
                    .map_err(|_| wrong("a number of samples a second, or 0 for no limit"))?;
                self.max_rate = Some(rate).filter(|&rate| rate > 0);
            }
            "sampling-spec" => {
                let spec = Spec::parse(setting.single()?)?;
                if spec.period.is_some() {
                    self.no_pmu_sampling = Spec::default();
                    self.system_wide_sampling = Spec::default();
                    self.max_rate = None;
                } else if spec.event.is_some() {
                    self.no_pmu_sampling = spec.over(&self.no_pmu_sampling);
                    self.system_wide_sampling = spec.over(&self.system_wide_sampling);
                }
                self.sampling = spec.over(&self.sampling);
            }
            "no-pmu-sampling-spec" => self.no_pmu_sampling = Spec::parse(setting.single()?)?,
            "system-wide-sampling-spec" => {
                self.system_wide_sampling = Spec::parse(setting.single()?)?
            }
            _ => self.settings.push(setting),
        }
        Ok(())
    }
}

/// Where a user's own measurements are found by name.
pub fn own_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|it| it.is_absolute());
    Some(
        configured
            .or_else(|| Some(settings::home()?.join(".config")))?
            .join("caliper/measurements"),
    )
}
