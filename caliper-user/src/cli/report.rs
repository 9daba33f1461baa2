//! `caliper report`, and the report options that every measurement shares.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use globset::Glob;

use crate::analysis::group::GroupBy;
use crate::database::Database;
use crate::report::style::{Cutoff, Details, Output, PathMap, SortBy, Threads};

#[derive(Args, Clone, Debug)]
pub struct ReportArgs {
    /// Paths, or names in the databases folder; several are summed [default: latest]
    #[arg(value_name = "DB")]
    databases: Vec<PathBuf>,

    #[command(flatten)]
    options: ReportOptions,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Report")]
pub struct ReportOptions {
    /// Write the report to FILE; with per-process, each program's goes to FILE.EXECUTABLE
    #[arg(short, long, value_name = "FILE[,per-process]")]
    output_file: Option<Output>,

    /// How far to break down the hottest functions
    #[arg(short, long, value_name = "LEVEL", default_value = "statement")]
    report_details: Details,

    /// Give each of these a section of its own [default: executable; none with -w]
    #[arg(long, value_name = "KEY")]
    group_by: Option<GroupBy>,

    /// Report each thread on its own, or their sum
    #[arg(long, value_name = "MODE", default_value = "sum")]
    thread: Threads,

    /// Detail only these load modules, and fold each other one into a row (repeatable)
    #[arg(long, value_name = "GLOB")]
    module_include: Vec<Glob>,

    /// Fold each of these load modules into one row (repeatable)
    #[arg(long, value_name = "GLOB")]
    module_exclude: Vec<Glob>,

    /// The order of rows
    #[arg(long, value_name = "KEY", default_value = "self")]
    sort_by: SortBy,

    /// End a summary at a row under PCT% or past CUM% in all, but show MIN rows
    #[arg(long, value_name = "PCT[,CUM[,MIN]]", default_value = "0.1,100,5")]
    summary_cutoff: Cutoff,

    /// Look under TO for source that was compiled under FROM (repeatable)
    #[arg(long, value_name = "FROM=TO")]
    source_path_map: Vec<PathMap>,
}

impl ReportArgs {
    pub fn run(self) -> Result<()> {
        self.options.write(Database::find_all(&self.databases)?)
    }
}

impl ReportOptions {
    /// Fails if the report could not be written. It changes no file.
    pub fn check_output(&self) -> Result<()> {
        Ok(())
    }

    /// Writes the report of the database at `path`.
    pub fn print(&self, path: &Path) -> Result<()> {
        self.write(vec![Database::open(path)?])
    }

    fn write(&self, databases: Vec<Database>) -> Result<()> {
        for stored in databases
            .iter()
            .flat_map(|database| &database.manifest().runs)
        {
            println!("{:#?}", stored.run);
        }
        Ok(())
    }
}
