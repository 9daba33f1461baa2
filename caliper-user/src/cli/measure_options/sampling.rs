//! The options that say what is sampled and counted.

use anyhow::{Context, Result};
use caliper_base::error::usage;
use caliper_plan::event::EventName;
use caliper_plan::heap::MaxSlowdown;
use caliper_plan::kind::PHASE_OPTIONS;
use caliper_plan::measurement::Measurement;
use caliper_plan::phases::Request;
use caliper_plan::quantity::{parse_min_wait, parse_switch_interval};
use caliper_plan::sampling::Spec;
use caliper_plan::{Collector, Unwind};
use clap::Args;

#[derive(Args, Clone, Debug)]
pub struct SamplingOptions {
    /// How often to sample, and what: 1ms, 99Hz,10% or 500000,5%,cycles
    ///
    /// PERIOD is a count of events, a time or a rate. VARIATION is a count, a time or N%. A time or a
    /// rate with no EVENT samples the CPU clock, and an empty field keeps its default.
    /// `caliper info WORD` searches the events. For `heap`, PERIOD is a size, or 1 for every allocation.
    #[arg(
        short,
        long,
        value_name = "PERIOD[,VARIATION[,EVENT]]",
        help_heading = "Sampling"
    )]
    sampling_spec: Vec<String>,

    /// What takes the samples
    #[arg(
        long,
        value_name = "WHICH",
        default_value = "auto",
        help_heading = "Sampling"
    )]
    pub collector: Collector,

    /// How stacks are walked
    #[arg(
        long,
        value_name = "MODE",
        default_value = "auto",
        help_heading = "Sampling"
    )]
    pub unwind: Unwind,

    /// Read no Python, Java, JavaScript, Ruby or PHP frames, and so none of a runtime's memory
    #[arg(long, help_heading = "Sampling")]
    pub no_runtimes: bool,

    /// Also count these events exactly, for each process (repeatable)
    #[arg(
        short,
        long,
        value_name = "EVENT[,EVENT...]",
        help_heading = "Sampling"
    )]
    metrics: Vec<String>,

    /// offcpu: record only the waits this long [default: each of 1ms, and a sample of the rest]
    #[arg(long, value_name = "TIME", help_heading = "Sampling")]
    min_wait: Option<String>,

    /// heap: how much the probes may slow the target, or `none` [default: 5% unless Caliper launched it]
    #[arg(long, value_name = "PERCENT", help_heading = "Sampling")]
    max_slowdown: Option<String>,

    /// overview: how long each phase lasts before the next takes its turn [default: 1]
    #[arg(long, value_name = "SECONDS", help_heading = "Sampling")]
    switch_interval: Option<String>,

    /// overview: as -s, for the fprof phase
    #[arg(long, value_name = "SPEC", help_heading = "Sampling")]
    fprof_sampling_spec: Vec<String>,

    /// overview: as -s, for the dcache phase
    #[arg(long, value_name = "SPEC", help_heading = "Sampling")]
    dcache_sampling_spec: Vec<String>,

    /// overview: as -s, for the cstack phase
    #[arg(long, value_name = "SPEC", help_heading = "Sampling")]
    cstack_sampling_spec: Vec<String>,
}

impl SamplingOptions {
    /// A target that `is_own` is a program that Caliper launches, and nothing else.
    pub fn request(&self, system_wide: bool, is_own: bool) -> Result<Request> {
        let specs = |texts: &[String], option: &str| -> Result<Vec<Spec>> {
            let specs: Result<_> = texts.iter().map(|text| Spec::parse(text)).collect();
            specs.context(option.to_owned())
        };
        let mut request = Request {
            system_wide,
            specs: specs(&self.sampling_spec, "-s")?,
            phase_specs: [
                specs(&self.fprof_sampling_spec, "--fprof-sampling-spec")?,
                specs(&self.dcache_sampling_spec, "--dcache-sampling-spec")?,
                specs(&self.cstack_sampling_spec, "--cstack-sampling-spec")?,
            ],
            ..Request::default()
        };
        for list in &self.metrics {
            (request.metrics).extend(EventName::parse_list(list).context("-m")?);
        }
        if let Some(text) = &self.min_wait {
            request.min_wait_ns = Some(parse_min_wait(text).context("--min-wait")?);
        }
        request.max_slowdown = match &self.max_slowdown {
            Some(text) => MaxSlowdown::parse(text).context("--max-slowdown")?,
            None if is_own => MaxSlowdown::Unlimited,
            None => MaxSlowdown::Usual,
        };
        if let Some(text) = &self.switch_interval {
            request.switch_interval = parse_switch_interval(text).context("--switch-interval")?;
        }
        Ok(request)
    }
}

/// Refuses an option of the command line, by its long name, that would have no effect.
pub fn check_applies(option: &str, measurement: &Measurement, system_wide: bool) -> Result<()> {
    if !measurement.takes(option) {
        return Err(measurement.kind.refuse(&measurement.name, option));
    }
    let has = |phase: &str, system_wide| {
        let phases = measurement.phases_for(system_wide);
        phases.iter().any(|known| known.name == phase)
    };
    let phase = PHASE_OPTIONS.iter().find(|(_, known)| *known == option);
    let Some((phase, _)) = phase.filter(|(phase, _)| !has(phase, system_wide)) else {
        return Ok(());
    };
    let name = &measurement.name;
    let mut message = format!("--{option} does not apply: {name} has no {phase} phase");
    message.extend(has(phase, false).then_some(" with -w or a cgroup filter"));
    let hint = format!("leave it out; `caliper {phase}` is a measurement of its own, and takes -s");
    Err(usage(message, hint))
}
