//! apt, and Debian's packages of any architecture or release, unpacked and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arch::Arch;

use crate::shell::{Result, Run, command, fresh, is_root, tools};

/// Where packages come from.
#[derive(Clone, Copy)]
pub enum Archive {
    /// This machine's release.
    Own(Arch),
    /// Debian 11, for x86-64, from this machine's mirror.
    Bullseye,
}

/// The folder `name` among the tools. If it is missing, `extract` makes it: that is given a folder
/// with the newest package whose name matches `pattern` in `package`, and fills `kept` there.
pub fn fetch(
    name: &str,
    archive: Archive,
    pattern: &str,
    extract: impl FnOnce(&Path) -> Result,
) -> Result<PathBuf> {
    let folder = tools().join(name);
    if folder.exists() {
        return Ok(folder);
    }
    let work = tools().join(format!("download-{}", std::process::id()));
    fresh(&work)?;
    download(archive, pattern, &work)
        .or_else(|_| update_lists(archive).and_then(|()| download(archive, pattern, &work)))?;
    command("sh -c")
        .arg("dpkg-deb --extract ./*.deb package && mkdir kept")
        .current_dir(&work)
        .run()?;
    extract(&work)?;
    fs::rename(work.join("kept"), &folder)?;
    fs::remove_dir_all(work)?;
    Ok(folder)
}

/// Another architecture or release gets package lists of its own, which leaves the machine's as they are.
fn apt(archive: Archive, line: &str) -> Result<Command> {
    let mut apt = command(line);
    let (arch, state) = match archive {
        Archive::Own(Arch::X86_64) => return Ok(apt),
        Archive::Own(arch) => (arch, tools().join("apt")),
        Archive::Bullseye => (Arch::X86_64, tools().join("apt-bullseye")),
    };
    fs::create_dir_all(state.join("lists/partial"))?;
    if let Archive::Bullseye = archive {
        let mut mirrors = command("apt-get indextargets --no-release-info --format $(REPO_URI)");
        let mirrors = mirrors.arg("Release: bookworm").read()?;
        let mirror = mirrors
            .lines()
            .next()
            .ok_or("apt has no source for Debian 12")?;
        fs::write(
            state.join("sources.list"),
            format!("deb {mirror} bullseye main\n"),
        )?;
        apt.arg(format!(
            "-oDir::Etc::SourceList={}/sources.list",
            state.display()
        ));
        apt.arg("-oDir::Etc::SourceParts=-");
    }
    apt.args([
        format!("-oAPT::Architecture={}", arch.debian_name()),
        format!("-oAPT::Architectures={}", arch.debian_name()),
        format!("-oDir::State::Lists={}/lists", state.display()),
        format!("-oDir::Cache={}", state.display()),
        "-oDir::State::status=/dev/null".to_owned(),
    ]);
    Ok(apt)
}

fn update_lists(archive: Archive) -> Result {
    match archive {
        Archive::Own(Arch::X86_64) => host_apt("update").run(),
        _ => apt(archive, "apt-get --quiet update")?.run(),
    }
}

fn download(archive: Archive, pattern: &str, folder: &Path) -> Result {
    let found = apt(archive, "apt-cache search --names-only")?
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
    let package = newest.ok_or(format!("apt knows no package that matches {pattern}"))?;
    apt(archive, "apt-get --quiet download")?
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
