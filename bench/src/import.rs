//! A report of a large recording with DWARF stacks, by Caliper and by perf itself.

use std::time::Instant;

use anyhow::Result;

use crate::figures::{Figure, head, row};
use crate::watch::watch;
use crate::workloads::{self, WORKLOADS};
use crate::{Bench, output};

const WANTED_BYTES: f64 = 300e6;
/// perf's default copy of a stack, with the registers and the rest.
const SAMPLE_BYTES: f64 = 8450.0;
/// Caliper's report has inlined calls, but perf would start addr2line for those.
const READERS: [&str; 2] = [
    "caliper report perf.data",
    "perf report -i perf.data --stdio --no-inline",
];

pub fn run(bench: &Bench) -> Result<()> {
    head(&[
        "Recording",
        "Command",
        "Time, s",
        "CPU, s",
        "Peak memory, MB",
    ]);
    for workload in &WORKLOADS[..2] {
        workload.prepare(bench)?;
        let period_ns = (workload.seconds * 1e9 * SAMPLE_BYTES / WANTED_BYTES) as u64;
        let options =
            format!("-e cpu-clock -c {period_ns} --call-graph dwarf -m 4096 -o perf.data");
        output(&mut bench.command(&format!("perf record {options} {}", workloads::line())))?;
        let megabytes = bench.folder.join("perf.data").metadata()?.len() / 1_000_000;
        let mut all = READERS.map(|reader| (reader, <[Figure; 3]>::default()));
        for _ in 0..bench.rounds {
            for (reader, [seconds, cpu_seconds, peak_mb]) in &mut all {
                let start = Instant::now();
                let cost = watch(bench, &mut bench.command(reader))?;
                seconds.add(start.elapsed().as_secs_f64());
                cpu_seconds.add(cost.cpu_seconds);
                peak_mb.add(cost.peak_bytes as f64 / 1e6);
            }
        }
        for (reader, [seconds, cpu_seconds, peak_mb]) in all {
            row([
                format!("{}, {megabytes} MB", workload.name),
                format!("`{reader}`"),
                seconds.show(2),
                cpu_seconds.show(2),
                peak_mb.show(0),
            ]);
        }
    }
    Ok(())
}
