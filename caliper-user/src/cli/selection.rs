//! The options that narrow saved data, for every command that reads it.

use std::path::PathBuf;
use std::slice;
use std::str::FromStr;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::text::shell_words;
use caliper_database::Database;
use caliper_database::store::Depth;
use caliper_profile::Catalog;
use caliper_profile::runtimes::frames::Frames;
use caliper_profile::time_range::{Moment, TimeRange};
use caliper_query::condition::Condition;
use caliper_query::selection::{HostFilter, ModuleFilter, candidates};
use caliper_query::{Dataset, Selection};
use itertools::{Itertools, chain};

use caliper_plan::{ProcessFilter, ThreadFilter};
use caliper_report::notes::UNFINISHED;
use chrono::{Local, TimeZone};
use clap::{Args, ValueEnum};

use super::filters::FilterOptions;
use crate::gui::generation::Generation;

#[derive(Args, Clone, Debug, Default)]
pub struct SelectionOptions {
    #[command(flatten)]
    pub filters: FilterOptions,

    /// Only samples from this time on: +5s into the run, 24h ago, 14:30, 2026-03-01, or RFC 3339
    #[arg(long, value_name = "TIME", help_heading = "Samples")]
    pub since: Option<TypedMoment>,

    /// Only samples before this time
    #[arg(long, value_name = "TIME", help_heading = "Samples")]
    pub until: Option<TypedMoment>,

    /// Only the samples that match, such as "cpu = 0 AND stack LIKE '%malloc%'" (repeatable)
    #[arg(long = "where", value_name = "SQL", help_heading = "Samples")]
    pub conditions: Vec<String>,

    /// Only the hosts of this name (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Samples")]
    pub host: Vec<String>,

    /// Which frames to show where a runtime such as Python ran [default: folded; all in tables and SQL]
    #[arg(long, value_name = "WHICH", help_heading = "Samples")]
    pub frames: Option<Frames>,

    /// The GUI's file that says as of when to read
    #[arg(long, hide = true, value_parser = Generation::read)]
    pub generation: Option<Generation>,

    /// A table has every frame, and the plain names of runtimes' functions.
    #[arg(skip)]
    pub is_for_table: bool,

    /// As [`HostFilter::needed`].
    #[arg(skip)]
    pub needed_hosts: Option<Vec<String>>,

    /// As [`Selection::depth`], before the filters have added what they need.
    #[arg(skip)]
    pub depth: Depth,
}

#[derive(Args, Clone, Debug, Default)]
pub struct ModuleOptions {
    /// Detail only these load modules, and fold each other one into a row; a precise measurement probes them (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub module_include: Vec<String>,

    /// Fold each of these load modules into one row (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub module_exclude: Vec<String>,
}

/// A moment with its spelling.
#[derive(Clone, Debug)]
pub struct TypedMoment(String, Moment);

impl FromStr for TypedMoment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned(), text.parse()?))
    }
}

impl ModuleOptions {
    pub fn filter(&self) -> Result<ModuleFilter> {
        ModuleFilter::parse(&self.module_include, &self.module_exclude)
    }
}

impl SelectionOptions {
    /// Loads what the options select, and warns of each one that matches nothing.
    pub fn load(&self, databases: Vec<Database>, modules: &ModuleOptions) -> Result<Dataset> {
        let profile = self.load_quietly(databases, modules)?;
        for note in &profile.notes {
            log::warn!("{}", note.message);
        }
        Ok(profile)
    }

    /// The same for an output that has no room for notes on the runs.
    pub fn load_for_data(&self, names: &[PathBuf], modules: &ModuleOptions) -> Result<Dataset> {
        let profile = self.load(crate::import::find_all(names)?, modules)?;
        if profile.runs().any(|run| !run.finished) {
            log::warn!("{UNFINISHED}");
        }
        Ok(profile)
    }

    /// Leaves the warnings in the profile's notes.
    pub fn load_quietly(
        &self,
        databases: Vec<Database>,
        modules: &ModuleOptions,
    ) -> Result<Dataset> {
        let selection = self.selection(modules)?;
        let has_samples = selection.depth == Depth::Samples;
        let mut profile = Dataset::load(databases, selection)?;
        let mut warnings = self.unmatched(&profile.catalog, modules)?;
        let is_empty = has_samples
            && profile.totals.is_empty()
            && profile.hit_counts().total() == 0
            && (!profile.catalog.events.is_empty() || profile.counts().next().is_none());
        if warnings.is_empty() && is_empty && !profile.selection.typed.is_empty() {
            let typed = profile.selection.typed.join(" ");
            warnings.push(format!("no sample matches {typed}"));
        }
        for message in warnings {
            profile.warn("filter_matches_nothing", message);
        }
        Ok(profile)
    }

    /// Fails if an option is malformed.
    pub fn check(&self) -> Result<()> {
        self.selection(&ModuleOptions::default()).map(drop)
    }

    /// The options as a shell would take them.
    pub fn quoted(&self) -> Vec<String> {
        let times = [("--since", &self.since), ("--until", &self.until)];
        let times = times
            .into_iter()
            .filter_map(|(flag, time)| Some((flag, &time.as_ref()?.0)));
        let rest = times.chain(self.conditions.iter().map(|sql| ("--where", sql)));
        let rest = rest.chain(self.host.iter().map(|glob| ("--host", glob)));
        let rest = rest.map(|(flag, value)| shell_words(&[flag.to_owned(), value.clone()]));
        let frames = self.frames.and_then(|frames| frames.to_possible_value());
        let frames = frames.map(|frames| format!("--frames {}", frames.get_name()));
        chain!(self.filters.typed(), rest, frames).collect()
    }

    fn selection(&self, modules: &ModuleOptions) -> Result<Selection> {
        let then = self
            .generation
            .as_ref()
            .map(|generation| Local.timestamp_nanos(generation.time.saturating_mul(1000)));
        let moment = |typed: &TypedMoment| {
            then.and_then(|then| Moment::parse(&typed.0, &then).ok())
                .unwrap_or(typed.1)
        };
        let time = TimeRange {
            since: self.since.as_ref().map(moment),
            until: self.until.as_ref().map(moment),
        };
        if time.is_backwards() {
            return Err(usage(
                "--until is not later than --since",
                "an age counts back from now: --since 2h --until 1h",
            ));
        }
        let typed = chain!(
            self.filters.typed(),
            (self.since.iter()).map(|typed| format!("--since {}", typed.0)),
            (self.until.iter()).map(|typed| format!("--until {}", typed.0)),
            (self.conditions.iter()).map(|sql| format!("--where \"{sql}\"")),
            self.host.iter().map(|glob| format!("--host {glob}")),
        );
        let conditions = self.conditions.iter().map(|sql| Condition::parse(sql));
        let mut hosts = HostFilter::parse(&self.host)?;
        hosts.needed.clone_from(&self.needed_hosts);
        // Whether any other filter matches shows only in the samples.
        let needs_no_samples = self.filters.typed().is_empty()
            && self.conditions.is_empty()
            && modules.filter()?.is_empty();
        Ok(Selection {
            depth: if needs_no_samples {
                self.depth
            } else {
                Depth::Samples
            },
            snapshot: self
                .generation
                .as_ref()
                .map(|generation| generation.snapshot.clone()),
            hosts,
            processes: self.filters.processes()?,
            threads: self.filters.threads()?,
            cgroups: self.filters.cgroups()?.for_saved_data(),
            time,
            conditions: conditions.try_collect()?,
            modules: modules.filter()?,
            frames: (self.frames.or(self.is_for_table.then_some(Frames::All))).unwrap_or_default(),
            plain_runtime_names: self.is_for_table,
            typed: typed.collect(),
        })
    }

    fn unmatched(&self, catalog: &Catalog, modules: &ModuleOptions) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for glob in &self.host {
            let filter = HostFilter::parse(slice::from_ref(glob))?;
            if !(catalog.runs.values()).any(|entry| filter.matches(&entry.run.host)) {
                warnings.push(format!("--host {glob} matches no host"));
            }
        }
        for spec in &self.filters.process {
            let filter = ProcessFilter::parse(slice::from_ref(spec))?;
            if !candidates(catalog).any(|(_, candidate)| filter.matches(&candidate)) {
                let hint = (self.filters.attach_hint()).filter(|_| spec.parse::<u32>().is_ok());
                let advice = hint.map_or(String::new(), |hint| {
                    format!("; {hint}; to narrow saved data to it, give --where 'pid = {spec}'")
                });
                warnings.push(format!("-p {spec} matches no process{advice}"));
            }
            if filter.needs_arg1() && candidates(catalog).any(|(image, _)| image.args.is_none()) {
                warnings.push(format!("-p {spec} cannot match processes whose arguments were not saved; measure with --record-args"));
            }
        }
        for glob in &self.filters.thread_include {
            let filter = ThreadFilter::parse(slice::from_ref(glob))?;
            if !(catalog.threads.values()).any(|thread| filter.matches(&thread.name)) {
                warnings.push(format!("--thread-include {glob} matches no thread"));
            }
        }
        let cgroups = self.filters.cgroups()?.for_saved_data();
        for selector in cgroups.include.iter().chain(&cgroups.exclude) {
            if !(catalog.cgroups.values()).any(|cgroup| selector.matches(cgroup)) {
                warnings.push(format!("{selector} matches no saved cgroup"));
            }
        }
        for (flag, globs) in [
            ("--module-include", &modules.module_include),
            ("--module-exclude", &modules.module_exclude),
        ] {
            for glob in globs {
                let filter = ModuleFilter::parse(slice::from_ref(glob), &[])?;
                let mut modules = catalog.modules.values();
                if !modules.any(|module| filter.details(&module.name, module.path.as_deref())) {
                    warnings.push(format!("{flag} {glob} matches no load module"));
                }
            }
        }
        Ok(warnings)
    }
}
