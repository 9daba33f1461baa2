//! What any measurement needs of the host and of the user's rights.

use std::fs;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_sys::btf::KERNEL_BTF;
use caliper_sys::capabilities::{Capabilities, Capability};
use caliper_sys::events::{Encoding, try_open_on_cpu};
use caliper_sys::host::{self, KernelVersion};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};

const SKIP_VARIABLE: &str = "CALIPER_SKIP_KERNEL_CHECK";

/// A subject, and the test of it.
pub type Check = (&'static str, fn() -> Result<()>);

pub const CHECKS: [Check; 5] = [
    ("kernel version", kernel),
    ("kernel types (BTF)", btf),
    ("/proc", procfs),
    ("capabilities", capabilities),
    ("perf events", perf_events),
];

/// Capabilities that a measurement can do without, and what each adds.
pub const HELPFUL: [(Capability, &str); 5] = [
    (Capability::SysPtrace, "names in other users' processes"),
    (
        Capability::DacReadSearch,
        "names from files that you cannot read",
    ),
    (
        Capability::CheckpointRestore,
        "names from deleted and replaced files",
    ),
    (Capability::Syslog, "names of kernel functions"),
    (
        Capability::SysNice,
        "names in very short processes on a busy host",
    ),
];

pub fn check_all() -> Result<()> {
    CHECKS.iter().try_for_each(|(_, check)| check())
}

/// The command that gives this binary `capabilities`.
pub fn setcap_command(capabilities: impl IntoIterator<Item = Capability>) -> String {
    let names: Vec<String> = capabilities
        .into_iter()
        .map(|capability| capability.name().to_lowercase())
        .collect();
    let binary =
        std::env::current_exe().map_or("caliper".to_owned(), |path| path.display().to_string());
    format!(
        "sudo setcap {}+ep {}",
        names.join(","),
        shlex::try_quote(&binary).unwrap_or_default()
    )
}

fn kernel() -> Result<()> {
    match host::kernel_version() {
        Some(version) if std::env::var_os(SKIP_VARIABLE).is_none() => check_version(version),
        _ => Ok(()),
    }
}

fn check_version(version: KernelVersion) -> Result<()> {
    let reason = match version {
        KernelVersion(..6, _, _) | KernelVersion(6, 0, _) => "Caliper needs 6.1 or later",
        KernelVersion(6, 1, ..36) | KernelVersion(6, 2, _) | KernelVersion(6, 3, ..10) => {
            "it has a bug by which reading a stack from eBPF can freeze the machine"
        }
        _ => return Ok(()),
    };
    Err(failure(
        format!("cannot measure on Linux {version}: {reason}"),
        format!(
            "boot 6.1.36 or a later 6.1, or 6.3.10 or anything later; if your vendor has backported the features and the fix, set {SKIP_VARIABLE}=1"
        ),
    ))
}

fn btf() -> Result<()> {
    if Path::new(KERNEL_BTF).exists() {
        return Ok(());
    }
    Err(failure(
        format!("cannot measure: the kernel's type information (BTF) is missing from {KERNEL_BTF}"),
        "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as those of the main distributions are; in a container, mount /sys",
    ))
}

fn procfs() -> Result<()> {
    // The line has our PID in each namespace from that of the mount down to our own.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let levels = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))
        .map(|ids| ids.split_whitespace().count());
    if !status.is_empty() && levels.unwrap_or(1) == 1 {
        return Ok(());
    }
    Err(failure(
        "cannot measure: /proc is missing, or shows another PID namespace than Caliper's",
        "mount this namespace's own: `unshare --mount-proc`, `nsenter --mount`, or `mount -t proc proc /proc`",
    ))
}

/// What the precise measurements need besides.
pub fn uprobes() -> Result<()> {
    caliper_sys::uprobe::event_type().map(drop).ok_or_else(|| {
        failure(
            "cannot place probes: this kernel has no uprobe events",
            "boot a kernel built with CONFIG_UPROBE_EVENTS=y; in a container, mount /sys",
        )
    })
}

fn capabilities() -> Result<()> {
    let held = Capabilities::current();
    let needed = [Capability::Bpf, Capability::Perfmon];
    let missing: Vec<&str> = needed
        .iter()
        .filter(|capability| !held.has(**capability))
        .map(|capability| capability.name())
        .collect();
    if missing.is_empty() || held.has(Capability::SysAdmin) {
        return Ok(());
    }
    let hint = if nix::unistd::Uid::effective().is_root() {
        "root lacks them here, as in a container: start it with `--cap-add BPF --cap-add PERFMON`"
            .to_owned()
    } else {
        format!(
            "run it with sudo, or grant the rights once: `{}`",
            setcap_command(needed)
        )
    };
    Err(failure(
        format!("cannot measure without {}", missing.join(" and ")),
        hint,
    ))
}

fn perf_events() -> Result<()> {
    let clock = Encoding::new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into());
    let Err(error) = try_open_on_cpu(clock) else {
        return Ok(());
    };
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let in_user_namespace = uid_map
        .split_whitespace()
        .nth(2)
        .is_some_and(|count| count != "4294967295");
    let paranoid: i32 = host::read_number("/proc/sys/kernel/perf_event_paranoid").unwrap_or(2);
    let hint = match error.raw_os_error() {
        Some(libc::ENOSYS) => "boot a kernel built with CONFIG_PERF_EVENTS=y; in a container, allow the call in its seccomp profile".to_owned(),
        _ if in_user_namespace => "capabilities inside a user namespace, such as a rootless container's, do not count: run Caliper on the host".to_owned(),
        _ if paranoid > 2 && !Capabilities::current().has(Capability::SysAdmin) => format!(
            "with kernel.perf_event_paranoid={paranoid} this kernel asks for CAP_SYS_ADMIN: run it with sudo, or `sudo sysctl kernel.perf_event_paranoid=2`"
        ),
        _ => "a seccomp profile or a security module forbids the call; in a container, allow perf_event_open and bpf".to_owned(),
    };
    Err(failure(
        format!("cannot measure: perf_event_open: {error}"),
        hint,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_kernels_and_those_that_can_freeze_are_refused() {
        for (major, minor, patch) in [(5, 15, 200), (6, 0, 19), (6, 1, 35), (6, 2, 16), (6, 3, 9)] {
            assert!(check_version(KernelVersion(major, minor, patch)).is_err());
        }
        for (major, minor, patch) in [(6, 1, 36), (6, 3, 10), (6, 4, 0), (7, 0, 0)] {
            assert!(check_version(KernelVersion(major, minor, patch)).is_ok());
        }
    }
}
