//! `fuzz`: libFuzzer on stable Rust, with coverage of our own crates alone.
//!
//! `RUSTFLAGS` would rebuild every dependency, Polars included. So xtask has cargo call it as the
//! compiler of the workspace's members, and adds the flags there.

use std::env;
use std::ffi::OsString;
use std::fs;

use crate::shell::{Result, Run, command, program, root, target};
use crate::wrapper;

const FLAGS: &str = "-Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

/// A build script runs without libFuzzer, so it gets no flags.
pub fn add_coverage(args: &mut Vec<OsString>) -> Result {
    if env::var("CARGO_CRATE_NAME").is_ok_and(|name| name.starts_with("caliper")) {
        args.extend(FLAGS.split_whitespace().map(OsString::from));
    }
    Ok(())
}

pub fn run(args: &[&str]) -> Result {
    let (seconds, wanted): (Vec<&str>, Vec<&str>) =
        args.iter().partition(|arg| arg.parse::<u32>().is_ok());
    let mut build = command("cargo build --locked --package caliper-fuzz");
    wrapper::install(&mut build, "RUSTC_WORKSPACE_WRAPPER", wrapper::FUZZ)?;
    build.run()?;
    let binary = target().join("debug/caliper-fuzz");
    let listing = program(&binary).env_remove("CALIPER_FUZZ_TARGET").read()?;
    let known: Vec<&str> = listing.lines().collect();
    if let Some(unknown) = wanted.iter().find(|name| !known.contains(name)) {
        return Err(format!(
            "there is no fuzz target `{unknown}`; there are {}",
            known.join(", ")
        )
        .into());
    }
    for name in if wanted.is_empty() { known } else { wanted } {
        println!("fuzzing {name}");
        let [corpus, artifacts, seeds] =
            ["corpus", "artifacts", "seeds"].map(|kind| root().join("fuzz").join(kind).join(name));
        fs::create_dir_all(&corpus)?;
        fs::create_dir_all(&artifacts)?;
        program(&binary)
            .env("CALIPER_FUZZ_TARGET", name)
            .arg(format!(
                "-max_total_time={}",
                seconds.last().unwrap_or(&"60")
            ))
            .arg(format!("-artifact_prefix={}/", artifacts.display()))
            .args(["-timeout=10", "-verbosity=0", "-print_final_stats=1"])
            .arg(corpus)
            .args(Some(seeds).filter(|seeds| seeds.exists()))
            .run()?;
    }
    Ok(())
}
