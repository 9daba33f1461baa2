//! What `--live` costs while it shows a cgroup at 99 Hz, beside the same run without a screen.

use std::fs::{self, File};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use anyhow::{Result, ensure};

use crate::bpf::field;
use crate::figures::{Figure, head, row};
use crate::watch::interrupt;
use crate::{Bench, output};

/// Starting, and reading the symbols of what already runs, are over by then.
const WARM_UP: Duration = Duration::from_secs(10);
const MEASURED: Duration = Duration::from_secs(30);

const WORKLOADS: [(&str, &str); 2] = [
    (
        "python3 and spinner",
        "/usr/bin/python3 records.py 1000000 & ./spinner 1000000000000",
    ),
    (
        "python3 and gcc",
        "/usr/bin/python3 records.py 1000000 &
         while gcc -O2 -c /usr/share/doc/zlib1g-dev/examples/gun.c; do :; done",
    ),
];

pub fn run(bench: &Bench) -> Result<()> {
    head(&[
        "Workload",
        "Screen",
        "Own CPU, % of a core",
        "Resident, MB",
        "Sent to the terminal, kB/s",
    ]);
    for (name, script) in WORKLOADS {
        let mut figures: [[Figure; 3]; 2] = Default::default();
        for _ in 0..bench.rounds {
            for (figures, option) in figures.iter_mut().zip(["--no-progress", "--live"]) {
                let values = measure(bench, script, option)?;
                (figures.iter_mut().zip(values)).for_each(|(figure, value)| figure.add(value));
            }
        }
        for (screen, [cpu, memory, sent]) in ["none", "`--live`"].into_iter().zip(figures) {
            row([name, screen, &cpu.show(2), &memory.show(0), &sent.show(1)]);
        }
    }
    Ok(())
}

fn measure(bench: &Bench, script: &str, option: &str) -> Result<[f64; 3]> {
    let (mut master, slave) = terminal()?;
    let mut workload = bench
        .command("sh -c")
        .arg(script)
        .stdout(Stdio::null())
        .spawn()?;
    let cgroup = output(&mut bench.command("sed -n s/^0:://p /proc/self/cgroup"))?;
    let line = format!(
        "caliper -s 99Hz -r none -o report {option} --cgroup {}",
        cgroup.trim()
    );
    let mut command = bench.command(&line);
    command
        .env("TERM", "xterm")
        .stdin(slave.try_clone()?)
        .stdout(slave.try_clone()?)
        .stderr(slave);
    let caliper = command.spawn()?;
    drop(command);
    let screen = bench.folder.join("screen");
    let mut copy = File::create(&screen)?;
    let reader = thread::spawn(move || io::copy(&mut master, &mut copy));

    thread::sleep(WARM_UP);
    let (start, cpu_before, sent_before) = (
        Instant::now(),
        cpu_seconds(caliper.id()),
        screen.metadata()?.len(),
    );
    thread::sleep(MEASURED);
    let cpu = cpu_seconds(caliper.id()) - cpu_before;
    let (sent, seconds) = (
        screen.metadata()?.len() - sent_before,
        start.elapsed().as_secs_f64(),
    );
    let status = fs::read_to_string(format!("/proc/{}/status", caliper.id()))?;
    let resident = field(&status, "VmRSS:").unwrap_or(0) << 10;

    interrupt(caliper)?;
    bench.cgroup.empty();
    workload.wait()?;
    // It ends with an error once the terminal has been closed.
    let _ = reader.join();
    let has_drawn = String::from_utf8_lossy(&fs::read(screen)?).contains("python3");
    ensure!(
        has_drawn == (option == "--live"),
        "the screen is not as {option} makes it"
    );
    Ok([
        100.0 * cpu / seconds,
        resident as f64 / 1e6,
        sent as f64 / 1e3 / seconds,
    ])
}

/// Of a process and its helpers, ended or not.
fn cpu_seconds(pid: u32) -> f64 {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let stat = read(format!("/proc/{pid}/stat"));
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    // utime, stime, cutime and cstime, in hundredths of a second.
    let ticks: f64 = fields.skip(11).take(4).flat_map(str::parse::<f64>).sum();
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children =
        String::from_iter(threads.map(|task| read(format!("{}/children", task.path().display()))));
    let children = children.split_whitespace().flat_map(str::parse);
    ticks / 100.0 + children.map(cpu_seconds).sum::<f64>()
}

/// The two ends of a pseudo-terminal of 160 columns and 50 rows.
fn terminal() -> Result<(File, OwnedFd)> {
    let size = libc::winsize {
        ws_row: 50,
        ws_col: 160,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let (mut master, mut slave) = (0, 0);
    // SAFETY: it writes two new descriptors, which nothing else owns, and reads one `winsize`.
    unsafe {
        let result = libc::openpty(&mut master, &mut slave, ptr::null_mut(), ptr::null(), &size);
        ensure!(result == 0, "openpty: {}", io::Error::last_os_error());
        Ok((File::from_raw_fd(master), OwnedFd::from_raw_fd(slave)))
    }
}
