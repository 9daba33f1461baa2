//! Options that several commands have alike.

use std::path::PathBuf;

use caliper_report::style::{Cutoff, SortBy};
use clap::Args;

#[derive(Args, Clone, Debug)]
pub struct Files {
    /// Paths, names in the databases folder, stores, or perf.data, pprof and folded files; several are summed [default: latest]
    #[arg(value_name = "DB")]
    pub databases: Vec<PathBuf>,

    /// Where to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output_file: PathBuf,
}

#[derive(Args, Clone, Debug)]
pub struct RowOptions {
    /// The order of rows; a diff goes by the size of the change
    #[arg(long, value_name = "KEY", default_value = "self")]
    pub sort_by: SortBy,

    /// End a table at a row under PCT% or past CUM% in all, but show MIN rows; 0 shows everything
    #[arg(long, value_name = "PCT[,CUM[,MIN]]", default_value = "auto")]
    pub summary_cutoff: Cutoff,

    /// Show at most N call paths, callers, callees, detailed functions, and changes that are only noise
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,

    /// Shorten names to fit this many columns; 0 never does [default: the terminal's, else 160]
    #[arg(long, value_name = "COLUMNS")]
    pub width: Option<usize>,
}
