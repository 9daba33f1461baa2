//! `caliper export`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use crate::database::Database;

#[derive(Args, Clone, Debug)]
pub struct ExportArgs {
    /// A path, or a name in the databases folder [default: latest]
    #[arg(value_name = "DB")]
    database: Option<PathBuf>,
}

impl ExportArgs {
    pub fn run(self) -> Result<()> {
        Database::find(self.database.as_deref())?;
        bail!("no export format is built in")
    }
}
