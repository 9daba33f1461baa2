//! What a measurement would collect on this host.

use anyhow::Result;
use caliper_model::Unit;
use caliper_plan::measurement::Measurement;
use caliper_plan::phases::Request;
use caliper_plan::quantity::format_ns;
use caliper_plan::{Machine, Phase, Sampler, SamplerKind, requirements};

pub fn details(machine: &Machine, measurement: &Measurement) -> Vec<String> {
    let describe = |system_wide| -> Result<String> {
        let request = Request {
            system_wide,
            ..Request::default()
        };
        let collection = machine.collection(measurement, &request)?;
        let phases: Vec<String> = collection.phases.iter().map(describe_phase).collect();
        let counters: Vec<&str> = collection.counters.iter().map(|it| &*it.name).collect();
        let mut parts = Vec::new();
        if !phases.is_empty() {
            parts.push(format!("samples {}", phases.join(", then ")));
        }
        if !counters.is_empty() {
            parts.push(format!("counts {}", counters.join(", ")));
        }
        if let Some(mode) = measurement.probes {
            requirements::uprobes()?;
            parts.push(format!("counts {} with uprobes", mode.name()));
        }
        Ok(parts.join("; "))
    };
    vec![match (describe(false), describe(true)) {
        (Ok(program), Ok(host)) if program == host => program,
        (Ok(program), Ok(host)) => {
            let others = host
                .split("; ")
                .filter(|part| !program.split("; ").any(|it| it == *part));
            let others = others.collect::<Vec<_>>().join("; ");
            format!(
                "{program}; with -w, {}",
                others.trim_start_matches("samples ")
            )
        }
        (Err(error), _) | (_, Err(error)) => format!("{error:#}"),
    }]
}

fn describe_phase(phase: &Phase) -> String {
    let sources: Vec<String> = phase.samplers.iter().map(describe_source).collect();
    sources.join(" and ")
}

fn describe_source(source: &Sampler) -> String {
    if let SamplerKind::Waits { .. } = source.kind {
        return "every wait of at least --min-wait".to_owned();
    }
    let period = match source.event.unit {
        Unit::Ns => format_ns(source.period as f64),
        Unit::Events => source.period.to_string(),
    };
    let variation = (100.0 * source.variation as f64 / source.period as f64).round();
    let precision = match source.event.precise {
        0 => String::new(),
        level => format!(" at precision {level}"),
    };
    format!(
        "{} every {period} ±{variation}%{precision}",
        source.event.name
    )
}
