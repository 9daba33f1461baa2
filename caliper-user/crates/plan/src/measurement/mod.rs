//! Measurements: the built-in ones and users' own, each defined by a settings file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_base::suggest;

use super::settings::{self, SAMPLING_KEYS, STYLE_KEYS};
pub use definition::Measurement;

mod definition;
mod keys;

pub const DEFAULT: &str = "scgprof";

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../measurements/", $name, ".toml")))),*]
    };
}

const BUILT_IN: &[(&str, &str)] = files!(
    "scgprof", "fprof", "cstack", "offcpu", "latency", "heap", "ecount", "overview", "traps",
    "dcache", "icache", "dtlb", "itlb", "branch", "stalls", "fcount", "cgprof", "acount", "fcover"
);

impl Measurement {
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// The built-in names, then those in the user's folder.
    pub fn names() -> Vec<String> {
        let entries = own_folder().and_then(|folder| folder.read_dir().ok());
        let mut own: Vec<String> = (entries.into_iter().flatten().flatten())
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.into()))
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
            .iter()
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
        let keys = [keys::OWN, &SAMPLING_KEYS, &STYLE_KEYS].concat();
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
        // These clear inherited keys, so they must come before the file's own.
        let first = ["kind", "sampling-spec", "phases"];
        settings.sort_by_key(|setting| first.map(|key| key != setting.key));
        for setting in settings {
            let place = setting.place.clone();
            measurement.apply(setting).context(place)?;
        }
        Ok(measurement)
    }
}

/// Where a user's own measurements are found by name.
pub fn own_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let configuration = configured.or_else(|| Some(settings::home()?.join(".config")))?;
    Some(configuration.join("caliper/measurements"))
}
