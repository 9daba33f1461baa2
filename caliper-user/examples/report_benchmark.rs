//! Times `caliper report` on synthetic databases of 1 and 10 million samples.
//!
//! `cargo run --example report_benchmark -- target/release/caliper [FOLDER]`
//!
//! The databases are kept in FOLDER if one is given. They model a busy host: 200 processes of 10
//! threads, each of which runs its program's 5,000 stacks, about 30 frames deep, at very uneven
//! rates. It fails if the larger takes 3 s or 1 GB, or more than 12 times as long as the smaller.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use caliper_database::Writer;
use caliper_model::*;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const PROGRAMS: u32 = 20;
const PROCESSES: u32 = 200;
const THREADS: u32 = 2_000;
const FRAMES_EACH: u32 = 2_500;
const STACKS_EACH: u32 = 5_000;
const SAMPLES_IN_COMMIT: u64 = 100_000;
const PERIOD_NS: u64 = 10_000_000;
const START: Micros = 1_772_366_400_000_000;

fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1).map(PathBuf::from);
    let caliper = words
        .next()
        .context("give the path of a release build of caliper")?;
    let scratch = tempfile::tempdir()?;
    let folder = words.next().unwrap_or_else(|| scratch.path().to_owned());
    let mut results = Vec::new();
    for samples in [1_000_000, 10_000_000] {
        let database = folder.join(samples.to_string());
        if !database.exists() {
            write(&database, samples)?;
        }
        let files = std::fs::read_dir(&database)?.map(|file| Ok(file?.metadata()?.len()));
        let sizes: Vec<u64> = files.collect::<Result<_>>()?;
        let mut times = (0..5)
            .map(|_| time_report(&caliper, &database))
            .collect::<Result<Vec<_>>>()?;
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((wall, cpu), peak) = (
            times[2],
            getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() * 1024,
        );
        println!(
            "{samples} samples: {wall:.2} s ({cpu:.2} s of CPU; median of 5), {} MB of memory, {:.1} MB in {} files",
            peak / 1_000_000,
            sizes.iter().sum::<u64>() as f64 / 1e6,
            sizes.len()
        );
        results.push((wall, peak));
    }
    let (small, (wall, peak)) = (results[0].0, results[1]);
    ensure!(
        wall < 3.0 && peak < 1_000_000_000 && wall < 12.0 * small,
        "a limit was passed"
    );
    Ok(())
}

/// Wall and CPU seconds.
fn time_report(caliper: &Path, database: &Path) -> Result<(f64, f64)> {
    let cpu = || {
        getrusage(UsageWho::RUSAGE_CHILDREN)
            .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
    };
    let (start, cpu_before) = (Instant::now(), cpu()?);
    let status = Command::new(caliper)
        .arg("report")
        .arg(database)
        .stdout(Stdio::null())
        .status()?;
    ensure!(status.success(), "the report failed");
    Ok((
        start.elapsed().as_secs_f64(),
        (cpu()? - cpu_before) as f64 / 1e6,
    ))
}

fn write(path: &Path, samples: u64) -> Result<()> {
    let mut random = StdRng::seed_from_u64(1);
    let mut run = Run {
        host: "benchmark".into(),
        measurement: "scgprof".into(),
        target: RunTarget {
            system_wide: true,
            ..RunTarget::default()
        },
        start: START,
        end: START,
        unwind: Some("auto".into()),
        events: vec![RunEvent {
            name: "cpu-clock".into(),
            period: PERIOD_NS,
            cpus: 200,
            ..RunEvent::default()
        }],
        ..Run::default()
    };
    let mut writer = Writer::create(path)?.unlisted();
    let mut segment = names(&mut random);
    while !run.finished {
        let weight = PERIOD_NS + random.random_range(0..PERIOD_NS / 20);
        for _ in 0..SAMPLES_IN_COMMIT {
            // Each stack is sampled at least once.
            let number = run.events[0].kept.samples as u32;
            let (thread, stack) = if number < PROGRAMS * STACKS_EACH {
                (number % THREADS, number / PROGRAMS)
            } else {
                (
                    random.random_range(0..THREADS),
                    zipf(&mut random, STACKS_EACH),
                )
            };
            let program = thread % PROGRAMS;
            run.end += random.random_range(0..100);
            run.events[0].kept += Tally { samples: 1, weight };
            segment.samples.push(Sample {
                time: run.end,
                event: 0,
                weight,
                cpu_ns: Some(weight),
                state: ThreadState::Running,
                cpu: random.random_range(0..200),
                thread,
                cgroup: Some(program),
                stack: program * STACKS_EACH + stack,
                wait: None,
                data: None,
            });
        }
        run.finished = run.events[0].kept.samples >= samples;
        writer.commit(&run, std::mem::take(&mut segment))?;
    }
    Ok(())
}

/// A number below `limit`, whose odds fall in inverse proportion to it.
fn zipf(random: &mut StdRng, limit: u32) -> u32 {
    f64::from(limit).powf(random.random()) as u32 - 1
}

/// Every table but the samples.
fn names(random: &mut StdRng) -> Segment {
    let mut rows = Segment::default();
    for id in 0..PROGRAMS {
        rows.modules.push(Module {
            id,
            name: format!("program{id}"),
            path: None,
            build_id: Some(format!("{id:040x}")),
            language: Language::Native,
            runtime: None,
        });
        rows.cgroups.push(Cgroup {
            id,
            path: format!("/system.slice/program{id}.service"),
            container: None,
            pod: None,
            namespace: None,
        });
    }
    for id in 0..PROCESSES {
        rows.processes.push(Process {
            ppid: 1,
            cgroup: Some(id % PROGRAMS),
            ..Process::root(id, 1000 + id, format!("program{}", id % PROGRAMS), START)
        });
    }
    for id in 0..THREADS {
        rows.threads.push(Thread {
            id,
            process: id % PROCESSES,
            tid: 5000 + id,
            name: format!("worker{}", id / PROCESSES),
        });
    }
    for id in 0..PROGRAMS * FRAMES_EACH {
        let function = format!(
            "service::part{}::Handler<std::vector<int>>::step{}(Request const&)",
            id / 100,
            id / 4
        );
        let symbol = Symbol {
            definition: String::new(),
            function,
            file: Some(format!("/src/part{}.cc", id / 100)),
            line: Some(10 + id % 100),
        };
        rows.frames.push(Frame {
            id,
            module: id / FRAMES_EACH,
            address: u64::from(id) * 16,
            function_start: None,
            named: true,
            symbols: vec![symbol],
        });
    }
    for id in 0..PROGRAMS * STACKS_EACH {
        let first = id / STACKS_EACH * FRAMES_EACH;
        let frames = (0..random.random_range(10..=50)).map(|_| first + zipf(random, FRAMES_EACH));
        rows.stacks.push(Stack {
            id,
            frames: frames.collect(),
            status: StackStatus::Complete,
            lacks_runtime_frames: false,
        });
    }
    rows
}
