use proptest::prelude::*;

use super::{counterpart, hint, translate};
use crate::cli::full_command;

#[test]
fn perfs_lines_become_calipers() {
    let command = full_command();
    for (perfs, own) in [
        ("record ./app -g", "./app -g"),
        ("record -F99 -ag -- sleep 10", "-s 99Hz -w -e 10"),
        ("record -agF 99 sleep 1m", "-s 99Hz -w -e 1m"),
        ("record -- sleep 10", "-- sleep 10"),
        (
            "record --call-graph dwarf,8192 -p 12,13 -- sleep 5",
            "-e 5 12,13",
        ),
        (
            "record --freq=997 -e cycles:upp make -j8",
            "-s 997Hz,,cycles:u -- make -j8",
        ),
        (
            "record -c 10 -e page-faults -o x.data ./a",
            "-d x.data -s 10,,page-faults ./a",
        ),
        ("record -F 99 -e page-faults ./a", "-s ,,page-faults ./a"),
        ("record -e sched:sched_switch -a sleep 2", "offcpu -w -e 2"),
        ("record -a -G a/b sleep 2", "--cgroup /a/b -e 2"),
        (
            "record -C 0,2-3",
            "--where 'cpu = 0 OR cpu BETWEEN 2 AND 3' -w",
        ),
        ("record --unit nginx -g sleep 3", "--unit nginx -e 3"),
        ("record sh -c 'a; b'", "-- sh -c 'a; b'"),
        (
            "stat -d -r 5 -e cycles,instructions ./a",
            "ecount --repeat 5 ./a",
        ),
        (
            "stat -e '{cs,minor-faults}' -p 7",
            "ecount -m cs,minor-faults 7",
        ),
        ("top", "--live -w"),
        ("top -g -p 7 -d 2", "--live 7"),
        ("list sw", "info events"),
        ("list '*tlb*'", "info tlb"),
        ("script -i old -F comm", "export old -o -"),
        (
            "annotate --stdio main",
            "report -r all --where \"function IN ('main')\"",
        ),
        (
            "report -i perf.data --stdio --children",
            "report --sort-by total",
        ),
        ("report old -n --top 3", "report old --top 3"),
        // Among Caliper's own, the letters that both have are Caliper's unless the value is perf's.
        (
            "-d db -e 5 -p cc1 -F 99 ./a",
            "-d db -e 5 -p cc1 -s 99Hz ./a",
        ),
        ("fprof -e cycles ./a", "fprof -s ,,cycles ./a"),
        (
            "ecount -r 3 -e minor-faults ./a",
            "ecount --repeat 3 -m minor-faults ./a",
        ),
        ("--pid 7", "7"),
        ("7 -F 99", "-s 99Hz 7"),
        ("-p 7 sleep 3", "-e 3 7"),
    ] {
        assert_eq!(
            counterpart(perfs, &command),
            Some(format!("caliper {own}")),
            "{perfs}"
        );
    }
}

#[test]
fn calipers_lines_get_no_hint() {
    let command = full_command();
    for line in [
        "./app -F 99 -g",
        "-- stat -a",
        "fprof top -g",
        "-e 10 -p cc1 -s 1ms -d db -o out -r all -m cs -w gcc -g",
        "-e soon ./app",
        "--duraton 1 ./app",
        "report -p 12 -r all db",
        "query -g",
        "perf record -g ./app",
    ] {
        assert_eq!(counterpart(line, &command), None, "{line}");
    }
}

#[test]
fn what_has_no_counterpart_is_named() {
    let words = shlex::split("record -b -u me -e faults,cs,a:b -F 9 ./a").unwrap();
    let said = hint("it", &translate(&words, &full_command()).unwrap());
    assert!(
        said.ends_with("it leaves out -b, -u me, -e a:b, -e cs, -F 9"),
        "{said}"
    );
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn a_program_and_its_arguments_survive_a_shell(
        options in prop::collection::vec("-[gqTé]{1,3}|-F[0-9]{1,3}", 0..3),
        arguments in prop::collection::vec("[ -~é]{0,5}", 0..4),
    ) {
        let program = [vec!["./app".to_owned()], arguments].concat();
        let words = [vec!["record".to_owned()], options, program.clone()].concat();
        let line = super::spelt(&translate(&words, &full_command()).unwrap());
        prop_assert!(shlex::split(&line).unwrap().ends_with(&program));
    }
}
