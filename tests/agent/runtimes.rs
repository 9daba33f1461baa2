//! Language runtimes under an agent.

use super::{Agent, notes, table};
use crate::runtimes::Runtime;
use crate::support::{Cgroup, Guard, Scratch, Table, args, wait_until};

/// The workload `split`, which outlasts the test.
fn start(scratch: &Scratch, cgroup: &Cgroup, runtime: &Runtime) -> Guard {
    let program = cgroup.start([runtime.command(scratch, &[], "split"), args![10_000]].concat());
    program.wait_for("ready");
    program
}

/// Samples until each program has had half a second, and gives the store's samples.
fn watch(scratch: &Scratch, cgroup: &Cgroup, programs: &[Guard], options: &str) -> Table {
    let mut agent = Agent::start(scratch, cgroup, options);
    agent.wait_for("interval_stored");
    let ends = Vec::from_iter(programs.iter().map(|program| program.cpu_ms() + 500.0));
    wait_until("each has worked", || {
        (programs.iter().zip(&ends)).all(|(program, &end)| program.cpu_ms() > end)
    });
    agent.interrupt().exits(0);
    table(scratch, "samples")
}

#[test]
fn five_at_once_have_their_functions_callers_and_lines() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let runtimes = ["python-3.15", "java-25", "node-26", "php-8.5", "ruby-4.0"].map(Runtime::named);
    let programs = (runtimes.each_ref()).map(|runtime| start(&scratch, &cgroup, runtime));
    let samples = watch(&scratch, &cgroup, &programs, "--interval 1s");
    for runtime in &runtimes {
        let line = runtime.line("split", "in spin");
        let own = samples.having("language", runtime.language());
        let spinning = own.filter(|row| {
            let frames = row.get("frames").as_array().unwrap();
            frames.iter().any(|frame| {
                frame["function"].as_str().unwrap().contains("spin") && frame["line"] == line
            })
        });
        for caller in ["six", "three", "one"] {
            assert!(
                spinning.iter().any(|row| {
                    let mut functions = row.stack().into_iter();
                    functions.any(|name| name.trim_end_matches("(int)").ends_with(caller))
                }),
                "{} has no `spin` under `{caller}`: {:?}",
                runtime.name,
                own.counts("function")
            );
        }
    }
}

/// This build has 12 MB of debug information, which the default would allow any other program.
#[test]
fn an_interpreter_has_lines_for_its_own_code_only_with_memory_to_spare() {
    for (options, has_lines) in [("", false), ("--max-memory 1GB", true)] {
        let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
        let program = start(&scratch, &cgroup, &Runtime::named("python-3.9"));
        let samples = watch(&scratch, &cgroup, &[program], options);
        let frames = (samples.iter()).flat_map(|row| row.get("frames").as_array().unwrap());
        let loops = frames.filter(|frame| frame["function"] == "_PyEval_EvalFrameDefault");
        let lines = Vec::from_iter(loops.map(|frame| frame["line"].as_i64()));
        assert!(!lines.is_empty());
        assert_eq!(lines.iter().any(Option::is_some), has_lines);
        let kinds = notes(&table(&scratch, "runs"));
        assert_eq!(kinds.contains(&"debug_info_over_budget".into()), !has_lines);
    }
}
