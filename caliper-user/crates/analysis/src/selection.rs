//! Which samples count, and which load modules are detailed.

use anyhow::{Context, Result};
use caliper_database::store::Scope;
use caliper_model::{self as model, Handling, Origin};
use caliper_plan::{Candidate, CgroupSelection, ProcessFilter, ThreadFilter, glob};
use globset::GlobSet;

use super::catalog::Catalog;
use super::condition::Condition;
use super::time_range::TimeRange;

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
    /// The options that narrow the samples, each as it was typed.
    pub typed: Vec<String>,
}

impl Selection {
    /// Whether it takes processes whole or not at all, which is all that their counters allow.
    pub fn keeps_whole_processes(&self) -> bool {
        self.threads.is_empty() && self.time.is_unbounded() && self.conditions.is_empty()
    }

    /// The partitions of a store that it can take anything from.
    pub fn scope(&self) -> Scope<'_> {
        let named = self.conditions.iter().filter_map(Condition::hosts);
        let named: Vec<&[String]> = named.chain(self.hosts.needed.as_deref()).collect();
        let is_named = move |host: &str| named.iter().all(|it| it.iter().any(|it| it == host));
        Scope {
            time: self.time.in_any_run(),
            hosts: Box::new(move |host| self.hosts.matches(host) && is_named(host)),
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

    pub fn admits(&self, host: &str) -> bool {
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
            let names: Vec<_> = (patterns.iter())
                .map(|it| match it.starts_with('[') && it.ends_with(']') {
                    true => format!("\\{it}"),
                    false => it.clone(),
                })
                .collect();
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

/// What a selection says of each item of a catalog, by ID.
pub struct Verdicts {
    pub processes: Vec<Handling>,
    /// Covers the thread's process too.
    pub threads: Vec<bool>,
    cgroups: Vec<bool>,
    unknown_cgroup: bool,
}

impl Verdicts {
    pub fn new(selection: &Selection, catalog: &Catalog) -> Self {
        let mut processes: Vec<Handling> = Vec::new();
        for (image, candidate) in candidates(catalog) {
            let orphaned = image
                .parent
                .is_some_and(|parent| processes[parent as usize] == Handling::Ignore);
            processes.push(if orphaned {
                Handling::Ignore
            } else {
                selection.processes.handling_of(&candidate)
            });
        }
        let threads = catalog.threads.0.iter().map(|thread| {
            processes[thread.process as usize] == Handling::Measure
                && selection.threads.matches(&thread.name)
        });
        Self {
            threads: threads.collect(),
            processes,
            cgroups: catalog
                .cgroups
                .0
                .iter()
                .map(|cgroup| selection.cgroups.matches(cgroup))
                .collect(),
            unknown_cgroup: selection.cgroups.include.is_empty(),
        }
    }

    pub fn admits_cgroup(&self, cgroup: Option<u32>) -> bool {
        cgroup.map_or(self.unknown_cgroup, |id| self.cgroups[id as usize])
    }
}

/// Each process as `-p` sees it, in the order of the catalog.
pub fn candidates(catalog: &Catalog) -> impl Iterator<Item = (&model::Process, Candidate<'_>)> {
    let mut root_forks: Vec<bool> = Vec::new();
    catalog.processes.0.iter().map(move |process| {
        let image = &process.image;
        let in_root_forks = match image.origin {
            Origin::Root => true,
            Origin::Fork => image
                .parent
                .is_some_and(|parent| root_forks[parent as usize]),
            Origin::Exec => false,
        };
        root_forks.push(in_root_forks);
        let candidate = Candidate {
            name: &image.name,
            arg0: image.argv0.as_deref(),
            arg1: image
                .args
                .as_ref()
                .and_then(|args| args.get(1))
                .map(String::as_str),
            origin: image.origin,
            in_root_forks,
        };
        (image, candidate)
    })
}
