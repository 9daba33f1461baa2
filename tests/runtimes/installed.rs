//! The runtimes of `versions.txt`, and the command lines of their workloads.

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::{env, fs};

use crate::support::{Scratch, args, report_skip, tool, tools, workload_source};

/// `cargo xtask runtimes` sets it, to test the versions that CI leaves out too.
const ALL: &str = "CALIPER_TEST_ALL_RUNTIMES";

pub struct Runtime {
    /// As in `python-3.9`.
    pub name: &'static str,
    pub family: &'static str,
    pub program: PathBuf,
}

/// Runs a test on each version whose name begins with `prefix`, and says which of them failed.
#[track_caller]
pub fn for_each(prefix: &str, test: impl Fn(&Runtime)) {
    let lines = include_str!("versions.txt").lines();
    let rows = lines.filter_map(|line| Vec::from_iter(line.split_whitespace()).try_into().ok());
    let is_chosen = |[name, ci, _]: &[&str; 3]| {
        name.starts_with(prefix) && (*ci == "ci" || env::var_os(ALL).is_some())
    };
    let chosen = Vec::from_iter(rows.filter(is_chosen));
    assert!(!chosen.is_empty(), "no runtime is called {prefix}");
    let mut failed = Vec::new();
    for [name, _, source] in chosen {
        let runtime = Runtime::new(name, source);
        println!("with {name}:");
        if !runtime.program.exists() {
            report_skip(&format!("{name} is not installed; that takes micromamba"));
        } else if panic::catch_unwind(AssertUnwindSafe(|| test(&runtime))).is_err() {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "it failed with {failed:?}");
}

impl Runtime {
    fn new(name: &'static str, source: &str) -> Self {
        let family = name.split('-').next().unwrap();
        let program = match source {
            _ if source.starts_with('/') => source.into(),
            _ => tools().join(format!("runtimes/{name}/bin/{family}")),
        };
        Self {
            name,
            family,
            program,
        }
    }

    pub fn named(name: &'static str) -> Self {
        Self::new(name, "")
    }

    /// The value of the `language` column.
    pub fn language(&self) -> &str {
        if self.family == "node" {
            "javascript"
        } else {
            self.family
        }
    }

    /// The file of the workload `split` or `shapes`.
    pub fn source(&self, workload: &str) -> PathBuf {
        workload_source("runtimes").join(match (self.family, workload) {
            ("java", "split") => "Work.java".into(),
            ("java", _) => "Shapes.java".into(),
            ("python", _) => format!("{workload}.py"),
            ("node", _) => format!("{workload}.js"),
            ("ruby", _) => format!("{workload}.rb"),
            _ => format!("{workload}.php"),
        })
    }

    /// The number of the line that ends in this comment.
    pub fn line(&self, workload: &str, comment: &str) -> i64 {
        let source = fs::read_to_string(self.source(workload)).unwrap();
        source
            .lines()
            .position(|line| line.ends_with(comment))
            .unwrap() as i64
            + 1
    }

    /// The program, its `options` and the workload, which takes its arguments next.
    pub fn command(&self, scratch: &Scratch, options: &[&str], workload: &str) -> Vec<OsString> {
        let mut words = args![self.program];
        words.extend(options.iter().map(OsString::from));
        if self.family != "java" {
            return [words, args![self.source(workload)]].concat();
        }
        let class = if workload == "split" {
            "com.acme.Work"
        } else {
            "Shapes"
        };
        if !scratch.join(class.replace('.', "/") + ".class").exists() {
            tool(
                self.program.with_file_name("javac"),
                args!["-d", scratch.path(), self.source(workload)],
            );
        }
        [
            words,
            args!["-XX:-UsePerfData", "-cp", scratch.path(), class],
        ]
        .concat()
    }

    /// The name that Caliper gives a function of `shapes`.
    pub fn function(&self, name: &str) -> String {
        match self.family {
            "java" => format!("Shapes.{name}(int)"),
            "ruby" => format!("Shapes.{name}"),
            "php" if name == "touch" => "touch_pages".into(),
            _ => name.into(),
        }
    }

    /// The options that turn its compiler on, where that is off by default and is there.
    pub fn compiler_options(&self) -> Option<Vec<&'static str>> {
        let jit = [
            "-dopcache.enable_cli=1",
            "-dopcache.jit=tracing",
            "-dopcache.jit_buffer_size=16M",
        ];
        match self.name {
            "php-7.4" | "ruby-3.2" => None,
            "php-8.0" | "php-8.1" => Some([&["-dzend_extension=opcache"], &jit[..]].concat()),
            _ if self.family == "php" => Some(jit.into()),
            _ if self.family == "ruby" => Some(vec!["--yjit", "--yjit-call-threshold=1"]),
            _ => None,
        }
    }
}
