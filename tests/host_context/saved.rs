//! Reports, advice and tables of readings that were made by hand.

use caliper_model::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{assert_has, finding, text};
use crate::agent::duckdb;
use crate::support::{Scratch, Table, args, repository};
use crate::synthetic::{Recording, START};

const SECOND: Micros = 1_000_000;
const MS: u64 = 1_000_000;

/// `web` (PID 100, in /web) and `batch` (PID 101, in /batch), on a calm host for so many seconds.
/// `trouble` gets each second's reading.
fn recording(seconds: i64, trouble: impl Fn(i64, &mut HostReading)) -> Recording {
    let mut recording = Recording::new();
    for name in ["web", "batch"] {
        let process = recording.process(name, None, Origin::Root);
        recording.move_to_cgroup(process, &format!("/{name}"));
        recording.sample(process, &format!("main;{name}_work"), 1);
    }
    recording.run.end = START + seconds * SECOND;
    for second in 0..seconds {
        let start = START + second * SECOND;
        let calm = Pressure {
            memory_some_ns: Some(0),
            io_some_ns: Some(10 * MS),
            ..Pressure::default()
        };
        let mut reading = HostReading {
            start,
            end: start + SECOND,
            cpu: Some(CpuTimes {
                cpus: 2,
                user_ns: 1000 * MS,
                system_ns: 200 * MS,
                idle_ns: 800 * MS,
                ..CpuTimes::default()
            }),
            cgroups: Vec::from(["/web", "/batch"].map(|path| CgroupPressure {
                start,
                cgroup: path.into(),
                pressure: calm,
            })),
            delays: Vec::from([(100, "/web"), (101, "/batch")].map(|(pid, path)| Delay {
                pid: Some(pid),
                cgroup: Some(path.into()),
                run_ns: 500 * MS,
                wait_ns: 5 * MS,
            })),
            ..HostReading::default()
        };
        trouble(second, &mut reading);
        recording.rows.host.push(reading);
    }
    recording
}

fn throttle(reading: &mut HostReading) {
    reading.throttling.push(Throttling {
        start: reading.start,
        cgroup: "/".into(),
        applies_to: vec!["/web".into()],
        quota_ns: 50 * MS,
        period_ns: 100 * MS,
        periods: 10,
        throttled_periods: 8,
        throttled_ns: 400 * MS,
    });
}

/// `web` waits for as long as it runs, behind a process of this kind, name and PID.
fn crowd(reading: &mut HostReading, holder: Holder, name: &str, pid: u32) {
    reading.delays[0].wait_ns = 500 * MS;
    reading.neighbours.push(Contention {
        pid: Some(100),
        cgroup: Some("/web".into()),
        holder,
        holder_process: Some(name.into()),
        holder_pid: Some(pid),
        holder_cgroup: Some(format!("/{name}")),
        samples: 40,
        wait_ns: 400 * MS,
    });
}

fn saved(recording: &Recording) -> Scratch {
    let scratch = Scratch::new();
    recording.save(&scratch.join("db"));
    scratch
}

#[test]
fn each_trouble_has_a_line_and_a_finding_and_a_calm_host_has_neither() {
    let calm = saved(&recording(4, |_, _| {}));
    let report = text(&calm, "report db");
    assert_has(&report, "Host 2 CPUs, 60% busy ");
    type Trouble = fn(&mut HostReading);
    let troubles: [(&str, Trouble, &str, &str); 6] = [
        (
            "cpu-throttled",
            throttle,
            "Throttled",
            "/ hit its limit of 0.5 CPUs in 32 of 40 periods, and was held back for 1.600 s",
        ),
        (
            "noisy-neighbour",
            |of| crowd(of, Holder::Neighbour, "hog", 7),
            "Waited",
            "2.020 s for a CPU, 34% of its runnable time",
        ),
        (
            "steal-time",
            |of| of.cpu.as_mut().unwrap().steal_ns = 500 * MS,
            "steal",
            "20%",
        ),
        (
            "memory-pressure",
            |of| of.cgroups[1].pressure.memory_some_ns = Some(300 * MS),
            "Pressure",
            "tasks in /batch waited for memory 30% of the time",
        ),
        (
            "io-pressure",
            |of| of.cgroups[0].pressure.io_some_ns = Some(250 * MS),
            "Pressure",
            "tasks in /web waited for I/O 25% of the time",
        ),
        (
            "cpu-pressure",
            |of| {
                (of.delays, of.cgroups, of.pressure.cpu_some_ns) = (vec![], vec![], Some(700 * MS))
            },
            "Pressure",
            "tasks on the host waited for a CPU 70% of the time",
        ),
    ];
    for (rule, trouble, label, said) in troubles {
        assert!(
            !report.contains(label) && finding(&calm, "db", rule).is_none(),
            "{rule}: {report}"
        );
        let scratch = saved(&recording(4, |_, reading| trouble(reading)));
        let (report, found) = (
            text(&scratch, "report db"),
            finding(&scratch, "db", rule).unwrap(),
        );
        assert_has(&report, label);
        assert_eq!(report.matches(said).count(), 1, "{said} in {report}");
        assert_has(&found.evidence, said);
        if found.next.starts_with("query") {
            let rows = text(&scratch, &format!("{} --format json", found.next));
            assert!(!Table::from_json(&rows).is_empty(), "{rule}");
        }
    }
}

#[test]
fn filters_choose_readings_by_time_cgroup_and_process() {
    let scratch = saved(&recording(4, |second, reading| {
        if second >= 2 {
            throttle(reading);
            crowd(reading, Holder::Target, "batch", 101);
        }
    }));
    let rows = |table, filters: &str| {
        let filters = filters.split_whitespace().map(Into::into);
        scratch.table_of(table, args!["db"].into_iter().chain(filters).collect())
    };
    for (filters, hosts, pressure, throttling, waited_ms) in [
        ("", 4, 8, 2, 1030),
        ("--until +2s", 2, 4, 0, 20),
        ("--since +2.7s", 1, 2, 1, 505),
        ("--since +2.1s --until +2.2s", 1, 2, 1, 505),
        ("--cgroup /batch", 4, 4, 0, 20),
        ("-p web", 4, 4, 2, 1010),
        ("--where pid=101", 4, 4, 0, 20),
    ] {
        let lengths = ["hosts", "pressure", "throttling"].map(|table| rows(table, filters).len());
        let found = (lengths, rows("delays", filters).sum("wait_ns") / MS as i64);
        assert_eq!(
            found,
            ([hosts, pressure, throttling], waited_ms),
            "{filters}"
        );
    }
    assert!(rows("hosts", "")[0].is_null("cpu_some_ns"));

    // What is left out of the target becomes its neighbour.
    assert_has(&text(&scratch, "report db"), "behind its own threads 78%");
    assert_eq!(finding(&scratch, "db", "noisy-neighbour"), None);
    for filter in ["-p web", "--cgroup /web"] {
        assert_has(
            &text(&scratch, &format!("report db {filter}")),
            "behind batch (PID 101) 79%",
        );
        assert_eq!(rows("neighbours", filter).distinct("holder"), ["neighbour"]);
    }
}

#[test]
fn many_neighbours_get_a_table_in_which_their_names_stay_text() {
    let names = ["one", "two", "\x1b[2J\n"];
    let scratch = saved(&recording(2, |_, reading| {
        (7..)
            .zip(names)
            .for_each(|(pid, name)| crowd(reading, Holder::Neighbour, name, pid));
    }));
    let report = text(&scratch, "report db");
    assert_has(&report, "Who Had the CPU");
    assert_has(&report, "33.3% 800.0 ms 8 neighbour two /two");
    assert!(!(report + &text(&scratch, "advise db")).contains('\x1b'));
}

#[test]
fn other_engines_read_a_stores_readings() {
    let scratch = Scratch::new();
    recording(4, |_, reading| throttle(reading)).store(&scratch.join("store"));
    let manual = include_str!("../../docs/host.md");
    let sql = manual.split("```sql\n").nth(1).unwrap().split("```").next();
    let rows = duckdb(&scratch.join("store"), sql.unwrap());
    assert_eq!(rows.only().int("throttled_ns"), 1600 * MS as i64);
}

#[test]
fn data_from_before_host_context_has_empty_tables_and_a_line_on_the_host() {
    let scratch = Scratch::new();
    for name in ["format-1", "format-2", "store-1", "store-2"] {
        let path = repository("tests/fixtures").join(name);
        assert!(scratch.table_of("hosts", args![path]).is_empty(), "{name}");
        assert_has(
            &text(&scratch, &format!("report {}", path.display())),
            "Host 2 CPUs ",
        );
    }
}

/// A minute in which each process has a sample of 1 ms in a share of each second's milliseconds:
/// exactly that share, or with a `seed` by chance.
/// `load` gives the function and the share for a process and a second.
fn minute(
    seed: Option<u64>,
    load: impl Fn(u32, i64) -> (&'static str, f64),
    trouble: fn(i64, &mut HostReading),
) -> Scratch {
    let (mut recording, mut random) = (recording(60, trouble), seed.map(StdRng::seed_from_u64));
    for (second, process) in (0..60).flat_map(|second| [(second, 0), (second, 1)]) {
        let (function, share) = load(process, second);
        let times = Vec::from_iter((0..1000).filter(|ms| match &mut random {
            Some(random) => random.random_bool(share),
            None => ms % 100 < (share * 100.0) as i64,
        }));
        let first = recording.rows.samples.len();
        recording.sample(process, &format!("main;{function}"), times.len() as u64);
        for (sample, ms) in recording.rows.samples[first..].iter_mut().zip(times) {
            sample.time = START + second * SECOND + ms * 1000;
        }
    }
    recording.run.end = START + 60 * SECOND;
    saved(&recording)
}

#[test]
fn a_steady_run_has_a_timeline_and_no_change_and_a_short_one_neither() {
    for seed in 0..3 {
        let scratch = minute(
            Some(seed),
            |process, _| [("serve", 0.1), ("crunch", 0.01)][process as usize],
            |_, _| {},
        );
        assert_eq!(finding(&scratch, "db", "change"), None);
        let report = text(&scratch, "report db");
        assert_has(&report, "Timeline ");
        assert!(
            !report.contains("grew") && !report.contains("shrank"),
            "{report}"
        );
        assert!(!text(&scratch, "report db --until +1s").contains("Timeline"));
    }
}

#[test]
fn an_episode_is_put_down_to_its_cgroup_program_and_function() {
    let load = |process, second| match (process, second) {
        (0, _) => ("serve", 0.1),
        (_, 20..35) => ("compress", 0.3),
        _ => ("crunch", 0.01),
    };
    let scratch = minute(None, load, |_, _| {});
    assert_has(
        &text(&scratch, "report db"),
        "; from +20s to +35s compress grew",
    );
    let change = finding(&scratch, "db --since +5s", "change").unwrap();
    for said in [
        "from +20s to +35s, the function compress grew from 0.00 to 0.30 CPUs",
        "the total grew from 0.11 to 0.40 CPUs",
        "the cgroup /batch grew from 0.01 to 0.30 CPUs",
        "the program batch grew from 0.01 to 0.30 CPUs",
    ] {
        assert_has(&change.evidence, said);
    }
    assert!(!change.evidence.contains("serve"), "{change:?}");
    let times = "--base-since +5s --base-until +20s --since +20s --until +35s";
    assert_eq!(
        change.next.replace('\'', ""),
        format!("diff db db {times} --per second")
    );
    assert_has(&text(&scratch, &change.next), "compress");
    assert_eq!(finding(&scratch, "db -p web", "change"), None);
}

#[test]
fn throttling_that_begins_is_the_change_though_the_samples_only_fall() {
    let load = |process, second| {
        (
            "serve",
            if process == 0 && second < 40 {
                0.2
            } else {
                0.05
            },
        )
    };
    let scratch = minute(None, load, |second, reading| {
        if second >= 40 {
            throttle(reading);
        }
    });
    let evidence = finding(&scratch, "db", "change").unwrap().evidence;
    assert_has(
        &evidence,
        "at +40s, throttling grew from 0% to 80% of the time",
    );
    assert_has(&evidence, "the program web shrank from 0.20 to 0.05 CPUs");
}

#[test]
fn each_table_has_its_documented_columns() {
    let (scratch, manual) = (
        saved(&Recording::of(&[])),
        include_str!("../../docs/host.md"),
    );
    for (table, columns) in [
        (
            "hosts",
            "cpus,user_ns,system_ns,idle_ns,iowait_ns,steal_ns,cpu_some_ns,memory_some_ns,memory_full_ns,io_some_ns,io_full_ns",
        ),
        (
            "pressure",
            "cgroup,cpu_some_ns,cpu_full_ns,memory_some_ns,memory_full_ns,io_some_ns,io_full_ns",
        ),
        (
            "throttling",
            "cgroup,quota_ns,period_ns,periods,throttled_periods,throttled_ns",
        ),
        ("delays", "pid,cgroup,run_ns,wait_ns"),
        (
            "neighbours",
            "pid,cgroup,holder,holder_process,holder_pid,holder_cgroup,samples,wait_ns",
        ),
    ] {
        let header = text(&scratch, &format!("export db --table {table} -o -"));
        assert_eq!(header, format!("host,time,length_ns,{columns}"));
        let row = manual
            .lines()
            .find(|line| line.starts_with(&format!("| `{table}` |")));
        (columns.split(',')).for_each(|column| assert_has(row.unwrap(), &format!("`{column}`")));
        scratch.ok(args![
            "export",
            "db",
            "--table",
            table,
            "-o",
            "rows.parquet"
        ]);
    }
}
