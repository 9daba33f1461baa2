//! Refuses to embed an eBPF object that was built from other sources than these.

#[path = "ebpf/digest.rs"]
mod digest;

use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    // A build script runs in its package's folder.
    let root = Path::new("../../..");
    for path in digest::SOURCES.iter().chain([&digest::RECORD]) {
        println!("cargo::rerun-if-changed={}", root.join(path).display());
    }
    if fs::read_to_string(root.join(digest::RECORD))?.trim() != digest::of_sources(root)?.trim() {
        println!(
            "cargo::error=the eBPF object is stale: caliper-ebpf or caliper-common has changed \
             since it was built; run `cargo xtask ebpf`"
        );
    }
    Ok(())
}
