//! glibc 2.17, against which the released binary and the tested one are linked, so that they start on
//! old distributions.

use std::path::PathBuf;

use crate::conda;
use crate::shell::{Result, Run, is_installed, tools};

/// The build script of `caliper-user` reads it.
pub const VARIABLE: &str = "CALIPER_SYSROOT";

/// `None` if it would have to be fetched, and there is no micromamba.
pub fn fetch() -> Result<Option<PathBuf>> {
    let (arch, folder) = (std::env::consts::ARCH, tools().join("sysroot"));
    let sysroot = folder.join(format!("{arch}-conda-linux-gnu/sysroot"));
    if !sysroot.exists() && is_installed("micromamba") {
        let package = format!("sysroot_linux-{}=2.17", arch.trim_start_matches("x86_"));
        conda::create(&folder).args(["--no-deps", &package]).run()?;
    }
    Ok(sysroot.exists().then_some(sysroot))
}

/// For a command's environment.
pub fn variable() -> Result<Option<(&'static str, PathBuf)>> {
    Ok(fetch()?.map(|sysroot| (VARIABLE, sysroot)))
}
