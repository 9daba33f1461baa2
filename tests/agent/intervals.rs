//! What an agent writes while all goes well.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Agent, STORE, duckdb, files, gaps, micros, notes, query, table, words};
use crate::support::{
    Build, Cgroup, FAULTS, Scratch, args, assert_accurate, assert_near, assert_path, binary,
    retry_if_stolen, run, spinner,
};

#[test]
fn by_default_it_samples_at_19_hz_into_the_databases_folder() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let words = args![
        "agent",
        "-e",
        "200ms",
        "--log-format",
        "text",
        "--cgroup",
        cgroup.folder()
    ];
    let output = scratch.ok(words).says(" level=info event=started ");
    assert!(output.stderr.contains(" interval_ms=60000 ") && !output.stderr.contains("listen"));
    let runs = scratch.table_of("runs", args!["agent"]);
    assert_eq!(
        (runs[0].int("period"), runs[0].text("measurement")),
        (52_631_579, "agent")
    );
}

#[test]
fn with_no_filter_it_samples_all_that_it_can_see() {
    let scratch = Scratch::new();
    // It samples its own faults too, and copies of their stacks would crowd out the spinner's.
    let script = r#""$0" agent --store store -s "$2" --unwind fp 2>log & until grep -q started log; do sleep 0.05; done
        "$1" 300; kill $!; wait $!"#;
    let mut command = scratch.program("unshare");
    command.args(args![
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        script,
        binary(),
        spinner("anyone"),
        FAULTS
    ]);
    run(&mut command).exits(0);
    table(&scratch, "samples").assert_faults("anyone", 300);
    let shells = table(&scratch, "processes").having("process", "sh");
    assert!(shells.iter().any(|row| row.int("pid") == 1));
}

#[test]
fn short_programs_that_are_deleted_at_once_keep_their_names() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut agent = Agent::start(&scratch, &cgroup, &format!("-s {FAULTS} --interval 1h"));
    let script = r#"for n in $(seq 20); do cp "$0" p$n; ./p$n 20; rm p$n; done"#;
    let mut command = scratch.program("sh");
    run(cgroup.holding(command.args(args!["-c", script, spinner("brief")]))).exits(0);
    agent.interrupt();
    table(&scratch, "samples").assert_faults("brief", 400);
}

#[test]
fn inlined_calls_and_generated_code_keep_their_names_in_a_store() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let programs = ["names/inlined.c", "names/jit.c"].map(|source| Build::c(source).path());
    let mut agent = Agent::start(&scratch, &cgroup, "");
    let mut measurement = scratch.start(args![
        "-r",
        "none",
        "-s",
        "2ms",
        "--cgroup",
        cgroup.folder()
    ]);
    cgroup.start(args![programs[0]]).wait().exits(0);
    let mut jit = cgroup.start(args![
        programs[1],
        r#"echo "10000000 20 generated" >"$MAP""#
    ]);
    jit.wait().exits(0);
    agent.interrupt();
    measurement.interrupt();
    fs::remove_file(format!("/tmp/perf-{}.map", jit.pid())).unwrap();

    let (stored, measured) = (table(&scratch, "samples"), scratch.table("samples"));
    assert_eq!(
        stored.having("module", "[jit]").distinct("function"),
        ["generated"]
    );
    let both = [stored, measured];
    assert_path(&both, &["main", "generated"]);
    assert_path(&both, &["main", "outer", "middle", "inner"]);
    let frames = both.map(|samples| samples.having("function", "inner")[0].get("frames").clone());
    assert_eq!(frames[0], frames[1]);
}

#[test]
fn after_a_step_back_of_the_clock_nothing_is_overwritten() {
    let (scratch, cgroup, before) = (Scratch::new(), Cgroup::new(), spinner("before"));
    let (library, after) = (
        Build::c("clock_step.c")
            .flags(args!["-shared", "-fPIC"])
            .path(),
        spinner("after"),
    );
    let mut agent = Agent::spawn(
        scratch
            .command(words(&cgroup, &format!("-s {FAULTS}")))
            .env("LD_PRELOAD", library),
    );
    cgroup.start(args![before, 300]).wait().exits(0);
    agent.await_stored(&scratch);
    scratch.write("stepped", "");
    agent.wait_for("clock_stepped");
    cgroup.start(args![after, 300]).wait().exits(0);
    let stored = agent.interrupt().stderr.matches("interval_stored").count();

    let (runs, samples) = (table(&scratch, "runs"), table(&scratch, "samples"));
    assert_eq!(runs.len(), stored);
    assert!(notes(&runs).contains(&"clock_stepped".into()));
    samples.assert_faults("before", 300);
    samples.assert_faults("after", 300);
    let time = |function| micros(&samples.having("function", function)[0], "time") as f64;
    assert_near(
        "the step",
        (time("before") - time("after")) / 1e6,
        7100.0,
        100.0,
    );
}

#[test]
fn retention_deletes_the_oldest_intervals_and_nothing_else() {
    let (scratch, cgroup) = (super::with_fixture(), Cgroup::new());
    let oldest = files(&scratch.join("store/samples"))
        .into_keys()
        .next()
        .unwrap();
    let foreign = scratch.write(oldest.with_file_name("notes.parquet"), "mine");
    let mut agent = Agent::start(&scratch, &cgroup, "--max-size 60kB");
    agent.await_more("interval_stored", 8);
    let last = agent.interrupt().stderr;
    assert!(last.contains("intervals_expired"));
    let left = files(&scratch.join(STORE));
    assert!(
        (40_000..=60_004).contains(&left.values().sum::<u64>()),
        "{left:?}"
    );
    assert!(left.contains_key(&foreign) && left.len() % 3 == 1);
    fs::remove_file(foreign).unwrap();
    let before = table(&scratch, "runs").having("host", "one");
    assert!(!before.is_empty() && gaps(&before).is_empty());

    let mut agent = Agent::start(&scratch, &cgroup, "--host two --retain 1s");
    let host_folders = || {
        files(&scratch.join(STORE))
            .into_keys()
            .filter(|path| path.to_string_lossy().contains("host=one"))
    };
    crate::support::wait_until("the first host's have expired", || {
        host_folders().count() == 0
    });
    agent.interrupt();
    assert!(
        table(&scratch, "runs")
            .iter()
            .all(|run| run.text("host") != "one")
    );
}

#[test]
fn each_mistake_of_usage_is_explained_before_anything_is_written() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    for (more, text) in [
        ("--interval 2h", "100ms to 1h"),
        ("--retain 7", "with its unit"),
        ("--retain 0", "keep nothing"),
        ("--max-size lots", "such as 200MB"),
        ("--max-cpu 0.5", "percentage"),
        ("--max-memory 100", "100MB suits"),
        ("--host ../x", "cannot name a host"),
        ("--store gs://bucket", "not a kind of store"),
        ("--store s3://", "s3://BUCKET"),
        ("--spool here", "needs a store in S3"),
        ("--s3-credentials keys", "needs no keys"),
        ("--label x", "KEY=VALUE"),
        ("-s 0", "cannot be 0"),
        ("-d db", "unexpected argument"),
    ] {
        scratch.caliper(words(&cgroup, more)).exits(2).says(text);
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

mod accuracy {
    use super::*;

    #[test]
    fn intervals_join_without_a_gap_and_each_stands_by_itself() {
        retry_if_stolen(|| {
            let (scratch, cgroup, split) =
                (Scratch::new(), Cgroup::new(), Build::c("split.c").path());
            let mut agent = Agent::start(&scratch, &cgroup, "--label team=example");
            cgroup.start(args![split, 1500]).wait().exits(0);
            agent.await_more("interval_stored", 2);
            agent.interrupt();

            let (runs, samples) = (table(&scratch, "runs"), table(&scratch, "samples"));
            assert!(runs.len() >= 5 && gaps(&runs).is_empty(), "{runs:?}");
            assert_eq!(runs.distinct("labels"), [r#"{"team":"example"}"#]);
            for run in runs.iter() {
                let time = micros(run, "start")..micros(run, "end");
                let own = samples.filter(|row| time.contains(&micros(row, "time")));
                let totals = (own.len() as i64, own.sum("weight"));
                assert_eq!(totals, (run.int("samples"), run.int("weight")));
            }
            let parts = ["", "lost_", "missed_", "idle_", "filtered_", "outside_"];
            let weights: i64 = parts
                .map(|part| runs.sum(&format!("{part}weight")))
                .iter()
                .sum();
            assert_near(
                "the tallies",
                weights as f64,
                runs.sum("event_count") as f64,
                1e7 * runs[0].int("cpus") as f64,
            );

            samples.assert_time("work", 1500.0);
            let working = samples.having("function", "work");
            assert_eq!(working.distinct("stack_status"), ["complete"]);
            assert!(working.iter().all(|row| row.int("line") == 7));
            samples.assert_time("sixty", 900.0);
            let process = table(&scratch, "processes").having("process", "split");
            let process = process.only();
            assert_eq!(
                (process.int("exit_status"), process.text("cgroup")),
                (0, cgroup.path())
            );
            assert_accurate("its CPU time", process.int("cpu_ns") as f64, 1.5e9);

            // Another engine finds the same in the files, and the same keys.
            for sql in [
                "SELECT process_id, stack, line, address, SUM(weight) AS w FROM samples GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
                "SELECT process_id, process, SUM(cpu_ns) AS ns FROM processes WHERE cpu_ns > 0 GROUP BY 1, 2 ORDER BY 1",
            ] {
                assert_eq!(
                    duckdb(&scratch.join(STORE), sql),
                    query(&scratch, sql, args![STORE])
                );
            }
            let today = &runs[0].text("start")[..10];
            let partition = scratch.join(format!("store/samples/date={today}/host=one"));
            assert!(!files(&partition).is_empty());
            assert_eq!(files(&scratch.join(STORE)).len(), 3 * runs.len());
            let mode = fs::metadata(scratch.join(STORE))
                .unwrap()
                .permissions()
                .mode();
            assert_eq!(mode & 0o777, 0o700);
        });
    }
}
