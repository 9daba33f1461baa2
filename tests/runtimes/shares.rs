//! A program that splits its time 60, 30 and 10, in each version of each runtime.

use super::{Runtime, runtime_frames};
use crate::support::{Guard, Scratch, Table, args, assert_near, wait_until};

const SHARES: [(&str, f64); 3] = [("six", 0.6), ("three", 0.3), ("one", 0.1)];

/// The names of `main`, of a function of the split, and of `spin`.
fn path(runtime: &Runtime, name: &str) -> Vec<String> {
    let path = match runtime.name {
        // These two do not keep a function's class with its code.
        "python-3.9" | "python-3.10" => "main NAME spin",
        _ => match runtime.family {
            "python" => "main Work.NAME spin",
            "java" => {
                "com.acme.Work.main(java.lang.String[]) com.acme.Work.NAME(int) com.acme.Work.spin(int)"
            }
            "node" => "main NAME spin",
            "php" => r"App\main App\Work::NAME App\spin",
            _ => "Object#main Range#each block_in_Object#main Work#NAME Work.spin",
        },
    };
    path.split(' ')
        .map(|function| function.replace("NAME", name).replace('_', " "))
        .collect()
}

/// The shares are of all samples that are not known to be the runtime's start or its other threads'.
#[track_caller]
fn assert_split(runtime: &Runtime, samples: &Table) {
    let main = &path(runtime, "")[0];
    let in_main = samples.filter(|row| row.stack().contains(&main.as_str()));
    let (first, last) = (
        in_main.distinct("time")[0],
        in_main.distinct("time").pop().unwrap(),
    );
    let thread = in_main[0].int("tid");
    let samples = samples
        .filter(|row| row.int("tid") == thread && (first..=last).contains(&row.text("time")));
    assert!(samples.len() > 1500, "there are {} samples", samples.len());
    let source = runtime.source("split");
    let file = if runtime.family == "java" {
        "com/acme/Work.java"
    } else {
        source.to_str().unwrap()
    };
    for (name, expected) in SHARES {
        let (path, lines) = (
            path(runtime, name),
            [name, "spin"].map(|name| runtime.line("split", &format!("in {name}"))),
        );
        let share = samples.share(|row| {
            let frames = runtime_frames(row);
            let is_path = frames.windows(path.len()).any(|part| {
                let functions = part.iter().map(|frame| frame.function);
                let last = &part[path.len() - 2..];
                functions.eq(&path)
                    && last
                        .iter()
                        .map(|frame| (frame.file, frame.line, frame.language))
                        .eq(lines.map(|line| (file, line, runtime.language())))
            });
            is_path && row.text("stack_status") == "complete"
        });
        assert_near(
            &format!("the share of {path:?} at lines {lines:?}"),
            share,
            expected,
            0.03,
        );
    }
}

/// V8 13 keeps no positions for the code of its middle tier, so those frames lack `spin` and their lines.
fn options(runtime: &Runtime) -> &[&str] {
    if runtime.name == "node-24" {
        &["--no-maglev"]
    } else {
        &[]
    }
}

fn launched(runtime: &Runtime, options: &[&str]) {
    assert_split(runtime, &profile(runtime, options));
}

fn profile(runtime: &Runtime, options: &[&str]) -> Table {
    let scratch = Scratch::new();
    scratch.ok([
        args!["-r", "none"],
        runtime.command(&scratch, options, "split"),
        args![20],
    ]
    .concat());
    scratch.table("samples")
}

fn attached(runtime: &Runtime) {
    let scratch = Scratch::new();
    let program = Guard::start(
        [
            runtime.command(&scratch, options(runtime), "split"),
            args![1000],
        ]
        .concat(),
    );
    program.wait_for("ready");
    let mut caliper = scratch.start(args!["-r", "none", program.pid()]);
    let end = program.cpu_ms() + 2000.0;
    wait_until("two seconds of work", || program.cpu_ms() > end);
    caliper.interrupt().exits(0);
    drop(program);
    assert_split(runtime, &scratch.table("samples"));
}

mod accuracy {
    use super::{attached, launched, options};
    use crate::runtimes::{for_each, runtime_stack};
    use crate::support::{assert_near, retry_if_stolen};

    #[test]
    fn a_launched_program_has_its_shares_callers_and_lines() {
        for_each("", |runtime| {
            retry_if_stolen(|| launched(runtime, options(runtime)))
        });
    }

    #[test]
    fn an_attached_program_has_its_shares_callers_and_lines() {
        for_each("", |runtime| retry_if_stolen(|| attached(runtime)));
    }

    #[test]
    fn php_and_ruby_have_them_with_their_compilers_on() {
        for_each("", |runtime| {
            if let Some(options) = runtime.compiler_options() {
                retry_if_stolen(|| launched(runtime, &options));
            }
        });
    }

    #[test]
    fn node_has_its_shares_and_callers_in_any_tier() {
        for_each("node", |runtime| {
            retry_if_stolen(|| {
                let samples = super::profile(runtime, &[]);
                let samples = samples.filter(|row| row.stack().contains(&"main"));
                for (name, expected) in super::SHARES {
                    let share = samples.share(|row| {
                        runtime_stack(row)
                            .windows(2)
                            .any(|pair| pair == ["main", name])
                    });
                    assert_near(name, share, expected, 0.03);
                }
            });
        });
    }

    #[test]
    fn java_has_them_in_its_interpreter() {
        for_each("java", |runtime| {
            retry_if_stolen(|| launched(runtime, &["-Xint"]))
        });
    }

    #[test]
    fn javascript_has_them_in_each_lower_tier() {
        for_each("node", |runtime| {
            let mut baseline = vec!["--sparkplug", "--always-sparkplug", "--no-opt"];
            baseline.extend((runtime.name != "node-18").then_some("--no-maglev"));
            retry_if_stolen(|| launched(runtime, &["--jitless"]));
            retry_if_stolen(|| launched(runtime, &baseline));
        });
    }
}
