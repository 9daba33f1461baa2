//! What every benchmark is given.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cgroup::Cgroup;

pub struct Bench {
    pub caliper: PathBuf,
    /// The current folder of all that is run.
    pub folder: PathBuf,
    /// Holds each profiler and its workload.
    pub cgroup: Cgroup,
    /// Each figure is the median of this many.
    pub rounds: usize,
}

impl Bench {
    /// Words that are split at spaces. The first may be `caliper`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = match words.next().unwrap_or_default() {
            "caliper" => Command::new(&self.caliper),
            program => Command::new(program),
        };
        command.args(words).current_dir(&self.folder);
        command
            .env("HOME", &self.folder)
            .env_remove("CALIPER_OPTS")
            .env_remove("SUDO_UID");
        self.cgroup.holding(&mut command);
        command
    }

    /// The numbers of the first row that a query gives for the latest database.
    pub fn query<const N: usize>(&self, sql: &str) -> Result<[f64; N]> {
        let csv = output(self.command("caliper query --format csv").arg(sql))?;
        let row = csv.lines().nth(1).context("the query gave no row")?;
        let numbers: Vec<f64> = row.split(',').map(str::parse).collect::<Result<_, _>>()?;
        numbers
            .try_into()
            .ok()
            .context("the query gave other columns")
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
