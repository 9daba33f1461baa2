//! What an agent costs. These are too long for every run: `cargo xtask soak` runs them.

use std::collections::BTreeMap;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use caliper_sys::clock::process_cpu_ns;

use super::faults::kill_at_random;
use super::{Agent, STORE, files, gaps, notes, query, table};
use crate::runtimes::Runtime;
use crate::support::{Cgroup, Guard, Scratch, args, spinner};

const MB: f64 = 1e6;
const PYTHON: &str = "import json, re, zlib
while True:
    text = json.dumps([{'n': n, 's': str(n) * 3} for n in range(2000)])
    sorted(re.findall(r'\\d+', text)), json.loads(zlib.decompress(zlib.compress(text.encode())))";
const BUILD: &str = "while :; do for f in /usr/share/doc/zlib1g-dev/examples/*.c; do
    gcc -O2 -g -w -shared -fPIC $f -o $0.so 2>/dev/null; done; done";

/// As the kernel accounts for an agent and its helpers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    pub ebpf_ns: u64,
    /// The helpers' pages of the executable are the agent's too, and count once.
    pub resident: u64,
    /// The part of that which the kernel cannot take back.
    pub heaps: u64,
    /// The agent's own peak so far, with what its helpers have now.
    pub peak: u64,
    pub maps: u64,
    pub descriptors: u64,
}

fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let read = |path: String| fs::read_to_string(path).unwrap_or_default();
        let bytes = |status: &str, key| field(status, key).unwrap_or(0) << 10;
        let infos = fs::read_dir(format!("/proc/{pid}/fdinfo"))
            .unwrap()
            .flatten();
        let infos: Vec<_> = infos
            .flat_map(|entry| fs::read_to_string(entry.path()))
            .collect();
        let once_each = |id, key| {
            let pairs = infos
                .iter()
                .filter_map(|info| field(info, id).zip(field(info, key)));
            pairs.collect::<BTreeMap<_, _>>().values().sum()
        };
        let (status, stat) = (
            read(format!("/proc/{pid}/status")),
            read(format!("/proc/{pid}/stat")),
        );
        let reaped = stat
            .rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(13)
            .take(2);
        let reaped_ns: u64 = reaped
            .map(|ticks| ticks.parse::<u64>().unwrap() * 10_000_000)
            .sum();
        let (mut cpu_ns, mut of_helpers) = (process_cpu_ns(pid).unwrap() + reaped_ns, 0);
        // Until its exec, a helper shows all of the agent's memory as its own.
        for helper in caliper_sys::procfs::pids() {
            if caliper_sys::procfs::stat(helper)
                .is_some_and(|stat| stat.ppid == pid && !stat.is_fork)
            {
                let status = read(format!("/proc/{helper}/status"));
                of_helpers += bytes(&status, "RssAnon:") + bytes(&status, "RssShmem:");
                cpu_ns += process_cpu_ns(helper).unwrap_or(0);
            }
        }
        Self {
            cpu_ns,
            ebpf_ns: once_each("prog_id:", "run_time_ns:"),
            resident: bytes(&status, "VmRSS:") + of_helpers,
            heaps: bytes(&status, "RssAnon:") + of_helpers,
            peak: bytes(&status, "VmHWM:") + of_helpers,
            maps: once_each("map_id:", "memlock:"),
            descriptors: infos.len() as u64,
        }
    }
}

fn with_defaults(scratch: &Scratch, cgroup: &Cgroup, more: &str) -> Agent {
    let mut command = scratch.command(args![
        "agent",
        "--store",
        STORE,
        "--cgroup",
        cgroup.folder()
    ]);
    Agent::spawn(command.args(more.split_whitespace()))
}

/// Runs a load on every CPU under an agent with its defaults. After the first whole interval, it
/// measures those of `CALIPER_MINUTES`, or two. Gives the percentage of one core.
fn cost<T>(load: impl Fn(&Scratch, &Cgroup, usize) -> T) -> f64 {
    let minutes = std::env::var("CALIPER_MINUTES").map_or(2, |text| text.parse().unwrap());
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let _counting = aya::sys::enable_stats(aya::sys::Stats::RunTime).unwrap();
    let cpus = std::thread::available_parallelism().unwrap().get();
    let _load: Vec<_> = (0..cpus).map(|cpu| load(&scratch, &cgroup, cpu)).collect();
    let mut agent = with_defaults(&scratch, &cgroup, "");
    let (mut peak, mut maps) = (0, 0);
    let mut until_stored = |intervals| loop {
        sleep(Duration::from_millis(500));
        let usage = Usage::of(agent.pid());
        (peak, maps) = (usage.peak.max(peak), usage.maps.max(maps));
        if agent.events("interval_stored").len() >= intervals {
            return (Instant::now(), Usage::of(agent.pid()));
        }
    };
    let (before, after) = (until_stored(2), until_stored(2 + minutes));
    let percent = |ns: u64| ns as f64 / 1e7 / (after.0 - before.0).as_secs_f64();
    let user = percent(after.1.cpu_ns - before.1.cpu_ns);
    let ebpf = percent(after.1.ebpf_ns - before.1.ebpf_ns);
    agent.interrupt();

    let runs = table(&scratch, "runs");
    let measured = crate::support::Table(runs[2..2 + minutes].to_vec());
    let samples = measured.sum("samples") as f64;
    let stored = crate::support::Table(agent.events("interval_stored")[2..2 + minutes].to_vec());
    let whole = table(&scratch, "samples").share(|row| row.text("stack_status") == "complete");
    let lacking = table(&scratch, "samples").share(|row| row.get("lacks_runtime_frames") == true);
    println!(
        "{:.2}% lack their runtime frames; notes: {:?}",
        100.0 * lacking,
        notes(&runs)
    );
    println!(
        "CPU: {:.3}% = {user:.3}% in user space + {ebpf:.3}% in eBPF",
        user + ebpf
    );
    println!("before that: {} ms in all", before.1.cpu_ns / 1_000_000);
    println!(
        "peak: {:.1} MB resident, {:.1} MB of maps",
        peak as f64 / MB,
        maps as f64 / MB
    );
    println!(
        "{:.1} samples a second, {} lost, {:.2}% whole; load average {}",
        samples / 60.0 / minutes as f64,
        runs.sum("lost"),
        100.0 * whole,
        &fs::read_to_string("/proc/loadavg").unwrap()[..14],
    );
    println!(
        "{:.1} bytes a sample as written",
        stored.sum("bytes") as f64 / samples
    );
    scratch.ok(args!["compact", STORE, "--older-than", 0]);
    let rolled_up: u64 = files(&scratch.join(STORE)).values().sum();
    let rows = query(&scratch, "SELECT COUNT(*) AS n FROM samples", args![STORE]).sum("n");
    let all = runs.sum("samples") as f64;
    println!(
        "{:.1} rolled up, in {rows} rows for {all} samples",
        rolled_up as f64 / all
    );
    assert!(ebpf > 0.0 && peak as f64 <= 100.0 * MB && maps as f64 <= 32.0 * MB);
    user + ebpf
}

#[test]
#[ignore = "a benchmark of four minutes"]
fn cost_under_long_running_programs() {
    let percent = cost(|_, cgroup, cpu| match cpu % 2 {
        0 => cgroup.start(args!["/usr/bin/python3", "-c", PYTHON]),
        _ => cgroup.start(args!["sh", "-c", "exec xz -T1 </dev/urandom >/dev/null"]),
    });
    assert!(percent <= 0.2);
}

#[test]
#[ignore = "a benchmark of four minutes"]
fn cost_under_a_continuous_build() {
    let percent = cost(|scratch, cgroup, cpu| {
        cgroup.start(args!["sh", "-c", BUILD, scratch.join(cpu.to_string())])
    });
    assert!(percent <= 2.0);
}

#[test]
#[ignore = "a benchmark of four minutes"]
fn cost_under_five_runtimes() {
    let names = ["python-3.15", "java-25", "node-26", "php-8.5", "ruby-4.0"];
    let percent = cost(|scratch, cgroup, cpu| {
        let command = |name| Runtime::named(name).command(scratch, &[], "split");
        let programs = names.iter().filter(|_| cpu == 0);
        programs
            .map(|name| cgroup.start([command(name), args![1_000_000]].concat()))
            .collect::<Vec<_>>()
    });
    assert!(percent <= 1.0);
}

#[test]
#[ignore = "a benchmark of half an hour"]
fn memory_stays_level_while_programs_and_cgroups_come_and_go() {
    const MINUTES: usize = 30;
    // Each turn has a new file, run in a new cgroup. Every 25th also compiles one.
    let script = r#"n=0; while :; do n=$((n + 1))
        cp "$0" "p$n" && mkdir "$1/job$n" && sh -c 'echo $$ >"$0/cgroup.procs"; exec "$1" 5' "$1/job$n" "./p$n"
        [ $((n % 25)) = 0 ] && echo "int f$n(int a) { return a * $n; }" | gcc -O2 -shared -xc - -o lib.so
        sleep 0.2; rm "p$n"; rmdir "$1/job$n"; done"#;
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut agent = with_defaults(&scratch, &cgroup, "-s 499Hz --interval 10s");
    let mut trickle = scratch.program("sh");
    trickle.args(args!["-c", script, spinner("brief"), cgroup.folder()]);
    let trickle = Guard::spawn(cgroup.holding(&mut trickle));

    println!(
        "minute  resident MB  of it heaps  maps MB  descriptors   (the median of each minute)"
    );
    let minute = |minute| {
        let second = |_| {
            sleep(Duration::from_secs(2));
            let usage = Usage::of(agent.pid());
            [usage.resident, usage.heaps, usage.maps, usage.descriptors]
        };
        let mut readings: Vec<_> = (0..30).map(second).collect();
        let median = [0, 1, 2, 3].map(|part| {
            readings.sort_by_key(|reading| reading[part]);
            readings[15][part] as f64
        });
        let [resident, heaps, maps, descriptors] = median;
        println!(
            "{minute:6}  {:11.1}  {:11.1}  {:7.1}  {descriptors:11}",
            resident / MB,
            heaps / MB,
            maps / MB
        );
        median
    };
    let minutes: Vec<_> = (1..=MINUTES).map(minute).collect();
    drop(trickle);
    agent.interrupt();

    let runs = table(&scratch, "runs");
    let sql = "SELECT COUNT(*) AS images, COUNT(DISTINCT path) AS programs, COUNT(DISTINCT cgroup) AS cgroups FROM processes";
    println!("{}", query(&scratch, sql, args![STORE]).only().0);
    println!(
        "{} intervals, {} samples, {} lost",
        runs.len(),
        runs.sum("samples"),
        runs.sum("lost")
    );
    assert!(gaps(&runs).is_empty() && !notes(&runs).contains(&"memory_evicted".into()));
    for part in 0..4 {
        let peak = |minutes: &[[f64; 4]]| {
            minutes
                .iter()
                .map(|minute| minute[part])
                .fold(0.0, f64::max)
        };
        let (early, late) = minutes.split_at(MINUTES / 2);
        assert!(
            peak(late) <= 1.05 * peak(early),
            "{} after {}",
            peak(late),
            peak(early)
        );
    }
}

#[test]
#[ignore = "a benchmark of two minutes"]
fn twenty_kills_cost_one_interval_each() {
    const INTERVAL: Duration = Duration::from_secs(2);
    let costs = kill_at_random(20, INTERVAL);
    println!(
        "milliseconds lost: {:?}",
        Vec::from_iter(costs.iter().map(|cost| cost / 1000))
    );
    // A kill just after a cut takes the interval that is being written, and the first moments of the next.
    let whole = |lost: &i64| lost / INTERVAL.as_micros() as i64;
    assert!(costs.iter().map(whole).all(|intervals| intervals <= 1));
}
