//! Describes a recording as the plan and the run that would have made it.

use caliper_base::text::shell_words;
use caliper_model::{Run, Unit};
use caliper_plan::event::generic;
use caliper_plan::{EventSpec, Phase, Plan, Sampler, SamplerKind};
use perf_event_open_sys::bindings as abi;

use super::features::{Features, FileEvent};

/// perf's letters for the modifiers of an event.
const MODIFIERS: &str = "ukhIGHpPSDWebR";

impl FileEvent {
    /// perf adds one that counts nothing, to follow mappings with.
    pub fn is_dummy(&self) -> bool {
        self.is_software(abi::PERF_COUNT_SW_DUMMY)
    }

    fn is_software(&self, config: u32) -> bool {
        (self.attributes.type_, self.attributes.config) == (abi::PERF_TYPE_SOFTWARE, config.into())
    }

    fn is_clock(&self) -> bool {
        self.is_software(abi::PERF_COUNT_SW_CPU_CLOCK)
            || self.is_software(abi::PERF_COUNT_SW_TASK_CLOCK)
    }

    /// The name that a run of Caliper's would give it, so that the two can be compared.
    fn usual_name(&self) -> String {
        let attr = &self.attributes;
        let is_it = |known: &&caliper_plan::event::Definition| {
            (known.encodings.iter())
                .any(|code| (code.kind, code.config[0]) == (attr.type_, attr.config))
        };
        let generic = || {
            generic::all()
                .iter()
                .find(is_it)
                .map(|known| known.name.clone())
        };
        let name = (self.name.clone().or_else(generic))
            .unwrap_or(format!("{}/{:#x}/", attr.type_, attr.config));
        let is_modifier = |suffix: &str| {
            attr.type_ != abi::PERF_TYPE_TRACEPOINT && suffix.chars().all(|c| MODIFIERS.contains(c))
        };
        let base = (name
            .rsplit_once(':')
            .filter(|(_, suffix)| is_modifier(suffix)))
        .map_or(&*name, |(base, _)| base);
        match (attr.exclude_user(), attr.exclude_kernel()) {
            (0, 1) if !self.is_clock() => format!("{base}:u"),
            (1, 0) => format!("{base}:k"),
            _ => base.to_owned(),
        }
    }

    fn sampler(&self, name: String) -> Sampler {
        let (attr, is_clock) = (&self.attributes, self.is_clock());
        // SAFETY: both members of the union are one integer.
        let period = unsafe { attr.__bindgen_anon_1.sample_period }.max(1);
        Sampler {
            kind: SamplerKind::Perf,
            event: EventSpec {
                name,
                unit: if is_clock { Unit::Ns } else { Unit::Events },
                encodings: Vec::new(),
                user: attr.exclude_user() == 0,
                kernel: attr.exclude_kernel() == 0,
                ns_per_count: is_clock.then_some(1.0),
                precise: if attr.type_ == abi::PERF_TYPE_SOFTWARE {
                    0
                } else {
                    attr.precise_ip() as u8
                },
            },
            period,
            variation: 0,
            stacks: self.layout.has(abi::PERF_SAMPLE_CALLCHAIN)
                || self.layout.has(abi::PERF_SAMPLE_STACK_USER),
            max_rate: None,
            data_addresses: false,
            rate_of: None,
        }
    }
}

impl Features {
    /// It has a sampler for each event that is no dummy.
    pub fn plan(&self) -> Plan {
        let mut samplers: Vec<Sampler> = Vec::new();
        for event in self.events.iter().filter(|event| !event.is_dummy()) {
            let usual = event.usual_name();
            let numbered = (2..).map(|number| format!("{usual}#{number}"));
            let mut names = std::iter::once(usual.clone())
                .chain(event.name.clone())
                .chain(numbered);
            let is_free = |name: &String| samplers.iter().all(|other| other.event.name != *name);
            samplers.push(event.sampler(names.find(is_free).unwrap_or_default()));
        }
        let name = String::new();
        Plan {
            phases: vec![Phase { name, samplers }],
            ..Plan::default()
        }
    }

    /// All but its times and its events.
    pub fn run(&self, plan: &Plan) -> Run {
        let has_copies =
            (self.events.iter()).any(|event| event.layout.has(abi::PERF_SAMPLE_STACK_USER));
        let unwind = if has_copies { "copy" } else { "fp" };
        let command =
            (!self.command.is_empty()).then(|| ("command".to_owned(), shell_words(&self.command)));
        Run {
            host: self.host.clone(),
            kernel: self.release.clone(),
            arch: self.arch.clone(),
            measurement: "perf.data".to_owned(),
            unwind: plan
                .samplers()
                .any(|sampler| sampler.stacks)
                .then(|| unwind.to_owned()),
            labels: command.into_iter().collect(),
            ..Run::default()
        }
    }
}
