//! Why tests failed, repeated in the task's error: in the log, the output of other tests buries it.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus, Stdio};

use crate::shell::{Result, cannot_run, command_line};

/// How the lines begin that may follow a panic's message.
const AFTER_PANIC: [&str; 5] = [
    "stack backtrace:",
    "note: run with",
    "FAILED",
    "---- ",
    "failures:",
];

/// Runs a command that prints the output of tests, and gives each line to `show`. Returns its
/// status, and the lines of the panics without their backtraces.
pub fn watch(command: &mut Command, mut show: impl FnMut(&str)) -> Result<(ExitStatus, String)> {
    let child = command.stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| cannot_run(command, &error))?;
    let (mut panics, mut is_in_panic) = (String::new(), false);
    for line in BufReader::new(child.stdout.take().ok_or("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        show(&line);
        let ends_panic = AFTER_PANIC.iter().any(|next| line.starts_with(next));
        is_in_panic = line.contains(" panicked at ") || is_in_panic && !ends_panic;
        if is_in_panic && !line.is_empty() {
            panics += &format!("\n{line}");
        }
    }
    Ok((child.wait()?, panics))
}

/// Runs a test binary, and shows its output.
pub fn run_binary(command: &mut Command) -> Result {
    let (status, panics) = watch(command, |line| println!("{line}"))?;
    if status.success() {
        return Ok(());
    }
    Err(format!("`{}` failed ({status}){panics}", command_line(command)).into())
}
