//! Which samples count, and which load modules are detailed.

use anyhow::{Context, Result};
use caliper_database::store::{Depth, Scope, Snapshot};
use caliper_model::{self as model, Handling, Origin};
use caliper_plan::{Candidate, CgroupSelection, ProcessFilter, ThreadFilter, glob};
use caliper_profile::Catalog;
use caliper_profile::ids::{Items, ProcessId};
use caliper_profile::runtimes::frames::Frames;
use caliper_profile::selected::Selected;
use caliper_profile::time_range::TimeRange;
use globset::GlobSet;

use crate::condition::Condition;

/// The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub hosts: HostFilter,
    pub processes: ProcessFilter,
    pub threads: ThreadFilter,
    /// Readied with `for_saved_data`.
    pub cgroups: CgroupSelection,
    pub time: TimeRange,
    pub conditions: Vec<Condition>,
    pub modules: ModuleFilter,
    pub frames: Frames,
    /// A runtime's functions get no labels, where other columns tell namesakes apart.
    pub plain_runtime_names: bool,
    /// The options that narrow the samples, each as it was typed.
    pub typed: Vec<String>,
    /// The tables that the answer is made of. No other is read.
    pub depth: Depth,
    /// Stores are read as they were then.
    pub snapshot: Option<Snapshot>,
}

impl Selection {
    /// What it says of each item of a catalog.
    pub(crate) fn apply(&self, catalog: &Catalog) -> Selected {
        let mut processes = Items::<ProcessId, _>::default();
        for (process, (_, candidate)) in catalog.processes.values().zip(candidates(catalog)) {
            processes.push(match process.parent.map(|parent| processes[parent]) {
                Some(Handling::Ignore) => Handling::Ignore,
                _ => self.processes.handling_of(&candidate),
            });
        }
        Selected {
            time: self.time,
            typed: self.typed.clone(),
            by_sample: !self.conditions.is_empty() || !self.threads.is_empty(),
            threads: catalog.threads.map(|thread| {
                processes[thread.process] == Handling::Measure && self.threads.matches(&thread.name)
            }),
            processes,
            cgroups: catalog.cgroups.map(|cgroup| self.cgroups.matches(cgroup)),
            unknown_cgroup: self.cgroups.include.is_empty(),
        }
    }

    /// The partitions of a store that it can take anything from.
    pub fn scope(&self) -> Scope<'_> {
        let named = self.conditions.iter().filter_map(Condition::hosts);
        let named: Vec<&[String]> = named.chain(self.hosts.needed.as_deref()).collect();
        let is_named = move |host: &str| named.iter().all(|hosts| hosts.contains(&host.into()));
        Scope {
            time: self.time.in_any_run(),
            hosts: Box::new(move |host| self.hosts.matches(host) && is_named(host)),
            depth: self.depth,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct HostFilter {
    patterns: GlobSet,
    /// No other host's rows can change the answer, so a store's need not be read.
    pub needed: Option<Vec<String>>,
}

impl HostFilter {
    pub fn parse(patterns: &[String]) -> Result<Self> {
        Ok(Self {
            patterns: glob::compile(patterns.iter().map(String::as_str)).context("--host")?,
            needed: None,
        })
    }

    pub fn matches(&self, host: &str) -> bool {
        self.patterns.is_empty() || self.patterns.is_match(host)
    }
}

/// Patterns for a module's name or path. Exclusion wins.
#[derive(Clone, Debug, Default)]
pub struct ModuleFilter {
    include: GlobSet,
    exclude: GlobSet,
}

impl ModuleFilter {
    pub fn parse(include: &[String], exclude: &[String]) -> Result<Self> {
        let compile = |patterns: &[String]| {
            // `[kernel]` is a name, though it looks like a character class.
            let is_name = |pattern: &&String| pattern.starts_with('[') && pattern.ends_with(']');
            let names = patterns
                .iter()
                .filter(is_name)
                .map(|name| format!("\\{name}"));
            let names = Vec::from_iter(names);
            glob::compile(patterns.iter().chain(&names).map(String::as_str))
        };
        Ok(Self {
            include: compile(include).context("--module-include")?,
            exclude: compile(exclude).context("--module-exclude")?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn details(&self, name: &str, path: Option<&str>) -> bool {
        let matches =
            |globs: &GlobSet| globs.is_match(name) || path.is_some_and(|path| globs.is_match(path));
        (self.include.is_empty() || matches(&self.include)) && !matches(&self.exclude)
    }
}

/// Each process as `-p` sees it, in the order of the catalog.
pub fn candidates(catalog: &Catalog) -> impl Iterator<Item = (&model::Process, Candidate<'_>)> {
    let mut root_forks = Items::<ProcessId, bool>::default();
    catalog.processes.values().map(move |process| {
        let image = &process.image;
        let in_root_forks = match image.origin {
            Origin::Root => true,
            Origin::Fork => process.parent.is_some_and(|parent| root_forks[parent]),
            Origin::Exec => false,
        };
        root_forks.push(in_root_forks);
        let candidate = Candidate {
            name: &image.name,
            arg0: image.argv0.as_deref(),
            arg1: image.args.iter().flatten().nth(1).map(String::as_str),
            origin: image.origin,
            in_root_forks,
        };
        (image, candidate)
    })
}
