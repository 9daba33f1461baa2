//! `lint`: formatting, clippy, ESLint and the type checker.

use crate::shell::{Result, Run, command, timed};
use crate::{cross, ebpf, javascript};

const CLIPPY: &str = "clippy --locked --workspace --all-targets";
const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

pub fn run() -> Result {
    command("cargo fmt --all --check").run()?;
    timed("lint of JavaScript", javascript::lint)?;
    timed("clippy", || {
        command(&format!("cargo {CLIPPY}"))
            .args(DENY_WARNINGS)
            .run()
    })?;
    timed("clippy for arm64", clippy_for_arm64)?;
    timed("clippy for eBPF", ebpf::lint)
}

/// It leaves out the crates that use Polars. None of them depends on the processor, and checking
/// Polars a second time takes minutes.
fn clippy_for_arm64() -> Result {
    let tree = "cargo tree --locked --workspace --invert polars --prefix none --format {p}";
    let users = command(tree).read()?;
    let names = users.lines().filter_map(|line| line.split(' ').next());
    let mut clippy = cross::cargo(CLIPPY)?;
    for name in names.filter(|name| name.starts_with("caliper")) {
        clippy.args(["--exclude", name]);
    }
    clippy.args(DENY_WARNINGS).run()
}
