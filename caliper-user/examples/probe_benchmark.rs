//! Times the probes of a generated C program with 5,000 functions. It needs root and gcc.
//!
//! `cargo run --example probe_benchmark -- target/release/caliper`
//!
//! The program makes calls for about 10 s. It reaches a new tenth of its first 4,000 functions
//! each second, and never the rest. The benchmark fails if setting up and tearing down take 2 s, or
//! if `fcover` slows the program by 10%.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const FUNCTIONS: usize = 5000;
const ROUNDS: usize = 3;

/// It prints the seconds that its calls took.
const MAIN: &str = "
int main(int argc, char **argv) {
    struct timespec start, end;
    unsigned long sum = 0, turns = atol(argv[1]);
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int stage = 0; stage < 10; stage++)
        for (unsigned long turn = 0; turn < turns; turn++)
            for (int index = 0; index < 400; index++) sum = table[400 * stage + index](sum);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf(\"%f\\n\", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}";

fn main() -> Result<()> {
    let caliper = std::env::args().nth(1).context("name the binary")?;
    let (caliper, folder) = (std::path::absolute(caliper)?, tempfile::tempdir()?);
    compile(folder.path())?;
    // The seconds of the calls, and of the whole command.
    let time = |measurement: Option<&str>, turns: u64| -> Result<(f64, f64)> {
        let mut command = Command::new(measurement.map_or(Path::new("env"), |_| &caliper));
        command.args(measurement.iter().flat_map(|name| [name, "-o", "report"]));
        let start = Instant::now();
        let output = command
            .args(["./many", &turns.to_string()])
            .current_dir(&folder)
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let calls = String::from_utf8_lossy(&output.stdout).trim().parse()?;
        Ok((calls, start.elapsed().as_secs_f64()))
    };

    let turns = (10_000.0 * 10.0 / time(None, 10_000)?.0) as u64;
    let mut rows = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        rows[0].push(time(Some("fcount"), 0)?.1);
        rows[1].push(time(Some("fcover"), 0)?.1);
        rows[2].push(time(None, turns)?.0);
        rows[3].push(time(Some("fcover"), turns)?.0);
    }
    let titles = [
        "fcount, start to report",
        "fcover, start to report",
        "calls, unmeasured",
        "calls, under fcover",
    ];
    for (title, row) in titles.iter().zip(&mut rows) {
        row.sort_by(f64::total_cmp);
        println!(
            "{title:24} {:6.2} s ({:.2} to {:.2})",
            row[ROUNDS / 2],
            row[0],
            row[ROUNDS - 1]
        );
    }
    let [counting, covering, alone, covered] = rows.map(|row| row[ROUNDS / 2]);
    println!(
        "{} calls; fcover adds {:.1}%",
        4000 * turns,
        100.0 * (covered / alone - 1.0)
    );
    ensure!(
        counting.max(covering) < 2.0,
        "set-up and tear-down take 2 s or more"
    );
    ensure!(
        covered < 1.1 * alone,
        "fcover slows the program by 10% or more"
    );
    Ok(())
}

fn compile(folder: &Path) -> Result<()> {
    let mut source = "#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\n".to_owned();
    for index in 0..FUNCTIONS {
        writeln!(
            source,
            "unsigned long f{index}(unsigned long sum) {{ return sum * 3 + {index}; }}"
        )?;
    }
    let names: Vec<_> = (0..FUNCTIONS).map(|index| format!("f{index}")).collect();
    writeln!(
        source,
        "unsigned long (*volatile table[])(unsigned long) = {{{}}};{MAIN}",
        names.join(",")
    )?;
    std::fs::write(folder.join("many.c"), source)?;
    let gcc = Command::new("gcc")
        .args(["-O1", "-g", "-o", "many", "many.c"])
        .current_dir(folder)
        .status();
    ensure!(gcc?.success(), "gcc failed");
    Ok(())
}
