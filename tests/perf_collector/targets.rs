//! Each kind of target, on the host and on a kernel that is too old for the programs.

use std::io::Write;

use crate::agent::{self, Agent};
use crate::support::{
    Build, Cgroup, FAULTS, Guard, Scratch, Table, args, assert_path, guest_only, in_guest, run,
    spinner, tool,
};

/// Spins once it is told to.
fn waiting(name: &str, ms: u32) -> Vec<std::ffi::OsString> {
    args![
        "sh",
        "-c",
        "echo ready; read go; $0 $1; echo done; read end",
        spinner(name),
        ms
    ]
}

fn let_run(program: &mut Guard) {
    program.stdin().write_all(b"\n").unwrap();
    program.wait_for("done");
}

fn count(counters: &Table, process: &str, event: &str) -> i64 {
    counters
        .having("process", process)
        .having("event", event)
        .sum("count")
}

mod smoke {
    use super::*;

    #[test]
    fn a_launched_program_has_its_children_and_the_kernel_and_picks_its_own_collector() {
        let (scratch, program) = (Scratch::new(), spinner("spin"));
        let script = "$0 100; /bin/dd if=/dev/zero of=/dev/null bs=1M count=1000; exit 3";
        let mut command = scratch.command(args!["-s", "1ms", "sh", "-c", script, program]);
        if in_guest() && tool("uname", args!["-r"]).starts_with("5.") {
            let output = run(command.env_remove("CALIPER_OPTS")).exits(3);
            output.says("measuring with perf events alone, as this kernel's eBPF lacks bpf_loop");
        } else {
            run(&mut command).exits(3);
        }
        assert_eq!(scratch.table("runs").only().text("collector"), "perf");
        let samples = scratch.table("samples");
        assert_path(
            &[samples.having("process", "spin")],
            &["_start", "*", "main", "spin"],
        );
        let of_dd = samples.having("process", "dd");
        assert!(
            of_dd.share(|row| row.stack().contains(&"vfs_read_[k]")) > 0.5,
            "{:?}",
            of_dd.counts("stack")
        );
    }

    #[test]
    fn an_attach_has_the_children_that_were_there_and_those_that_come() {
        let (scratch, later) = (Scratch::new(), spinner("later"));
        let script = "exec 3<&0; sh -c 'echo ready; read go; exec $0 40' $0 <&3 & wait; $1 60; echo done; read end";
        let mut tree = Guard::start(args!["sh", "-c", script, spinner("early"), later]);
        tree.wait_for("ready");
        let mut caliper = scratch.start(args!["-r", "none", "-s", FAULTS, tree.pid()]);
        let_run(&mut tree);
        caliper.interrupt();
        let samples = scratch.table("samples");
        samples.assert_faults("early", 40);
        samples.assert_faults("later", 60);
        assert_path(&[samples], &["_start", "*", "main", "later"]);
    }

    #[test]
    fn a_system_wide_run_keeps_to_its_cgroups() {
        let (scratch, top) = (Scratch::new(), Cgroup::new());
        let (wanted, unwanted) = (top.child("wanted"), top.child("unwanted"));
        let mut inside = wanted.start(waiting("inside", 50));
        let mut others = [
            unwanted.start(waiting("excluded", 20)),
            Guard::start(waiting("outside", 20)),
        ];
        others
            .iter()
            .chain([&inside])
            .for_each(|program| program.wait_for("ready"));
        let filters = args![
            "--cgroup",
            top.folder(),
            "--exclude-cgroup",
            unwanted.folder()
        ];
        let mut caliper =
            scratch.start([args!["-w", "-r", "none", "-s", FAULTS], filters].concat());
        others.iter_mut().chain([&mut inside]).for_each(let_run);
        // It joins the cgroup just before its exec.
        let mut joiner = wanted.start(waiting("joiner", 30));
        let_run(&mut joiner);
        caliper.interrupt();
        let samples = scratch.table("samples");
        samples.assert_faults("inside", 50);
        samples.assert_faults("joiner", 30);
        assert_eq!(samples.distinct("cgroup"), [wanted.path()]);
        assert!(scratch.table("runs").sum("filtered") >= 20);
        assert_path(&[samples], &["_start", "*", "main", "inside"]);
    }

    #[test]
    fn the_agent_stores_the_stacks_of_a_cgroup() {
        let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
        let mut program = cgroup.start(waiting("spin", 300));
        let mut agent = Agent::start(&scratch, &cgroup, "");
        let_run(&mut program);
        agent.await_stored(&scratch);
        agent.interrupt();
        assert_eq!(
            agent::table(&scratch, "runs").distinct("collector"),
            ["perf"]
        );
        assert_path(
            &[agent::table(&scratch, "samples")],
            &["_start", "*", "main", "spin"],
        );
    }

    #[test]
    fn counts_are_exact_for_a_tree_and_for_a_cgroup() {
        let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
        let extra_faults = |measure: &dyn Fn(u32)| {
            let [few, many] = [10, 110].map(|ms| {
                measure(ms);
                scratch
                    .table("counters")
                    .having("event", "page-faults")
                    .sum("count")
            });
            // Where the kernel puts the stack changes a few of the program's own.
            assert!((many - few - 100).abs() <= 6, "{few} and {many}");
        };
        extra_faults(&|ms| drop(scratch.ok(args!["ecount", spinner("spin"), ms])));
        extra_faults(&|ms| {
            let mut program = cgroup.start(waiting("spin", ms));
            program.wait_for("ready");
            let mut caliper = scratch.start(args!["ecount", "--cgroup", cgroup.folder()]);
            let_run(&mut program);
            caliper.interrupt();
        });
    }

    #[test]
    fn a_childs_counts_are_its_own_or_the_report_says_where_they_are() {
        let scratch = Scratch::new();
        let output = scratch.ok(args!["ecount", "sh", "-c", "$0 300; exit", spinner("spin")]);
        let counters = scratch.table("counters");
        let is_merged = output.stderr.contains("listed under their first ancestor");
        let [child, parent] = ["spin", "sh"].map(|name| count(&counters, name, "page-faults"));
        assert!(
            if is_merged {
                child == 0 && parent > 300
            } else {
                child > 300 && parent < 300
            },
            "{counters:?}"
        );
    }

    #[test]
    fn faults_have_the_data_that_they_touched() {
        let scratch = Scratch::new();
        scratch.ok(args!["traps", Build::c("toucher.c").path(), 200, 2000]);
        let samples = scratch.table("samples");
        for (function, data, faults) in [
            ("touch_global", "table", 200),
            ("touch_heap", "[heap]", 50),
            ("touch_stack", "[stack]", 100),
            ("touch_anonymous", "[anonymous]", 50),
            ("touch_file", "pages.dat", 50),
        ] {
            let own = samples.having("function", function);
            let found = own.having("data", data).sum("weight");
            assert!(
                (found - faults).abs() <= 3,
                "{function}: {:?}",
                own.counts("data")
            );
        }
    }
}

#[test]
fn an_attach_has_each_thread_under_its_name() {
    let scratch = Scratch::new();
    let program = "import ctypes, threading
go = threading.Event()
def work(name):
    ctypes.CDLL(None).prctl(15, name)
    ready.wait(); go.wait()
    bytearray(b'x') * (300 << 12)
ready = threading.Barrier(3)
threads = [threading.Thread(target=work, args=[name]) for name in [b'first', b'second']]
[thread.start() for thread in threads]
ready.wait(); print('ready', flush=True); input(); go.set()
[thread.join() for thread in threads]
print('done', flush=True); input()";
    let mut python = Guard::start(args!["/usr/bin/python3", "-c", program]);
    python.wait_for("ready");
    let mut caliper = scratch.start(args!["fprof", "-r", "none", "-s", FAULTS, python.pid()]);
    let_run(&mut python);
    caliper.interrupt();
    let samples = scratch.table("samples");
    for name in ["first", "second"] {
        assert!(
            samples.having("thread", name).len() >= 290,
            "{:?}",
            samples.counts("thread")
        );
    }
}

#[test]
fn a_cgroup_that_is_made_again_is_sampled_again() {
    let (scratch, top) = (Scratch::new(), Cgroup::new());
    let service = top.child("service");
    let mut caliper = scratch.start(args!["-s", FAULTS, "--cgroup", service.folder()]);
    drop(service);
    let service = top.child("service");
    caliper.wait_for("reopened the events");
    let_run(&mut service.start(waiting("spin", 50)));
    caliper.interrupt().prints("was removed");
    scratch.table("samples").assert_faults("spin", 50);
}

#[test]
fn what_needs_ebpf_is_refused_or_left_out() {
    let scratch = Scratch::new();
    for measurement in ["cstack", "offcpu", "fcount"] {
        let output = scratch
            .caliper(args![measurement, spinner("spin"), 1])
            .exits(2);
        output
            .says(&format!("{measurement} needs eBPF"))
            .says("leave out --collector perf");
    }
    scratch
        .ok(args!["overview", "true"])
        .says("the cstack phase was left out");
}

mod guest {
    use super::*;

    #[test]
    fn a_cpu_that_comes_online_is_sampled() {
        let words = [args!["taskset", "-c", 1], waiting("spin", 50)].concat();
        guest_only!();
        let switch = |state| std::fs::write("/sys/devices/system/cpu/cpu1/online", state).unwrap();
        let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
        switch("0");
        let mut caliper = scratch.start(args![
            "-r",
            "none",
            "-s",
            FAULTS,
            "--cgroup",
            cgroup.folder()
        ]);
        switch("1");
        caliper.wait_for("reopened the events");
        let_run(&mut cgroup.start(words));
        caliper.interrupt().prints("went offline or came online");
        scratch.table("samples").assert_faults("spin", 50);
    }

    #[test]
    fn the_whole_host_has_its_idle_time_counted() {
        let words = args![
            "-w",
            "-r",
            "none",
            "-s",
            "10ms",
            "-p",
            "spin",
            "sh",
            "-c",
            "$0 400; sleep 10",
            spinner("spin")
        ];
        guest_only!();
        let scratch = Scratch::new();
        scratch.ok(words);
        assert_path(
            &[scratch.table("samples")],
            &["_start", "*", "main", "spin"],
        );
        assert!(scratch.table("runs").sum("idle") > 0);
    }
}
