//! What heap profilers cost a program that calls `malloc(64)` and `free` at a steady rate.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::figures::{Figure, head, row};
use crate::{Bench, output};

const RATES: [u64; 3] = [10_000, 100_000, 1_000_000];
/// Of one turn of the program, unmeasured.
const SECONDS: u64 = 5;
const HEAPTRACK: &str = "/usr/lib/heaptrack/libheaptrack_preload.so";
/// What a profiler says when its probes are in place.
const STARTED: &str = "sampling has started";
/// What bcc's memleak does for these two functions. memleak itself needs the kernel's headers.
const MEMLEAK: &str = "
interval:ms:100 /!@said/ { @said = 1; system(\"echo sampling has started >&2\"); }
uprobe:./libc.so.6:malloc { @size[tid] = arg0; }
uretprobe:./libc.so.6:malloc /@size[tid]/ {
    @bytes[retval] = @size[tid]; @stack[retval] = ustack; @held[ustack] = sum(@size[tid]); delete(@size[tid]);
}
uprobe:./libc.so.6:free /@bytes[arg0]/ {
    @freed[@stack[arg0]] = sum(@bytes[arg0]); delete(@bytes[arg0]); delete(@stack[arg0]);
}";

/// The program, which waits for its turns. It has a C library of its own, for the probes.
struct Busy {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Busy {
    fn start(command: &mut Command) -> Result<Self> {
        command.env("LD_LIBRARY_PATH", ".");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        lines.next().context("the program did not start")??;
        Ok(Self { child, lines })
    }

    /// Its nanoseconds.
    fn turn(&mut self) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().context("no input")?)?;
        let line = self.lines.next().context("the program has ended")??;
        Ok(line.trim_end_matches(" ns").parse()?)
    }

    /// The same while a profiler is attached.
    fn turn_under(&mut self, profiler: &mut Command, log: &Path) -> Result<f64> {
        let mut profiler = profiler
            .stdout(Stdio::null())
            .stderr(File::create(log)?)
            .spawn()?;
        while !fs::read_to_string(log)?.contains(STARTED) {
            ensure!(profiler.try_wait()?.is_none(), "the profiler did not start");
            thread::sleep(Duration::from_millis(2));
        }
        let time = self.turn();
        output(Command::new("kill").args(["-INT", &profiler.id().to_string()]))?;
        ensure!(profiler.wait()?.success(), "the profiler failed");
        time
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let workloads = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/workloads");
    let mut compile = bench.command("gcc -O2 -g -o busy -I");
    output(compile.arg(&workloads).arg(workloads.join("heap/busy.c")))?;
    let libc = output(&mut bench.command("gcc -print-file-name=libc.so.6"))?;
    fs::copy(libc.trim(), bench.folder.join("libc.so.6"))?;
    let spin_ns = Busy::start(&mut bench.command("./busy 1 1000000000"))?.turn()? / 1e9;

    head(&[
        "Allocations a second",
        "Caliper, attached",
        "Its bytes, % of the truth",
        "Caliper, every call",
        "memleak's probes",
        "heaptrack",
        "A bystander",
    ]);
    for rate in RATES {
        let pairs = SECONDS * rate;
        let line = format!("./busy {pairs} {}", (1e9 / rate as f64 / spin_ns) as u64);
        let mut figures: [Figure; 6] = Default::default();
        for _ in 0..bench.rounds {
            let values = round(bench, &line, 64 * pairs)?;
            (figures.iter_mut().zip(values)).for_each(|(figure, value)| figure.add(value));
        }
        row([rate.to_string()]
            .into_iter()
            .chain(figures.map(|figure| figure.show(1))));
    }
    println!();
    memory(bench)
}

/// Each slowdown is in percent, against the mean of an unmeasured turn before and one after.
fn round(bench: &Bench, line: &str, bytes: u64) -> Result<[f64; 6]> {
    let (mut busy, idle) = (
        Busy::start(&mut bench.command(line))?,
        Busy::start(&mut bench.command(line))?,
    );
    let heap = |options: &str, pid: u32| bench.command(&format!("caliper heap -v {options}{pid}"));
    let log = bench.folder.join("log");
    let (pid, before) = (busy.child.id(), busy.turn()?);
    let attached = busy.turn_under(&mut heap("", pid), &log)?;
    let [found] = bench.query("SELECT sum(weight) FROM runs WHERE event = 'allocated'")?;
    let unlimited = busy.turn_under(&mut heap("--max-slowdown none ", pid), &log)?;
    let bystander = busy.turn_under(&mut heap("--max-slowdown none ", idle.child.id()), &log)?;
    let memleak = busy.turn_under(
        bench
            .command(&format!("bpftrace --unsafe -p {pid} -e"))
            .arg(MEMLEAK),
        &log,
    )?;
    let mut preloaded = bench.command(line);
    preloaded
        .env("LD_PRELOAD", HEAPTRACK)
        .env("DUMP_HEAPTRACK_OUTPUT", "/dev/null");
    let heaptrack = Busy::start(&mut preloaded)?.turn()?;
    let plain = (before + busy.turn()?) / 2.0;
    let [attached, unlimited, memleak, heaptrack, bystander] =
        [attached, unlimited, memleak, heaptrack, bystander]
            .map(|time| 100.0 * (time / plain - 1.0));
    let accuracy = 100.0 * found / bytes as f64;
    Ok([attached, accuracy, unlimited, memleak, heaptrack, bystander])
}

/// The most that Caliper has had resident, over ten turns of a million allocations. Its memory rises
/// and falls as it records, so a single reading would understate it.
fn memory(bench: &Bench) -> Result<()> {
    head(&[
        "Caliper's peak resident MB, with",
        "After 1 million allocations",
        "5 million",
        "10 million",
    ]);
    for period in ["512KiB", "1"] {
        let mut busy = Busy::start(&mut bench.command("./busy 1000000 0"))?;
        let line = format!(
            "caliper heap -s {period} --max-slowdown none -r none {}",
            busy.child.id()
        );
        let mut caliper = bench.command(&line).stdout(Stdio::null()).spawn()?;
        thread::sleep(Duration::from_secs(2));
        let mut cells = vec![format!("`-s {period}`")];
        for turn in 1..=10 {
            busy.turn()?;
            let status = fs::read_to_string(format!("/proc/{}/status", caliper.id()))?;
            let kilobytes = crate::bpf::field(&status, "VmHWM:").context("Caliper has ended")?;
            cells.extend(
                [1, 5, 10]
                    .contains(&turn)
                    .then(|| (kilobytes * 1024 / 1_000_000).to_string()),
            );
        }
        drop(busy);
        ensure!(caliper.wait()?.success(), "Caliper failed");
        let [calls, lost] =
            bench.query("SELECT allocations, lost FROM runs WHERE event = 'allocated'")?;
        ensure!(
            calls == 1e7 && lost == 0.0,
            "Caliper saw {calls} calls, and lost {lost}"
        );
        row(cells);
    }
    Ok(())
}
