//! What Caliper itself costs, with its helpers and its eBPF programs and maps.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use caliper_binary::helper;
use caliper_sys::clock;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    /// The kernel counts it only while somebody has its statistics turned on.
    pub ebpf_ns: u64,
    pub resident_bytes: u64,
    pub map_bytes: u64,
}

impl Usage {
    pub fn all_cpu_ns(self) -> u64 {
        self.cpu_ns + self.ebpf_ns
    }

    pub fn all_bytes(self) -> u64 {
        self.resident_bytes + self.map_bytes
    }
}

pub struct Meter {
    /// The `fdinfo` of each map that can grow and of each program, once.
    maps: Vec<PathBuf>,
    programs: Vec<PathBuf>,
    /// Of the other maps.
    fixed_map_bytes: u64,
}

/// The number that follows `key`.
fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn read(path: impl AsRef<std::path::Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// Whether a map's `fdinfo` says that all of its memory was taken when it was made.
fn is_preallocated(info: &str) -> bool {
    const BPF_F_NO_PREALLOC: u32 = 1;
    let flags = (info.lines()).find_map(|line| line.strip_prefix("map_flags:\t0x"));
    let flags = flags.and_then(|digits| u32::from_str_radix(digits, 16).ok());
    flags.is_some_and(|flags| flags & BPF_F_NO_PREALLOC == 0)
}

pub fn own_resident_bytes() -> u64 {
    field(&read("/proc/self/status"), "VmRSS:").unwrap_or(0) << 10
}

impl Meter {
    /// It covers the maps and programs that are loaded now.
    pub fn of_loaded() -> Self {
        let (mut maps, mut programs) = (BTreeMap::new(), BTreeMap::new());
        let mut fixed = BTreeMap::new();
        for entry in fs::read_dir("/proc/self/fdinfo")
            .into_iter()
            .flatten()
            .flatten()
        {
            let info = read(entry.path());
            let map = field(&info, "map_id:");
            if is_preallocated(&info) {
                fixed.extend(map.zip(field(&info, "memlock:")));
            } else {
                maps.extend(map.map(|id| (id, entry.path())));
            }
            let program = field(&info, "run_time_ns:").and(field(&info, "prog_id:"));
            programs.extend(program.map(|id| (id, entry.path())));
        }
        Self {
            maps: maps.into_values().collect(),
            programs: programs.into_values().collect(),
            fixed_map_bytes: fixed.into_values().sum(),
        }
    }

    pub fn read(&self) -> Usage {
        let sum = |files: &[PathBuf], key| -> u64 {
            files
                .iter()
                .filter_map(|file| field(&read(file), key))
                .sum()
        };
        let cpu_ns = |who| {
            let time = getrusage(who).map(|usage| usage.user_time() + usage.system_time());
            time.map_or(0, |time| time.num_nanoseconds() as u64)
        };
        let mut usage = Usage {
            cpu_ns: cpu_ns(UsageWho::RUSAGE_SELF) + cpu_ns(UsageWho::RUSAGE_CHILDREN),
            ebpf_ns: sum(&self.programs, "run_time_ns:"),
            resident_bytes: own_resident_bytes(),
            map_bytes: self.fixed_map_bytes + sum(&self.maps, "memlock:"),
        };
        for pid in helper::running() {
            // Its other pages are those of our own executable.
            let status = read(format!("/proc/{pid}/status"));
            let own = ["RssAnon:", "RssShmem:"].map(|key| field(&status, key).unwrap_or(0));
            usage.resident_bytes += (own[0] + own[1]) << 10;
            usage.cpu_ns += clock::process_cpu_ns(pid).unwrap_or(0);
        }
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_map_without_the_flag_is_preallocated() {
        let info = |flags| format!("map_type:\t1\nmap_flags:\t{flags}\nmap_extra:\t0x0\n");
        let flags = ["0x0", "0x480", "0x1", "0x81"];
        assert_eq!(
            flags.map(|flags| is_preallocated(&info(flags))),
            [true, true, false, false]
        );
        assert!(!is_preallocated("prog_id:\t7\n"));
    }
}
