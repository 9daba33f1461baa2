//! A database of each format opens whole. The fixtures are never made again.
//!
//! `format-1` is a merge of runs of `split.c`, `waiter.c` and `toucher.c` under `scgprof`, `offcpu`,
//! `traps`, `cstack` and `ecount --repeat 2`. `format-1-probes` is one of `precise/entries.c` under
//! `cgprof` and `precise/branches.c` under `acount`. `format-2` and `store-2` are of `runtimes/split.py` and
//! `runtimes/split.php`. `format-2-host` and `store-2-host` are of `split.c` under a CPU limit, beside a copy of
//! itself named `hog`.
//!
//! Beside `format-N` and `store-N` is a CSV file with what the release that wrote them read from them.
//! This makes them for the newest format, as root:
//!
//! `WORKLOAD=COMMAND CALIPER_BIN=target/debug/caliper cargo test --workspace --test e2e -- --ignored make_fixtures`

use std::fs;
use std::path::{Path, PathBuf};

use caliper_database::manifest::FORMAT_VERSION;

use crate::agent::{Agent, STORE, query};
use crate::support::{Cgroup, Scratch, args, binary, repository, run, tool};
use crate::synthetic::python;

fn fixture(name: &str) -> PathBuf {
    repository("tests/fixtures").join(name)
}

/// The samples of each value of some columns, as CSV.
fn sums(scratch: &Scratch, source: &Path, columns: &str) -> String {
    let sql = format!(
        "SELECT {columns}, SUM(count) AS n FROM samples GROUP BY {columns} ORDER BY {columns}"
    );
    scratch
        .ok(args!["query", "--format", "csv", sql, source])
        .stdout
}

#[test]
fn each_format_gives_the_samples_that_it_gave_its_own_release() {
    let scratch = Scratch::new();
    let names =
        (1..=FORMAT_VERSION).flat_map(|n| ["format", "store"].map(|kind| format!("{kind}-{n}")));
    for name in names {
        let expected = fs::read_to_string(fixture(&format!("{name}.csv"))).unwrap();
        let header = expected.lines().next().unwrap().replace('"', "");
        let columns = header.strip_suffix(",n").unwrap();
        assert_eq!(sums(&scratch, &fixture(&name), columns), expected, "{name}");
        scratch.ok(args!["report", "-r", "all", fixture(&name)]);
    }
}

#[test]
#[ignore = "it writes the newest format's fixtures: see the top of this file"]
fn make_fixtures() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let workload = std::env::var("WORKLOAD").expect("WORKLOAD is a shell command to measure");
    let script = r#"hostname example; exec "$0" -s 5ms -d db sh -c "$1""#;
    run(scratch
        .program("unshare")
        .args(args!["-u", "sh", "-ec", script, binary(), workload]))
    .exits(0);
    let mut agent = Agent::start(&scratch, &cgroup, "-s 5ms --interval 1h");
    cgroup.start(args!["sh", "-c", workload]).wait().exits(0);
    agent.interrupt().exits(0);
    fs::remove_dir_all(scratch.join(STORE).join(".outbox")).unwrap();
    for (made, name) in [("db", "format"), (STORE, "store")] {
        let path = fixture(&format!("{name}-{FORMAT_VERSION}"));
        assert!(!path.exists(), "a fixture is never made again");
        tool(
            "cp",
            args!["-R", "--no-preserve=mode", scratch.join(made), path],
        );
        let columns = "event,stack,file,line,language,lacks_runtime_frames";
        fs::write(path.with_extension("csv"), sums(&scratch, &path, columns)).unwrap();
    }
}

#[test]
fn the_host_context_of_format_2_opens_whole() {
    let scratch = Scratch::new();
    for (table, column, sums) in [
        ("hosts", "idle_ns", [1_840_000_000, 3_820_000_000]),
        ("pressure", "cpu_some_ns", [1_505_851_000, 3_000_437_000]),
        ("throttling", "throttled_periods", [21, 40]),
        ("delays", "wait_ns", [1_446_287_554, 2_636_908_852]),
        ("neighbours", "samples", [44, 9]),
    ] {
        let sum = |name| scratch.table_of(table, args![fixture(name)]).sum(column);
        assert_eq!(["format-2-host", "store-2-host"].map(sum), sums, "{table}");
    }
}

#[test]
fn formats_1_and_2_merge() {
    let scratch = Scratch::new();
    python("/srv").save(&scratch.join("new"));
    scratch.ok(args!["merge", fixture("format-1"), "new", "-d", "both"]);
    let sql = "SELECT host, language, SUM(count) AS n FROM samples WHERE NOT lacks_runtime_frames GROUP BY 1, 2";
    let rows = query(&scratch, sql, args!["both", "--frames", "folded"]);
    assert_eq!(rows.having("language", "python").only().int("n"), 60);
    let old = rows.filter(|row| row.text("host") != "testhost");
    assert_eq!(
        (old.sum("n"), old.distinct("language")),
        (1473, vec!["kernel", "native"])
    );
}

#[test]
fn format_1_opens_whole() {
    let (scratch, database) = (Scratch::new(), fixture("format-1"));
    let table = |name| scratch.table_of(name, args![database]);
    for (name, rows) in [
        ("processes", 6),
        ("runs", 6),
        ("cgroups", 4),
        ("threads", 6),
        ("modules", 9),
        ("functions", 175),
        ("statements", 66),
        ("instructions", 71),
        ("calls", 174),
    ] {
        assert_eq!(table(name).len(), rows, "{name}");
    }
    let samples = table("samples");
    for (event, count, weight) in [
        ("cpu-clock", 271, 270_763_575),
        ("offcpu", 11, 229_846_294),
        ("page-faults", 1159, 1159),
        ("wall-clock", 32, 323_660_908),
    ] {
        let own = samples.having("event", event);
        assert_eq!(
            (own.sum("count"), own.sum("weight")),
            (count, weight),
            "{event}"
        );
    }
    let hottest = table("statements")
        .having("function", "work")
        .only()
        .clone();
    assert_eq!(
        (
            hottest.text("file"),
            hottest.int("line"),
            hottest.int("self_samples")
        ),
        ("/src/split.c", 7, 260)
    );
    let locks = table("waits").having("reason", "lock");
    assert_eq!(
        Vec::from_iter(locks.iter().map(|row| row.int("waker_tid"))),
        [22, 36]
    );
    assert_eq!(
        table("data").having("data", "table").sum("self_weight"),
        100
    );
    assert_eq!(table("counters").sum("count"), 6_777_907);
    scratch
        .ok(args!["report", "-r", "all", database])
        .prints("main > sixty > work")
        .prints("team=example");
}

#[test]
fn format_1_with_probes_opens_whole() {
    let (scratch, database) = (Scratch::new(), fixture("format-1-probes"));
    let table = |name| scratch.table_of(name, args![database]);
    let arc = table("calls").having("callee", "flag_loop");
    assert_eq!(
        (arc.only().text("caller"), arc.only().int("calls")),
        ("main", 7)
    );
    assert_eq!(
        table("uncounted").distinct("function"),
        ["only_inlined", "unprobeable"]
    );
    let in_pattern = table("blocks").filter(|row| row.int("line") == 9);
    assert_eq!(in_pattern.only().int("count"), 334);
    scratch
        .ok(args!["report", "-r", "all", database])
        .prints("Basic Blocks");
}
