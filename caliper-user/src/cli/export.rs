//! `caliper export`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::selection::{ModuleOptions, SelectionOptions};
use crate::analysis::group::GroupBy;
use crate::analysis::tables::Table;
use crate::analysis::{Profile, View};
use crate::database::Database;
use crate::error::usage;
use crate::export::csv::CsvWriter;
use crate::export::folded::{self, Value};
use crate::export::json::JsonWriter;
use crate::export::parquet::ParquetWriter;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  caliper export -o samples.parquet                  every sample of the latest run
  caliper export --table functions -o -              the function summary, as CSV
  caliper export fprof -p cc1 --since +5s -o c.json  one program, without its start
  caliper export --group-by executable -o x.folded   stacks for a flame graph tool";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES)]
pub struct ExportArgs {
    /// Paths, or names in the databases folder; several are summed [default: latest]
    #[arg(value_name = "DB")]
    databases: Vec<PathBuf>,

    /// Where to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output_file: PathBuf,

    /// Which table, for csv, parquet and json [default: samples]
    #[arg(long, value_name = "TABLE")]
    table: Option<Table>,

    /// [default: what FILE's extension says; csv for standard output]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    /// Which event's stacks, if several were sampled [default: the first]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,

    /// Put each stack under a root frame that names this [default: none]
    #[arg(long, value_name = "KEY")]
    group_by: Option<GroupBy>,

    /// The number that follows each folded stack [default: samples]
    #[arg(long, value_name = "WHAT")]
    value: Option<Value>,

    #[command(flatten)]
    modules: ModuleOptions,

    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Csv,
    Parquet,
    Json,
    Folded,
}

impl Format {
    fn of_file(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        match extension.to_ascii_lowercase().as_str() {
            _ if output::is_stdout(path) => Ok(Self::Csv),
            "csv" => Ok(Self::Csv),
            "parquet" | "pq" => Ok(Self::Parquet),
            "json" => Ok(Self::Json),
            "folded" | "collapsed" => Ok(Self::Folded),
            _ => {
                let formats = Self::value_variants()
                    .iter()
                    .filter_map(Self::to_possible_value);
                let formats: Vec<_> = formats.map(|format| format.get_name().to_owned()).collect();
                Err(usage(
                    format!("cannot tell a format from the name {}", path.display()),
                    format!("give --format, one of {}", formats.join(", ")),
                ))
            }
        }
    }

    fn holds_a_table(self) -> bool {
        matches!(self, Self::Csv | Self::Parquet | Self::Json)
    }

    fn is_binary(self) -> bool {
        self == Self::Parquet
    }
}

impl ExportArgs {
    pub fn run(self) -> Result<()> {
        let format = self
            .format
            .map_or_else(|| Format::of_file(&self.output_file), Ok)?;
        self.check(format)?;
        output::check(&self.output_file)?;
        let profile = self
            .selection
            .load(Database::find_all(&self.databases)?, &self.modules)?;
        if profile.runs().any(|entry| !entry.run.finished) {
            log::warn!(
                "the run has not finished, or Caliper was killed: its last few seconds are missing"
            );
        }
        output::write(&self.output_file, |out| self.write(out, format, &profile))
    }

    fn check(&self, format: Format) -> Result<()> {
        let misplaced = match format.holds_a_table() {
            true if self.event.is_some() => {
                Some(("--event", "narrow a table with --where \"event = 'NAME'\""))
            }
            true if self.group_by.is_some() => {
                Some(("--group-by", "choose a summary with --table"))
            }
            false if self.table.is_some() => Some(("--table", "tables go to csv, parquet or json")),
            _ if self.value.is_some() && format != Format::Folded => {
                Some(("--value", "it is for folded stacks"))
            }
            _ => None,
        };
        if let Some((option, hint)) = misplaced {
            return Err(usage(
                format!("{option} does not go with this format"),
                hint,
            ));
        }
        if format.is_binary()
            && output::is_stdout(&self.output_file)
            && std::io::stdout().is_terminal()
        {
            return Err(usage(
                "this format is binary, and would garble the terminal",
                "give -o a file, or redirect the output",
            ));
        }
        Ok(())
    }

    fn write(&self, out: &mut dyn Write, format: Format, profile: &Profile) -> Result<()> {
        let table = self.table.unwrap_or(Table::Samples);
        match format {
            Format::Csv => {
                let mut csv = CsvWriter::new(out);
                table.each_piece(profile, false, |piece| csv.write(&piece))
            }
            Format::Parquet => {
                let mut parquet = ParquetWriter::new(out);
                table.each_piece(profile, true, |piece| parquet.write(piece))?;
                parquet.finish()
            }
            Format::Json => {
                let mut json = JsonWriter::new(out);
                table.each_piece(profile, true, |piece| json.write(&piece))?;
                json.finish()
            }
            Format::Folded => {
                let value = self.value.unwrap_or(Value::Samples);
                if value == Value::Samples
                    && profile.has_uneven_periods(profile.event(self.event.as_deref())?)
                {
                    log::warn!(
                        "the samples were taken at different rates, so their numbers mislead; give --value weight"
                    );
                }
                folded::write(out, &self.views(profile)?, value)
            }
        }
    }

    /// The stacks of one event, divided as `--group-by` says, each part with its title.
    fn views<'a>(&self, profile: &'a Profile) -> Result<Vec<(Option<String>, View<'a>)>> {
        let (catalog, event) = (&profile.catalog, profile.event(self.event.as_deref())?);
        if self.event.is_none() && catalog.events.len() > 1 {
            log::warn!(
                "exporting {} alone; --event chooses another of the sampled events",
                catalog.events[event].name
            );
        }
        let group_by = self.group_by.unwrap_or(GroupBy::None);
        let parts = profile.split(event, |context| group_by.group_of(catalog, context));
        Ok(parts
            .into_iter()
            .map(|(group, view)| (group.title(catalog), view))
            .collect())
    }
}
