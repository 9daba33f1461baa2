//! The agent's figures, in Prometheus's text format.

use std::fmt::Write;

use caliper_model::RunEvent;

use super::status::Figures;
use super::usage::Usage;

pub fn exposition(figures: &Figures, usage: Usage) -> String {
    let sum = |of: fn(&RunEvent) -> u64| figures.events.iter().map(of).sum::<u64>() as f64;
    let (samples, whole) = (sum(|event| event.kept.samples), figures.whole_stacks as f64);
    let metrics = [
        ("samples_total", "Samples that were kept.", samples),
        (
            "samples_lost_total",
            "Samples that were taken, but found no room.",
            sum(|event| event.lost.samples),
        ),
        (
            "samples_missed_total",
            "Samples that were due, but that the kernel held back.",
            sum(|event| event.missed.samples),
        ),
        ("stacks_whole_total", "Samples whose stack is whole.", whole),
        (
            "stacks_whole_ratio",
            "The share of all samples whose stack is whole.",
            whole / samples,
        ),
        (
            "stacks_kernel_walked_total",
            "Samples whose stack was walked in the kernel.",
            sum(|event| event.kernel_walked),
        ),
        (
            "intervals_stored_total",
            "Intervals that reached the store.",
            figures.stored as f64,
        ),
        (
            "intervals_dropped_total",
            "Intervals that were given up.",
            figures.dropped as f64,
        ),
        (
            "intervals_waiting",
            "Intervals that are not yet in the store.",
            (figures.held + figures.backlog.0) as f64,
        ),
        (
            "stored_bytes_total",
            "The size of the intervals that reached the store.",
            figures.stored_bytes as f64,
        ),
        (
            "spool_bytes",
            "The size of the intervals that wait on the disk.",
            figures.backlog.1 as f64,
        ),
        (
            "cpu_seconds_total",
            "CPU time of the agent and its helpers.",
            usage.cpu_ns as f64 / 1e9,
        ),
        (
            "ebpf_cpu_seconds_total",
            "Run time of its eBPF programs, while the kernel counts that.",
            usage.ebpf_ns as f64 / 1e9,
        ),
        (
            "resident_memory_bytes",
            "Resident memory of the agent and its helpers.",
            usage.resident_bytes as f64,
        ),
        (
            "kernel_maps_bytes",
            "Kernel memory of its eBPF maps.",
            usage.map_bytes as f64,
        ),
        (
            "slowdown_factor",
            "How many times as long --max-cpu makes the period.",
            figures.slowdown.into(),
        ),
        (
            "evictions_total",
            "Times that --max-memory cost the agent its caches.",
            figures.evictions as f64,
        ),
    ];
    let mut text = String::new();
    for (name, help, value) in metrics {
        describe(&mut text, name, help);
        let _ = writeln!(text, "caliper_{name} {value}");
    }
    describe(
        &mut text,
        "store_errors_total",
        "Tries that failed, by step.",
    );
    for (name, step) in figures.steps() {
        let _ = writeln!(
            text,
            "caliper_store_errors_total{{step=\"{name}\"}} {}",
            step.failures
        );
    }
    text
}

fn describe(text: &mut String, name: &str, help: &str) {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let _ = writeln!(
        text,
        "# HELP caliper_{name} {help}\n# TYPE caliper_{name} {kind}"
    );
}
