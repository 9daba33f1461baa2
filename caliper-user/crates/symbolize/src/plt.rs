//! The stubs through which a file calls functions in other files.

use std::ops::Range;

use caliper_binary::{Binary, Relocation, number};
use rustc_hash::FxHashMap;

use super::arch::{self, StubTarget};

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];
const LONGEST_SECTION: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    /// An index into the dynamic symbols.
    Symbol(u32),
    /// The address of the function that picks an implementation.
    Resolver(u64),
    /// The shared code that binds a symbol at its first call.
    Unknown,
}

pub(super) fn contains(binary: &Binary, address: u64) -> bool {
    let mut sections = SECTIONS
        .iter()
        .filter_map(|name| binary.section_header(name));
    sections.any(|section| section.range().contains(&address))
}

/// The linkers order and shape their stubs differently, so each one is decoded.
pub(super) fn stubs(binary: &Binary) -> Vec<(Range<u64>, Target)> {
    let lazy = binary.relocations(&[".rela.plt", ".rel.plt", ".rela.iplt"]);
    let eager = binary.relocations(&[".rela.dyn", ".rel.dyn"]);
    let all = lazy.iter().chain(&eager).filter(|entry| !entry.relative);
    let by_slot: FxHashMap<u64, &Relocation> = all.map(|entry| (entry.address, entry)).collect();

    let mut stubs = Vec::new();
    for section in SECTIONS.iter().filter_map(|name| binary.section(name)) {
        let bytes = binary.read(section.address, section.size.min(LONGEST_SECTION));
        let bytes = bytes.unwrap_or_default();
        for (place, stub_target) in arch::stubs(binary, section.address, &bytes) {
            let relocation = match stub_target {
                Some(StubTarget::Slot(slot)) => by_slot.get(&slot).copied(),
                Some(StubTarget::Index(index)) => lazy.get(index),
                None => None,
            };
            let target = relocation.and_then(|relocation| target(binary, relocation));
            let address = |offset: usize| section.address.saturating_add(offset as u64);
            let range = address(place.start)..address(place.end);
            stubs.push((range, target.unwrap_or(Target::Unknown)));
        }
    }
    stubs.sort_by_key(|stub| stub.0.start);
    stubs
}

fn target(binary: &Binary, relocation: &Relocation) -> Option<Target> {
    if relocation.symbol != 0 {
        return Some(Target::Symbol(relocation.symbol));
    }
    let in_place = || number(&binary.read(relocation.address, 4)?, 0, 4);
    relocation.addend.or_else(in_place).map(Target::Resolver)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Each name of a stub that the cross `objdump` gives, with its address.
    fn labels(file: &std::path::Path) -> Vec<(u64, String)> {
        let mut objdump = Command::new("aarch64-linux-gnu-objdump");
        let listing = objdump.args(["-d", "-j", ".plt"]).arg(file).output();
        let label = |line: &str| {
            let (address, name) = line.strip_suffix("@plt>:")?.split_once(" <")?;
            Some((u64::from_str_radix(address, 16).ok()?, name.to_owned()))
        };
        let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
        listing.lines().filter_map(label).collect()
    }

    #[test]
    fn arm64_stubs_of_every_size_have_objdumps_names() {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("a.c");
        let program = folder.path().join("a");
        let text = "int puts(), getpid(); int main() { return puts(\"\") + getpid(); }";
        std::fs::write(&source, text).unwrap();
        for flags in [
            "-fuse-ld=bfd",
            "-fuse-ld=bfd -no-pie -Wl,-z,force-bti",
            "-fuse-ld=bfd -no-pie -Wl,-z,force-bti,-z,pac-plt",
            "-fuse-ld=lld",
            "-fuse-ld=lld -no-pie -Wl,-z,force-bti,-z,pac-plt",
        ] {
            let mut clang = Command::new("clang");
            clang
                .arg("--target=aarch64-linux-gnu")
                .args(flags.split(' '));
            let built = clang.arg(&source).arg("-o").arg(&program).output().unwrap();
            assert!(built.status.success(), "{built:?}");
            let binary = Binary::from_bytes(std::fs::read(&program).unwrap()).unwrap();
            let symbols = binary.dynamic_symbols().unwrap();
            let named = stubs(&binary).into_iter().filter_map(|(range, target)| {
                let Target::Symbol(index) = target else {
                    return None;
                };
                let name = symbols.name(&symbols.symbols[index as usize]);
                Some((range.start, String::from_utf8(name.to_vec()).unwrap()))
            });
            let named: Vec<_> = named.collect();
            assert!(named.iter().any(|(_, name)| name == "getpid"), "{flags}");
            assert_eq!(named, labels(&program), "{flags}");
        }
    }
}
