//! What each collector needs of the host and of the user's rights.

use std::fs;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_sys::btf::KERNEL_BTF;
use caliper_sys::capabilities::{Capabilities, Capability};
use caliper_sys::events::{Encoding, Trial, try_open, try_open_on_cpu, try_open_with_kernel};
use caliper_sys::host::{self, KernelVersion};
use caliper_sys::{bpf_features, files, procfs};
use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};

const SKIP_VARIABLE: &str = "CALIPER_SKIP_KERNEL_CHECK";

/// A subject, and the test of it.
pub type Check = (&'static str, fn() -> Result<()>);

/// What any measurement needs.
pub const BASIC: [Check; 3] = [
    ("/proc", own_procfs),
    ("file lookups", lookups),
    ("perf events", perf_events),
];

/// What the eBPF collector needs besides.
pub const EBPF: [Check; 5] = [
    ("eBPF: capabilities", capabilities),
    ("eBPF: perf events", cpu_wide_events),
    ("eBPF: kernel version", kernel),
    ("eBPF: kernel types (BTF)", btf),
    ("eBPF: kernel features", features),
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

pub fn check(checks: &[Check]) -> Result<()> {
    checks.iter().try_for_each(|(_, check)| check())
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

/// The bug is the one thing that the kernel cannot be asked about.
fn check_version(version: KernelVersion) -> Result<()> {
    let KernelVersion(major, minor, patch) = version;
    if !matches!(
        (major, minor, patch),
        (5, 19.., _) | (6, 0 | 2, _) | (6, 1, ..36) | (6, 3, ..10)
    ) {
        return Ok(());
    }
    Err(failure(
        format!(
            "Linux {version} has a bug by which reading a stack from eBPF can freeze the machine"
        ),
        format!(
            "boot 6.1.36 or a later 6.1, or 6.3.10 or anything later; if your vendor has backported the fix, set {SKIP_VARIABLE}=1"
        ),
    ))
}

fn btf() -> Result<()> {
    if Path::new(KERNEL_BTF).exists() {
        return Ok(());
    }
    Err(failure(
        format!("the kernel's type information (BTF) is missing from {KERNEL_BTF}"),
        "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as those of the main distributions are; in a container, mount /sys",
    ))
}

fn features() -> Result<()> {
    match bpf_features::missing_helper() {
        Ok(None) => Ok(()),
        Ok(Some(helper)) => Err(failure(
            format!("this kernel's eBPF lacks {helper}"),
            "boot Linux 6.1.36 or later, or a vendor's kernel with its eBPF features",
        )),
        Err(error) => Err(failure(
            format!("the kernel loads no eBPF program: {error}"),
            "run it with sudo; in a container, allow the call bpf in its seccomp profile",
        )),
    }
}

/// Without `openat2`, a link in a container could lead Caliper to any file of the host.
fn lookups() -> Result<()> {
    files::can_resolve(0).then_some(()).ok_or_else(|| {
        failure(
            "cannot measure without the system call openat2",
            "boot Linux 5.10 or later; in a container, allow the call in its seccomp profile",
        )
    })
}

fn own_procfs() -> Result<()> {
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
            "run it with sudo; or grant the rights once: `{}`",
            setcap_command(needed)
        )
    };
    Err(failure(
        format!("Caliper runs without {}", missing.join(" and ")),
        hint,
    ))
}

fn clock() -> Encoding {
    Encoding::new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into())
}

/// Whether the kernel's own code may be sampled and counted.
pub fn may_watch_kernel() -> bool {
    try_open_with_kernel(clock()).is_ok()
}

fn paranoid() -> i32 {
    host::read_number("/proc/sys/kernel/perf_event_paranoid").unwrap_or(2)
}

/// Those of the user's own processes.
fn perf_events() -> Result<()> {
    let Err(error) = try_open(clock(), Trial::SAMPLING) else {
        return Ok(());
    };
    let has_seccomp = procfs::status_numbers(std::process::id(), "Seccomp") == [2];
    let (cause, hint) = refusal(error.raw_os_error(), has_seccomp, paranoid());
    let message = format!("cannot measure: {cause} (perf_event_open: {error})");
    Err(failure(message, hint))
}

/// The cause and the remedy. A seccomp profile answers before the kernel looks at its setting.
fn refusal(errno: Option<i32>, has_seccomp: bool, paranoid: i32) -> (String, &'static str) {
    match errno {
        Some(libc::EPERM | libc::ENOSYS) if has_seccomp => (
            "a seccomp profile forbids perf events, as Docker's default one does".to_owned(),
            "start the container with `docker run --cap-add PERFMON`, or allow perf_event_open in the profile",
        ),
        Some(libc::ENOSYS) => (
            "this kernel has no perf events".to_owned(),
            "boot a kernel built with CONFIG_PERF_EVENTS=y",
        ),
        _ if paranoid > 2 => (
            format!(
                "kernel.perf_event_paranoid is {paranoid}, which reserves perf events for root"
            ),
            "allow users to measure their own processes with `sudo sysctl kernel.perf_event_paranoid=2`, or run Caliper with sudo",
        ),
        _ => (
            "a security module forbids perf events".to_owned(),
            "allow them in SELinux's or AppArmor's policy, whose log has the denial, or run Caliper with sudo",
        ),
    }
}

/// Those that watch all that runs on a CPU.
pub fn cpu_wide_events() -> Result<()> {
    let Err(error) = try_open_on_cpu(clock()) else {
        return Ok(());
    };
    let uid_map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let in_user_namespace = uid_map
        .split_whitespace()
        .nth(2)
        .is_some_and(|count| count != "4294967295");
    let hint = if in_user_namespace {
        "capabilities inside a user namespace, such as a rootless container's, do not count: run Caliper on the host".to_owned()
    } else {
        let grant = setcap_command([Capability::Bpf, Capability::Perfmon]);
        format!("run it with sudo; or grant the rights once: `{grant}`")
    };
    let message = format!("Caliper may not watch whole CPUs (perf_event_open: {error})");
    Err(failure(message, hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_that_can_freeze_are_ruled_out_by_their_version() {
        for (major, minor, patch) in [(5, 19, 0), (6, 0, 19), (6, 1, 35), (6, 2, 16), (6, 3, 9)] {
            assert!(check_version(KernelVersion(major, minor, patch)).is_err());
        }
        for (major, minor, patch) in [(5, 14, 0), (5, 18, 19), (6, 1, 36), (6, 3, 10), (7, 0, 0)] {
            assert!(check_version(KernelVersion(major, minor, patch)).is_ok());
        }
    }

    #[test]
    fn a_refusal_names_the_setting_that_caused_it() {
        let remedy = |errno, has_seccomp, paranoid| refusal(Some(errno), has_seccomp, paranoid).1;
        assert!(remedy(libc::EPERM, true, 4).contains("--cap-add PERFMON"));
        assert!(remedy(libc::EACCES, true, 4).contains("perf_event_paranoid=2"));
        assert!(remedy(libc::EACCES, false, 2).contains("SELinux"));
        assert!(remedy(libc::ENOSYS, false, 3).contains("CONFIG_PERF_EVENTS"));
    }
}
