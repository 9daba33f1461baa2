//! Facts about this machine.

use std::fs;
use std::path::Path;
use std::str::FromStr;

/// What `uname` says.
#[derive(Clone, Debug, Default)]
pub struct Uname {
    pub host: String,
    pub release: String,
    pub version: String,
    pub arch: String,
}

pub fn uname() -> Uname {
    let Ok(names) = nix::sys::utsname::uname() else {
        return Uname::default();
    };
    let text = |name: &std::ffi::OsStr| crate::text::from_bytes(name.as_encoded_bytes());
    Uname {
        host: text(names.nodename()),
        release: text(names.release()),
        version: text(names.version()),
        arch: text(names.machine()),
    }
}

/// Reads a file of `/proc` or `/sys` that holds one number.
pub fn read_number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The CPU's nominal frequency in cycles a second, from the best source that the host has.
pub fn nominal_hz() -> Option<f64> {
    let sysfs = |file: &str, unit: f64| {
        let value: f64 = read_number(format!("/sys/devices/system/cpu/cpu0/{file}"))?;
        (value > 0.0).then_some(value * unit)
    };
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let line = cpuinfo.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim())
    };
    let in_model_name = || {
        let (_, speed) = field("model name")?.rsplit_once('@')?;
        Some(speed.trim().strip_suffix("GHz")?.parse::<f64>().ok()? * 1e9)
    };
    sysfs("cpufreq/base_frequency", 1e3)
        .or_else(|| sysfs("acpi_cppc/nominal_freq", 1e6))
        .or_else(in_model_name)
        .or_else(|| sysfs("cpufreq/cpuinfo_max_freq", 1e3))
        // Without frequency scaling, as in a virtual machine, the current speed is the nominal one.
        .or_else(|| Some(field("cpu MHz")?.parse::<f64>().ok()? * 1e6))
        .filter(|hz| *hz > 0.0)
}
