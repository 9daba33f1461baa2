//! Cgroups: as filters, and as the place of each sample.

use std::ffi::OsString;

use crate::support::{
    Build, Cgroup, FAULTS, Guard, Scratch, Table, args, assert_accurate, guest_only,
    retry_if_stolen, skip, spinner,
};

/// Samples page faults, unless `filters` has another `-s`, while `work` runs.
pub fn measure(scratch: &Scratch, filters: Vec<OsString>, work: impl FnOnce()) -> Table {
    let mut command = scratch.command([args!["fprof", "-s", FAULTS], filters].concat());
    let mut caliper = scratch.start_command(command.env("CALIPER_HOST_ROOT", scratch.path()));
    work();
    caliper.interrupt();
    scratch.table("samples")
}

/// Burns 100 ms in a function and a process called `name`.
pub fn burn_in(cgroup: &Cgroup, name: &str) {
    cgroup.start(args![spinner(name), 100]).wait().exits(0);
}

/// Has a spinner keep its CPU. If it shared one, its turns could fall into step with the samples.
fn finish_unrivalled(mut spinner: Guard) {
    // SAFETY: no argument is a pointer.
    let status = unsafe { libc::setpriority(libc::PRIO_PROCESS, spinner.pid(), -20) };
    assert_eq!(status, 0);
    spinner.wait().exits(0);
}

fn assert_only_the_inside_is_measured(top: &Cgroup, name: impl Fn(&Cgroup) -> Vec<OsString>) {
    let (inner, outer) = (top.child("a"), top.child("ab"));
    let samples = measure(&Scratch::new(), name(&inner), || {
        let mut bystander = outer.start(args![spinner("outside"), 100]);
        burn_in(&inner, "inside");
        bystander.wait().exits(0);
    });
    samples.assert_faults("inside", 100);
    samples.assert_lacks("process", "outside");
    assert_eq!(samples.distinct("cgroup"), [inner.path()]);
}

mod smoke {
    use super::*;

    #[test]
    fn a_spinner_inside_is_measured_and_one_outside_leaves_no_sample() {
        assert_only_the_inside_is_measured(&Cgroup::new(), |inner| args!["--cgroup", inner.path()]);
    }

    #[test]
    fn a_folder_of_a_v1_hierarchy_filters_and_names_by_that_hierarchy() {
        let Some(top) = Cgroup::v1("perf_event").or_else(|| Cgroup::v1("pids")) else {
            skip!("no v1 hierarchy is mounted");
        };
        assert_only_the_inside_is_measured(&top, |inner| args!["--cgroup", inner.folder()]);
    }

    #[test]
    fn cgroups_that_come_and_go_are_named_and_excluded_ones_left_out() {
        let top = Cgroup::new();
        let excluded = top.child("excluded");
        let filters = args![
            "--cgroup",
            top.folder(),
            "--exclude-cgroup",
            excluded.path()
        ];
        let samples = measure(&Scratch::new(), filters, || {
            burn_in(&excluded.child("below"), "outside");
            burn_in(&top.child("brief/deep"), "inside");
        });
        samples.assert_lacks("process", "outside");
        samples
            .having("cgroup", &format!("{}/brief/deep", top.path()))
            .assert_faults("inside", 100);
    }

    #[test]
    fn a_sample_has_the_cgroup_of_its_moment() {
        let (scratch, top) = (Scratch::new(), Cgroup::new());
        let (first, second) = (top.child("first"), top.child("second"));
        let stages = args![
            Build::c("stages.c").path(),
            100,
            second.folder().join("cgroup.procs")
        ];
        let samples = measure(&scratch, args!["--cgroup", top.path()], || {
            drop(first.start(stages).wait().exits(0))
        });
        for (function, cgroup) in [("before_move", &first), ("after_move", &second)] {
            samples.assert_faults(function, 100);
            assert_eq!(
                samples.having("function", function).distinct("cgroup"),
                [cgroup.path()]
            );
        }
    }

    mod accuracy {
        use super::*;

        #[test]
        fn a_cgroup_gets_its_own_cpu_time() {
            retry_if_stolen(|| {
                let (top, program) = (Cgroup::new(), spinner("inside"));
                let (inner, outer) = (top.child("a"), top.child("ab"));
                let words = args!["-s", "1ms", "--cgroup", inner.path()];
                let samples = measure(&Scratch::new(), words, || {
                    burn_in(&outer, "outside");
                    finish_unrivalled(inner.start(args![program, 500]));
                });
                assert_eq!(samples.distinct("cgroup"), [inner.path()]);
                assert_accurate(
                    "its time",
                    samples.having("process", "inside").cpu_ms(),
                    500.0,
                );
            });
        }
    }
}

#[test]
fn a_process_is_measured_only_while_it_is_in_the_cgroup() {
    let top = Cgroup::new();
    let (inner, outer) = (top.child("inner"), top.child("outer"));
    for (from, to, measured, unmeasured) in [
        (&inner, &outer, "before_move", "after_move"),
        (&outer, &inner, "after_move", "before_move"),
    ] {
        let stages = args![
            Build::c("stages.c").path(),
            100,
            to.folder().join("cgroup.procs")
        ];
        let samples = measure(&Scratch::new(), args!["--cgroup", inner.path()], || {
            drop(from.start(stages).wait().exits(0))
        });
        samples.assert_faults(measured, 100);
        samples.assert_lacks("function", unmeasured);
    }
}

#[test]
fn several_cgroups_add_up() {
    let top = Cgroup::new();
    let [first, second, third] = ["first", "second", "third"].map(|name| top.child(name));
    let samples = measure(
        &Scratch::new(),
        args!["--cgroup", first.path(), "--cgroup", second.folder()],
        || {
            [&first, &second, &third]
                .into_iter()
                .for_each(|cgroup| burn_in(cgroup, "inside"));
        },
    );
    assert_eq!(samples.distinct("cgroup"), [first.path(), second.path()]);
    samples.assert_faults("inside", 200);
}

#[test]
fn a_cgroup_that_is_made_anew_is_followed_with_a_warning() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let service = top.child("service");
    let mut caliper = scratch.start(args!["-s", FAULTS, "--cgroup", service.path()]);
    let warning = format!("the cgroup {} was removed during the run", service.path());
    drop(service);
    let service = top.child("service");
    // It takes Caliper a moment to find the new one.
    service
        .start(args![spinner("meanwhile"), 1000])
        .wait()
        .exits(0);
    burn_in(&service, "restarted");
    caliper.interrupt().says(&warning);
    scratch.table("samples").assert_faults("restarted", 100);
}

#[test]
fn a_wrong_cgroup_is_refused_with_the_nearest() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let service = top.child("service");
    for parent in [top.path(), top.folder().to_str().unwrap()] {
        let output = scratch.caliper(args!["-e", 1, "--cgroup", format!("{parent}/servcie")]);
        output
            .exits(125)
            .says(&format!("did you mean `{}`", service.path()));
    }
    let words = args![
        "-e",
        1,
        "--cgroup",
        service.path(),
        "--exclude-cgroup",
        top.path()
    ];
    scratch
        .caliper(words)
        .exits(2)
        .says("leaves nothing to measure");
}

mod guest {
    use super::*;

    /// Under emulation, reading the unoptimized binaries of Caliper and the tests takes minutes.
    const NOT_OURSELVES: &str = "(track)caliper*:e2e*";

    #[test]
    fn the_whole_host_has_both_spinners_and_the_kernel() {
        let (inside, outside) = (spinner("inside"), spinner("outside"));
        guest_only!();
        let cgroup = Cgroup::new();
        let samples = measure(
            &Scratch::new(),
            args!["-w", "-s", "1ms", "-p", NOT_OURSELVES],
            || {
                finish_unrivalled(cgroup.start(args![inside, 400]));
                finish_unrivalled(Guard::start(args![outside, 400]));
                Guard::start(args![
                    "dd",
                    "if=/dev/urandom",
                    "of=/dev/null",
                    "bs=1M",
                    "count=20"
                ])
                .wait()
                .exits(0);
            },
        );
        for (process, cgroup) in [("inside", cgroup.path()), ("outside", "/")] {
            let own = samples.having("process", process).having("cgroup", cgroup);
            assert_accurate(process, own.cpu_ms(), 400.0);
        }
        assert!(
            samples
                .having("process", "dd")
                .share(|row| row.text("module") == "[kernel]")
                > 0.5
        );
    }

    #[test]
    fn an_exclusion_alone_measures_the_rest_of_the_host() {
        let outside = spinner("outside");
        spinner("inside");
        guest_only!();
        let cgroup = Cgroup::new();
        let samples = measure(
            &Scratch::new(),
            args!["--exclude-cgroup", cgroup.path(), "-p", NOT_OURSELVES],
            || {
                burn_in(&cgroup, "inside");
                Guard::start(args![outside, 100]).wait().exits(0);
            },
        );
        samples.assert_lacks("process", "inside");
        samples.assert_faults("outside", 100);
    }
}
