//! Stacks with the frames of Python and other runtimes, in every view of them.

use caliper_model::{EventKind, ThreadState, WaitReason};
use serde_json::Value;

use super::advice::{assert_tells_apart, finding};
use super::profiles::{boxes, pprof};
use super::sections::ended;
use super::{assert_has, json, saved, text, typed};
use crate::support::{Scratch, args};
use crate::synthetic::{Recording, lines_under, python};

fn stacks(scratch: &Scratch, options: &str) -> Vec<String> {
    let lines = text(
        scratch,
        &format!("export db --format folded -o - {options}"),
    );
    lines.lines().map(Into::into).collect()
}

#[test]
fn frames_are_folded_unless_all_or_the_native_ones_are_asked_for() {
    let scratch = saved([("db", python("/srv"))]);
    assert_eq!(
        stacks(&scratch, ""),
        [
            "start;<module>;Work.one;gc_collect_main;visit_decref 10",
            "start;<module>;Work.six 60",
            "start;<module>;Work.three;deflate;write;vfs_write_[k] 30",
        ]
    );
    assert_eq!(
        stacks(&scratch, "--frames all")[1],
        "start;_PyEval_EvalFrameDefault;<module>;Work.six;PyNumber_Add;libpython3.so+0x10 60"
    );
    assert_eq!(
        stacks(&scratch, "--frames native")[0],
        "start;_PyEval_EvalFrameDefault;PyNumber_Add;libpython3.so+0x10 60"
    );
    let report = text(&scratch, "report db");
    assert_has(
        &report,
        "folded into the functions that it runs; --frames all",
    );
    assert_has(&report, "100.0% named");
    assert_has(
        &lines_under(&report, "Function Summary")[1],
        "[python] Work.six",
    );
    assert_has(&lines_under(&report, "Function Summary")[1], "60.0%");
    let report = text(&scratch, "report db --frames all");
    assert!(!report.contains("  Frames "), "{report}");
    assert_has(&report, "40.0% named");
    scratch.write(".caliperinit", "frames = \"native\"");
    assert_has(&text(&scratch, "report db"), "only native frames are shown");
}

#[test]
fn a_virtual_machine_loses_only_its_glue_and_a_native_stack_nothing() {
    let java =
        "libjvm.so!JavaCalls::call_helper();[java]!call_stub;[java]!A.run();libjvm.so!JVM_Sleep";
    let recording = Recording::of(&[
        (java, 3),
        (
            "[javascript]!f;node!Builtins_JSEntry;[javascript]!g;node!Builtins_AddHandler",
            2,
        ),
        ("libruby.so!vm_exec;[jit]![jit]+0x8", 1),
        ("libruby.so!vm_exec;[ruby]!A#b;[jit]![jit]+0x8", 4),
        ("[php]!alone", 5),
    ]);
    let scratch = saved([("db", recording)]);
    assert_eq!(
        stacks(&scratch, ""),
        [
            "A#b 4",
            "A.run();JVM_Sleep 3",
            "alone 5",
            "f;g 2",
            "vm_exec;[jit]+0x8 1"
        ]
    );
    assert!(stacks(&scratch, "--frames native").contains(&"[php] 5".into()));
}

#[test]
fn tables_hold_every_frame_with_its_language() {
    let scratch = saved([("db", python("/srv"))]);
    let samples = scratch.table_of("samples", args!["db"]);
    let languages = Vec::from_iter(samples.counts("language"));
    assert_eq!(languages, [("kernel", 30), ("native", 70)]);
    let frames = samples[0].get("frames").as_array().unwrap();
    let languages = Vec::from_iter(
        frames
            .iter()
            .map(|frame| frame["language"].as_str().unwrap()),
    );
    assert_eq!(
        languages.join(" "),
        "native native python python native native"
    );
    let sql = "SELECT function, self_samples FROM functions WHERE language = 'python' AND self_samples > 0";
    assert_eq!(
        json(&scratch, &format!("query \"{sql}\" db")),
        serde_json::json!([])
    );
    assert_eq!(
        json(&scratch, &format!("query \"{sql}\" db --frames folded")),
        serde_json::json!([{"function": "Work.six", "self_samples": 60}])
    );
    let folded = scratch.table_of("instructions", args!["db", "--frames", "folded"]);
    let six = folded.having("function", "Work.six");
    assert!(six.only().is_null("address") && six.only().int("line") == 2);
}

#[test]
fn a_runtimes_function_has_source_and_no_instructions() {
    let scratch = saved([("db", python("/srv"))]);
    scratch.write("src/work.py", "def six(self):\n    total += step\n");
    let report = text(&scratch, "report db -r all --source-path-map /srv=src");
    assert!(lines_under(&report, "Function Details").contains(&"100.0% 60 2 total += step".into()));
    assert_eq!(
        lines_under(&report, "Instruction Details")[1..3],
        [
            "Work.six 60.0% self, in [python]",
            "(a Python function has lines, and no instructions)"
        ]
    );
}

#[test]
fn other_viewers_get_the_language_and_the_lines() {
    let scratch = saved([("db", python("/srv"))]);
    for file in ["x.svg", "x.pprof", "x.firefox.json"] {
        text(&scratch, &format!("export db -o {file}"));
    }
    let six = "3 10 60 cold Work.six (60 samples, 60.0 ms, 60.00%)";
    assert!(boxes(&scratch, "x.svg").contains(&six.into()));
    let svg = scratch.read("x.svg");
    assert!(svg.contains(">Python<") && !svg.contains(">Ruby<"));
    assert_has(
        &pprof(&scratch, "-top -lines"),
        "60.00% Work.six /srv/work.py:2",
    );
    let firefox: Value = serde_json::from_str(&scratch.read("x.firefox.json")).unwrap();
    let frames = firefox["threads"][0]["frameTable"]["category"]
        .as_array()
        .unwrap();
    let is_python = |id: &&Value| {
        firefox["meta"]["categories"][id.as_u64().unwrap() as usize]["name"] == "Python"
    };
    assert_eq!(frames.iter().filter(is_python).count(), 4);
}

#[test]
fn stacks_without_their_runtime_frames_count_as_not_named() {
    let mut bad = python("/srv");
    bad.sample(0, "libpython3.so!_PyEval_EvalFrameDefault", 300)
        .lacks_runtime_frames = true;
    let scratch = saved([("bad", bad), ("good", python("/srv"))]);
    let report = text(&scratch, "report bad");
    assert_has(&report, "could not be read: 75.0% ran Python");
    assert_has(&report, "25.0% named");
    assert_tells_apart(&scratch, "missing-runtime-frames", "75.0%");
    for rule in ["missing-symbols", "hot-spot"] {
        assert_eq!(finding(&scratch, "bad", rule), None);
    }
    let lacking = scratch.table_of("samples", args!["bad", "--where", "lacks_runtime_frames"]);
    assert_eq!(lacking.len(), 300);
}

#[test]
fn a_cut_stack_is_blamed_on_the_module_in_which_its_walk_stopped() {
    let mut recording = Recording::of(&[]);
    let stack = recording.sample(0, "libpython3.so!_PyEval_EvalFrameDefault;[python]!f", 20);
    stack.status = caliper_model::StackStatus::NoUnwindInfo;
    let scratch = saved([("db", recording)]);
    assert_has(
        &text(&scratch, "report db"),
        "100.0% of stacks stop in libpython3.so",
    );
}

#[test]
fn scripts_are_compared_across_folders() {
    let release = |folder: &str, samples| {
        let mut recording = python(folder);
        for package in ["a", "b"] {
            for function in ["<module>", "Cache.cold"] {
                recording.sample(0, &format!("[python]!{function}"), samples);
                recording.place(function, &format!("{folder}/{package}/__init__.py"), 1);
            }
        }
        recording.sample(0, "[python]!<module>", 10);
        recording.place("<module>", "/lib/work/a/__init__.py", 1);
        recording
    };
    let native = Recording::of(&[("libpython3.so!_PyEval_EvalFrameDefault", 100)]);
    let (base, new) = (release("/srv/1", 100), release("/opt/2", 300));
    let scratch = saved([("base", base), ("new", new), ("native", native)]);
    let diff = json(&scratch, "diff base new --summary-cutoff 0");
    let rows = diff["functions"].as_array().unwrap().iter();
    let changed = rows.filter(|row| row["total"]["change"] != 0.0);
    let mut changed = Vec::from_iter(changed.map(|row| {
        assert_eq!(row["total"]["change"], 200e6, "{row}");
        row["function"].as_str().unwrap()
    }));
    changed.sort_unstable();
    assert_eq!(
        changed,
        [
            "<module> (2/a/__init__.py)",
            "<module> (2/b/__init__.py)",
            "Cache.cold (a/__init__.py)",
            "Cache.cold (b/__init__.py)"
        ]
    );
    typed(&scratch, "diff native new").says("--frames native");
    assert_eq!(
        typed(&scratch, "diff native new --frames native").stderr,
        ""
    );
}

/// The advice of a rule, which a stack with 40% of the time sets off and one with 2% does not.
#[track_caller]
fn advice_on(rule: &str, stack: &str) -> String {
    let with = |samples| Recording::of(&[("a", 100), ("b", 100), ("c", 100), (stack, samples)]);
    let scratch = saved([("bad", with(200)), ("good", with(6))]);
    assert_tells_apart(&scratch, rule, "40.0% of the CPU time");
    finding(&scratch, "bad", rule).unwrap()["advice"].to_string()
}

#[test]
#[rustfmt::skip]
fn advice_has_the_knobs_of_the_runtime_that_took_the_time() {
    for (rule, stack, knob) in [
        ("garbage-collection", "[python]!f;libpython3.so!gc_collect_main", "gc.freeze()"),
        ("garbage-collection", "libjvm.so!WorkerThread::run();libjvm.so!G1Task::work()", "-Xmx"),
        ("garbage-collection", "[ruby]!f;libruby.so!gc_sweep_step", "RUBY_GC_"),
        ("jit-compiling", "libjvm.so!CompileBroker::compiler_thread_loop()", "warming up"),
        ("loading-code", "[php]!main;php!compile_file;php!zendparse", "opcache"),
        ("loading-code", "[python]!_find_and_load;[python]!<module>", "importtime"),
        ("allocator", "[python]!f;libpython3.so!PyMem_Malloc;libc.so.6!malloc", "large strings"),
        ("allocator", "[python]!f;ext.so!work;libc.so.6!malloc", "arena"),
    ] {
        assert_has(&advice_on(rule, stack), knob);
    }
    let lookalikes = Recording::of(&[
        ("[javascript]!free", 100),
        ("libpython3.so!gc_collect_main;[python]!A.__del__", 100),
    ]);
    let scratch = saved([("db", lookalikes)]);
    for rule in ["allocator", "garbage-collection"] {
        assert_eq!(finding(&scratch, "db", rule), None);
    }
}

#[test]
fn advice_on_hot_interpreted_code_names_its_lines() {
    let mut bad = python("/srv");
    bad.sample(0, "[python]!Work.one", 50);
    bad.place("Work.one", "/srv/work.py", 8);
    let scratch = saved([("bad", bad), ("good", python("/srv"))]);
    let evidence = "33.3% of the CPU time is in Work.one, most of all at /srv/work.py:8";
    assert_tells_apart(&scratch, "interpreted-code", evidence);
    let advice = text(&scratch, "advise good");
    assert_has(&advice, "its hottest line is /srv/work.py:2");
    assert_has(&advice, "NumPy");
    assert!(!advice.contains("instructions"), "{advice}");
}

#[test]
fn waits_for_the_global_lock_belong_to_the_function_that_wanted_it() {
    let with = |wait: &str| {
        let mut recording = Recording::of(&[]);
        recording.switch_to("wall-clock", EventKind::WallClock, 10_000_000);
        recording.glimpse(0, "[python]!work", ThreadState::Running, 100);
        recording.glimpse(
            0,
            &format!("[python]!work;{wait};schedule_[k]"),
            ThreadState::Blocked,
            300,
        );
        recording
    };
    let bad = with("libpython3.so!libpython3.so+0x10;libc.so.6!pthread_cond_timedwait");
    let good = with("libpython3.so!PyThread_acquire_lock_timed;libc.so.6!sem_wait");
    let mut ruby = Recording::of(&[]);
    ruby.switch_to("offcpu", EventKind::Waits, 1_000_000);
    let stack = "[ruby]!A#b;libruby.so!thread_sched_yield;libc.so.6!pthread_cond_wait";
    ruby.wait(0, stack, ended(WaitReason::Lock), (20, 100));
    let scratch = saved([("bad", bad), ("good", good), ("ruby", ruby)]);
    assert_tells_apart(
        &scratch,
        "interpreter-lock",
        "Python's GIL for 3.000 s (75.0% of both)",
    );
    let found = finding(&scratch, "ruby", "interpreter-lock").unwrap();
    assert_eq!(found["evidence"][1], "in A#b (100.0%)");
}
