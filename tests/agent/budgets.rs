//! `--max-cpu`, `--max-memory` and the metrics.

use std::net::TcpStream;

use super::{Agent, gaps, notes, table};
use crate::support::{Cgroup, Scratch, args, assert_near, spinner, wait_until};

#[test]
fn past_its_cpu_budget_it_samples_less_and_the_weights_stay_true() {
    let (scratch, cgroup, program) = (Scratch::new(), Cgroup::new(), spinner("steady"));
    let mut agent = Agent::start(&scratch, &cgroup, "-s 100us --max-cpu 0.001%");
    wait_until("it has slowed down", || {
        agent.metric("slowdown_factor") == 64.0
    });
    cgroup.start(args![program, 1000]).wait().exits(0);
    agent.interrupt();
    let samples = table(&scratch, "samples");
    samples.assert_burned("steady", 1000.0);
    assert_near(
        "the period",
        samples.cpu_ms() / samples.len() as f64,
        6.4,
        1.5,
    );
    assert!(notes(&table(&scratch, "runs")).contains(&"cpu_throttled".into()));
    scratch
        .ok(args!["report", "store"])
        .prints("64 times as long");
}

#[test]
fn past_its_memory_budget_it_evicts_and_still_names_all() {
    let (scratch, cgroup, program) = (Scratch::new(), Cgroup::new(), spinner("woken"));
    let script = r#"echo ready; read line; exec "$0" 400"#;
    let mut sleeper = cgroup.start(args!["sh", "-c", script, program]);
    sleeper.wait_for("ready");
    let mut agent = Agent::start(&scratch, &cgroup, "--max-memory 32MB");
    agent.wait_for("memory_over_budget");
    agent.await_more("interval_stored", 1);
    sleeper.wait().exits(0);
    assert!(agent.metric("evictions_total") >= 1.0);
    agent.interrupt();
    let (runs, samples) = (table(&scratch, "runs"), table(&scratch, "samples"));
    assert!(gaps(&runs).is_empty() && notes(&runs).contains(&"memory_evicted".into()));
    samples.assert_burned("woken", 400.0);
    let woken = samples.having("function", "woken");
    assert_eq!(woken.distinct("stack_status"), ["complete"]);
}

#[test]
fn the_metrics_agree_with_the_store_and_with_the_kernel() {
    let (scratch, cgroup, program) = (Scratch::new(), Cgroup::new(), spinner("steady"));
    let mut agent = Agent::start(&scratch, &cgroup, "");
    // A client that says nothing holds up no other.
    let _silent = TcpStream::connect(agent.events("started").only().text("listen")).unwrap();
    cgroup.start(args![program, 400]).wait().exits(0);
    let ended = caliper_sys::clock::utc_now();
    wait_until("all is stored", || {
        table(&scratch, "runs")
            .iter()
            .any(|run| super::micros(run, "start") > ended)
    });
    let samples = table(&scratch, "samples");
    let whole = samples.having("stack_status", "complete").len() as f64;
    assert_eq!(agent.metric("samples_total"), samples.len() as f64);
    assert_eq!(agent.metric("stacks_whole_total"), whole);
    assert_eq!(
        agent.metric("stacks_whole_ratio"),
        whole / samples.len() as f64
    );
    assert_eq!(agent.metric("samples_lost_total"), 0.0);

    let usage = super::benchmarks::Usage::of(agent.pid());
    let near =
        |name, expected: f64| assert_near(name, agent.metric(name), expected, 0.3 * expected);
    near("kernel_maps_bytes", usage.maps as f64);
    near("resident_memory_bytes", usage.resident as f64);
    assert!(agent.metric("cpu_seconds_total") >= 0.95 * usage.cpu_ns as f64 / 1e9);
    assert_eq!(agent.get("/healthz"), (200, "ok\n".to_owned()));
    assert_eq!(agent.get("/store").0, 404);
    let text = agent.get("/metrics").1;
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let name = line.split([' ', '{']).next().unwrap();
        assert!(text.contains(&format!("# TYPE {name} ")), "{line}");
    }
    agent.interrupt();
}
