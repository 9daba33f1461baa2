//! `test` and `lint`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arch::Arch;
use crate::shell::{Result, Run, command, is_root, program, root, target};
use crate::{cross, ebpf, javascript, setup, vm};

/// What `cargo test` builds.
#[derive(Default)]
pub struct Built {
    pub caliper: PathBuf,
    pub end_to_end: PathBuf,
    pub unit: Vec<PathBuf>,
}

pub fn build(arch: Arch, targets: &str) -> Result<Built> {
    let words =
        format!("test --locked --no-run --message-format=json-render-diagnostics {targets}");
    let messages = match arch {
        Arch::X86_64 => command(&format!("cargo {words}")).read()?,
        // In a folder of its own, so that this long build does not lock the other one out.
        Arch::Arm64 => cross::cargo(&words)?
            .env("CARGO_TARGET_DIR", target().join("arm64"))
            .read()?,
    };
    let executable = |line: &str| {
        Some(PathBuf::from(
            line.split_once("\"executable\":\"")?.1.split_once('"')?.0,
        ))
    };
    // `cargo test` builds the examples too, which are benchmarks and no tests.
    let is_test = |line: &&str| !line.contains("\"kind\":[\"example\"]");
    let mut unit: Vec<PathBuf> = messages
        .lines()
        .filter(is_test)
        .filter_map(executable)
        .collect();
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
    let built = build(Arch::X86_64, "")?;
    let binaries = built.unit.iter().chain([&built.end_to_end]);
    let mut results: Vec<Result> = binaries
        .map(|tests| as_root(tests, &[]).args(filter).run())
        .collect();
    results.push(vm::run_marked(&built, filter));
    results.into_iter().collect()
}

pub fn lint() -> Result {
    command("cargo fmt --all --check").run()?;
    javascript::lint()?;
    command("cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    // This is all that CI does for arm64: a full build would double its time.
    cross::cargo("clippy --locked --all-targets")?
        .args(["--", "--deny", "warnings"])
        .run()?;
    ebpf::lint()
}
