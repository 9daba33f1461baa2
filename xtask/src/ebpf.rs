//! `ebpf`: builds the object that the binary embeds, with the same bytes in any folder.

#[path = "../../caliper-user/ebpf/digest.rs"]
mod digest;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::shell::{Result, Run, command, root, target};
use crate::wrapper;

const OBJECT: &str = "caliper-user/ebpf/x86_64.o";
const TARGET: &str = "bpfel-unknown-none";

/// With `check`, it only compares the result with what is checked in.
pub fn run(check: bool) -> Result {
    let mut build = cargo("build");
    wrapper::install(&mut build, "RUSTC_WRAPPER", wrapper::EBPF)?;
    build.run()?;
    let built = folder().join("x86_64.o");
    // The linker makes BTF out of DWARF, which is not needed after that.
    let linked = folder().join(TARGET).join("release/caliper-ebpf");
    command("llvm-objcopy --strip-debug")
        .arg(linked)
        .arg(&built)
        .run()?;

    let results = [
        (OBJECT, fs::read(built)?),
        (digest::RECORD, digest::of_sources(root())?.into_bytes()),
    ];
    for (file, contents) in results {
        if fs::read(root().join(file)).is_ok_and(|old| old == contents) {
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
    println!("{OBJECT} matches its sources");
    Ok(())
}

pub fn lint() -> Result {
    command("cargo fmt --check --manifest-path caliper-ebpf/Cargo.toml").run()?;
    cargo("clippy").args(["--", "--deny", "warnings"]).run()
}

fn folder() -> PathBuf {
    target().join("ebpf")
}

/// Stable Rust ships no `core` for this target, and builds one only when it believes itself nightly.
fn cargo(verb: &str) -> Command {
    let mut cargo = command(&format!(
        "cargo {verb} --locked --release --target {TARGET} -Zbuild-std=core"
    ));
    cargo
        .current_dir(root().join("caliper-ebpf"))
        .env("CARGO_TARGET_DIR", folder())
        .env("RUSTC_BOOTSTRAP", "1");
    cargo.env(
        "RUSTFLAGS",
        "--cfg=bpf_target_arch=\"x86_64\" -Cdebuginfo=2 -Clink-arg=--btf",
    );
    cargo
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
