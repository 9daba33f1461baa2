//! What a measurement collects, and which options suit it.

use caliper_model::ProbeMode;

use crate::event::{Class, EventName, EventSpec};
use crate::kind::Kind;
use crate::sampling::{Amount, Spec};
use crate::settings::Setting;
use crate::{Sampler, SamplerKind};

#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub name: String,
    pub description: String,
    pub kind: Kind,
    pub stacks: bool,
    pub sampling: Spec,
    /// Laid over `sampling` on a host without hardware counters.
    pub no_pmu_sampling: Spec,
    /// Laid over `sampling` with `-w`.
    pub system_wide_sampling: Spec,
    pub max_rate: Option<u64>,
    /// Tried in turn where the host lacks the event of `sampling`. It may not know their names.
    pub other_events: Vec<String>,
    /// What to do where the host has none of the events.
    pub hint: Option<String>,
    /// Ask for the highest precision that the host grants.
    pub precise: bool,
    /// Also sample the event that gives the rate.
    pub rate: bool,
    pub data_addresses: bool,
    /// What its probes count, if it is a precise one.
    pub probes: Option<ProbeMode>,
    /// Counted in every run.
    pub metrics: Vec<EventName>,
    /// Counted where the host has them. It may not know their names.
    pub optional_metrics: Vec<String>,
    pub phases: Vec<Measurement>,
    /// In place of `phases` with `-w`, unless it is empty.
    pub system_wide_phases: Vec<Measurement>,
    /// Defaults for other options.
    pub settings: Vec<Setting>,
}

impl Measurement {
    pub fn default_spec(&self, system_wide: bool, has_pmu: bool) -> Spec {
        match (system_wide, has_pmu) {
            (true, _) => self.system_wide_sampling.over(&self.sampling),
            (false, false) => self.no_pmu_sampling.over(&self.sampling),
            (false, true) => self.sampling.clone(),
        }
    }

    /// A sampler with a fixed period, which takes stacks if this measurement does.
    pub(crate) fn sampler(&self, kind: SamplerKind, event: EventSpec, period: u64) -> Sampler {
        Sampler {
            kind,
            event,
            period,
            variation: 0,
            stacks: self.stacks,
            max_rate: None,
            data_addresses: false,
            rate_of: None,
        }
    }

    /// Whether an option, by its long name, has an effect.
    pub fn takes(&self, option: &str) -> bool {
        self.kind.takes(option)
            && match option {
                "function" => self.probes.is_some(),
                "syscall" => self.probes == Some(ProbeMode::Latency),
                _ => true,
            }
    }

    pub fn phases_for(&self, system_wide: bool) -> &[Self] {
        match self.system_wide_phases.as_slice() {
            phases @ [_, ..] if system_wide => phases,
            _ => &self.phases,
        }
    }

    /// Whether it would make no sense on the CPU clock.
    pub fn is_about_its_event(&self) -> bool {
        let measures_time =
            |event: &EventName| matches!(event.definition.class, Class::Clock | Class::Cycles);
        (self.precise || self.rate || self.data_addresses)
            && !self.sampling.event.as_ref().is_none_or(measures_time)
    }

    /// Whether a spec that was set for all measurements at once can be meant for this one.
    pub fn suits(&self, spec: &Spec) -> bool {
        match (self.kind, spec.period) {
            (kind, Some(Amount::Bytes(_))) => kind == Kind::Heap,
            (Kind::Heap, _) | (Kind::WallClock, Some(Amount::Count(_))) => false,
            (Kind::WallClock, Some(Amount::Nanoseconds(ns))) => {
                spec.event.is_none() && crate::period::check_wall_period(ns).is_ok()
            }
            (Kind::WallClock, None) => spec.event.is_none(),
            (_, Some(Amount::Nanoseconds(_))) => !self.is_about_its_event(),
            _ => spec.event.is_none() || !self.is_about_its_event(),
        }
    }
}
