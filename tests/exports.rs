//! Tables and folded stacks, and what becomes of hostile names and failing outputs.

use std::io::Read;
use std::process::Stdio;

use caliper_model::{Note, Origin, Symbol};
use serde_json::json;

use crate::support::{Scratch, args, tool, tools, workload_source};
use crate::synthetic::{Recording, lines_under};

fn saved(recording: &Recording) -> Scratch {
    let scratch = Scratch::new();
    recording.save(&scratch.join("db"));
    scratch
}

fn example() -> Recording {
    Recording::of(&[
        ("main;work;work", 6),
        ("main;libc.so!read;vfs_read_[k]", 3),
        ("main", 1),
    ])
}

/// Scripts depend on these, so a name may be added to a list but never taken from it.
const COLUMNS: [(&str, &str); 19] = [
    (
        "samples",
        "time,host,event,count,weight,unit,cpu_ns,state,cpu,process_id,pid,tid,process,thread,cgroup,container,pod,namespace,module,build_id,function,file,line,address,stack,stack_status,data,data_kind,language,lacks_runtime_frames,reason,object,idle",
    ),
    (
        "waits",
        "time,host,event,count,weight,unit,cpu_ns,state,cpu,process_id,pid,tid,process,thread,cgroup,container,pod,namespace,module,build_id,function,file,line,address,stack,stack_status,data,data_kind,duration_ns,reason,waker_pid,waker_tid,clipped,language,lacks_runtime_frames,object,waker_process,waker_stack,idle,object_kind",
    ),
    (
        "counters",
        "process_id,pid,process,event,unit,count,running_share,host,repeat",
    ),
    (
        "data",
        "data,data_kind,data_module,event,unit,self_samples,self_weight",
    ),
    (
        "runs",
        "host,start,end,measurement,event,unit,period,variation,active_ns,cpus,event_count,samples,weight,kernel_walked,lost,lost_weight,missed,missed_weight,idle,idle_weight,filtered,filtered_weight,outside,outside_weight,command,exit_status,finished,labels,notes,format_version,phase,rate_of,precise,repeat,collector,allocations,probe_ns",
    ),
    (
        "processes",
        "process_id,parent_id,host,pid,ppid,process,path,argv0,args,origin,handling,start,end,exit_status,cpu_ns,max_rss,cgroup",
    ),
    (
        "cgroups",
        "cgroup,container,pod,namespace,event,unit,self_samples,self_weight",
    ),
    (
        "threads",
        "process_id,pid,tid,process,thread,event,unit,self_samples,self_weight",
    ),
    (
        "modules",
        "module,build_id,path,event,unit,self_samples,self_weight",
    ),
    (
        "functions",
        "module,build_id,function,event,unit,self_samples,self_weight,total_samples,total_weight,calls,caveat,language,defined_in",
    ),
    (
        "statements",
        "module,build_id,function,file,line,event,unit,self_samples,self_weight",
    ),
    (
        "instructions",
        "module,build_id,function,file,line,address,instruction,event,unit,self_samples,self_weight",
    ),
    (
        "calls",
        "caller,callee,caller_module,callee_module,event,unit,samples,weight,calls",
    ),
    (
        "coverage",
        "module,build_id,function,file,line,reached,caveat",
    ),
    (
        "blocks",
        "module,build_id,function,file,line,address,count,caveat",
    ),
    (
        "latencies",
        "module,function,calls,total_ns,p50_ns,p90_ns,p99_ns,max_ns,unfinished",
    ),
    ("histograms", "module,function,from_ns,calls,total_ns"),
    (
        "slowest",
        "module,function,time,duration_ns,running_ns,runnable_ns,blocked_ns,host,process_id,pid,tid,process,thread,stack,stack_status",
    ),
    ("uncounted", "module,build_id,function,file,line,caveat"),
];

#[test]
fn every_table_has_its_documented_columns_even_when_empty() {
    let (scratch, manual) = (
        saved(&Recording::of(&[])),
        include_str!("../docs/tables.md"),
    );
    for (table, columns) in COLUMNS {
        let csv = scratch
            .ok(args!["export", "db", "--table", table, "-o", "-"])
            .stdout;
        assert_eq!(csv.lines().next(), Some(columns), "{table}");
        for column in columns.split(',') {
            assert!(
                manual.contains(&format!("`{column}`")),
                "{table}.{column} is not documented"
            );
        }
    }
    assert!(scratch.table_of("samples", args!["db"]).is_empty());
}

#[test]
fn a_sample_row_spells_out_inlined_and_kernel_frames() {
    let mut recording = Recording::of(&[("main;outer;vfs_read_[k]", 1)]);
    let inlined = Symbol {
        function: "in;lined".into(),
        file: Some("a.h".into()),
        line: Some(7),
        definition: String::new(),
    };
    recording.rows.frames[1].symbols.insert(0, inlined);
    let samples = saved(&recording).table_of("samples", args!["db"]);
    let sample = samples.only();
    assert_eq!(sample.text("stack"), "main;outer;in,lined;vfs_read_[k]");
    assert_eq!(
        sample.get("frames")[2],
        json!({"module": "app", "function": "in;lined", "file": "a.h", "line": 7, "language": "native"})
    );
    assert_eq!(
        [
            sample.text("time"),
            sample.text("module"),
            sample.text("function")
        ],
        ["2026-03-01T12:00:00.000000Z", "[kernel]", "vfs_read"]
    );
    assert_eq!(sample.int("address") as u64, 0xffff_ffff_8100_0000);
}

#[test]
fn summary_tables_add_up_to_the_samples() {
    let scratch = saved(&example());
    for table in [
        "cgroups",
        "threads",
        "modules",
        "functions",
        "statements",
        "instructions",
    ] {
        let rows = scratch.table_of(table, args!["db"]);
        assert_eq!(
            (rows.sum("self_samples"), rows.sum("self_weight")),
            (10, 10_000_000),
            "{table}"
        );
    }
    let functions = scratch.table_of("functions", args!["db"]);
    let totals = ["main", "work", "read"].map(|name| {
        functions
            .having("function", name)
            .only()
            .int("total_samples")
    });
    assert_eq!(totals, [10, 6, 3]);
    let calls = scratch.table_of("calls", args!["db"]);
    let mut calls: Vec<_> = calls
        .iter()
        .map(|row| (row.text("caller"), row.text("callee"), row.int("samples")))
        .collect();
    calls.sort();
    assert_eq!(
        calls,
        [
            ("main", "read", 3),
            ("main", "work", 6),
            ("read", "vfs_read", 3),
            ("work", "work", 6)
        ]
    );
}

#[test]
fn folded_stacks_carry_samples_or_weights() {
    let scratch = saved(&example());
    scratch.ok(args!["export", "db", "-o", "x.folded"]);
    assert_eq!(
        scratch.read("x.folded"),
        "main 1\nmain;read;vfs_read_[k] 3\nmain;work;work 6\n"
    );
    let words = args![
        "export",
        "db",
        "--format",
        "folded",
        "--group-by",
        "executable",
        "--value",
        "weight",
        "-o",
        "-"
    ];
    scratch.ok(words).prints("app;main;work;work 6000000\n");

    let mut slower = example();
    slower.run.events[0].period *= 10;
    slower.save(&scratch.join("slower"));
    scratch
        .ok(args!["export", "db", "slower", "-o", "x.folded"])
        .says("--value weight");
}

#[test]
fn pyarrow_and_duckdb_read_the_exports_and_agree_with_the_report() {
    // Readers guess types and quoting from the first rows, so the awkward ones come late.
    let scratch = saved(&Recording::of(&[
        ("main;work", 21_000),
        ("main;f<a, \"b\">;vfs_read_[k]", 500),
    ]));
    scratch
        .ok(args!["report", "db"])
        .prints("21,500 kept")
        .prints("21.500 s of CPU time");
    for (table, file) in [
        ("samples", "s.parquet"),
        ("samples", "s.csv"),
        ("functions", "f.parquet"),
        ("functions", "f.csv"),
    ] {
        scratch.ok(args!["export", "db", "--table", table, "-o", file]);
    }
    let found = tool(
        tools().join("venv/bin/python"),
        args![workload_source("read_exports.py"), scratch.path()],
    );
    let mut expected = String::new();
    for file in [
        "s.parquet",
        "s.csv",
        "f.parquet",
        "f.csv",
        "db/samples-0-000000.parquet",
    ] {
        expected += &format!("{file} pyarrow 21500 21500000000\n{file} duckdb 21500 21500000000\n");
    }
    expected +=
        "timestamp[us, tz=UTC] 2026-03-01T12:00:21.499000+00:00\nf<a, \"b\"> 0xffffffff81000000\n";
    assert_eq!(found, expected);
}

#[test]
fn hostile_names_are_sanitized_in_every_output() {
    const NAME: &str = "=1+1 \"a\",b)<&>\n\r\u{1b}]0;x\u{7}\u{9b}2J\u{202e}";
    let mut recording = Recording::new();
    recording.run.target.system_wide = true;
    (recording.run.host, recording.run.target.command) = (NAME.into(), vec![NAME.into()]);
    recording.run.labels.insert(NAME.into(), NAME.into());
    recording.run.notes.push(Note::info("x", NAME));
    let parent = recording.process(NAME, None, Origin::Root);
    let child = recording.process(NAME, Some(parent), Origin::Fork);
    recording.move_to_cgroup(child, NAME).pod = Some(NAME.into());
    recording.sample(child, "x;y", 3);
    recording.sample_thread(child, (7, NAME), "x", 2);
    recording
        .rows
        .modules
        .iter_mut()
        .for_each(|module| module.name = NAME.into());
    let scratch = Scratch::new();
    let source = scratch.write("\u{1b}[2J.c", NAME);
    for frame in &mut recording.rows.frames {
        frame.symbols[0] = Symbol {
            function: NAME.into(),
            file: Some(source.display().to_string()),
            line: Some(2),
            definition: String::new(),
        };
    }
    recording.save(&scratch.join("db"));

    let sanitized = |words| {
        let output = scratch.ok(words);
        let active = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(
            !output.stdout.contains(active) && !output.stderr.contains(active),
            "{output:?}"
        );
        output.stdout
    };
    let report = sanitized(args!["report", "db", "-r", "all"]);
    assert!(
        lines_under(&report, "Function Summary")[1].starts_with("100.0% 5.0 ms 5 100.0% =1+1"),
        "{report}"
    );
    sanitized(args![
        "report",
        "db",
        "--thread",
        "all",
        "--group-by",
        "cgroup"
    ]);
    let folded = sanitized(args![
        "export",
        "db",
        "--format",
        "folded",
        "--group-by",
        "process",
        "-o",
        "-"
    ]);
    let shape = |line: &str| {
        (
            line.matches(';').count(),
            line.rsplit(' ').next().unwrap().to_owned(),
        )
    };
    assert_eq!(
        folded.lines().map(shape).collect::<Vec<_>>(),
        [(1, "2".into()), (2, "3".into())]
    );
    for format in ["text", "json", "flamegraph"] {
        sanitized(args![
            "diff",
            "db",
            "db",
            "--base-until",
            "+2ms",
            "--format",
            format
        ]);
    }
    sanitized(args!["advise", "db"]);
    sanitized(args!["advise", "db", "--format", "json"]);
    sanitized(args![
        "query",
        "SELECT *, frames AS \"\u{1b}[2J\" FROM samples",
        "db"
    ]);
    sanitized(args!["export", "db", "--format", "firefox", "-o", "-"]);
    for (table, _) in COLUMNS {
        let json = sanitized(args![
            "export", "db", "--table", table, "--format", "json", "-o", "-"
        ]);
        let csv = sanitized(args!["export", "db", "--table", table, "-o", "-"]);
        let records: Vec<_> = csv::Reader::from_reader(csv.as_bytes())
            .into_records()
            .map(Result::unwrap)
            .collect();
        assert_eq!(
            [records.len() + 1, (json.lines().count() - 1).max(1)],
            [csv.lines().count(); 2],
            "{table}"
        );
        assert!(
            !records.iter().flatten().any(|cell| cell.starts_with('=')),
            "{csv}"
        );
    }
    let samples = scratch.table_of("samples", args!["db"]);
    assert_eq!(
        samples
            .having("process", NAME)
            .having("function", NAME)
            .sum("count"),
        5
    );
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let stacks: Vec<_> = (0..3000)
        .map(|number| format!("main;a_function_with_a_fairly_long_name_{number}"))
        .collect();
    let scratch = saved(&Recording::of(
        &stacks
            .iter()
            .map(|stack| (stack.as_str(), 1))
            .collect::<Vec<_>>(),
    ));
    let export = |format| args!["export", "db", "--format", format, "-o", "-"];
    for words in [
        args!["report", "db", "--summary-cutoff", 0],
        export("csv"),
        export("json"),
        export("folded"),
        export("parquet"),
        export("flamegraph"),
        export("firefox"),
        args!["query", "SELECT * FROM samples", "db"],
    ] {
        let mut command = scratch.command(words);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 4])
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{command:?}: {output:?}"
        );
    }
}

#[test]
fn a_failed_export_names_the_cause_and_keeps_the_old_file() {
    let scratch = saved(&example());
    scratch
        .caliper(args!["export", "db", "-o", "absent/x.csv"])
        .exits(125)
        .says("absent/x.csv");
    scratch
        .caliper(args![
            "export",
            "db",
            "--format",
            "parquet",
            "-o",
            "/dev/full"
        ])
        .exits(125)
        .says("No space left");
    scratch
        .caliper(args!["report", "db", "-o", "/dev/full"])
        .exits(125)
        .says("No space left");
    scratch
        .caliper(args!["export", "db", "-o", "x.xls"])
        .exits(2)
        .says("--format");
    scratch
        .caliper(args!["export", "db", "--table", "runs", "-o", "x.folded"])
        .exits(2)
        .says("--table");
    scratch.write("x.csv", "old");
    scratch
        .caliper(args!["export", "db", "--where", "cpu + 1", "-o", "x.csv"])
        .exits(2);
    assert_eq!(scratch.read("x.csv"), "old");
}
