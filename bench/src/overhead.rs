//! What each profiler costs on each workload. The profilers take turns within each round.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Result, anyhow};

use crate::figures::{Figure, head, row};
use crate::tools::Tool;
use crate::workloads::{Times, WORKLOADS, now};
use crate::{Bench, bpf};

#[derive(Clone, Default)]
struct Figures {
    own_cpu: Figure,
    ebpf_us: Figure,
    target_seconds: Figure,
    bystander_seconds: Figure,
    peak_mb: Figure,
    disk_mb: Figure,
    whole: Figure,
    lost: Figure,
}

pub fn of_profilers(bench: &Bench) -> Result<()> {
    compare(
        bench,
        &[
            Tool::Caliper,
            Tool::PerfDwarf,
            Tool::PerfFramePointers,
            Tool::Bpftrace,
        ],
    )
}

pub fn of_collectors(bench: &Bench) -> Result<()> {
    compare(bench, &[Tool::Caliper, Tool::CaliperWithoutEbpf])
}

fn compare(bench: &Bench, tools: &[Tool]) -> Result<()> {
    let _timing = bpf::enable_timing()?;
    head(&[
        "Workload",
        "Profiler",
        "Own CPU, s",
        "eBPF, µs",
        "Target slowed, %",
        "Bystander slowed, %",
        "Peak memory, MB",
        "Disk, MB",
        "Whole stacks, %",
        "Lost",
    ]);
    for workload in WORKLOADS {
        workload.prepare(bench)?;
        let turns = [Tool::None].iter().chain(tools);
        let mut all = Vec::from_iter(turns.map(|&tool| (tool, Figures::default())));
        for _ in 0..bench.rounds {
            let mut alone = None;
            for (tool, figures) in &mut all {
                let (cost, turns) = beside_a_bystander(|| tool.profile(bench, workload.hertz))?;
                let times = Times::read(bench)?;
                let found = tool.inspect(bench)?;
                let seconds = times.end - times.start;
                let turns = turns
                    .iter()
                    .filter(|at| (times.start..times.end).contains(at))
                    .count();
                let (target, bystander) = *alone.get_or_insert((seconds, seconds / turns as f64));
                figures.target_seconds.add(100.0 * (seconds / target - 1.0));
                figures
                    .bystander_seconds
                    .add(100.0 * (seconds / turns as f64 / bystander - 1.0));
                figures.own_cpu.add(cost.cpu_seconds - times.cpu_seconds);
                figures.peak_mb.add(cost.peak_bytes as f64 / 1e6);
                figures.whole.add(100.0 * found.whole / found.samples);
                cost.sampler.iter().for_each(|program| {
                    figures
                        .ebpf_us
                        .add(bpf::timing(program)[0] / 1e3 / found.samples)
                });
                found
                    .bytes
                    .iter()
                    .for_each(|&bytes| figures.disk_mb.add(bytes as f64 / 1e6));
                found.lost.iter().for_each(|&lost| figures.lost.add(lost));
            }
        }
        for (tool, figures) in &all[1..] {
            row([
                format!("{}, {} Hz", workload.name, workload.hertz),
                tool.name().to_owned(),
                figures.own_cpu.show(2),
                figures.ebpf_us.show(1),
                figures.target_seconds.show(0),
                figures.bystander_seconds.show(0),
                figures.peak_mb.show(0),
                figures.disk_mb.show(if figures.disk_mb.median() < 10.0 {
                    2
                } else {
                    0
                }),
                figures.whole.show(1),
                figures.lost.show(0),
            ]);
        }
    }
    Ok(())
}

/// Also gives the times at which a busy thread outside the cgroup finished each turn of its loop.
fn beside_a_bystander<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<f64>)> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let bystander = scope.spawn(|| {
            let turn = || {
                (0..200_000u64).fold(1u64, |sum, turn| black_box(sum.wrapping_mul(3) ^ turn));
                (!done.load(Ordering::Relaxed)).then(now)
            };
            std::iter::from_fn(turn).collect()
        });
        let result = work();
        done.store(true, Ordering::Relaxed);
        let turns = bystander
            .join()
            .map_err(|_| anyhow!("the bystander failed"))?;
        Ok((result?, turns))
    })
}
