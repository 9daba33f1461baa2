//! Building Caliper and its test binaries, and running those as root.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arch::Arch;
use crate::shell::{Result, Run, command, is_root, program, target};
use crate::{cross, sysroot};

pub const ALL_TESTS: &str = "--tests";
pub const END_TO_END: &str = "--test e2e";

#[derive(Default)]
pub struct Binaries {
    pub caliper: PathBuf,
    pub end_to_end: PathBuf,
    pub unit: Vec<UnitTests>,
    /// That of the old glibc, if `caliper` is linked against it.
    sysroot: Option<(&'static str, PathBuf)>,
}

pub struct UnitTests {
    pub binary: PathBuf,
    /// The folder of their package.
    pub package: PathBuf,
}

impl Binaries {
    /// It always selects the whole workspace: fewer packages have other features, and so another Polars.
    pub fn build(arch: Arch, tests: &str) -> Result<Self> {
        let words = format!(
            "build --locked --workspace --bin caliper {tests} --message-format=json-render-diagnostics"
        );
        let mut built = Self::default();
        let messages = match arch {
            Arch::X86_64 => {
                built.sysroot = sysroot::variable()?;
                command(&format!("cargo {words}"))
                    .envs(built.sysroot.clone())
                    .read()?
            }
            // In a folder of its own, so that this long build does not lock the other one out.
            Arch::Arm64 => cross::cargo(&words)?
                .env("CARGO_TARGET_DIR", target().join("arm64"))
                .read()?,
        };
        for message in messages.lines() {
            let Some(binary) = path_in(message, "executable") else {
                continue;
            };
            let mut package = path_in(message, "manifest_path").ok_or("cargo named no package")?;
            package.pop();
            if binary.ends_with("caliper") {
                built.caliper = binary;
            } else if package.ends_with("tests") {
                built.end_to_end = binary;
            } else if message.contains("\"test\":true},\"features\"") {
                built.unit.push(UnitTests { binary, package });
            }
        }
        if tests == ALL_TESTS && built.unit.is_empty() {
            return Err("cargo built no unit tests".into());
        }
        built.unit.sort_by(|a, b| a.binary.cmp(&b.binary));
        built.with_chosen_caliper()
    }

    /// `CALIPER_BIN` names another binary to test, such as a release build.
    pub fn with_chosen_caliper(mut self) -> Result<Self> {
        if let Some(path) = std::env::var_os("CALIPER_BIN") {
            self.caliper = std::path::absolute(path)?;
            self.sysroot = None;
        }
        Ok(self)
    }

    /// The names of the end-to-end tests that match any filter, or of all if there is none.
    pub fn list(&self, filters: &[&str]) -> Result<Vec<String>> {
        let listing = program(&self.end_to_end)
            .args(["--list", "--format=terse"])
            .args(filters)
            .read()?;
        let lines = listing.lines();
        let names = lines.filter_map(|line| line.strip_suffix(": test"));
        Ok(names.map(str::to_owned).collect())
    }

    /// The end-to-end tests, ready to take their arguments.
    pub fn end_to_end(&self) -> Command {
        let mut tests = as_root(&self.end_to_end);
        tests
            .env("CALIPER_BIN", &self.caliper)
            .envs(self.sysroot.clone());
        tests
    }
}

fn path_in(message: &str, key: &str) -> Option<PathBuf> {
    let (_, rest) = message.split_once(&format!("\"{key}\":\""))?;
    Some(rest.split_once('"')?.0.into())
}

/// Whether a test is in a module of this name.
pub fn is_in(module: &str, test: &str) -> bool {
    test.split("::").any(|part| part == module)
}

/// Only the tests run as root: the build stays the user's.
pub fn as_root(binary: &Path) -> Command {
    let mut run = if is_root() {
        program("env")
    } else {
        command("sudo --preserve-env env")
    };
    let inherited =
        ["PATH", "HOME"].map(|name| format!("{name}={}", std::env::var(name).unwrap_or_default()));
    run.args(["-u", "SUDO_UID", "-u", "SUDO_GID"])
        .args(inherited)
        .arg(binary);
    run
}
