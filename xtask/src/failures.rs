//! Why tests failed, repeated in the task's error: in the log, the output of other tests buries it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::shell::Result;

/// The lines of the panics in a test binary's output, without their backtraces.
#[derive(Default)]
pub struct Failures {
    lines: String,
    is_in_panic: bool,
}

impl Failures {
    pub fn see(&mut self, line: &str) {
        let ends_panic = ["stack backtrace:", "note: run with", "---- ", "failures:"]
            .iter()
            .any(|next| line.starts_with(next));
        self.is_in_panic = line.contains(" panicked at ") || self.is_in_panic && !ends_panic;
        if self.is_in_panic && !line.is_empty() {
            self.lines += &format!("\n{line}");
        }
    }

    pub fn error(&self, summary: &str) -> Result {
        Err(format!("{summary}{}", self.lines).into())
    }
}

/// Runs a test binary, and shows its output.
pub fn run_tests(command: &mut Command) -> Result {
    let mut tests = command.stdout(Stdio::piped()).spawn()?;
    let mut failures = Failures::default();
    for line in BufReader::new(tests.stdout.take().ok_or("the tests have no output")?).split(b'\n')
    {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        failures.see(&line);
    }
    match tests.wait()? {
        status if status.success() => Ok(()),
        status => failures.error(&format!("tests failed ({status})")),
    }
}
