//! A benchmark of Caliper's own resources under a fork storm. It is too long for every run:
//! `cargo xtask soak` runs it.

use std::fs;
use std::time::Duration;

use crate::sampling::assert_accounted_for;
use crate::support::{Build, Cgroup, Scratch, args, assert_near, spinner};

const MINUTES: usize = 10;

/// Resident KiB, descriptors, and KiB of kernel maps.
fn usage(pid: u32) -> [u64; 3] {
    let field = |text: &str, name: &str| {
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo"))
        .unwrap()
        .flatten();
    let descriptors: Vec<String> = descriptors
        .flat_map(|fd| fs::read_to_string(fd.path()))
        .collect();
    let maps = descriptors.iter().filter(|info| info.contains("map_id:"));
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    [
        field(&status, "RssAnon:").unwrap(),
        descriptors.len() as u64,
        maps.filter_map(|info| field(info, "memlock:")).sum::<u64>() >> 10,
    ]
}

#[test]
#[ignore = "a benchmark of ten minutes"]
fn resources_stay_level_under_a_storm_of_new_binaries() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut caliper = scratch.start(args![
        "-r",
        "none",
        "-s",
        "1ms",
        "--cgroup",
        cgroup.folder()
    ]);
    let mut storm = scratch.program(Build::c("storm.c").path());
    let storm =
        crate::support::Guard::spawn(cgroup.holding(storm.args(args![0, spinner("brief"), 1])));

    println!("minute  heap KiB  descriptors  kernel maps KiB   (the median of each minute)");
    let mut minutes = Vec::new();
    for minute in 1..=MINUTES {
        let second = |_| {
            std::thread::sleep(Duration::from_secs(1));
            usage(caliper.pid())
        };
        let mut seconds: Vec<[u64; 3]> = (0..60).map(second).collect();
        let median = [0, 1, 2].map(|part| {
            seconds.sort_by_key(|usage| usage[part]);
            seconds[30][part]
        });
        println!(
            "{minute:6}  {:8}  {:11}  {:15}",
            median[0], median[1], median[2]
        );
        minutes.push(median);
    }
    drop(storm);
    let report = caliper.interrupt().exits(0).stdout;
    report.lines().take(22).for_each(|line| println!("{line}"));

    let runs = scratch.table("runs");
    println!("{:?}", runs.only());
    assert_accounted_for(runs.only(), 1e6);
    for (part, name) in ["heap", "descriptors", "kernel maps"]
        .into_iter()
        .enumerate()
    {
        let peak = |minutes: &[[u64; 3]]| minutes.iter().map(|m| m[part]).max().unwrap() as f64;
        let (early, late) = minutes.split_at(MINUTES * 6 / 10);
        assert_near(
            name,
            peak(late).max(peak(early)),
            peak(early),
            0.15 * peak(early),
        );
    }
}
