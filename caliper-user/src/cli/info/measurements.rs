//! What a measurement would collect on this host.

use anyhow::Result;
use caliper_model::{ProbeMode, Unit};
use caliper_plan::collector::Choice;
use caliper_plan::measurement::Measurement;
use caliper_plan::phases::Request;
use caliper_plan::quantity::format_ns;
use caliper_plan::{Collector, Machine, Phase, Plan, Sampler, SamplerKind, requirements};
use itertools::Itertools;

pub fn details(machine: &Machine, measurement: &Measurement) -> Vec<String> {
    let choice = Choice::make(Collector::Auto, false);
    let describe = |system_wide| -> Result<String> {
        let request = Request {
            system_wide,
            ..Request::default()
        };
        let collection = machine.collection(measurement, &request)?;
        let mut collection = Plan {
            measurement: measurement.name.clone(),
            phases: collection.phases,
            counters: collection.counters,
            ..Plan::default()
        };
        // Where nothing can be measured, the requirements say so.
        if let Ok(choice) = &choice {
            if measurement.probes.is_some() {
                choice.require_ebpf(&measurement.name)?;
            }
            collection = choice.fit(collection)?;
        }
        let phases: Vec<String> = collection.phases.iter().map(describe_phase).collect();
        let counters: Vec<&str> = collection
            .counters
            .iter()
            .map(|event| &*event.name)
            .collect();
        let mut parts = Vec::new();
        if !phases.is_empty() {
            parts.push(format!("samples {}", phases.join(", then ")));
        }
        if !counters.is_empty() {
            parts.push(format!("counts {}", counters.join(", ")));
        }
        if let Some(mode) = measurement.probes {
            requirements::uprobes()?;
            parts.push(match mode {
                ProbeMode::Latency => "times calls with uprobes and tracepoints".to_owned(),
                _ => format!("counts {} with uprobes", mode.name()),
            });
        }
        Ok(parts.join("; "))
    };
    vec![match (describe(false), describe(true)) {
        (Ok(program), Ok(host)) if program == host => program,
        (Ok(program), Ok(host)) => {
            let is_new = |part: &&str| !program.split("; ").contains(part);
            let others = host.split("; ").filter(is_new).join("; ");
            let others = others.trim_start_matches("samples ");
            format!("{program}; with -w, {others}")
        }
        (Err(error), _) | (_, Err(error)) => format!("{error:#}"),
    }]
}

fn describe_phase(phase: &Phase) -> String {
    phase.samplers.iter().map(describe_sampler).join(" and ")
}

fn describe_sampler(sampler: &Sampler) -> String {
    if let SamplerKind::Waits { .. } = sampler.kind {
        return "every wait of at least --min-wait, and by default some of the shorter ones"
            .to_owned();
    }
    let period = match sampler.event.unit {
        Unit::Ns => format_ns(sampler.period as f64),
        Unit::Events => sampler.period.to_string(),
        Unit::Bytes => format!("{} bytes", sampler.period),
    };
    let variation = (100.0 * sampler.variation as f64 / sampler.period as f64).round();
    let precision = match sampler.event.precise {
        0 => String::new(),
        level => format!(" at precision {level}"),
    };
    let name = &sampler.event.name;
    format!("{name} every {period} ±{variation}%{precision}")
}
