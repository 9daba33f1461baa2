//! What the kernel hands us: its types, and the files of `/proc`.

use caliper_sys::btf::Btf;
use caliper_sys::cgroup::Bandwidth;
use caliper_sys::{load, procfs};

pub fn btf(data: &[u8]) {
    if let Ok(btf) = Btf::parse(data) {
        for path in [
            "task_struct.pid",
            "task_struct.thread.fsbase",
            "task_struct.inner",
            "absent.field",
        ] {
            let _ = btf.bit_offset(path);
        }
    }
}

pub fn procfs(data: &[u8]) {
    procfs::parse_stat(data);
    procfs::parse_executable_region(data);
    load::parse_cpu_times(data);
    let text = String::from_utf8_lossy(data);
    load::parse_stalls(&text);
    Bandwidth::parse(|name| match name {
        "cpu.stat" => Some(text.to_string()),
        _ => text.lines().next().map(Into::into),
    });
}
