//! Benchmarks of a built `caliper`. They need root, and measure only what they start.

mod bench;
mod bpf;
mod cgroup;
mod figures;
mod heap;
mod import;
mod live;
mod overhead;
mod probes;
mod rate;
mod replay;
mod runtimes;
mod start;
mod tools;
mod waits;
mod walk;
mod watch;
mod workloads;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use bench::{Bench, output};
use cgroup::Cgroup;

type Part = fn(&Bench) -> Result<()>;

const PARTS: [(&str, Part); 12] = [
    ("overhead", overhead::of_profilers),
    ("walk", walk::run),
    ("start", start::run),
    ("rate", rate::run),
    ("replay", replay::run),
    ("probes", probes::run),
    ("waits", waits::run),
    ("heap", heap::run),
    ("runtimes", runtimes::run),
    ("live", live::run),
    ("collectors", overhead::of_collectors),
    ("import", import::run),
];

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
