//! What all requests share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use caliper_plan::measurement::Measurement;
use caliper_plan::{Machine, Plan};
use caliper_query::Dataset;
use caliper_report::style::PathMap;

use super::cache::Caches;
use super::guard::Guard;
use super::library::{self, Library};
use super::reply::{Parameters, Refusal, Reply};
use super::runner::Runner;

/// The command line's own parsers, so that the GUI takes and refuses just what it does.
#[derive(Clone, Copy)]
pub struct CommandLine {
    /// Takes the words after `caliper`.
    pub plan: fn(&[String]) -> Result<Plan>,
    /// Takes databases, and the options that narrow them.
    pub load: fn(&[PathBuf], &[String]) -> Result<Dataset>,
    pub describe: fn(&Machine, &Measurement) -> Vec<String>,
}

pub struct Server {
    pub guard: Arc<Guard>,
    pub library: Library,
    pub runner: Runner,
    /// Why nothing can be started, if that is so.
    pub viewer: Option<Refusal>,
    pub path_maps: Vec<PathMap>,
    pub command_line: CommandLine,
    pub caches: Caches,
}

pub struct Loaded {
    pub profile: Arc<Dataset>,
    /// Tells this profile from any other, in the keys of what is made from it.
    pub key: String,
}

impl Server {
    /// What `db` and the filters select.
    pub fn load(&self, parameters: &Parameters) -> Reply<Loaded> {
        let paths = self.library.paths(parameters.all("db"))?;
        // A store is read again for each `generation`, and without one, each minute.
        let minute = || (chrono::Utc::now().timestamp() / 60).to_string();
        let generation = || {
            parameters
                .get("generation")
                .map_or_else(minute, str::to_owned)
        };
        let version = |path| (path, library::version(path).unwrap_or_else(generation));
        let versions: Vec<_> = paths.iter().map(|path| version(path.as_path())).collect();
        let filters = parameters.filters();
        let key = format!("{versions:?} {filters:?}");
        let load = || Ok((self.command_line.load)(&paths, &filters)?);
        let profile = self.caches.profiles.get(&key, load)?;
        Ok(Loaded { profile, key })
    }

    /// Refuses what a viewer does not do.
    pub fn may_act(&self) -> Reply<()> {
        self.viewer.clone().map_or(Ok(()), Err)
    }
}
