//! Runs a profiler, and watches what it takes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::Bench;
use crate::bpf::{self, field};

/// With this argument, the benchmark runs the script `command` and writes its times to `times`.
pub const WRAPPER: &str = "--run-workload";
const POLL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Cost {
    /// With that of the workload.
    pub cpu_seconds: f64,
    /// Resident in the profiler and its helpers, and in its eBPF maps.
    pub peak_bytes: u64,
    pub sampler: Option<OwnedFd>,
}

/// Of this process with `libc::RUSAGE_SELF`, or of the children that it has waited for.
pub fn cpu_seconds(who: i32) -> f64 {
    // SAFETY: all zeros is a value, which the call then fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

/// Its output goes to the file `output`.
pub fn watch(bench: &Bench, command: &mut Command) -> Result<Cost> {
    // So that a helper that outlives its parent is counted too.
    // SAFETY: the argument is no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    let before = cpu_seconds(libc::RUSAGE_CHILDREN);
    let errors = bench.folder.join("errors");
    command
        .stdout(File::create(bench.folder.join("output"))?)
        .stderr(File::create(&errors)?);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {command:?}"))?;
    let mut cost = Cost::default();
    let mut map_bytes = 0;
    for turn in 0.. {
        if let Some(status) = child.try_wait()? {
            ensure!(
                status.success(),
                "{command:?} failed: {}",
                fs::read_to_string(errors)?
            );
            break;
        }
        if turn % 8 == 0 {
            map_bytes = maps_of(child.id()) as i64 - mapped_rings(child.id()) as i64;
            cost.sampler = cost.sampler.or_else(|| bpf::sampler_of(child.id()));
        }
        cost.peak_bytes = cost
            .peak_bytes
            .max(resident(child.id()).saturating_add_signed(map_bytes));
        thread::sleep(POLL);
    }
    reap_orphans();
    cost.cpu_seconds = cpu_seconds(libc::RUSAGE_CHILDREN) - before;
    Ok(cost)
}

/// Waits for every child, those that were adopted included.
pub fn reap_orphans() {
    // SAFETY: a null pointer asks for no status.
    while unsafe { libc::wait(std::ptr::null_mut()) } > 0 {}
}

fn maps_of(pid: u32) -> u64 {
    let maps = bpf::descriptors(pid)
        .filter_map(|info| field(&info, "map_id:").zip(field(&info, "memlock:")));
    BTreeMap::from_iter(maps).values().sum()
}

/// A ring buffer is mapped twice, and each mapping counts as resident beside the map itself.
fn mapped_rings(pid: u32) -> u64 {
    let maps = fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap_or_default();
    let rings = maps.split("anon_inode:bpf-map\n").skip(1);
    rings.filter_map(|ring| field(ring, "Rss:")).sum::<u64>() << 10
}

/// A process's peak, and what its helpers hold now apart from mapped files.
fn resident(pid: u32) -> u64 {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .map(|task| read(format!("{}/children", task.path().display())))
        .collect();
    let helpers = children
        .split_whitespace()
        .filter(|pid| !read(format!("/proc/{pid}/cmdline")).contains(WRAPPER));
    let kibibytes = helpers.map(|helper| {
        let status = read(format!("/proc/{helper}/status"));
        ["RssAnon:", "RssShmem:"]
            .iter()
            .filter_map(|key| field(&status, key))
            .sum::<u64>()
    });
    (kibibytes.sum::<u64>() + field(&read(format!("/proc/{pid}/status")), "VmHWM:").unwrap_or(0))
        << 10
}

/// Starts `caliper OPTIONS`, and returns once it is sampling.
pub fn start_sampling(bench: &Bench, options: &str) -> Result<Child> {
    let mut command = bench.command(&format!("caliper -v -r none -o report {options}"));
    let mut caliper = command.stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(caliper.stderr.take().context("no pipe")?)
        .lines()
        .map_while(Result::ok);
    if !lines.any(|line| line.contains("sampling has started")) {
        bail!("{command:?} did not start");
    }
    thread::spawn(move || lines.count());
    Ok(caliper)
}

pub fn signal(process: &Child, signal: i32) {
    // SAFETY: it takes no pointer, and a child's PID is ours until we wait for it.
    unsafe { libc::kill(process.id() as i32, signal) };
}

pub fn interrupt(mut caliper: Child) -> Result<()> {
    signal(&caliper, libc::SIGINT);
    ensure!(caliper.wait()?.success(), "Caliper failed");
    Ok(())
}
