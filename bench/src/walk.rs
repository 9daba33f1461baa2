//! The eBPF time of one sample of a warm 32-frame stack, beside two floors.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::bpf::{self, call, helper, instruction, op};
use crate::figures::{Figure, head, row};
use crate::watch::{interrupt, start_sampling};

const PERIOD_NS: u64 = 250_000;
pub const FOREVER: u64 = 1 << 50;

/// `bpf_get_stack(context, buffer, 512, BPF_F_USER_STACK)`
const FRAME_POINTER_WALK: [u64; 5] = [
    instruction(op::COPY, 2, 10, 0, 0),
    instruction(op::ADD, 2, 0, 0, -512),
    instruction(op::SET, 3, 0, 0, 512),
    instruction(op::SET, 4, 0, 0, 256),
    call(helper::GET_STACK),
];

pub fn run(bench: &Bench) -> Result<()> {
    let _timing = bpf::enable_timing()?;
    let mut figures: [Figure; 3] = Default::default();
    for _ in 0..bench.rounds {
        for (figure, body) in figures.iter_mut().zip([&[][..], &FRAME_POINTER_WALK]) {
            figure.add(while_running(
                bench,
                &format!("./framed-spinner {FOREVER}"),
                |spinner| {
                    let program = bpf::load(bpf::PERF_EVENT, body)?;
                    let _timer = bpf::on_timer(&program, spinner.id(), PERIOD_NS)?;
                    Ok(warm_microseconds(&program))
                },
            )?);
        }
        figures[2].add(sample_microseconds(
            bench,
            "",
            &format!("./spinner {FOREVER}"),
        )?);
    }
    head(&["Program, at 4 kHz", "eBPF time of one sample, µs"]);
    let names = [
        "An empty one",
        "The kernel's walk of frame pointers, which sends nothing",
        "Caliper, without frame pointers",
    ];
    names
        .iter()
        .zip(figures)
        .for_each(|(name, figure)| row([*name, &figure.show(2)]));
    Ok(())
}

/// Caliper's time for a sample of a program that never ends. Each of the `options` ends in a space.
pub fn sample_microseconds(bench: &Bench, options: &str, line: &str) -> Result<f64> {
    while_running(bench, line, |program| {
        let caliper = start_sampling(
            bench,
            &format!("{options}-s {PERIOD_NS}ns {}", program.id()),
        )?;
        let microseconds = bpf::sampler_of(caliper.id())
            .as_ref()
            .map(warm_microseconds);
        interrupt(caliper)?;
        microseconds.context("Caliper has no sampling program")
    })
}

fn while_running(
    bench: &Bench,
    line: &str,
    measure: impl FnOnce(&Child) -> Result<f64>,
) -> Result<f64> {
    let mut spinner = bench.command(line).spawn()?;
    let result = measure(&spinner);
    spinner.kill()?;
    spinner.wait()?;
    result
}

fn warm_microseconds(program: &OwnedFd) -> f64 {
    let read = |milliseconds| {
        sleep(Duration::from_millis(milliseconds));
        bpf::timing(program)
    };
    let before = read(500);
    let after = read(2000);
    (after[0] - before[0]) / (after[1] - before[1]) / 1e3
}
