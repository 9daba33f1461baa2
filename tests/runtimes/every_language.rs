//! What holds for each runtime alike.

use std::fs;

use super::{for_each, profile, runtime_stack, under};
use crate::support::{FAULTS, Guard, Scratch, args, assert_within};

#[test]
fn a_stack_of_900_calls_has_them_all() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["-s", "100Hz"], &[], "recurse", 900);
        let (spinning, recurse) = (
            under(&samples, &runtime.function("spin")),
            runtime.function("recurse"),
        );
        // It takes a native frame or more for each of its own, and those are what is cut.
        let status = if ["python-3.9", "python-3.10"].contains(&runtime.name) {
            "too_deep"
        } else {
            "complete"
        };
        let is_whole = |row: &_| {
            runtime_stack(row)
                .into_iter()
                .filter(|name| *name == recurse)
                .count()
                == 900
        };
        let share = spinning.share(|row| is_whole(row) && row.text("stack_status") == status);
        assert_within(
            &format!(
                "among {:?}, the whole share",
                spinning.counts("stack_status")
            ),
            share,
            0.95..=1.0,
        );
    });
}

#[test]
fn a_stack_of_more_than_1024_calls_keeps_its_leaf_and_says_so() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["-s", "100Hz"], &[], "recurse", 4000);
        let spinning = under(&samples, &runtime.function("spin"));
        let is_cut = |row: &_| (1000..4000).contains(&runtime_stack(row).len());
        let share = spinning.share(|row| is_cut(row) && row.text("stack_status") == "too_deep");
        assert_within("the share that is too deep", share, 0.95..=1.0);
    });
}

#[test]
fn a_copied_stack_has_the_same_frames() {
    for_each("", |runtime| {
        let samples = profile(
            runtime,
            args!["--unwind", "copy", "-s", "200Hz"],
            &[],
            "recurse",
            3,
        );
        let [recurse, spin] = ["recurse", "spin"].map(|name| runtime.function(name));
        super::assert_calls(&samples, &[&recurse, &recurse, &recurse, &spin]);
    });
}

#[test]
fn a_flat_profile_has_the_innermost_function() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["fprof"], &[], "recurse", 3);
        for row in under(&samples, &runtime.function("spin")).iter() {
            assert_eq!(row.text("stack_status"), "not_walked");
            assert!(!row.stack().contains(&"_start"), "{:?}", row.stack());
        }
    });
}

#[test]
fn page_faults_have_the_function_that_took_them() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["traps", "-s", FAULTS], &[], "touch", 20);
        let faults = under(&samples, &runtime.function("touch")).len();
        // Such a burst can fill the ring with copies, and Java's and JavaScript's frames are in those.
        let cut = samples.having("stack_status", "copy_truncated");
        let cut = cut.filter(|row| runtime_stack(row).is_empty()).len();
        // The allocator may have had some pages at hand, or may take a few more for itself.
        let expected = 1800.0 - cut as f64..=2400.0;
        assert_within(
            "the faults of 20 strings of 100 pages",
            faults as f64,
            expected,
        );
    });
}

#[test]
fn a_thread_that_sleeps_throughout_has_its_frames_in_cstack_and_offcpu() {
    for_each("", |runtime| {
        let scratch = Scratch::new();
        let program = Guard::start(
            [
                runtime.command(&scratch, &[], "shapes"),
                args!["nap", 600_000],
            ]
            .concat(),
        );
        program.wait_for("asleep");
        for measurement in ["cstack", "offcpu"] {
            scratch.ok(args![measurement, "-r", "none", "-e", "0.5", program.pid()]);
            let (samples, nap) = (scratch.table("samples"), runtime.function("nap"));
            let napping = samples.filter(|row| runtime_stack(row).contains(&nap.as_str()));
            assert!(
                !napping.is_empty(),
                "{measurement}: {:#?}",
                samples.counts("stack")
            );
            let own = samples.filter(|row| row.int("tid") == napping[0].int("tid"));
            assert_eq!(
                napping.len(),
                own.len(),
                "{measurement}: {:#?}",
                own.counts("stack")
            );
            assert_eq!(napping.distinct("stack_status"), ["complete"]);
        }
    });
}

#[test]
fn a_wait_that_ends_has_its_frames() {
    for_each("", |runtime| {
        let samples = profile(runtime, args!["offcpu"], &[], "nap", 700);
        let napping = samples.filter(|row| row.stack().contains(&runtime.function("nap").as_str()));
        assert!(
            napping.sum("weight") >= 690_000_000,
            "{:#?}",
            samples.counts("stack")
        );
    });
}

#[test]
fn no_runtimes_leaves_the_native_frames() {
    for_each("python", |runtime| {
        let samples = profile(runtime, args!["--no-runtimes"], &[], "spin", 200);
        under(&samples, "_PyEval_EvalFrameDefault");
        assert!(samples.iter().all(|row| runtime_stack(row).is_empty()));
    });
}

#[test]
fn a_runtime_is_known_under_any_name_in_a_container() {
    for (program, workload) in [
        ("/usr/bin/python3", "shapes.py"),
        ("/usr/bin/php", "shapes.php"),
    ] {
        let scratch = Scratch::new();
        let program = scratch.install(&fs::canonicalize(program).unwrap(), "billing");
        let script = crate::support::workload_source("runtimes").join(workload);
        let container = args![
            "unshare",
            "--pid",
            "--mount",
            "--kill-child",
            "--mount-proc",
            program
        ];
        let samples = super::profile_command(
            &scratch,
            args![],
            [container, args![script, "recurse", 2]].concat(),
        );
        super::assert_calls(&samples, &["recurse", "recurse", "spin"]);
    }
}

mod accuracy {
    use super::*;
    use crate::runtimes::Runtime;
    use crate::support::retry_if_stolen;

    fn assert_brief_script_is_named(runtime: &Runtime) {
        retry_if_stolen(|| {
            let scratch = Scratch::new();
            let command = runtime.command(&scratch, &[], "shapes");
            scratch.ok([args!["-r", "none"], command, args!["spin", 200]].concat());
            let ms = under(&scratch.table("samples"), &runtime.function("spin")).cpu_ms();
            // Node's clock also runs for its compiler's threads.
            assert_within("the time with the name", ms, 160.0..=220.0);
        });
    }

    #[test]
    fn a_script_of_200_ms_has_the_names_that_the_kernel_copied() {
        for_each("python", assert_brief_script_is_named);
        for_each("php", assert_brief_script_is_named);
    }

    #[test]
    #[ignore = "only a release build keeps up; `cargo xtask runtimes` runs it"]
    fn a_script_of_200_ms_has_the_names_that_are_read_from_it() {
        for family in ["java", "node", "ruby"] {
            for_each(family, assert_brief_script_is_named);
        }
    }
}
