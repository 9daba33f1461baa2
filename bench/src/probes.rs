//! The probes of a generated C program with 5,000 functions.
//!
//! The program makes calls for about 10 s. It reaches a new tenth of its first 4,000 functions
//! each second, and never the rest.

use std::fmt::Write;
use std::time::Instant;

use anyhow::Result;

use crate::figures::{Figure, head, row};
use crate::{Bench, output};

const FUNCTIONS: usize = 5000;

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

pub fn run(bench: &Bench) -> Result<()> {
    compile(bench)?;
    // The seconds of the calls, and of the whole command.
    let time = |before: &str, turns: u64| -> Result<(f64, f64)> {
        let start = Instant::now();
        let calls = output(&mut bench.command(&format!("{before} ./many {turns}")))?;
        Ok((calls.trim().parse()?, start.elapsed().as_secs_f64()))
    };
    let scaled = |turns: u64| anyhow::Ok((turns as f64 * 10.0 / time("env", turns)?.0) as u64);
    let turns = scaled(scaled(10_000)?)?;
    let mut figures: [Figure; 4] = Default::default();
    for _ in 0..bench.rounds {
        figures[0].add(time("caliper fcount -o report", 0)?.1);
        figures[1].add(time("caliper fcover -o report", 0)?.1);
        figures[2].add(time("env", turns)?.0);
        figures[3].add(time("caliper fcover -o report", turns)?.0);
    }
    head(&["With 5,000 functions", "Seconds"]);
    let titles = [
        "`fcount` of an idle run, with set-up, tear-down and report".to_owned(),
        "The same for `fcover`".to_owned(),
        format!("{} million calls, unmeasured", turns / 250),
        "The same under `fcover`".to_owned(),
    ];
    titles
        .into_iter()
        .zip(figures)
        .for_each(|(title, figure)| row([title, figure.show(2)]));
    Ok(())
}

fn compile(bench: &Bench) -> Result<()> {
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
    std::fs::write(bench.folder.join("many.c"), source)?;
    output(&mut bench.command("gcc -O1 -g -o many many.c")).map(drop)
}
