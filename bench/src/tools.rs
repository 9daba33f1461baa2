//! The profilers, each from its start to a finished report of call stacks.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::watch::{Cost, watch};
use crate::{Bench, output, workloads};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    None,
    Caliper,
    CaliperWithoutEbpf,
    PerfDwarf,
    PerfFramePointers,
    Bpftrace,
}

/// What a profiler's result holds.
#[derive(Default)]
pub struct Yield {
    pub bytes: Option<u64>,
    pub samples: f64,
    pub whole: f64,
    pub lost: Option<f64>,
}

impl Yield {
    /// A stack is whole if it reaches the code that starts a program or a thread.
    fn add(&mut self, stack: &str, samples: f64) {
        let starts = ["__libc_start_", "_dl_start", "start_thread"];
        self.samples += samples;
        self.whole += if starts.iter().any(|start| stack.contains(start)) {
            samples
        } else {
            0.0
        };
    }
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Caliper => "Caliper",
            Self::CaliperWithoutEbpf => "Caliper, `--collector perf`",
            Self::PerfDwarf => "perf, DWARF",
            Self::PerfFramePointers => "perf, frame pointers",
            Self::Bpftrace => "bpftrace",
        }
    }

    /// Runs the prepared workload. All sample the CPU clock, with kernel and user stacks.
    pub fn profile(self, bench: &Bench, hertz: u32) -> Result<Cost> {
        let workload = workloads::line();
        let run = |line: String| watch(bench, &mut bench.command(&line));
        match self {
            Self::None => run(workload),
            Self::Caliper => run(format!("caliper -s {hertz}Hz {workload}")),
            Self::CaliperWithoutEbpf => {
                run(format!("caliper --collector perf -s {hertz}Hz {workload}"))
            }
            Self::PerfDwarf | Self::PerfFramePointers => {
                let walk = if self == Self::PerfDwarf {
                    "dwarf"
                } else {
                    "fp"
                };
                let period = 1_000_000_000 / hertz;
                let _ = fs::remove_file(bench.folder.join("perf.data"));
                let record = run(format!(
                    "perf record -e cpu-clock -c {period} --call-graph {walk} {workload}"
                ))?;
                // Caliper's report has inlined calls, but perf would start addr2line for those.
                let report = run("perf report --stdio --no-inline".to_owned())?;
                Ok(Cost {
                    cpu_seconds: record.cpu_seconds + report.cpu_seconds,
                    peak_bytes: record.peak_bytes.max(report.peak_bytes),
                    sampler: None,
                })
            }
            Self::Bpftrace => {
                let cgroup = bench.cgroup.id()?;
                let script = format!(
                    "profile:hz:{hertz} /cgroup == {cgroup}/ {{ @[kstack, ustack] = count(); }}"
                );
                watch(
                    bench,
                    bench
                        .command("bpftrace")
                        .args(["-e", &script, "-c", &workload]),
                )
            }
        }
    }

    /// Looks at what the last profile left. That is not part of its cost.
    pub fn inspect(self, bench: &Bench) -> Result<Yield> {
        let mut found = Yield::default();
        let report = fs::read(bench.folder.join("output"))?;
        let report = String::from_utf8_lossy(&report);
        match self {
            Self::None => {}
            Self::Caliper | Self::CaliperWithoutEbpf => {
                for line in
                    output(&mut bench.command("caliper export --format folded -o -"))?.lines()
                {
                    let (stack, samples) = line.rsplit_once(' ').context("not a folded stack")?;
                    found.add(stack, samples.parse()?);
                }
                found.lost = Some(bench.query::<1>("SELECT sum(lost) FROM runs")?[0]);
                found.bytes = Some(size_of_folder(
                    &bench.folder.join(".caliper_databases/scgprof"),
                )?);
            }
            Self::PerfDwarf | Self::PerfFramePointers => {
                let script = output(&mut bench.command("perf script --no-inline -F comm,ip,sym"))?;
                script
                    .trim()
                    .split("\n\n")
                    .for_each(|stack| found.add(stack, 1.0));
                found.lost =
                    crate::bpf::field(&report, "# Total Lost Samples:").map(|lost| lost as f64);
                found.bytes = Some(bench.folder.join("perf.data").metadata()?.len());
            }
            Self::Bpftrace => {
                for (stack, rest) in report
                    .split("@[")
                    .filter_map(|entry| entry.rsplit_once("]: "))
                {
                    found.add(stack, rest.trim().parse()?);
                }
            }
        }
        Ok(found)
    }
}

fn size_of_folder(folder: &Path) -> Result<u64> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.metadata()?.len()))
        .sum()
}
