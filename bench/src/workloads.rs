//! The programs that are profiled. Each does a fixed amount of work.

use std::fs;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::watch::{WRAPPER, cpu_seconds};
use crate::{Bench, output};

const FILES: [(&str, &str); 3] = [
    ("spinner.c", include_str!("../workloads/spinner.c")),
    ("records.py", include_str!("../workloads/records.py")),
    ("postgres.sh", include_str!("../workloads/postgres.sh")),
];

pub struct Workload {
    pub name: &'static str,
    pub hertz: u32,
    /// About how long it is made to take.
    pub seconds: f64,
    /// With `AMOUNT` for the amount of work, and an amount to start from.
    script: (&'static str, u64),
}

pub const WORKLOADS: [Workload; 4] = [
    Workload {
        name: "gcc",
        hertz: 1000,
        seconds: 5.0,
        script: (
            "for turn in $(seq AMOUNT); do for name in enough gun gzappend gzjoin fitblk zpipe; do
                 gcc -O2 -c /usr/share/doc/zlib1g-dev/examples/$name.c
             done; done",
            1,
        ),
    },
    Workload {
        name: "python3",
        hertz: 4000,
        seconds: 10.0,
        script: ("exec /usr/bin/python3 records.py AMOUNT", 100),
    },
    Workload {
        name: "PostgreSQL",
        hertz: 1000,
        seconds: 5.0,
        script: ("exec sh postgres.sh AMOUNT", 2000),
    },
    Workload {
        name: "spinner",
        hertz: 4000,
        seconds: 3.0,
        script: ("exec ./spinner AMOUNT", 1_000_000_000),
    },
];

/// What the wrapper saw. The first two are seconds since 1970.
pub struct Times {
    pub start: f64,
    pub end: f64,
    pub cpu_seconds: f64,
}

pub fn install(bench: &Bench) -> Result<()> {
    for (name, text) in FILES {
        fs::write(bench.folder.join(name), text)?;
    }
    output(&mut bench.command("gcc -O2 -fomit-frame-pointer -o spinner spinner.c"))?;
    output(&mut bench.command("gcc -O2 -fno-omit-frame-pointer -o framed-spinner spinner.c"))?;
    Ok(std::os::unix::fs::symlink(
        std::env::current_exe()?,
        bench.folder.join("wrapper"),
    )?)
}

/// The command line that runs the prepared workload.
pub fn line() -> String {
    format!("./wrapper {WRAPPER}")
}

impl Workload {
    /// Finds the amount of work that takes its time here, which also warms the caches.
    pub fn prepare(&self, bench: &Bench) -> Result<()> {
        let (script, mut amount) = self.script;
        let write = |amount: u64| {
            fs::write(
                bench.folder.join("command"),
                script.replace("AMOUNT", &amount.to_string()),
            )
        };
        for _ in 0..2 {
            write(amount)?;
            output(&mut bench.command(&line()))?;
            let times = Times::read(bench)?;
            amount =
                ((amount as f64 * self.seconds / (times.end - times.start)).round() as u64).max(1);
        }
        Ok(write(amount)?)
    }
}

impl Times {
    pub fn read(bench: &Bench) -> Result<Self> {
        let path = bench.folder.join("times");
        let numbers: Vec<f64> = fs::read_to_string(&path)?
            .split(' ')
            .flat_map(str::parse)
            .collect();
        fs::remove_file(path)?;
        let [start, end, cpu_seconds] = numbers.try_into().ok().context("the times are damaged")?;
        Ok(Self {
            start,
            end,
            cpu_seconds,
        })
    }
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
}

pub fn wrap() -> Result<()> {
    let start = now();
    let status = Command::new("sh")
        .args(["-e", "command"])
        .stdout(Stdio::null())
        .status()?;
    ensure!(status.success(), "the workload failed");
    let cpu = cpu_seconds(libc::RUSAGE_SELF) + cpu_seconds(libc::RUSAGE_CHILDREN);
    Ok(fs::write("times", format!("{start} {} {cpu}", now()))?)
}
