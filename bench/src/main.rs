//! Benchmarks of a built `caliper`. They need root, and measure only what they start.

mod bpf;
mod cgroup;
mod figures;
mod overhead;
mod probes;
mod rate;
mod replay;
mod start;
mod tools;
mod walk;
mod watch;
mod workloads;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use cgroup::Cgroup;

type Part = fn(&Bench) -> Result<()>;

const PARTS: [(&str, Part); 6] = [
    ("overhead", overhead::run),
    ("walk", walk::run),
    ("start", start::run),
    ("rate", rate::run),
    ("replay", replay::run),
    ("probes", probes::run),
];

pub struct Bench {
    pub caliper: PathBuf,
    /// The current folder of all that is run.
    pub folder: PathBuf,
    /// Holds each profiler and its workload.
    pub cgroup: Cgroup,
    /// Each figure is the median of this many.
    pub rounds: usize,
}

impl Bench {
    /// Words that are split at spaces. The first may be `caliper`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = match words.next().unwrap_or_default() {
            "caliper" => Command::new(&self.caliper),
            program => Command::new(program),
        };
        command.args(words).current_dir(&self.folder);
        command
            .env("HOME", &self.folder)
            .env_remove("CALIPER_OPTS")
            .env_remove("SUDO_UID");
        self.cgroup.holding(&mut command);
        command
    }

    /// The numbers of the first row that a query gives for the latest database.
    pub fn query<const N: usize>(&self, sql: &str) -> Result<[f64; N]> {
        let csv = output(self.command("caliper query --format csv").arg(sql))?;
        let row = csv.lines().nth(1).context("the query gave no row")?;
        let numbers: Vec<f64> = row.split(',').map(str::parse).collect::<Result<_, _>>()?;
        numbers
            .try_into()
            .ok()
            .context("the query gave other columns")
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let Some((caliper, chosen)) = words.split_first() else {
        bail!("usage: caliper-bench BINARY [ROUNDS] [PART...]");
    };
    if caliper == watch::WRAPPER {
        return workloads::wrap();
    }
    let (rounds, chosen) = match chosen.first().and_then(|word| word.parse().ok()) {
        Some(rounds @ 1..) => (rounds, &chosen[1..]),
        _ => (3, chosen),
    };
    if let Some(word) = chosen
        .iter()
        .find(|word| PARTS.iter().all(|part| part.0 != *word))
    {
        bail!(
            "there is no part `{word}`; there are {}",
            PARTS.map(|part| part.0).join(", ")
        );
    }
    let folder = tempfile::tempdir()?;
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
    let bench = Bench {
        caliper: Path::new(caliper).canonicalize()?,
        folder: folder.path().to_owned(),
        cgroup: Cgroup::new().context("cannot make a cgroup; this takes root and cgroup v2")?,
        rounds,
    };
    workloads::install(&bench)?;
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!(
                "\n## {name} (load: {})\n",
                fs::read_to_string("/proc/loadavg")?.trim()
            );
            part(&bench)?;
        }
    }
    Ok(())
}
