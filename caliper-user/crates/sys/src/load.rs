//! The kernel's totals of how CPUs were used and for how long tasks stalled: `/proc/stat` and PSI.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use caliper_model::{CpuTimes, Pressure};

/// `/proc/stat` counts in hundredths of a second, on every processor that Caliper runs on.
const TICK_NS: u64 = 10_000_000;

/// Since boot.
pub fn cpu_times() -> Option<CpuTimes> {
    parse_cpu_times(BufReader::new(File::open("/proc/stat").ok()?))
}

pub fn parse_cpu_times(stat: impl BufRead) -> Option<CpuTimes> {
    let mut lines = stat.lines().map_while(Result::ok);
    let first = lines.next()?;
    let ticks = first.strip_prefix("cpu ")?.split_whitespace();
    let times = ticks.map(|ticks| ticks.parse::<u64>().ok()?.checked_mul(TICK_NS));
    // The time of guests, which comes after these, is part of `user` and `nice` too.
    let [user, nice, system, idle, iowait, irq, softirq, steal] =
        times.take(8).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(CpuTimes {
        cpus: lines.take_while(|line| line.starts_with("cpu")).count() as u32,
        user_ns: user.checked_add(nice)?,
        system_ns: system.checked_add(irq)?.checked_add(softirq)?,
        idle_ns: idle,
        iowait_ns: iowait,
        steal_ns: steal,
    })
}

/// Since boot. A kernel without PSI gives no figure.
pub fn host_pressure() -> Pressure {
    Pressure {
        // It is not defined for a whole host, and the kernel prints 0.
        cpu_full_ns: None,
        ..read_pressure(|resource| fs::read_to_string(format!("/proc/pressure/{resource}")).ok())
    }
}

/// Since the cgroup with this folder was made. Only v2 has it.
pub fn cgroup_pressure(folder: &Path) -> Pressure {
    read_pressure(|resource| fs::read_to_string(folder.join(format!("{resource}.pressure"))).ok())
}

fn read_pressure(read: impl Fn(&str) -> Option<String>) -> Pressure {
    let stalls = |resource| parse_stalls(&read(resource).unwrap_or_default());
    let [cpu, memory, io] = ["cpu", "memory", "io"].map(stalls);
    Pressure {
        cpu_some_ns: cpu[0],
        cpu_full_ns: cpu[1],
        memory_some_ns: memory[0],
        memory_full_ns: memory[1],
        io_some_ns: io[0],
        io_full_ns: io[1],
    }
}

/// The totals of `some` and `full`, in nanoseconds.
pub fn parse_stalls(file: &str) -> [Option<u64>; 2] {
    ["some ", "full "].map(|kind| {
        let line = file.lines().find(|line| line.starts_with(kind))?;
        let micros: u64 = line.split_once(" total=")?.1.trim().parse().ok()?;
        micros.checked_mul(1000)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn pressure_that_cannot_be_read_is_unknown_and_not_zero() {
        let only_some = "some avg10=0.00 avg60=0.00 avg300=0.00 total=0\n";
        let found = read_pressure(|resource| (resource == "cpu").then(|| only_some.into()));
        let expected = Pressure {
            cpu_some_ns: Some(0),
            ..Pressure::default()
        };
        assert_eq!(found, expected);
        assert_eq!(found.since(Pressure::default()), Pressure::default());
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn each_tick_counts_once_and_guests_not_again(ticks: [u32; 10], cpus in 1..9u32) {
            let line = ticks.map(|ticks| ticks.to_string()).join(" ");
            let each = String::from_iter((0..cpus).map(|cpu| format!("cpu{cpu} {line}\n")));
            let times = parse_cpu_times(format!("cpu  {line}\n{each}intr 1 2\n").as_bytes()).unwrap();
            let ns = ticks.map(|ticks| u64::from(ticks) * TICK_NS);
            prop_assert_eq!((times.cpus, times.idle_ns, times.steal_ns), (cpus, ns[3], ns[7]));
            prop_assert_eq!(times.total_ns(), ns[..8].iter().sum::<u64>());
        }

        #[test]
        fn a_stall_too_long_for_nanoseconds_is_unknown(some: u32, full: u64) {
            let file = format!("some avg10=1.00 total={some}\nfull avg10=0.00 total={full}\n");
            let expected = [Some(u64::from(some) * 1000), full.checked_mul(1000)];
            prop_assert_eq!(parse_stalls(&file), expected);
        }
    }
}
