//! Building for arm64.

use std::path::Path;
use std::process::Command;

use crate::shell::{Result, Run, command};

pub const TARGET: &str = "aarch64-unknown-linux-gnu";
/// Where Debian's cross compiler has its C library.
pub const LIBRARIES: &str = "/usr/aarch64-linux-gnu/lib";

/// `cargo WORDS` for arm64. It links with lld, which is several times faster than the cross `ld`.
pub fn cargo(words: &str) -> Result<Command> {
    let mut cargo = command(&format!("cargo {words} --target {TARGET}"));
    let variable = |name| format!("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_{name}");
    cargo.env(variable("LINKER"), "clang").env(
        variable("RUSTFLAGS"),
        "-Clink-arg=--target=aarch64-linux-gnu -Clink-arg=-fuse-ld=lld",
    );
    if !has_standard_library()? {
        cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
    }
    Ok(cargo)
}

pub fn has_standard_library() -> Result<bool> {
    let folder = command("rustc --print target-libdir --target")
        .arg(TARGET)
        .read()?;
    Ok(Path::new(folder.trim()).is_dir())
}
