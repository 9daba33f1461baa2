//! The files in `packaging`, as far as they can be tried without systemd and Kubernetes running.

use std::fs;
use std::path::Path;

use super::{Agent, table, words};
use crate::support::{
    Build, Cgroup, Scratch, args, assert_path, binary, repository, run, skip, tool,
};

fn packaged(name: &str) -> String {
    let folder = repository("packaging");
    fs::read_to_string(folder.join(name)).unwrap()
}

fn setting(name: &str) -> String {
    let (unit, start) = (packaged("caliper-agent.service"), format!("{name}="));
    let value = unit.lines().find_map(|line| line.strip_prefix(&start));
    value.unwrap().trim_matches('"').to_owned()
}

#[test]
fn the_units_capabilities_suffice_to_name_another_users_deleted_program() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    assert_eq!(
        setting("AmbientCapabilities"),
        setting("CapabilityBoundingSet")
    );
    // Where the kernel can do without it, the others must suffice.
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let is_reserved = paranoid.trim().parse::<i32>().unwrap() > 2;
    assert!(setting("AmbientCapabilities").contains("CAP_SYS_ADMIN"));
    let granted = setting("AmbientCapabilities")
        .replace(
            if is_reserved {
                "none"
            } else {
                " CAP_SYS_ADMIN"
            },
            "",
        )
        .to_lowercase()
        .replace("cap_", "+")
        .replace(' ', ",");
    let program = scratch.install(&Build::c("split.c").path(), "private/split");
    tool("chmod", args!["-R", "700", scratch.join("private")]);
    tool(
        "install",
        args!["-d", "-o", "nobody", scratch.join("store")],
    );
    let running = cgroup.start(args![program, 1e9]);
    fs::remove_file(program).unwrap();
    let _in_the_kernel = cgroup.start(args!["dd", "if=/dev/zero", "of=/dev/null", "bs=1M"]);

    let mut command = scratch.program("setpriv");
    command.args([
        "--reuid=nobody",
        "--regid=nogroup",
        "--clear-groups",
        "--no-new-privs",
    ]);
    command.args(
        ["inh-caps", "ambient-caps", "bounding-set"].map(|set| format!("--{set}=-all,{granted}")),
    );
    command.arg(scratch.install(&binary(), "caliper"));
    let mut agent = Agent::spawn(command.args(words(&cgroup, "")));
    let before = running.cpu_ms();
    crate::support::wait_until("it has worked", || running.cpu_ms() > before + 300.0);
    agent.interrupt();
    let samples = table(&scratch, "samples");
    let kernel = samples.having("process", "dd").having("module", "[kernel]");
    assert!(
        kernel
            .iter()
            .any(|row| row.stack().contains(&"vfs_read_[k]"))
    );
    assert_path(&[samples], &["main", "*", "work"]);
}

#[test]
fn systemd_accepts_the_unit() {
    if !Path::new("/usr/bin/systemd-analyze").exists() {
        skip!("systemd is not installed");
    }
    let scratch = Scratch::new();
    let unit = packaged("caliper-agent.service")
        .replace("/usr/local/bin/caliper", binary().to_str().unwrap());
    let unit = scratch.write("caliper-agent.service", unit);
    let output = run(scratch.program("systemd-analyze").arg("verify").arg(unit)).exits(0);
    assert!(
        !output.stderr.contains("caliper-agent"),
        "{}",
        output.stderr
    );
}

#[test]
fn the_agent_takes_the_options_of_the_unit_and_of_the_daemonset() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let unit = setting("Environment").replace("CALIPER_AGENT_OPTS=", "");
    let daemonset = packaged("daemonset.yaml");
    let daemonset = daemonset
        .lines()
        .map(str::trim)
        .filter_map(|line| line.strip_prefix("- --"));
    let daemonset: String = daemonset.map(|option| format!("--{option} ")).collect();
    // With no keys, it gets as far as it can without a bucket.
    let server = super::server::Server::new();
    for (options, status, text) in [
        (unit, 0, "interval_stored"),
        (daemonset, 125, "no credentials"),
    ] {
        let options = (options
            .replace("/var/lib/caliper", "state")
            .replace("$(STORE)", "s3://profiles"))
        .replace("$(NODE)", "node-1.example")
        .replace("$(POD_IP):9464", "127.0.0.1:0");
        let mut command = scratch.command(words(&cgroup, &format!("{options} -e 100ms")));
        run(server.aim(&mut command)).exits(status).says(text);
    }
}

#[test]
fn the_units_condition_fails_without_rights_and_starts_nothing_with_them() {
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    assert!(setting("ExecCondition").ends_with("caliper agent --check $CALIPER_AGENT_OPTS"));
    let mut command = scratch.program("setpriv");
    command.args(args!["--bounding-set=-all", binary()]);
    run(command.args(words(&cgroup, "--check")))
        .exits(125)
        .says("setcap cap_bpf,cap_perfmon");
    scratch.ok(words(&cgroup, "--check"));
    assert!(!scratch.join("store").exists());
}

#[test]
fn a_pods_ipv6_address_needs_no_brackets() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        skip!("this host has no IPv6 on its loopback");
    }
    let (scratch, cgroup) = (Scratch::new(), Cgroup::new());
    let mut agent = Agent::start(&scratch, &cgroup, "--listen ::1:0");
    assert!(
        agent
            .events("started")
            .only()
            .text("listen")
            .starts_with("[::1]:")
    );
    assert_eq!(agent.get("/healthz").0, 200);
    agent.interrupt();
}

/// `cargo xtask` links the binary under test as it does the released one.
#[test]
fn the_binary_needs_nothing_newer_than_glibc_2_17() {
    if std::env::var_os("CALIPER_SYSROOT").is_none() {
        skip!(
            "the binary is not one that `cargo xtask test` has linked, with the glibc from micromamba"
        );
    }
    let headers = tool("objdump", args!["-p", binary()]);
    let words = || headers.split_whitespace();
    let minor = |word: &str| {
        word.strip_prefix("GLIBC_2.")?
            .split('.')
            .next()?
            .parse::<u32>()
            .ok()
    };
    assert!(words().filter_map(minor).max().unwrap() <= 17, "{headers}");
    let of_glibc = [
        "libc.",
        "libdl.",
        "libm.",
        "libpthread.",
        "librt.",
        "libutil.",
        "ld-linux",
    ];
    let libraries = words().filter(|word| word.contains(".so."));
    let others = libraries.filter(|name| !of_glibc.iter().any(|own| name.starts_with(own)));
    assert!(
        others
            .map(|name| name.trim_end_matches(':'))
            .all(|name| name == "libgcc_s.so.1"),
        "{headers}"
    );
}
