//! The numbers that `perf stat -vv` hands the kernel for an event's name. It shows them before it opens
//! the event, so none of this needs a PMU.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// `type`, the three `config` words, `exclude_user` and `exclude_kernel`.
pub type Numbers = [u64; 6];

const FIELDS: [&str; 6] = [
    "type",
    "config",
    "config1",
    "config2",
    "exclude_user",
    "exclude_kernel",
];

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The first attributes that perf shows for each core type. It leaves out the fields that are 0.
#[track_caller]
pub fn of_perf(perf: &mut Command, event: &str) -> Vec<Numbers> {
    let output = perf.args(["stat", "-vv", "-e", event, "true"]).output();
    let log = String::from_utf8(output.unwrap().stderr).unwrap();
    let parse = |block: &str| {
        let lines = block.lines().take_while(|line| !line.starts_with("---"));
        let fields: HashMap<&str, u64> = lines
            .filter_map(|line| {
                // A union is shown as `{ bp_addr, config1 }`, and a value may be followed by its name.
                let line = line
                    .rsplit_once(", ")
                    .filter(|_| line.contains('{'))
                    .map_or(line, |(_, last)| last);
                let mut words = line.split_whitespace().filter(|word| *word != "}");
                Some((words.next()?, number(words.next()?)?))
            })
            .collect();
        FIELDS.map(|field| fields.get(field).copied().unwrap_or(0))
    };
    let mut all: Vec<Numbers> = log.split("perf_event_attr:").skip(1).map(parse).collect();
    assert!(!all.is_empty(), "perf does not know {event}: {log}");
    all.dedup_by_key(|numbers| (numbers[0], numbers[1]));
    all.sort();
    all
}

/// A sysfs with one core PMU. `event` is split as on AMD's processors, and the rest is Intel's.
pub fn sysfs() -> TempDir {
    let sysfs = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("type", "4"),
        ("format/event", "config:0-7,32-35"),
        ("format/umask", "config:8-15"),
        ("format/edge", "config:18"),
        ("format/any", "config:21"),
        ("format/inv", "config:23"),
        ("format/cmask", "config:24-31"),
        ("format/offcore_rsp", "config1:0-63"),
        ("format/frontend", "config1:0-23"),
        ("format/ldlat", "config1:0-15"),
        ("format/filter", "config2:4-11,40"),
        ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("events/by-core", "event=0x2e,filter=?"),
    ] {
        let path = sysfs.path().join("bus/event_source/devices/cpu").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    sysfs
}

pub fn perf_in(sysfs: &TempDir) -> Command {
    let mut perf = Command::new("perf");
    perf.env("SYSFS_PATH", sysfs.path());
    perf
}
