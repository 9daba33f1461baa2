//! `setup`: installs what is missing, and nothing else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::arch::Arch;
use crate::debian::host_apt;
use crate::shell::{Result, Run, at_once, command, is_installed, program, tools};
use crate::{conda, cross, javascript, qemu, sysroot};

/// Debian's packages for the tests and the guests. `gcc-multilib` would remove the cross compiler.
const PACKAGES: &str = "\
    binutils busybox-static chromium clang clang-19 cpio debuginfod dwz elfutils fuse3 g++ gcc gcc-12-multilib \
    gcc-aarch64-linux-gnu golang-go heaptrack lcov libc6-dbg libc6-dev-arm64-cross libcap2-bin \
    libgoogle-perftools-dev libjemalloc-dev libmimalloc-dev libpfm4 linux-perf lld llvm make musl-tools openssl \
    php-cli php-fpm postgresql procps python3 python3-numpy python3-venv qemu-system-x86 redis-server ruby strace \
    systemd tmux util-linux xz-utils zlib1g-dev";

/// Programs that often come from elsewhere, each with the package to install if it is missing.
const PROGRAMS: [(&str, &str); 3] = [
    ("node", "nodejs"),
    ("npm", "npm"),
    ("javac", "default-jdk-headless"),
];

/// This version uses rustc's own LLVM.
const BPF_LINKER: &str = "0.10.3";

pub fn run() -> Result {
    // Only one of them uses rustup or micromamba at a time.
    let toolchains = || {
        for_tests()?;
        rust_source()?;
        arm64_standard_library()
    };
    at_once(&[&toolchains, &bpf_linker])
}

/// The guests' kernels are fetched when they boot.
pub fn for_arm64_guests() -> Result {
    packages(&format!("{PACKAGES} g++-aarch64-linux-gnu qemu-system-arm"))?;
    arm64_standard_library()
}

pub fn for_tests() -> Result {
    packages(PACKAGES)?;
    let kernels = || {
        let mut kernels = qemu::GUESTS.iter().map(|guest| &guest.kernel);
        kernels.try_for_each(|kernel| match kernel.arch {
            Arch::X86_64 => kernel.fetch().map(drop),
            Arch::Arm64 => Ok(()),
        })
    };
    let python = || python_environment("venv", &["duckdb", "pandas", "polars", "pyarrow", "pytz"]);
    let from_conda_forge = || {
        // The S3 server of the agent's tests. Debian has none.
        conda::install("seaweedfs", "weed", "seaweedfs=4.18")?;
        sysroot::fetch()?;
        conda::install_runtimes(false)?;
        conda::install_peers()?;
        other_go_versions()?;
        recent_python()
    };
    at_once(&[&kernels, &python, &javascript::install, &from_conda_forge])
}

pub fn for_engines() -> Result {
    for_tests()?;
    python_environment("engines", &["chdb", "pyspark"])
}

/// Its work is done by LLVM, so it need not be optimized itself.
fn bpf_linker() -> Result {
    let installed = command("cargo install --list").read()?;
    if installed.contains(&format!("bpf-linker v{BPF_LINKER}:")) {
        return Ok(());
    }
    command("cargo install bpf-linker --locked --debug --version")
        .arg(BPF_LINKER)
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .run()
}

pub fn packages(wanted: &str) -> Result {
    let listed = program("dpkg-query")
        .args(["--show", "--showformat=${Package} ${db:Status-Status}\n"])
        .read()?;
    let is_missing = |package: &&str| {
        !listed
            .lines()
            .any(|line| line == format!("{package} installed"))
    };
    let absent = PROGRAMS
        .iter()
        .filter(|(program, _)| !is_installed(program))
        .map(|(_, package)| *package);
    let missing: Vec<&str> = wanted
        .split_whitespace()
        .filter(is_missing)
        .chain(absent)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    host_apt("update").run()?;
    host_apt("install --no-install-recommends")
        .args(missing)
        .run()
}

/// A Python environment with these packages, each of which has a module of its name.
fn python_environment(name: &str, packages: &[&str]) -> Result {
    let folder = tools().join(name);
    let python = folder.join("bin/python");
    let import = format!("import {}", packages.join(", "));
    if program(&python).args(["-c", &import]).succeeds() {
        return Ok(());
    }
    command("python3 -m venv").arg(&folder).run()?;
    program(&python)
        .args("-m pip install --quiet".split(' '))
        .args(packages)
        .run()
}

/// Python writes perf maps from 3.12 on, and Debian 12 has 3.11.
fn recent_python() -> Result {
    let folder = tools().join("python3.12");
    if folder.join("bin/python3").exists() {
        return Ok(());
    }
    if command("/usr/bin/python3 -c")
        .arg("import sys; assert sys.version_info >= (3, 12)")
        .succeeds()
    {
        fs::create_dir_all(folder.join("bin"))?;
        return Ok(symlink("/usr/bin/python3", folder.join("bin/python3"))?);
    }
    if !is_installed("micromamba") {
        eprintln!(
            "warning: there is neither Python 3.12 nor micromamba to fetch it, so its test will be skipped"
        );
        return Ok(());
    }
    conda::create(&folder).arg("python=3.12").run()
}

/// Go's function table has three formats, and Debian's Go writes only one of them.
fn other_go_versions() -> Result {
    for version in ["1.16", "1.26"] {
        conda::install(
            &format!("go{version}"),
            "go",
            &format!("go-nocgo={version}"),
        )?;
    }
    Ok(())
}

/// Without the prebuilt library, cargo builds one from the source.
fn arm64_standard_library() -> Result {
    let add = || command("rustup target add").arg(cross::TARGET).succeeds();
    if cross::has_standard_library()? || add() {
        return Ok(());
    }
    rust_source()
}

/// The source of `core`, which has no prebuilt form for eBPF.
fn rust_source() -> Result {
    let sysroot = command("rustc --print sysroot").read()?;
    let source = Path::new(sysroot.trim()).join("lib/rustlib/src");
    if source.join("rust/library/core").exists()
        || command("rustup component add rust-src").succeeds()
    {
        return Ok(());
    }
    if !is_installed("micromamba") {
        return Err(
            "cannot install rust-src: that takes rustup, or micromamba for conda-forge's copy"
                .into(),
        );
    }
    let version = command("rustc --version").read()?;
    let version = version.split(' ').nth(1).ok_or("rustc gave no version")?;
    let folder = tools().join(format!("rust-src-{version}"));
    conda::create(&folder)
        .args(["--no-deps", &format!("rust-src={version}")])
        .run()?;
    // A link that leads nowhere, or the empty folder of a failed installation, may be in the way.
    let _ = fs::remove_file(&source).or_else(|_| fs::remove_dir(&source));
    Ok(symlink(folder.join("lib/rustlib/src"), source)?)
}
