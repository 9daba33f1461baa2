//! apt, and Debian's packages of any architecture, unpacked and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arch::Arch;

use crate::shell::{Result, Run, command, fresh, is_root, tools};

/// The folder `name` among the tools. If it is missing, `extract` makes it: that is given a folder
/// with the newest package whose name matches `pattern` in `package`, and fills `kept` there.
pub fn fetch(
    name: &str,
    arch: Arch,
    pattern: &str,
    extract: impl FnOnce(&Path) -> Result,
) -> Result<PathBuf> {
    let folder = tools().join(name);
    if folder.exists() {
        return Ok(folder);
    }
    let work = tools().join(format!("download-{}", std::process::id()));
    fresh(&work)?;
    download(arch, pattern, &work)
        .or_else(|_| update_lists(arch).and_then(|()| download(arch, pattern, &work)))?;
    command("sh -c")
        .arg("dpkg-deb --extract ./*.deb package && mkdir kept")
        .current_dir(&work)
        .run()?;
    extract(&work)?;
    fs::rename(work.join("kept"), &folder)?;
    fs::remove_dir_all(work)?;
    Ok(folder)
}

/// Another architecture gets package lists of its own, which leaves the machine's as they are.
fn apt(arch: Arch, line: &str) -> Result<Command> {
    let mut apt = command(line);
    if arch != Arch::X86_64 {
        let (name, state) = (arch.debian_name(), tools().join("apt"));
        fs::create_dir_all(state.join("lists/partial"))?;
        apt.args([
            format!("-oAPT::Architecture={name}"),
            format!("-oAPT::Architectures={name}"),
            format!("-oDir::State::Lists={}/lists", state.display()),
            format!("-oDir::Cache={}", state.display()),
            "-oDir::State::status=/dev/null".to_owned(),
        ]);
    }
    Ok(apt)
}

fn update_lists(arch: Arch) -> Result {
    match arch {
        Arch::X86_64 => host_apt("update").run(),
        Arch::Arm64 => apt(arch, "apt-get --quiet update")?.run(),
    }
}

fn download(arch: Arch, pattern: &str, folder: &Path) -> Result {
    let found = apt(arch, "apt-cache search --names-only")?
        .arg(pattern)
        .read()?;
    let numbers = |name: &&str| -> Vec<u32> {
        name.split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect()
    };
    let newest = found
        .lines()
        .filter_map(|line| line.split(' ').next())
        .max_by_key(numbers);
    let package = newest.ok_or(format!(
        "apt knows no package that matches {pattern}; Debian 12 has one"
    ))?;
    apt(arch, "apt-get --quiet download")?
        .arg(package)
        .current_dir(folder)
        .run()
}

/// For changes to this machine.
pub fn host_apt(arguments: &str) -> Command {
    let sudo = if is_root() { "" } else { "sudo" };
    command(&format!(
        "{sudo} env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes {arguments}"
    ))
}
