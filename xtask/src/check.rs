//! `test` and `lint`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, Run, command, is_root, program, root};
use crate::{ebpf, setup, vm};

/// What `cargo test` builds.
pub struct Built {
    pub caliper: PathBuf,
    pub end_to_end: PathBuf,
    pub unit: Vec<PathBuf>,
}

pub fn build(targets: &str) -> Result<Built> {
    let messages = command(&format!(
        "cargo test --locked --no-run --message-format=json-render-diagnostics {targets}"
    ))
    .read()?;
    let executable = |line: &str| {
        Some(PathBuf::from(
            line.split_once("\"executable\":\"")?.1.split_once('"')?.0,
        ))
    };
    let mut unit: Vec<PathBuf> = messages.lines().filter_map(executable).collect();
    let mut take = |is_it: fn(&str) -> bool| {
        let index = unit.iter().position(|path| {
            path.file_name()
                .is_some_and(|name| is_it(&name.to_string_lossy()))
        });
        index
            .map(|index| unit.remove(index))
            .ok_or("cargo did not build the tests")
    };
    Ok(Built {
        caliper: take(|name| name == "caliper")?,
        end_to_end: take(|name| name.starts_with("e2e-"))?,
        unit,
    })
}

/// A test binary, run as root. Only the tests are: the build stays the user's.
pub fn as_root(tests: &Path, variables: &[(&str, &Path)]) -> Command {
    let mut run = if is_root() {
        program("env")
    } else {
        command("sudo --preserve-env env")
    };
    let inherited =
        ["PATH", "HOME"].map(|name| format!("{name}={}", std::env::var(name).unwrap_or_default()));
    run.args(["-u", "SUDO_UID", "-u", "SUDO_GID"])
        .args(inherited);
    run.args(
        variables
            .iter()
            .map(|(name, value)| format!("{name}={}", value.display())),
    );
    run.arg(tests).current_dir(root().join("caliper-user"));
    run
}

pub fn test(filter: Option<&str>) -> Result {
    setup::for_tests()?;
    let built = build("")?;
    let binaries = built.unit.iter().chain([&built.end_to_end]);
    let mut results: Vec<Result> = binaries
        .map(|tests| as_root(tests, &[]).args(filter).run())
        .collect();
    results.push(vm::run_marked(&built, filter));
    results.into_iter().collect()
}

pub fn lint() -> Result {
    command("cargo fmt --all --check").run()?;
    command("cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    ebpf::lint()
}
