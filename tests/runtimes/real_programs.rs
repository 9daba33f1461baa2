//! Programs that others wrote, each beside its language's own profiler. `cargo xtask runtimes` runs
//! these, and each prints its row of the table in docs/accuracy.md.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;

use serde_json::Value;

use super::{Frame, Runtime, runtime_frames};
use crate::support::{
    Row, Scratch, Table, args, assert_within, repository, run, tool, tools, workload_source,
};

const COMPARED: usize = 10;

/// How many samples each function had as the innermost of its language.
#[derive(Default)]
struct Counts(HashMap<String, f64>);

impl Counts {
    fn add(&mut self, function: String, samples: f64) {
        *self.0.entry(function).or_default() += samples;
    }

    /// In percent.
    fn share(&self, function: &str) -> f64 {
        100.0 * self.0.get(function).unwrap_or(&0.0) / self.0.values().sum::<f64>()
    }

    fn top(&self, count: usize) -> Vec<&str> {
        let mut functions = Vec::from_iter(self.0.keys().map(String::as_str));
        functions.sort_by(|one, other| self.0[*other].total_cmp(&self.0[*one]));
        functions.truncate(count);
        functions
    }

    /// From folded stacks. `key` is given the innermost frame.
    fn of_folded(text: &str, key: impl Fn(&str) -> Option<String>) -> Self {
        let mut counts = Self::default();
        for (stack, samples) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
            if let Some(function) = stack
                .rsplit(';')
                .find(|frame| !frame.is_empty())
                .and_then(&key)
            {
                counts.add(function, samples.parse().unwrap());
            }
        }
        counts
    }
}

fn measure(scratch: &Scratch, command: &[OsString]) -> Table {
    scratch.caliper([args!["-r", "none"], command.to_vec()].concat());
    scratch
        .table("samples")
        .filter(|row| !row.user_stack().is_empty())
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

fn counts(samples: &Table, key: impl Fn(&Row, &[Frame]) -> Option<String>) -> Counts {
    let mut counts = Counts::default();
    let functions = samples
        .iter()
        .filter_map(|row| key(row, &runtime_frames(row)));
    functions.for_each(|function| counts.add(function, 1.0));
    counts
}

#[track_caller]
fn judge(program: &str, samples: &Table, peer: Option<(&str, Counts, Counts)>) {
    assert!(samples.len() > 2000, "there are {} samples", samples.len());
    let is_whole = |row: &Row| {
        row.text("stack_status") == "complete" && row.get("lacks_runtime_frames") == false
    };
    let whole = 100.0 * samples.share(is_whole);
    let frames = Vec::from_iter(samples.iter().flat_map(runtime_frames));
    let unnamed = frames
        .iter()
        .filter(|frame| frame.function.ends_with("]+0x0"));
    let named = 100.0 - 100.0 * unnamed.count() as f64 / frames.len() as f64;
    print!(
        "| {program} | {} | {whole:.2} | {named:.2} |",
        samples.len()
    );
    let mut apart = 0.0;
    if let Some((name, ours, theirs)) = &peer {
        let shared = theirs.top(COMPARED).into_iter();
        let shared = shared.filter(|function| ours.top(COMPARED).contains(function));
        let both = [ours.top(COMPARED), theirs.top(COMPARED)].concat();
        let differences = both
            .iter()
            .map(|function| (ours.share(function) - theirs.share(function)).abs());
        apart = differences.fold(0.0, f64::max);
        println!(" {name} | {} | {apart:.1} |", shared.count());
        for function in both {
            println!(
                "{:5.1} {:5.1} {function}",
                ours.share(function),
                theirs.share(function)
            );
        }
    }
    println!("\n{:?}", samples.counts("stack_status"));
    assert_within("the percentage of whole stacks", whole, 99.0..=100.0);
    assert_within("the percentage of named frames", named, 99.0..=100.0);
    assert_within("the points between the two profilers", apart, 0.0..=3.0);
}

#[test]
#[ignore = "`cargo xtask runtimes` runs it"]
fn django_agrees_with_py_spy() {
    let scratch = Scratch::new();
    let command = args![
        "/usr/bin/python3",
        workload_source("runtimes/admin_pages.py"),
        120
    ];
    let samples = measure(&scratch, &command);
    let ours = counts(&samples, |_, frames| {
        let frame = frames.last()?;
        Some(format!(
            "{} {}",
            frame.function.rsplit('.').next()?,
            base_name(frame.file)
        ))
    });
    let record = args![
        "record",
        "--rate",
        500,
        "--format",
        "raw",
        "--nolineno",
        "--output",
        "peer",
        "--"
    ];
    run(scratch
        .program(tools().join("runtimes/peers/bin/py-spy"))
        .args(record)
        .args(command));
    let theirs = Counts::of_folded(&scratch.read("peer"), |frame| {
        let (function, file) = frame.strip_suffix(')')?.split_once(" (")?;
        Some(format!("{function} {}", base_name(file)))
    });
    judge(
        "Django's admin pages, CPython 3.11",
        &samples,
        Some(("py-spy", ours, theirs)),
    );
}

#[test]
#[ignore = "`cargo xtask runtimes` runs it"]
fn javac_agrees_with_flight_recorder() {
    let (scratch, java) = (Scratch::new(), Runtime::named("java-21").program);
    let library = fs::canonicalize(&java)
        .unwrap()
        .with_file_name("../lib/src.zip");
    run(scratch
        .program(java.with_file_name("jar"))
        .args(args!["xf", library, "java.base"]))
    .exits(0);
    scratch.write(
        "sources",
        tool(
            "find",
            args![scratch.join("java.base/java"), "-name", "*.java"],
        ),
    );
    let javac = |options: Vec<OsString>| {
        let words = args![
            "-nowarn",
            "-implicit:none",
            "--patch-module",
            "java.base=java.base",
            "-d",
            "out",
            "@sources"
        ];
        [args![java.with_file_name("javac")], options, words].concat()
    };
    let samples = measure(&scratch, &javac(args![]));
    // The recorder sees a thread only while it runs Java.
    let ours = counts(&samples, |row, frames| {
        let method = frames.last()?.function.split_once('(')?.0;
        (row.text("language") == "java").then(|| method.to_owned())
    });
    let recorded = javac(args![
        "-J-XX:StartFlightRecording:filename=peer.jfr,jdk.ExecutionSample#period=2ms"
    ]);
    run(scratch.program(&recorded[0]).args(&recorded[1..])).exits(0);
    let print = args![
        "print",
        "--events",
        "jdk.ExecutionSample",
        "--json",
        "--stack-depth",
        1,
        scratch.join("peer.jfr")
    ];
    let events: Value = serde_json::from_str(&tool(java.with_file_name("jfr"), print)).unwrap();
    let mut theirs = Counts::default();
    for event in events["recording"]["events"].as_array().unwrap() {
        let method = &event["values"]["stackTrace"]["frames"][0]["method"];
        let [class, name] =
            [&method["type"]["name"], &method["name"]].map(|name| name.as_str().unwrap_or(""));
        theirs.add(format!("{}.{name}", class.replace('/', ".")), 1.0);
    }
    judge(
        "javac on the `java` packages, HotSpot 21",
        &samples,
        Some(("JFR", ours, theirs)),
    );
}

#[test]
#[ignore = "`cargo xtask runtimes` runs it"]
fn tsc_agrees_with_nodes_own_profiler() {
    let (scratch, node) = (Scratch::new(), Runtime::named("node-24").program);
    let compiler = repository("node_modules/typescript/lib/_tsc.js");
    let declarations = [
        "typescript/lib/typescript.d.ts",
        "playwright-core/types/types.d.ts",
    ];
    let [own, other] = declarations.map(|file| repository("node_modules").join(file));
    let check = args![
        compiler,
        "--noEmit",
        "--strict",
        "--lib",
        "esnext,dom,webworker",
        own,
        other
    ];
    let samples = measure(&scratch, &[args![node], check.clone()].concat());
    // That profiler keeps the collector apart, and gives a builtin's time to its caller.
    let ours = counts(&samples, |row, frames| {
        let frame = frames.iter().rfind(|frame| !frame.file.is_empty())?;
        (!row.text("stack").contains("v8::internal::Heap::")).then(|| frame.function.to_owned())
    });
    run(scratch
        .program(node)
        .args(["--cpu-prof", "--cpu-prof-name=peer"])
        .args(check));
    let profile: Value = serde_json::from_str(&scratch.read("peer")).unwrap();
    let mut theirs = Counts::default();
    for node in profile["nodes"].as_array().unwrap() {
        let frame = &node["callFrame"];
        let name = frame["functionName"]
            .as_str()
            .filter(|name| !name.is_empty());
        if frame["url"] != "" {
            theirs.add(
                name.unwrap_or("(anonymous)").into(),
                node["hitCount"].as_f64().unwrap(),
            );
        }
    }
    judge(
        "tsc on its declarations and Playwright's, Node 24",
        &samples,
        Some(("`--cpu-prof`", ours, theirs)),
    );
}

#[test]
#[ignore = "`cargo xtask runtimes` runs it"]
fn rubocop_agrees_with_rbspy() {
    let scratch = Scratch::new();
    let command = args![
        "/usr/bin/ruby",
        "/usr/bin/rubocop",
        "--cache",
        "false",
        "--format",
        "quiet",
        "/usr/lib/ruby/3.1.0/rubygems"
    ];
    let samples = measure(&scratch, &command);
    // That profiler has no classes, and cannot name the C functions of a stripped Ruby.
    let ours = counts(&samples, |_, frames| {
        let frame = frames.iter().rfind(|frame| !frame.file.is_empty())?;
        let (block, method) = frame
            .function
            .split_at(frame.function.rfind(" in ").map_or(0, |at| at + 4));
        Some(format!(
            "{block}{} {}",
            method.rsplit(['#', '.']).next()?,
            base_name(frame.file)
        ))
    });
    let record = args![
        "record",
        "--rate",
        500,
        "--silent",
        "--format",
        "collapsed",
        "--file",
        "peer",
        "--raw-file",
        "raw",
        "--"
    ];
    run(scratch
        .program(tools().join("runtimes/peers/bin/rbspy"))
        .args(record)
        .args(command));
    let folded = scratch.read("peer");
    let folded = folded.lines().filter_map(|line| {
        let (stack, samples) = line.rsplit_once(' ')?;
        let innermost = stack
            .rsplit(';')
            .find(|frame| frame.contains(" - /") || frame.contains(" - <"))?;
        Some(format!("{innermost} {samples}\n"))
    });
    let theirs = Counts::of_folded(&String::from_iter(folded), |frame| {
        let (function, place) = frame.split_once(" - ")?;
        Some(format!(
            "{function} {}",
            base_name(place.rsplit_once(':')?.0)
        ))
    });
    judge(
        "RuboCop on RubyGems, Ruby 3.1",
        &samples,
        Some(("rbspy", ours, theirs)),
    );
}

#[test]
#[ignore = "`cargo xtask runtimes` runs it"]
fn php_codesniffer_has_whole_stacks() {
    let command = args![
        "/usr/bin/php",
        "/usr/bin/phpcs",
        "--standard=Squiz",
        "--report=summary",
        "/usr/share/php/PHP/CodeSniffer/src"
    ];
    judge(
        "PHP_CodeSniffer on its own source, PHP 8.2",
        &measure(&Scratch::new(), &command),
        None,
    );
}
