//! `ebpf`: builds the objects that the binary embeds, one for each processor, with the same bytes in any folder.

#[path = "../../caliper-user/crates/collect/ebpf/digest.rs"]
mod digest;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::arch::Arch;
use crate::shell::{Result, Run, command, root, target};
use crate::{registers, wrapper};

const TARGET: &str = "bpfel-unknown-none";

/// With `check`, it only compares the result with what is checked in.
pub fn run(check: bool) -> Result {
    let digest = digest::of_sources(root())?.into_bytes();
    let mut results = Vec::new();
    for arch in Arch::ALL {
        results.push((
            format!("caliper-user/crates/collect/ebpf/{}.o", arch.name()),
            build(arch)?,
        ));
    }
    results.push((digest::RECORD.to_owned(), digest));
    for (file, contents) in results {
        if fs::read(root().join(&file)).is_ok_and(|old| old == contents) {
            continue;
        }
        if check {
            let compiler = command("rustc --version").read()?;
            return Err(format!(
                "{file} is not what the sources and {} give; run `cargo xtask ebpf`",
                compiler.trim()
            )
            .into());
        }
        fs::write(root().join(file), contents)?;
    }
    println!("the eBPF objects match their sources");
    Ok(())
}

fn build(arch: Arch) -> Result<Vec<u8>> {
    cargo("build", arch)?.run()?;
    let built = folder().join(format!("{}.o", arch.name()));
    // The linker makes BTF out of DWARF, which is not needed after that.
    let linked = folder().join(TARGET).join("release/caliper-ebpf");
    command("llvm-objcopy --strip-debug")
        .arg(linked)
        .arg(&built)
        .run()?;
    registers::check(&built)?;
    Ok(fs::read(built)?)
}

pub fn lint() -> Result {
    command("cargo fmt --check --manifest-path caliper-ebpf/Cargo.toml").run()?;
    let clippy = |arch| {
        cargo("clippy", arch)?
            .args(["--", "--deny", "warnings"])
            .run()
    };
    Arch::ALL.into_iter().try_for_each(clippy)
}

fn folder() -> PathBuf {
    target().join("ebpf")
}

/// Stable Rust ships no `core` for this target, and builds one only when it believes itself nightly.
/// Every verb goes through the wrapper: clippy builds `core` too, and a later build reuses that.
fn cargo(verb: &str, arch: Arch) -> Result<Command> {
    let mut cargo = command(&format!(
        "cargo {verb} --locked --release --target {TARGET} -Zbuild-std=core"
    ));
    cargo
        .current_dir(root().join("caliper-ebpf"))
        .env("CARGO_TARGET_DIR", folder())
        // An incremental build gives other objects.
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC_BOOTSTRAP", "1");
    let arch = format!("--cfg=bpf_target_arch=\"{}\"", arch.rust_name());
    cargo.env(
        "RUSTFLAGS",
        format!("{arch} -Cdebuginfo=2 -Clink-arg=--btf"),
    );
    wrapper::install(&mut cargo, "RUSTC_WRAPPER", wrapper::EBPF)?;
    Ok(cargo)
}

/// Takes the build's place out of a compiler's arguments. Paths reach the object in BTF's line
/// information, and in symbol names through the `metadata` hash that cargo derives from them.
pub fn make_reproducible(args: &mut Vec<OsString>) -> Result {
    let (Ok(name), Ok(package)) = (env::var("CARGO_CRATE_NAME"), env::var("CARGO_MANIFEST_DIR"))
    else {
        return Ok(());
    };
    if !args.iter().any(|arg| arg == TARGET) {
        return Ok(());
    }
    for arg in args
        .iter_mut()
        .filter(|arg| arg.as_encoded_bytes().starts_with(b"metadata="))
    {
        *arg = format!("metadata={name}-{}", env::var("CARGO_PKG_VERSION")?).into();
    }
    // The last match counts. `core` takes in files from beside its own folder.
    let package = Path::new(&package);
    let prefixes = [
        (folder(), "/target"),
        (env::current_dir()?, "/build"),
        (package.parent().unwrap_or(package).to_owned(), "/src"),
    ];
    args.extend(
        prefixes.map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()).into()),
    );
    Ok(())
}
