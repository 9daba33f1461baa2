//! Other tools' files, wherever a database is accepted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use crate::support::{
    Build, Output, Scratch, Table, args, assert_path, binary, run, skip, spinner, tools,
    workload_source,
};

fn perf(scratch: &Scratch, words: Vec<OsString>) -> Output {
    run(scratch.program("perf").args(words)).exits(0)
}

/// perf keeps its cache in the scratch folder.
fn record(scratch: &Scratch, options: &str, command: &str) {
    let line = format!("perf record -q {options} {command} >> perf.data");
    run(scratch.program("sh").args(["-c", &line])).exits(0);
}

fn samples(scratch: &Scratch, file: &str) -> Table {
    scratch.table_of("samples", args![file])
}

/// The samples of each event and module, and of each function of the program. A library's functions
/// have several names.
type Counts = BTreeMap<(String, String), usize>;

fn count(counts: &mut Counts, event: &str, (module, function): (&str, &str), samples: usize) {
    let place = if module == "split" {
        function.to_owned()
    } else {
        module.to_owned()
    };
    let event = event.split(':').next().unwrap().to_owned();
    *counts.entry((event, place)).or_default() += samples;
}

fn counts_of_perf(scratch: &Scratch) -> Counts {
    let options = "report -i perf.data --stdio --no-children --no-inline --no-group -g none -t | -F sample,dso,sym";
    let (mut counts, mut event) = (Counts::new(), "");
    let report = perf(scratch, options.split(' ').map(OsString::from).collect()).stdout;
    for line in report.lines() {
        if line.starts_with("# Samples") {
            event = line.split('\'').nth(1).unwrap();
        } else if let [samples, module, symbol] = Vec::from_iter(line.split('|').map(str::trim))[..]
            && let Ok(samples) = samples.parse()
        {
            // Other tests' eBPF programs come and go.
            let module = if symbol.starts_with("[k]") {
                "kernel"
            } else {
                module
            };
            count(&mut counts, event, (module, &symbol[4..]), samples);
        }
    }
    counts
}

/// How many of perf's own stacks in `work` reach the program's start.
fn whole_stacks_of_perf(scratch: &Scratch) -> usize {
    let script = perf(
        scratch,
        args!["script", "-i", "perf.data", "--no-inline", "-F", "ip,sym"],
    )
    .stdout;
    let is_whole =
        |stack: &&str| stack.contains(" work\n") && stack.trim_end().ends_with(" _start");
    script.split("\n\n").filter(is_whole).count()
}

/// Gives the samples of `work`.
#[track_caller]
fn assert_same_as_perf(options: &str, flag: &str) -> Table {
    let scratch = Scratch::new();
    // perf names neither the stubs nor inlined calls here.
    scratch.install(
        &Build::c("split.c")
            .flags(args![flag, "-g0", "-fno-plt"])
            .path(),
        "split",
    );
    record(&scratch, options, "./split 250");
    let (samples, mut counts) = (samples(&scratch, "perf.data"), Counts::new());
    for row in samples.iter() {
        let module = if row.text("language") == "kernel" {
            "kernel"
        } else {
            row.text("module")
        };
        count(
            &mut counts,
            row.text("event"),
            (module, row.text("function")),
            1,
        );
    }
    assert_eq!(counts, counts_of_perf(&scratch));
    let work = samples.filter(|row| row.stack().contains(&"work"));
    assert!(work.having("stack_status", "complete").len() >= whole_stacks_of_perf(&scratch));
    work.having("function", "work")
}

#[test]
fn frame_pointer_stacks_have_perfs_samples_and_their_callers() {
    let work = assert_same_as_perf("-e cpu-clock -g -o perf.data", "-fno-omit-frame-pointer");
    assert!(work.len() > 100 && work.share(|row| row.text("stack").contains(";main;")) > 0.99);
    // The C library has no frame pointers.
    assert_eq!(work.distinct("stack_status"), ["no_unwind_info"]);
}

#[test]
fn dwarf_stacks_are_whole_in_a_file_compressed_and_in_a_pipe() {
    for output in ["-o perf.data", "-z -o perf.data", "-o -", "-z -o -"] {
        let work = assert_same_as_perf(&format!("-e cpu-clock --call-graph dwarf {output}"), "-O2");
        assert_path(&[work], &["_start", "*", "main", "*", "work"]);
    }
}

#[test]
fn several_events_each_have_perfs_samples() {
    for events in ["cpu-clock,page-faults -g", "{cpu-clock,page-faults}:S"] {
        let work = assert_same_as_perf(&format!("-e {events} -o perf.data"), "-O2");
        assert_eq!(work.distinct("event"), ["cpu-clock", "page-faults"]);
    }
}

#[test]
fn a_running_process_and_standard_input_are_read() {
    let scratch = Scratch::new();
    let program = crate::support::Guard::start(args![spinner("spin"), 600_000]);
    crate::support::wait_until("it spins", || program.cpu_ms() > 20.0);
    let line = r#"perf record -q -e cpu-clock --call-graph dwarf -o - -p $1 -- sleep 0.5 | "$0" merge - -d saved"#;
    run(scratch
        .program("sh")
        .args(args!["-c", line, binary(), program.pid()]))
    .exits(0);
    assert_eq!(scratch.table("runs").only().text("collector"), "file");
    assert_path(
        &[scratch.table("samples").having("process", "spin")],
        &["_start", "*", "main", "spin"],
    );
}

#[test]
fn a_replaced_program_is_named_from_perfs_cache_or_a_server_and_never_from_another_build() {
    let (scratch, first) = (Scratch::new(), spinner("first"));
    scratch.install(&first, "program");
    record(
        &scratch,
        "-e cpu-clock --call-graph dwarf -o perf.data",
        "./program 200",
    );
    scratch.install(&spinner("second"), "program");
    assert_path(
        &[samples(&scratch, "perf.data")],
        &["_start", "*", "main", "first"],
    );

    fs::remove_dir_all(scratch.join(".debug")).unwrap();
    scratch
        .ok(args!["report", "perf.data"])
        .says("this host has another build");
    samples(&scratch, "perf.data").assert_lacks("function", "second");

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let is_wanted = request[0].contains("/executable ");
            let (status, body) = if is_wanted {
                (200, fs::read(&first).unwrap())
            } else {
                (404, Vec::new())
            };
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            client
                .write_all(&[head.as_bytes(), &body].concat())
                .unwrap();
        }
    });
    let mut merge = scratch.command(args!["merge", "perf.data", "-d", "saved"]);
    merge
        .env("DEBUGINFOD_URLS", url)
        .env("NO_PROXY", "*")
        .env_remove("DEBUGINFOD_CACHE_PATH");
    run(&mut merge).exits(0);
    assert_path(
        &[scratch.table("samples")],
        &["_start", "*", "main", "first"],
    );
}

#[test]
fn without_build_ids_a_program_that_has_changed_since_gives_no_names() {
    let scratch = Scratch::new();
    scratch.install(&spinner("first"), "program");
    record(&scratch, "-e cpu-clock -o -", "./program 100");
    std::thread::sleep(std::time::Duration::from_millis(20));
    scratch.install(&spinner("second"), "program");
    scratch
        .ok(args!["report", "perf.data"])
        .says("it has changed since the recording");
    samples(&scratch, "perf.data").assert_lacks("function", "second");
}

#[test]
fn a_cut_recording_gives_what_is_whole_and_anything_else_is_refused_by_name() {
    let scratch = Scratch::new();
    record(
        &scratch,
        "-e page-faults:u -c 1 --call-graph dwarf -o perf.data",
        &format!("{} 300", spinner("spin").display()),
    );
    let whole = fs::read(scratch.join("perf.data")).unwrap();
    scratch.write("half.data", &whole[..whole.len() / 2]);
    scratch
        .ok(args!["report", "half.data"])
        .says("only what is whole of half.data was read")
        .prints("Warning");
    let [half, all] = ["half.data", "perf.data"]
        .map(|file| samples(&scratch, file).having("function", "spin").len());
    assert!((50..200).contains(&half) && all > half, "{half} of {all}");
    for (name, bytes, cause) in [
        ("start.data", &whole[..200], "its list of events is missing"),
        ("empty", b"", "it is empty"),
        (
            "notes.txt",
            b"dear reader\n",
            "line 1 is not FUNCTION;FUNCTION COUNT",
        ),
        (
            "program",
            &fs::read(spinner("spin")).unwrap(),
            "it is not a database, a perf.data",
        ),
        ("cut.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03abc", ""),
    ] {
        scratch.write(name, bytes);
        scratch
            .caliper(args!["report", name])
            .exits(125)
            .says(&format!("cannot read {name}"))
            .says(cause);
    }
}

#[test]
fn gos_own_profile_has_the_totals_that_pprof_gives() {
    let scratch = Scratch::new();
    run(scratch
        .program(Build::go("self_profiling.go", Vec::new()).path())
        .arg("cpu.pprof"))
    .exits(0);
    let samples = samples(&scratch, "cpu.pprof");
    let flat = |value: &str, unit: &str| {
        let mut pprof = scratch.program("go");
        pprof.args([
            "tool",
            "pprof",
            "-top",
            "-nodefraction=0",
            "-sample_index",
            value,
            "-unit",
            unit,
            "cpu.pprof",
        ]);
        let top = run(&mut pprof).exits(0).stdout;
        let rows = top
            .lines()
            .skip_while(|line| !line.contains("flat%"))
            .skip(1);
        let row = |line: &str| {
            let words = Vec::from_iter(line.split_whitespace());
            (
                words[5].to_owned(),
                words[0].trim_end_matches(unit).parse::<i64>().unwrap(),
            )
        };
        BTreeMap::from_iter(rows.map(row).filter(|row| row.1 > 0))
    };
    let own = |total: &dyn Fn(Table) -> i64| {
        let names = samples.distinct("function").into_iter();
        BTreeMap::from_iter(
            names.map(|name| (name.to_owned(), total(samples.having("function", name)))),
        )
    };
    assert_eq!(own(&|rows| rows.len() as i64), flat("samples", "count"));
    assert_eq!(own(&|rows| rows.sum("cpu_ns")), flat("cpu", "ns"));
    assert_path(&[samples], &["main.main", "main.outer", "main.inner"]);
}

#[test]
fn py_spys_folded_stacks_keep_their_totals_and_their_lines() {
    let py_spy = tools().join("runtimes/peers/bin/py-spy");
    if !py_spy.exists() {
        skip!("there is no py-spy; `cargo xtask setup` installs it with micromamba");
    }
    let (scratch, script) = (Scratch::new(), workload_source("runtimes/split.py"));
    let words = args![
        "record",
        "-f",
        "raw",
        "-o",
        "spy.txt",
        "--",
        "/usr/bin/python3",
        script,
        10
    ];
    // It can fail to collect the program's status, after it has written the file.
    run(scratch.program(py_spy).args(words));
    let (text, samples) = (scratch.read("spy.txt"), samples(&scratch, "spy.txt"));
    let total = |leaf: &str| -> usize {
        let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        let own = lines.filter(|(stack, _)| stack.rsplit(';').next().unwrap().starts_with(leaf));
        own.map(|(_, count)| count.parse::<usize>().unwrap()).sum()
    };
    let spinning = samples.having("function", "spin");
    assert_eq!(
        (samples.len(), spinning.len()),
        (total(""), total("spin ("))
    );
    assert_eq!(
        (spinning.distinct("language"), spinning.distinct("file")),
        (vec!["python"], vec!["split.py"])
    );
}

#[test]
fn our_own_exports_come_back_with_their_totals() {
    let scratch = Scratch::new();
    scratch.ok(args!["-r", "none", Build::c("split.c").path(), 250]);
    let saved = scratch.table("samples");
    for file in ["out.pprof", "out.folded"] {
        scratch.ok(args!["export", "-o", file]);
        assert_eq!(
            samples(&scratch, file).counts("stack"),
            saved.counts("stack"),
            "{file}"
        );
    }
    let again = samples(&scratch, "out.pprof");
    assert_eq!(
        (again.sum("cpu_ns"), again.distinct("process")),
        (saved.sum("cpu_ns"), saved.distinct("process"))
    );
}

#[test]
fn every_reading_command_takes_a_file_and_leaves_nothing_behind() {
    let (scratch, temporary) = (Scratch::new(), Scratch::new());
    scratch.write("old.txt", "main;parse 600\nmain;<b>draw\x1b[2J 400\n");
    scratch.write("new.txt", "main;parse 1600\nmain;<b>draw\x1b[2J 400\n");
    for (words, expected) in [
        (args!["report", "old.txt"], "60.0%  parse"),
        (args!["report", "old.txt", "new.txt"], "3,000 samples"),
        (args!["advise", "new.txt"], "2,000 samples\n"),
        (args!["diff", "old.txt", "new.txt"], "parse"),
        (
            args!["query", "SELECT count(*) FROM samples", "new.txt"],
            "2000",
        ),
        (
            args!["export", "old.txt", "--format", "folded", "-o", "-"],
            "main;parse 600",
        ),
    ] {
        let output = run(scratch.command(words).env("TMPDIR", temporary.path())).exits(0);
        assert!(!output.prints(expected).stdout.contains('\x1b'));
    }
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
    assert!(!scratch.join(".caliper_databases").exists());
}

#[test]
fn the_gui_serves_a_file() {
    let scratch = Scratch::new();
    scratch.write("stacks.txt", "main;parse 600\nmain;draw 400\n");
    let gui = crate::gui::Gui::start(&scratch, args!["stacks.txt"]);
    assert!(gui.get("databases").body.contains("stacks.txt"));
    let flame = gui.get("flame?db=stacks.txt").body;
    assert!(
        flame.contains("\"parse\"") && flame.contains("600"),
        "{flame}"
    );
}

#[test]
fn recordings_of_launched_programs_are_compared_run_by_run() {
    let scratch = Scratch::new();
    for (file, ms) in [("short.data", 100), ("long.data", 300)] {
        let record = args!["record", "-e", "page-faults", "-c", 1, "-o", file];
        perf(
            &scratch,
            [record, args![crate::support::spinner("spin"), ms]].concat(),
        );
    }
    let words = args!["diff", "short.data", "long.data"];
    let by_default = scratch.ok(words.clone()).stdout;
    let [per_run, per_second] = ["run", "second"].map(|per| {
        scratch
            .ok([words.clone(), args!["--per", per]].concat())
            .stdout
    });
    assert!(
        by_default == per_run && by_default != per_second,
        "{by_default}"
    );
}
