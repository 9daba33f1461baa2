//! How soon Caliper starts, and is done.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::figures::{Figure, head, row};
use crate::watch::{interrupt, start_sampling};
use crate::{Bench, output};

const PROCESSES: usize = 1000;

pub fn run(bench: &Bench) -> Result<()> {
    let mut whole = Figure::default();
    let mut crowded = Figure::default();
    for _ in 0..5 * bench.rounds {
        let start = Instant::now();
        output(&mut bench.command("caliper /bin/true"))?;
        whole.add(start.elapsed().as_secs_f64());
    }
    let script = format!("for turn in $(seq {PROCESSES}); do sleep 600 & done; wait");
    let mut crowd = bench.command("sh -c").arg(script).spawn()?;
    while bench.cgroup.pids().len() <= PROCESSES {
        ensure!(
            crowd.try_wait()?.is_none(),
            "cannot start {PROCESSES} processes"
        );
        sleep(Duration::from_millis(100));
    }
    for _ in 0..bench.rounds {
        let start = Instant::now();
        let caliper = start_sampling(
            bench,
            &format!("-w --cgroup {}", bench.cgroup.folder.display()),
        )?;
        crowded.add(start.elapsed().as_secs_f64());
        interrupt(caliper)?;
    }
    bench.cgroup.empty();
    crowd.wait()?;
    crate::watch::reap_orphans();
    head(&["Command", "Seconds"]);
    row([
        "`caliper /bin/true`, to the end of its report",
        &whole.show(2),
    ]);
    row([
        format!("`caliper -w` on a cgroup of {PROCESSES} processes, until it samples"),
        crowded.show(2),
    ]);
    Ok(())
}
