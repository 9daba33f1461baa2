//! Real programs under Caliper and under heaptrack, which replaces the allocator's functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use super::{USUAL_PERIOD, assert_estimate};
use crate::support::{
    Guard, Row, Scratch, Table, args, assert_near, tool, wait_until, workload_source,
};

const HEAPTRACK: &str = "/usr/lib/heaptrack/libheaptrack_preload.so";
/// Two runs of a program differ a little, and heaptrack is in one of them.
const TOLERANCE: f64 = 0.02;

/// The bytes asked for at each call, by its module and address.
type Callers = BTreeMap<(String, u64), i64>;

/// Where a file has C++'s `new`, which Caliper leaves out of stacks.
fn operator_new(file: &Path) -> Option<Range<u64>> {
    let name = file.file_name()?.to_str()?;
    (name == "cc1" || name.starts_with("libstdc++")).then_some(())?;
    let symbols = tool("nm", args!["-DSP", "--defined-only", file]);
    let line = symbols
        .lines()
        .find(|line| line.split([' ', '@']).next() == Some("_Znwm"))?;
    let mut numbers = line
        .split(' ')
        .skip(2)
        .flat_map(|word| u64::from_str_radix(word, 16));
    let start = numbers.next()?;
    Some(start..start + numbers.next()?)
}

/// heaptrack's raw output has a line for each module, each node of the call tree, and each allocation.
fn read_heaptrack(text: &str, program: &str) -> Callers {
    let (mut modules, mut nodes, mut callers) =
        (Vec::new(), vec![((String::new(), 0), 0)], Callers::new());
    let mut news = Vec::new();
    for line in text.lines() {
        let words = Vec::from_iter(line.split(' '));
        let number = |index: usize| u64::from_str_radix(words[index], 16).unwrap();
        match words[0] {
            "m" if words.len() > 3 => {
                let path = Path::new(if words[2] == "x" { program } else { words[2] });
                let path = path.canonicalize().unwrap_or(path.to_owned());
                let (name, bias) = (path.file_name().unwrap().display().to_string(), number(3));
                news.extend(operator_new(&path).map(|code| (name.clone(), code)));
                let segments = (4..words.len())
                    .step_by(2)
                    .map(|at| bias + number(at)..bias + number(at) + number(at + 1));
                modules.extend(segments.map(|range| (range, name.clone(), bias)));
            }
            "t" => {
                let module = modules.iter().rfind(|module| module.0.contains(&number(1)));
                let place = module.map(|(_, name, bias)| (name.clone(), number(1) - bias));
                nodes.push((place.unwrap_or_default(), number(2) as usize));
            }
            "+" => {
                let (place, parent) = &nodes[number(2) as usize];
                let is_new = news
                    .iter()
                    .any(|(module, code)| *module == place.0 && code.contains(&place.1));
                let place = if is_new { &nodes[*parent].0 } else { place };
                *callers.entry(place.clone()).or_default() += number(1) as i64;
            }
            _ => {}
        }
    }
    callers
}

/// heaptrack does not see `mmap`.
fn read_caliper(scratch: &Scratch) -> Callers {
    let sql = "SELECT module, address, sum(weight) AS bytes FROM samples \
               WHERE event = 'allocated' AND data = '[heap]' GROUP BY module, address";
    let rows = Table::from_json(
        &scratch
            .ok(args![
                "query", "--frames", "native", "--format", "json", sql
            ])
            .stdout,
    );
    let caller = |row: &Row| {
        (
            (row.text("module").to_owned(), row.int("address") as u64),
            row.int("bytes"),
        )
    };
    rows.iter().map(caller).collect()
}

fn top_five(callers: &Callers) -> Vec<&(String, u64)> {
    let mut all = Vec::from_iter(callers.keys());
    all.sort_by_key(|caller| Reverse(callers[*caller]));
    all.truncate(5);
    all
}

/// `drive` has the running program do its work and end.
#[track_caller]
fn assert_agree(scratch: &Scratch, words: Vec<OsString>, drive: impl Fn()) {
    let run = |command: &mut Command| {
        let mut guard = Guard::spawn(
            command
                .env("PYTHONHASHSEED", "0")
                .env("OPENBLAS_NUM_THREADS", "1"),
        );
        drive();
        guard.wait().exits(0);
    };
    let mut preloaded = scratch.program(&words[0]);
    run(preloaded
        .args(&words[1..])
        .env("LD_PRELOAD", HEAPTRACK)
        .env("DUMP_HEAPTRACK_OUTPUT", "raw"));
    let theirs = read_heaptrack(&scratch.read("raw"), words[0].to_str().unwrap());
    let total = |callers: &Callers| callers.values().sum::<i64>();

    run(&mut scratch.command([args!["heap"], words.clone()].concat()));
    let (sampled, expected) = (total(&read_caliper(scratch)), total(&theirs));
    assert_estimate("the sampled total", sampled, expected, USUAL_PERIOD);

    run(&mut scratch.command([args!["heap", "-s", 1, "-r", "none"], words].concat()));
    let ours = read_caliper(scratch);
    assert_near(
        "the total",
        total(&ours) as f64,
        expected as f64,
        TOLERANCE * expected as f64,
    );
    for caller in [top_five(&theirs), top_five(&ours)].concat() {
        let [found, expected] =
            [&ours, &theirs].map(|callers| *callers.get(caller).unwrap_or(&0) as f64);
        assert_near(
            &format!("{caller:x?}"),
            found,
            expected,
            TOLERANCE * expected,
        );
    }
}

#[test]
fn gcc_agrees_with_heaptrack() {
    let (scratch, source) = (Scratch::new(), workload_source("heap/calls.c"));
    tool(
        "gcc",
        args![
            "-E",
            "-I",
            workload_source(""),
            source,
            "-o",
            scratch.join("calls.i")
        ],
    );
    let compiler = tool("gcc", args!["-print-prog-name=cc1"]);
    assert_agree(
        &scratch,
        args![compiler.trim(), "-quiet", "-O2", "calls.i"],
        || {},
    );
}

#[test]
fn redis_agrees_with_heaptrack() {
    let scratch = Scratch::new();
    let socket = scratch.join("socket");
    let server = args![
        "/usr/bin/redis-server",
        "--port",
        0,
        "--unixsocket",
        socket,
        "--save",
        ""
    ];
    assert_agree(&scratch, server, || {
        wait_until("redis listens", || socket.exists());
        tool(
            "redis-benchmark",
            args![
                "-s",
                socket,
                "-c",
                1,
                "-n",
                2000,
                "-d",
                2000,
                "-t",
                "set,lpush,lpop"
            ],
        );
        tool("redis-cli", args!["-s", socket, "shutdown"]);
    });
}

#[test]
fn python_with_numpy_agrees_with_heaptrack() {
    let words = args!["/usr/bin/python3", workload_source("heap/arrays.py")];
    assert_agree(&Scratch::new(), words, || {});
}
