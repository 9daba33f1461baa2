//! What the frames of language runtimes cost: in one sample, and beside py-spy.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::bench::output;
use crate::figures::{Figure, head, row};
use crate::walk::{FOREVER, sample_microseconds};
use crate::watch::watch;
use crate::workloads::{self, Times, WORKLOADS};
use crate::{Bench, bpf};

const FRAMES: usize = 30;

/// A program of so many functions, each of which calls the next. The last never returns.
struct Chain {
    file: &'static str,
    /// `N` stands for a function's number, and `M` for that of the next.
    caller: &'static str,
    last: &'static str,
    start: &'static str,
    /// Each is a folder that `cargo xtask bench` installs.
    versions: [&'static str; 2],
}

const CHAINS: [Chain; 5] = [
    Chain {
        file: "chain.py",
        caller: "def fN(x):\n    return fM(x) + 1\n",
        last: "def fN(x):\n    while True: x ^= 1\n",
        start: "BODYf1(0)\n",
        versions: ["python-3.9", "python-3.15"],
    },
    Chain {
        file: "Chain.java",
        caller: "static int fN(int x) { return fM(x) + 1; }\n",
        last: "static int fN(int x) { while (x >= 0) sink = x ^= 1; return x; }\n",
        start: "class Chain { static volatile int sink; BODY public static void main(String[] a) { f1(0); } }",
        versions: ["java-8", "java-25"],
    },
    Chain {
        file: "chain.js",
        caller: "function fN(x) { return fM(x) + 1; }\n",
        last: "function fN(x) { while (x >= 0) x ^= 1; return x; }\n",
        start: "BODYf1(0);\n",
        versions: ["node-18", "node-26"],
    },
    Chain {
        file: "chain.php",
        caller: "function fN($x) { return fM($x) + 1; }\n",
        last: "function fN($x) { while ($x >= 0) $x ^= 1; return $x; }\n",
        start: "<?php BODYf1(0);\n",
        versions: ["php-7.4", "php-8.5"],
    },
    Chain {
        file: "chain.rb",
        caller: "def fN(x) = fM(x) + 1\n",
        last: "def fN(x) x += 0 while x >= 0 end\n",
        start: "BODYf1(0)\n",
        versions: ["ruby-3.1", "ruby-4.0"],
    },
];

fn installed(folder: &str, program: &str) -> PathBuf {
    let home = env::var_os("HOME").unwrap_or_default();
    Path::new(&home).join(format!(
        ".cache/caliper-dev/runtimes/{folder}/bin/{program}"
    ))
}

impl Chain {
    /// Writes the program, and gives the line that runs it.
    fn prepare(&self, bench: &Bench, version: &str) -> Result<String> {
        let function = |number: usize| {
            let text = if number < FRAMES {
                self.caller
            } else {
                self.last
            };
            text.replace("fN", &format!("f{number}"))
                .replace("fM", &format!("f{}", number + 1))
        };
        let body = String::from_iter((1..=FRAMES).map(function));
        fs::write(
            bench.folder.join(self.file),
            self.start.replace("BODY", &body),
        )?;
        let family = version.split('-').next().unwrap_or(version);
        let program = installed(version, family);
        if family != "java" {
            return Ok(format!("{} {}", program.display(), self.file));
        }
        output(&mut bench.command(&format!("{}c {}", program.display(), self.file)))?;
        Ok(format!("{} -XX:-UsePerfData Chain", program.display()))
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    one_sample(bench)?;
    println!();
    start(bench)?;
    println!();
    beside_py_spy(bench)
}

fn one_sample(bench: &Bench) -> Result<()> {
    let _timing = bpf::enable_timing()?;
    let native = format!("./spinner {FOREVER}");
    head(&[
        "30 frames of",
        "eBPF time of one sample, µs",
        "Times a native one",
    ]);
    let compare = |name: &str, options: &str, line: &str| {
        let (mut own, mut ratio) = <(Figure, Figure)>::default();
        for _ in 0..bench.rounds {
            let microseconds = sample_microseconds(bench, options, line)?;
            own.add(microseconds);
            ratio.add(microseconds / sample_microseconds(bench, "", &native)?);
        }
        row([name, &own.show(2), &ratio.show(2)]);
        anyhow::Ok(())
    };
    compare("C, with `--no-runtimes`", "--no-runtimes ", &native)?;
    for chain in &CHAINS {
        for version in chain.versions {
            compare(version, "", &chain.prepare(bench, version)?)?;
        }
    }
    Ok(())
}

fn start(bench: &Bench) -> Result<()> {
    const LINES: [&str; 2] = ["caliper /bin/true", "caliper --no-runtimes /bin/true"];
    let mut figures: [Figure; 2] = Default::default();
    for _ in 0..5 * bench.rounds {
        for (line, figure) in LINES.iter().zip(&mut figures) {
            let start = Instant::now();
            output(&mut bench.command(line))?;
            figure.add(start.elapsed().as_secs_f64());
        }
    }
    head(&["Command", "Seconds"]);
    for (line, figure) in LINES.iter().zip(figures) {
        row([format!("`{line}`"), figure.show(3)]);
    }
    Ok(())
}

fn beside_py_spy(bench: &Bench) -> Result<()> {
    let mut records = WORKLOADS
        .into_iter()
        .find(|workload| workload.name == "python3")
        .context("there is no workload of Python")?;
    let py_spy = installed("peers", "py-spy");
    head(&["Run", "Profiler", "Own CPU, s", "Target slowed, %"]);
    for (hertz, seconds) in [(100, 5.0), (100, 20.0), (1000, 5.0)] {
        records.seconds = seconds;
        records.prepare(bench)?;
        let record = format!(
            "{} record --rate {hertz} --format raw -o folded",
            py_spy.display()
        );
        let tools = [
            ("Caliper", format!("caliper -s {hertz}Hz")),
            ("py-spy", format!("{record} --subprocesses --")),
            (
                "py-spy `--native`",
                format!("{record} --subprocesses --native --"),
            ),
            (
                "py-spy `--nonblocking`",
                format!("{record} --subprocesses --nonblocking --"),
            ),
        ];
        let mut figures: [[Figure; 2]; 4] = Default::default();
        for _ in 0..bench.rounds {
            output(&mut bench.command(&workloads::line()))?;
            let alone = Times::read(bench)?;
            for ((_, line), [own, slowed]) in tools.iter().zip(&mut figures) {
                let cost = watch(
                    bench,
                    &mut bench.command(&format!("{line} {}", workloads::line())),
                )?;
                let times = Times::read(bench)?;
                own.add(cost.cpu_seconds - times.cpu_seconds);
                slowed.add(100.0 * ((times.end - times.start) / (alone.end - alone.start) - 1.0));
            }
        }
        let run = format!("{seconds} s at {hertz} Hz");
        for ((name, _), [own, slowed]) in tools.iter().zip(figures) {
            row([&run, *name, &own.show(2), &slowed.show(0)]);
        }
    }
    Ok(())
}
