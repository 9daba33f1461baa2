//! 20,000 samples a second on each CPU, all of which are busy.

use anyhow::Result;

use crate::figures::{Figure, head, row};
use crate::{Bench, output};

pub fn run(bench: &Bench) -> Result<()> {
    let cpus = std::thread::available_parallelism()?;
    head(&[
        "On each CPU, for 5 s at 20 kHz",
        "Kept",
        "Lost",
        "Missed",
        "Whole stacks, %",
    ]);
    for (name, command) in [
        ("spinner", "./spinner 1000000000000"),
        ("python3", "/usr/bin/python3 records.py 1000000"),
    ] {
        let mut figures: [Figure; 4] = Default::default();
        for _ in 0..bench.rounds {
            let script = format!("for cpu in $(seq {cpus}); do {command} & done; wait");
            output(
                bench
                    .command("caliper -s 20000Hz -e 5 --kill -r none sh -c")
                    .arg(script),
            )?;
            let [kept, lost, missed] = bench.query("SELECT samples, lost, missed FROM runs")?;
            let [whole] =
                bench.query("SELECT count(*) FROM samples WHERE stack_status = 'complete'")?;
            let values = [kept, lost, missed, 100.0 * whole / kept];
            figures
                .iter_mut()
                .zip(values)
                .for_each(|(figure, value)| figure.add(value));
        }
        let [kept, lost, missed, whole] = figures;
        row([
            name.to_owned(),
            kept.show(0),
            lost.show(0),
            missed.show(0),
            whole.show(1),
        ]);
    }
    Ok(())
}
