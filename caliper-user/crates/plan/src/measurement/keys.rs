//! What each key of a measurement file does.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_model::{Named, ProbeMode};

use super::Measurement;
use crate::event::{EventName, split_list};
use crate::kind::Kind;
use crate::sampling::Spec;
use crate::settings::Setting;

/// What a measurement file may set besides sampling and report style.
pub const OWN: &[&str] = &[
    "description",
    "extends",
    "kind",
    "stacks",
    "no-pmu-sampling-spec",
    "system-wide-sampling-spec",
    "max-rate",
    "other-events",
    "hint",
    "precise",
    "rate",
    "data-addresses",
    "probes",
    "function",
    "syscall",
    "metrics",
    "optional-metrics",
    "phases",
    "system-wide-phases",
    "duration",
    "process",
    "repeat",
    "thread-include",
];

/// A phase has up to two samplers, and the eBPF programs keep statistics for eight.
const MAX_PHASES: usize = caliper_common::config::MAX_SAMPLERS as usize / 2;
const MAX_EVENTS: usize = 64;

impl Measurement {
    pub(super) fn apply(&mut self, setting: Setting) -> Result<()> {
        if !self.kind.takes(setting.key) {
            return Err(usage(
                format!(
                    "`{}` does not apply to a measurement of kind `{}`",
                    setting.key,
                    self.kind.name()
                ),
                "remove the line, or set `kind` or `extends`",
            ));
        }
        match setting.key {
            "extends" => {}
            "description" => self.description = setting.single()?.to_owned(),
            "kind" => self.set_kind(Kind::parse(setting.single()?)?),
            "stacks" => self.stacks = flag(&setting)?,
            "precise" => self.precise = flag(&setting)?,
            "rate" => self.rate = flag(&setting)?,
            "data-addresses" => self.data_addresses = flag(&setting)?,
            "probes" => {
                let mode = ProbeMode::from_name(setting.single()?);
                let expected = "calls, arcs, blocks, coverage or latency";
                self.probes = Some(mode.ok_or_else(|| wrong(&setting, expected))?);
            }
            "hint" => self.hint = Some(setting.single()?.to_owned()),
            "max-rate" => {
                let expected = "a number of samples a second, or 0 for no limit";
                let rate = setting.single()?.parse();
                let rate = rate.map_err(|_| wrong(&setting, expected))?;
                self.max_rate = Some(rate).filter(|&rate| rate > 0);
            }
            "sampling-spec" => self.set_sampling(Spec::parse(setting.single()?)?),
            "no-pmu-sampling-spec" => self.no_pmu_sampling = Spec::parse(setting.single()?)?,
            "system-wide-sampling-spec" => {
                self.system_wide_sampling = Spec::parse(setting.single()?)?
            }
            "other-events" => self.other_events = event_names(&setting)?,
            "optional-metrics" => self.optional_metrics = event_names(&setting)?,
            "metrics" => {
                let names = event_names(&setting)?;
                let events = names.iter().map(|name| EventName::parse(name));
                self.metrics = events.collect::<Result<_>>()?;
            }
            "phases" => {
                self.phases = phases(&setting)?;
                self.system_wide_phases.clear();
            }
            "system-wide-phases" => self.system_wide_phases = phases(&setting)?,
            _ => self.settings.push(setting),
        }
        Ok(())
    }

    /// What was inherited about sampling is of no use to another kind.
    fn set_kind(&mut self, kind: Kind) {
        if kind != self.kind {
            let mut old = std::mem::take(self);
            old.settings.retain(|setting| kind.takes(setting.key));
            *self = Self {
                kind,
                stacks: true,
                name: old.name,
                description: old.description,
                probes: old.probes.filter(|_| kind.takes("probes")),
                metrics: old.metrics,
                optional_metrics: old.optional_metrics,
                settings: old.settings,
                ..Self::default()
            };
        }
    }

    fn set_sampling(&mut self, spec: Spec) {
        if spec.period.is_some() {
            self.no_pmu_sampling = Spec::default();
            self.system_wide_sampling = Spec::default();
            self.max_rate = None;
        } else if spec.event.is_some() {
            self.no_pmu_sampling = spec.over(&self.no_pmu_sampling);
            self.system_wide_sampling = spec.over(&self.system_wide_sampling);
        }
        if spec.event.is_some() {
            self.other_events.clear();
            self.hint = None;
        }
        self.sampling = spec.over(&self.sampling);
    }
}

fn wrong(setting: &Setting, expected: &str) -> anyhow::Error {
    usage(
        format!("`{}` has a wrong value", setting.key),
        format!("give {expected}"),
    )
}

fn flag(setting: &Setting) -> Result<bool> {
    let flag = setting.single()?.parse();
    flag.map_err(|_| wrong(setting, "true or false"))
}

fn event_names(setting: &Setting) -> Result<Vec<String>> {
    let names = setting.values.iter().flat_map(|list| split_list(list));
    let names: Vec<String> = names.map(str::to_owned).collect();
    if names.len() > MAX_EVENTS {
        return Err(wrong(setting, &format!("at most {MAX_EVENTS} events")));
    }
    Ok(names)
}

fn phases(setting: &Setting) -> Result<Vec<Measurement>> {
    if !(1..=MAX_PHASES).contains(&setting.values.len()) {
        let expected = format!("a list of 1 to {MAX_PHASES} built-in measurements");
        return Err(wrong(setting, &expected));
    }
    let phase = |name: &String| {
        let phase = Measurement::built_in(name)?;
        match phase.kind {
            Kind::Event | Kind::WallClock if phase.probes.is_none() => Ok(phase),
            _ => Err(usage(
                format!("{name} cannot be a phase"),
                "a phase samples an event or the wall clock; `metrics` counts events beside them",
            )),
        }
    };
    setting.values.iter().map(phase).collect()
}
