//! Programs from conda-forge, each in a folder of its own among the tools.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::shell::{Result, Run, command, is_installed, root, tools};

const RUNTIMES: &str = "tests/runtimes/versions.txt";

/// It takes the packages next.
pub fn create(folder: &Path) -> Command {
    let mut create = command("micromamba create --quiet --yes --channel conda-forge --prefix");
    create.arg(folder);
    create
}

/// Unless the folder has the `program`, or there is no micromamba.
pub fn install(folder: &str, program: &str, packages: &str) -> Result {
    let folder = tools().join(folder);
    if folder.join("bin").join(program).exists() || !is_installed("micromamba") {
        return Ok(());
    }
    create(&folder).args(packages.split(' ')).run()
}

/// Those that CI tests, or `all`.
pub fn install_runtimes(all: bool) -> Result {
    for line in fs::read_to_string(root().join(RUNTIMES))?.lines() {
        if let [name, ci, package] = Vec::from_iter(line.split_whitespace())[..]
            && (all || ci == "ci")
            && !package.starts_with('/')
        {
            let program = name.split('-').next().unwrap_or(name);
            install(&format!("runtimes/{name}"), program, package)?;
        }
    }
    Ok(())
}

/// The profilers that Caliper's frames of Python and Ruby are held against, and whose files it reads.
pub fn install_peers() -> Result {
    install("runtimes/peers", "rbspy", "py-spy rbspy")
}
