//! What `offcpu` and `latency` add to a pipe's round trip, beside offcputime from libbpf-tools.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::figures::{Figure, head, row};
use crate::{Bench, output};

/// None of them says when it has begun. The check of its output shows that this was enough.
const START_UP: Duration = Duration::from_secs(2);

/// Each takes a PID next, and prints this text if it has seen the round trips.
const TOOLS: [(&str, &str); 7] = [
    ("", ""),
    ("caliper offcpu", "round_trip"),
    ("caliper offcpu --min-wait 1ms", "were under --min-wait"),
    ("offcputime -p", "pipe_read"),
    ("caliper latency --syscall read", "read: "),
    ("caliper latency --syscall *", "write: 600,001 calls"),
    ("caliper latency --function round_trip", "300,000 calls"),
];

pub fn run(bench: &Bench) -> Result<()> {
    std::fs::write(
        bench.folder.join("ping_pong.c"),
        include_str!("../workloads/ping_pong.c"),
    )?;
    output(
        &mut bench.command("gcc -O2 -g -fno-omit-frame-pointer -pthread -o ping_pong ping_pong.c"),
    )?;
    let mut figures: [Figure; TOOLS.len()] = Default::default();
    for _ in 0..bench.rounds {
        for (tool, figure) in TOOLS.into_iter().zip(&mut figures) {
            figure.add(time(bench, tool)?);
        }
    }
    head(&["Attached", "Microseconds a round trip"]);
    for ((line, _), figure) in TOOLS.into_iter().zip(figures) {
        let title = if line.is_empty() {
            "nothing".into()
        } else {
            format!("`{line}`")
        };
        row([title, figure.show(2)]);
    }
    Ok(())
}

fn time(bench: &Bench, (line, proof): (&str, &str)) -> Result<f64> {
    let mut command = bench.command("./ping_pong");
    let mut target = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let attach = || {
        let mut command = bench.command(&format!("{line} {}", target.id()));
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    let tool = (!line.is_empty()).then(attach).transpose()?;
    std::thread::sleep(START_UP);
    let (mut input, mut micros) = (target.stdin.take().context("no pipe")?, String::new());
    writeln!(input)?;
    BufReader::new(target.stdout.take().context("no pipe")?).read_line(&mut micros)?;
    if let Some(tool) = tool {
        output(&mut bench.command(&format!("kill -INT {}", tool.id())))?;
        let printed = tool.wait_with_output()?;
        let [report, errors] =
            [&printed.stdout, &printed.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(
            report.contains(proof),
            "`{line}` saw no round trips: {report}{errors}"
        );
    }
    drop(input);
    target.wait()?;
    Ok(micros.trim().parse()?)
}
