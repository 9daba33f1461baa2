//! Real limits, real neighbours and a real agent.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use caliper_sys::cgroup::{Bandwidth, Hierarchy};
use chrono::DateTime;
use nix::sys::signal::Signal;

use super::{assert_has, finding, text};
use crate::agent::{self, Agent, micros};
use crate::support::{
    Build, Cgroup, FAULTS, Guard, Row, Scratch, args, assert_near, assert_within, binary, in_guest,
    run, skip, spinner, wait_until,
};

/// A cgroup that gets 5 ms of CPU time in each 100 ms, if the tests' own can have such a child.
fn limited_cgroup() -> Option<Cgroup> {
    let hierarchy = Hierarchy::of_cpu_controller()?;
    if hierarchy.id() != 0 {
        let cgroup = Cgroup::v1("cpu")?;
        fs::write(cgroup.folder().join("cpu.cfs_period_us"), "100000").unwrap();
        fs::write(cgroup.folder().join("cpu.cfs_quota_us"), "5000").unwrap();
        return Some(cgroup);
    }
    if in_guest() {
        fs::write(
            hierarchy.mount_point().join("cgroup.subtree_control"),
            "+cpu",
        )
        .unwrap();
    }
    let cgroup = Cgroup::new();
    fs::write(cgroup.folder().join("cpu.max"), "5000 100000").ok()?;
    Some(cgroup)
}

mod smoke {
    use super::*;

    #[test]
    fn the_ancestor_cgroup_whose_limit_throttles_is_named_with_the_kernels_figures() {
        let (scratch, program) = (Scratch::new(), spinner("spin"));
        let Some(limited) = limited_cgroup() else {
            skip!("the tests' cgroup has no CPU controller for its children");
        };
        let inner = limited.child("inner");
        let script = r#"echo ready; read line; exec "$0" 60"#;
        let mut target = inner.start(args!["sh", "-c", script, program]);
        target.wait_for("ready");
        let totals = || Bandwidth::read(limited.folder()).unwrap();
        let first = totals();
        let mut caliper = scratch.start(args!["-r", "none", target.pid()]);
        let started = totals();
        target.wait().exits(0);
        let ended = totals();
        caliper.wait().exits(0);
        let (least, most) = (
            ended.since(started).unwrap(),
            totals().since(first).unwrap(),
        );

        let rows = scratch.table("throttling").having("cgroup", limited.path());
        let limits = rows
            .iter()
            .map(|row| (row.int("quota_ns"), row.int("period_ns")));
        assert!(
            limits.eq(vec![(5_000_000, 100_000_000); rows.len()]),
            "{rows:?}"
        );
        // 60 ms take 12 periods, and a tick can carry two periods' worth into one.
        assert!(least.throttled_periods >= 5, "{least:?}");
        for (column, least, most) in [
            ("periods", least.periods, most.periods),
            (
                "throttled_periods",
                least.throttled_periods,
                most.throttled_periods,
            ),
            ("throttled_ns", least.throttled_ns, most.throttled_ns),
        ] {
            assert_within(column, rows.sum(column) as f64, least as f64..=most as f64);
        }
        let said = format!("{} hit its limit of 0.05 CPUs", limited.path());
        // A cgroup's name is cut at the start.
        let said = &said[said.len().saturating_sub(60)..];
        assert_has(&text(&scratch, "report"), said);
        assert_has(
            &finding(&scratch, "", "cpu-throttled").unwrap().evidence,
            said,
        );
    }

    /// The sampling events are scoped to the target's cgroup, which has none of the others.
    #[test]
    fn those_on_the_targets_cpu_are_blamed_from_any_cgroup_and_outsiders_only_counted() {
        let [target, hog, bystander, outsider] =
            ["target", "hog", "bystander", "outsider"].map(spinner);
        let (scratch, home, away) = (Scratch::new(), Cgroup::new(), Cgroup::new());
        let outsider = Guard::start(args!["taskset", "-c", 0, outsider, 600_000]);
        let script = r#"
            (echo 0 >"$4/cgroup.procs"; exec taskset -c 0 "$2" 600000) &
            export hog=$!
            echo $hog
            taskset -c 1 true 2>/dev/null && { taskset -c 1 "$3" 600000 & }
            exec "$0" fprof -r none taskset -c 0 sh -c '
                read before rest </proc/$hog/schedstat
                "$0" 800
                read after rest </proc/$hog/schedstat
                echo $((after - before))' "$1""#;
        let mut command = scratch.program("unshare");
        command.args(args!["--pid", "--fork", "--mount-proc", "sh", "-c", script]);
        command.args(args![binary(), target, hog, bystander, away.folder()]);
        let output = run(home.holding(&mut command)).exits(0);
        drop(outsider);

        let delays = scratch.table("delays");
        assert_eq!(delays.distinct("cgroup"), [home.path()]);
        let ms = |ns| ns as f64 / 1e6;
        let processes = scratch.table("processes");
        // The account is closed as the thread begins to exit.
        assert_near(
            "the time run",
            ms(delays.sum("run_ns")),
            ms(processes.sum("cpu_ns")),
            40.0,
        );
        // However many more want that CPU, each of the two gets as much of it as the target does.
        assert_within("the wait", ms(delays.sum("wait_ns")), 1400.0..=f64::MAX);

        let neighbours = scratch.table("neighbours");
        let (hog, outside) = (
            neighbours.having("holder_process", "hog"),
            neighbours.having("holder", "outside"),
        );
        // The target wanted the CPU all the time that the hog had it, by the scheduler's account.
        let hog_ms = ms(output.stdout.lines().nth(1).unwrap().parse().unwrap());
        // A tick stands for 10.3 ms, and their number has at most the deviation of a Poisson count.
        let deviation = (hog_ms * 10.3).sqrt();
        assert_near(
            "the hog's time",
            ms(hog.sum("wait_ns")),
            hog_ms,
            5.0 * deviation,
        );
        assert_within(
            "the outsiders' time",
            ms(outside.sum("wait_ns")),
            350.0..=f64::MAX,
        );
        let pid: i64 = output.stdout.lines().next().unwrap().parse().unwrap();
        assert!(hog.iter().all(|row| row.int("holder_pid") == pid));
        assert_eq!(
            [hog.distinct("holder"), hog.distinct("holder_cgroup")],
            [["neighbour"], [away.path()]]
        );
        for column in ["holder_process", "holder_pid", "holder_cgroup"] {
            assert!(outside.iter().all(|row| row.is_null(column)), "{outside:?}");
        }
        // Only the target is born on CPU 0. Its parent may have waited elsewhere before it moved.
        let target_pid = processes.having("process", "target").only().int("pid");
        let of_target = neighbours.filter(|row| *row.get("pid") == target_pid);
        of_target.assert_lacks("holder_process", "bystander");
        let is_behind_itself =
            |row: &Row| !row.is_null("pid") && row.get("pid") == row.get("holder_pid");
        assert!(!neighbours.iter().any(is_behind_itself), "{neighbours:?}");
        let evidence = finding(&scratch, "", "noisy-neighbour").unwrap().evidence;
        assert_has(&evidence, &format!("hog (PID {pid}) in "));

        let (hosts, runs) = (scratch.table("hosts"), scratch.table("runs"));
        let length_ns = (micros(runs.only(), "end") - micros(runs.only(), "start")) * 1000;
        assert!(
            hosts.len() >= 2 && hosts.sum("length_ns") >= length_ns / 2,
            "{hosts:?}"
        );
        assert!(
            hosts
                .iter()
                .all(|row| row.int("cpus") == runs.only().int("cpus"))
        );
        let busy_ms = ms(hosts.sum("user_ns") + hosts.sum("system_ns"));
        assert_within("the busy time", busy_ms, 2000.0..=f64::MAX);
        let pressure = scratch.table("pressure").having("cgroup", home.path());
        if fs::read(home.folder().join("cpu.pressure")).is_ok() {
            assert_within(
                "the stall",
                ms(pressure.sum("cpu_some_ns")),
                700.0..=f64::MAX,
            );
        } else {
            assert!(pressure[0].is_null("cpu_some_ns"), "{pressure:?}");
        }
    }
}

#[test]
fn waits_of_processes_too_brief_to_be_sampled_are_accounted() {
    let (scratch, repeat) = (Scratch::new(), Build::c("repeat.c").path());
    let words = args!["fprof", "-r", "none", repeat, 100, spinner("brief"), 2];
    run(&mut scratch.command_in_pid_namespace(words)).exits(0);
    let run_ns = scratch.table("delays").sum("run_ns") as f64;
    // The scheduler's account of a thread is closed before the teardown of its memory.
    let whole_ns = scratch.table("processes").sum("cpu_ns") as f64;
    assert_within("the time run", run_ns, 2e8..=whole_ns);
}

#[test]
fn an_agents_store_tells_when_one_function_took_anothers_place() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    // It must keep its pace, however busy the host.
    let paced = cgroup.start(args!["chrt", "-f", 1, Build::c("paced.c").path()]);
    paced.wait_for("ready");
    let mut agent = Agent::start(&scratch, &cgroup, &format!("-s {FAULTS} --interval 1s"));
    sleep(Duration::from_millis(2500));
    paced.signal(Signal::SIGUSR1);
    sleep(Duration::from_millis(2500));
    agent.interrupt();
    let said = || paced.stdout().lines().nth(1)?.parse::<i64>().ok();
    wait_until("it has switched", || said().is_some());

    let change = finding(&scratch, "store", "change").unwrap();
    assert_has(&change.evidence, "the function after grew from");
    assert_has(&change.evidence, "the function before shrank from");
    let since = change
        .next
        .split(' ')
        .skip_while(|word| *word != "--since")
        .nth(1);
    let moment = DateTime::parse_from_rfc3339(since.unwrap()).unwrap();
    let error = moment.timestamp_micros() - said().unwrap();
    assert_near("the error of the moment", error as f64, 0.0, 100_000.0);
    assert_has(&text(&scratch, &change.next), "after");
    assert_has(&text(&scratch, "report store"), " after grew");

    // Each interval has its reading, and compaction keeps them all.
    let (hosts, runs) = (
        agent::table(&scratch, "hosts"),
        agent::table(&scratch, "runs"),
    );
    assert_eq!(hosts.len(), runs.len());
    for pair in hosts.windows(2) {
        let end = micros(&pair[0], "time") + pair[0].int("length_ns") / 1000;
        assert_eq!(end, micros(&pair[1], "time"));
    }
    scratch.ok(args!["compact", "store", "--older-than", 0]);
    assert_eq!(agent::table(&scratch, "hosts"), hosts);
    scratch.ok(args!["merge", "store", "-d", "merged"]);
    assert_eq!(scratch.table_of("hosts", args!["merged"]), hosts);
}
