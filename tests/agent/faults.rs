//! Crashes and full disks.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use caliper_sys::clock::utc_now;
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::{Agent, STORE, duckdb, files, gaps, micros, notes, table, with_fixture, words};
use crate::support::{Cgroup, FAULTS, Scratch, args, binary, spinner, tool, wait_until};

/// Kills an agent so many times, and checks the store. Gives how much each kill cost, in
/// microseconds.
pub fn kill_at_random(times: usize, interval: Duration) -> Vec<i64> {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let _load = cgroup.start(args![spinner("steady"), 1e9]);
    let options = format!("--interval {}ms", interval.as_millis());
    let mut random = SmallRng::seed_from_u64(7);
    let mut kills = Vec::new();
    for _ in 0..times {
        let mut agent = Agent::start(&scratch, &cgroup, &options);
        agent.await_more("interval_stored", 1);
        std::thread::sleep(interval.mul_f64(random.random_range(0.0..2.0)));
        agent.signal(Signal::SIGKILL);
        let killed = utc_now();
        agent.wait().exits(137);
        kills.push((killed, agent.events("interval_stored")));
    }
    Agent::start(&scratch, &cgroup, &options).interrupt();

    let runs = table(&scratch, "runs");
    let all = files(&scratch.join(STORE));
    assert_eq!(all.len(), 3 * runs.len(), "{all:?}");
    let sql = "SELECT SUM(count) AS n, SUM(LENGTH(frames)) > 0 AS read FROM samples";
    assert_eq!(
        duckdb(&scratch.join(STORE), sql).sum("n"),
        runs.sum("samples")
    );
    assert_eq!(table(&scratch, "samples").sum("count"), runs.sum("samples"));
    let gaps = gaps(&runs);
    assert_eq!(gaps.len(), times, "each agent's intervals join");
    let cost = |((killed, stored), (end, _)): (&(i64, crate::support::Table), (i64, i64))| {
        let is_there = |name| all.keys().filter(|path| path.ends_with(name)).count() == 3;
        assert!(stored.iter().all(|event| is_there(event.text("file"))));
        killed - end
    };
    kills.iter().zip(gaps).map(cost).collect()
}

#[test]
fn kill_9_leaves_only_whole_intervals_and_all_that_were_said_to_be_stored() {
    kill_at_random(3, Duration::from_millis(300));
}

#[test]
fn the_next_agent_finishes_an_interval_that_a_crash_left_half_delivered() {
    let (scratch, cgroup) = (with_fixture(), Cgroup::new());
    let before = table(&scratch, "runs").having("host", "beta");
    let last = files(&scratch.join("store/runs"))
        .into_keys()
        .next_back()
        .unwrap();
    let stem = last.file_stem().unwrap().to_str().unwrap();
    let outbox = Path::new("store/.outbox/beta");
    // This one was cut off before it was whole.
    let unfinished = scratch.write(outbox.join(format!("{stem}0.samples")), "PAR1");
    fs::rename(&last, scratch.join(outbox.join(format!("{stem}.runs")))).unwrap();
    let counted = table(&scratch, "runs");
    assert_eq!(counted.having("host", "beta").len(), before.len() - 1);
    assert_eq!(
        table(&scratch, "samples").sum("count"),
        counted.sum("samples")
    );

    let mut agent = Agent::start(&scratch, &cgroup, "--host beta");
    let second = scratch.caliper(words(&cgroup, "--host beta"));
    second.exits(125).says("another agent writes as beta");
    agent.interrupt();
    let after = table(&scratch, "runs");
    assert!(before.iter().all(|run| after.contains(run)) && !unfinished.exists());
}

/// An agent whose store is on a small disk that only it can see, and our way to that disk.
fn on_small_disk(scratch: &Scratch, cgroup: &Cgroup, more: &str) -> (Agent, PathBuf) {
    fs::create_dir(scratch.join("disk")).unwrap();
    let script = r#"mount -t tmpfs -o size=8m small disk && exec "$@""#;
    let mut command = scratch.program("unshare");
    command.args(args!["--mount", "sh", "-c", script, "sh", binary()]);
    let agent = Agent::spawn(command.args(words(cgroup, &format!("--store disk/store {more}"))));
    let disk = format!("/proc/{}/cwd/disk", agent.pid());
    (agent, disk.into())
}

/// Keeps the disk full until the agent has met that.
fn fill(agent: &Agent, disk: &Path) -> PathBuf {
    let mut filler = fs::File::create(disk.join("filler")).unwrap();
    while filler.write_all(&[0; 4096]).is_ok() {}
    agent.await_more("write_failed", 1);
    disk.join("filler")
}

#[test]
fn a_full_disk_is_reported_and_costs_nothing_once_there_is_room() {
    let (scratch, cgroup, program) = (Scratch::new(), Cgroup::new(), spinner("meanwhile"));
    let (mut agent, disk) = on_small_disk(&scratch, &cgroup, &format!("-s {FAULTS}"));
    let held = fs::File::open(&disk).unwrap();
    agent.await_more("interval_stored", 1);
    let filler = fill(&agent, &disk);
    cgroup.start(args![program, 500]).wait().exits(0);
    agent.await_more("write_failed", 2);
    let (status, why) = agent.get("/healthz");
    assert!(status == 503 && why.contains("No space left"), "{why}");
    assert!(agent.metric("intervals_waiting") >= 2.0);
    assert!(agent.metric("store_errors_total{step=\"write\"}") >= 3.0);
    assert!(
        agent.events("write_failed")[0]
            .text("hint")
            .contains("free some space")
    );

    fs::remove_file(filler).unwrap();
    wait_until("it is well again", || agent.get("/healthz").0 == 200);
    agent.interrupt();
    let store = format!(
        "/proc/{}/fd/{}/store",
        std::process::id(),
        std::os::fd::AsRawFd::as_raw_fd(&held)
    );
    tool("cp", args!["-R", store, scratch.join(STORE)]);
    let runs = table(&scratch, "runs");
    assert!(gaps(&runs).is_empty() && !notes(&runs).contains(&"intervals_dropped".into()));
    assert!(
        micros(&runs[runs.len() - 1], "end") > micros(&agent.events("write_failed")[2], "time")
    );
    table(&scratch, "samples").assert_faults("meanwhile", 500);
}

#[test]
fn an_agent_that_ends_on_a_full_disk_says_what_is_lost() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let (mut agent, disk) = on_small_disk(&scratch, &cgroup, "");
    fill(&agent, &disk);
    agent.signal(Signal::SIGTERM);
    agent.wait().exits(125);
    let failed = agent.events("failed");
    assert!(
        failed
            .only()
            .text("message")
            .starts_with("intervals lost: ")
    );
}

#[test]
fn an_agent_whose_store_is_deleted_ends_and_says_so() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut agent = Agent::start(&scratch, &cgroup, "");
    wait_until("it is gone", || {
        fs::remove_dir_all(scratch.join(STORE)).is_ok()
    });
    agent.wait().exits(125).says("folder has been deleted");
}
