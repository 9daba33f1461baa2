//! `bench`: runs the benchmarks in `bench/` on a release build.

use std::path::PathBuf;

use crate::binaries::as_root;
use crate::shell::{Result, Run, command, target};
use crate::{conda, setup, sysroot};

/// The one that `CALIPER_BIN` names, or else a new build.
pub fn release_binary() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("CALIPER_BIN") {
        return Ok(std::path::absolute(path)?);
    }
    command("cargo build --locked --release")
        .envs(sysroot::variable()?)
        .run()?;
    Ok(target().join("release/caliper"))
}

pub fn run(options: &[&str]) -> Result {
    setup::packages(
        "bpftrace gcc heaptrack libbpf-tools libc6-dbg linux-perf postgresql python3 util-linux zlib1g-dev",
    )?;
    conda::install_runtimes(true)?;
    conda::install_peers()?;
    let caliper = release_binary()?;
    command("cargo build --locked --release --package caliper-bench").run()?;
    let bench = target().join("release/caliper-bench");
    as_root(&bench).arg(caliper).args(options).run()
}
