//! `caliper compact`.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;

use super::reading::file_of;
use super::{STORE, duckdb, files, query, table, with_fixture};
use crate::support::{Guard, Scratch, Table, args, tool, wait_until};

const TOTALS: &str = "SELECT host, process_id, thread, container, stack, line, address, \
    SUM(count) AS n, SUM(weight) AS weight, SUM(cpu_ns) AS ns \
    FROM samples GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY 1, 2, 5, 7";
/// The fixture's dates stay put, whatever this machine's clock says.
const ALL: [&str; 4] = ["compact", STORE, "--older-than", "0"];

fn all() -> Vec<std::ffi::OsString> {
    ALL.map(Into::into).into()
}

fn contents(scratch: &Scratch) -> [Table; 3] {
    let totals = query(scratch, TOTALS, args![STORE]);
    [totals, table(scratch, "runs"), table(scratch, "processes")]
}

#[test]
fn a_rollup_has_the_same_totals_in_fewer_rows_and_files() {
    let scratch = with_fixture();
    let before = contents(&scratch);
    let recent = scratch.ok(args!["compact", STORE, "--older-than", "36000d"]);
    recent
        .prints("nothing to roll up")
        .prints("Left 4 intervals");
    let output = scratch.ok([all(), args!["--host", "beta"]].concat());
    output
        .prints("1 host-hour: 3 files")
        .prints("in place of 9 files");
    scratch.ok(all()).prints("1 host-hour");
    scratch.ok(all()).prints("nothing to roll up");

    assert_eq!(contents(&scratch), before);
    assert_eq!(duckdb(&scratch.join(STORE), TOTALS), before[0]);
    assert_eq!(files(&scratch.join(STORE)).len(), 9);
    let samples = table(&scratch, "samples");
    assert_eq!(samples.len(), before[0].len());
    assert_eq!(
        samples.having("host", "beta").distinct("time"),
        ["2026-01-06T09:00:00.000000Z"]
    );
}

#[test]
fn a_rollup_beside_its_sources_counts_once_and_is_finished_later() {
    let done = with_fixture();
    let before = contents(&done);
    done.ok(all());
    let names = |scratch: &Scratch| {
        let paths = files(&scratch.join(STORE)).into_keys();
        Vec::from_iter(paths.map(|path| path.strip_prefix(scratch.path()).unwrap().to_owned()))
    };
    // A bucket passes through these states: a table's rollup is added, and then its sources go.
    let tables = ["samples", "processes", "runs"];
    for (cut, sources_left) in [(0, 3), (0, 1), (1, 2), (2, 3), (2, 1)] {
        let scratch = with_fixture();
        for (index, table) in tables[..=cut].iter().enumerate() {
            let left = if index == cut { sources_left } else { 0 };
            (left..3).for_each(|_| fs::remove_file(file_of(&scratch, table, "beta")).unwrap());
            let rollup = file_of(&done, table, "beta");
            fs::copy(
                &rollup,
                scratch.join(rollup.strip_prefix(done.path()).unwrap()),
            )
            .unwrap();
        }
        assert_eq!(contents(&scratch), before, "{cut} {sources_left}");
        scratch.ok(all());
        assert_eq!(
            (contents(&scratch), names(&scratch)),
            (before.clone(), names(&done))
        );
    }
}

#[test]
fn in_a_folder_no_engine_sees_other_totals_after_kill_9() {
    let scratch = with_fixture();
    for table in ["samples", "processes", "runs"] {
        let day = scratch.join(STORE).join(table).join("date=2026-01-06");
        for copy in 0..12 {
            tool(
                "cp",
                args![
                    "-R",
                    day.join("host=beta"),
                    day.join(format!("host=copy{copy}"))
                ],
            );
        }
    }
    let before = query(&scratch, TOTALS, args![STORE]);
    let count = || files(&scratch.join(STORE)).len();
    for _ in 0..3 {
        let (start, mut compact) = (count(), Guard::spawn(&mut scratch.command(all())));
        wait_until("it is under way", || {
            count() != start || !compact.is_running()
        });
        let _ = nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(compact.pid() as i32),
            Signal::SIGKILL,
        );
        compact.wait();
        assert_eq!(duckdb(&scratch.join(STORE), TOTALS), before);
    }
    assert_eq!(query(&scratch, TOTALS, args![STORE]), before);
    scratch.ok(all());
    assert_eq!(
        (count(), query(&scratch, TOTALS, args![STORE])),
        (3 * 15, before)
    );
}

#[test]
fn a_damaged_file_costs_only_its_own_hour() {
    let scratch = with_fixture();
    let damaged = file_of(&scratch, "samples", "beta");
    fs::write(&damaged, "PAR1").unwrap();
    let betas = || {
        files(&scratch.join(STORE))
            .into_keys()
            .filter(|path| path.parent().unwrap().ends_with(Path::new("host=beta")))
    };
    let output = scratch.caliper(all()).exits(125).prints("1 host-hour");
    output.says(damaged.file_name().unwrap().to_str().unwrap());
    assert_eq!(betas().count(), 9);
    scratch
        .caliper(args!["compact", "."])
        .exits(125)
        .says("is not a store");
}
