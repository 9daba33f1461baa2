//! A digest of all that the eBPF object is built from. The build script and xtask share this file.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Where the digest of the checked-in object's sources is kept. Paths start at the repository's root.
pub const RECORD: &str = "caliper-user/crates/collect/ebpf/sources.digest";

pub const SOURCES: [&str; 5] = [
    "caliper-common/Cargo.toml",
    "caliper-common/src",
    "caliper-ebpf/Cargo.lock",
    "caliper-ebpf/Cargo.toml",
    "caliper-ebpf/src",
];

/// FNV-1a, which guards against mistakes only. It skips carriage returns, which git may add.
pub fn of_sources(root: &Path) -> io::Result<String> {
    let mut files = Vec::new();
    for source in SOURCES {
        list(root, source.into(), &mut files)?;
    }
    files.sort();
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for file in files {
        let name = file.as_os_str().as_encoded_bytes().iter().copied();
        for byte in name
            .chain(fs::read(root.join(&file))?)
            .filter(|&byte| byte != b'\r')
        {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
    Ok(format!("{hash:016x}\n"))
}

fn list(root: &Path, path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if root.join(&path).is_dir() {
        for entry in fs::read_dir(root.join(&path))? {
            list(root, path.join(entry?.file_name()), files)?;
        }
    } else if path
        .extension()
        .is_some_and(|ending| ending == "rs" || ending == "toml" || ending == "lock")
    {
        files.push(path);
    }
    Ok(())
}
