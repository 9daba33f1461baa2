//! `caliper export`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::usage;
use caliper_profile::Profile;
use caliper_profile::group::GroupBy;
use caliper_profile::ids::EventId;
use caliper_query::Dataset;
use caliper_query::tables::Table;
use caliper_query::write::csv::CsvWriter;
use itertools::Itertools;

use caliper_export::folded::{self, Value};
use caliper_export::{firefox, flamegraph, html, lcov, pprof};
use caliper_model::EventKind;
use caliper_query::write::json::JsonWriter;
use caliper_query::write::parquet::ParquetWriter;
use caliper_sys::output;
use clap::{Args, ValueEnum};

use super::output_file::{extension, refuse_terminal};
use super::selection::{ModuleOptions, SelectionOptions};

const EXAMPLES: &str = "\
Examples:
  caliper export -o samples.parquet                  every sample of the latest run
  caliper export --table functions -o -              the function summary, as CSV
  caliper export fprof -p cc1 --since +5s -o c.json  one program, without its start
  caliper export -o flame.svg                        a flame graph, for a browser
  caliper export -o run.html                         the report and the flame graph, as one page
  caliper export -o cpu.pprof                        for `go tool pprof`
  caliper export -o run.firefox.json                 a timeline, for the Firefox Profiler
  caliper export fcover -o coverage.info             coverage, for lcov's genhtml
  caliper export --group-by executable -o x.folded   stacks for other flame graph tools";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES)]
pub struct ExportArgs {
    /// Databases or stores: paths, or names in the databases folder; several are summed [default: latest]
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

    /// Put each stack under a root frame that names this, for folded, flamegraph and html [default: none]
    #[arg(long, value_name = "KEY")]
    group_by: Option<GroupBy>,

    /// The number that follows each folded stack [default: samples; weight for waits]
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
    Flamegraph,
    Html,
    Pprof,
    Firefox,
    Lcov,
}

impl Format {
    fn of_file(path: &Path) -> Result<Self> {
        let inner = extension(Path::new(path.file_stem().unwrap_or_default()));
        match extension(path).as_str() {
            _ if output::is_stdout(path) => Ok(Self::Csv),
            "svg" => Ok(Self::Flamegraph),
            "html" | "htm" => Ok(Self::Html),
            "pprof" | "prof" | "pb" => Ok(Self::Pprof),
            "gz" if inner == "pb" || inner == "pprof" => Ok(Self::Pprof),
            "gz" if inner == "json" => Ok(Self::Firefox),
            "json" if inner == "firefox" => Ok(Self::Firefox),
            "info" | "lcov" => Ok(Self::Lcov),
            "csv" => Ok(Self::Csv),
            "parquet" | "pq" => Ok(Self::Parquet),
            "json" => Ok(Self::Json),
            "folded" | "collapsed" => Ok(Self::Folded),
            _ => {
                let formats = (Self::value_variants().iter()).filter_map(Self::to_possible_value);
                let formats = formats
                    .map(|format| format.get_name().to_owned())
                    .join(", ");
                let message = format!("cannot tell a format from the name {}", path.display());
                Err(usage(message, format!("give --format, one of {formats}")))
            }
        }
    }

    fn holds_a_table(self) -> bool {
        matches!(self, Self::Csv | Self::Parquet | Self::Json)
    }
}

impl ExportArgs {
    pub fn run(mut self) -> Result<()> {
        let format = self
            .format
            .map_or_else(|| Format::of_file(&self.output_file), Ok)?;
        self.check(format)?;
        output::check(&self.output_file)?;
        if format.holds_a_table() {
            self.selection.is_for_table = true;
        }
        self.selection.depth = self.table.map(Table::depth).unwrap_or_default();
        let profile = self
            .selection
            .load_for_data(&self.databases, &self.modules)?;
        output::write(&self.output_file, |out| self.write(out, format, &profile))
    }

    fn check(&self, format: Format) -> Result<()> {
        let (is_table, is_lcov) = (format.holds_a_table(), format == Format::Lcov);
        let (event, group_by) = (self.event.is_some(), self.group_by.is_some());
        let refuse = |is_misplaced: bool, option: &str, hint: &str| {
            let message = format!("{option} does not go with this format");
            (!is_misplaced).then_some(()).ok_or(usage(message, hint))
        };
        let hint = "narrow a table with --where \"event = 'NAME'\"";
        refuse(event && is_table, "--event", hint)?;
        refuse(
            group_by && is_table,
            "--group-by",
            "choose a summary with --table",
        )?;
        refuse(event && is_lcov, "--event", "it holds counts, not samples")?;
        refuse(
            group_by && is_lcov,
            "--group-by",
            "it is divided by source file",
        )?;
        let hint = "tables go to csv, parquet or json";
        refuse(self.table.is_some() && !is_table, "--table", hint)?;
        let is_divided = matches!(format, Format::Pprof | Format::Firefox);
        let hint = "it keeps processes and threads apart by itself";
        refuse(group_by && is_divided, "--group-by", hint)?;
        let has_no_use = self.value.is_some() && format != Format::Folded;
        refuse(has_no_use, "--value", "it is for folded stacks")?;
        match format {
            Format::Parquet | Format::Pprof => refuse_terminal(&self.output_file),
            _ => Ok(()),
        }
    }

    fn write(&self, out: &mut dyn Write, format: Format, profile: &Dataset) -> Result<()> {
        let table = self.table.unwrap_or(Table::Samples);
        let group_by = self.group_by.unwrap_or(GroupBy::None);
        match format {
            Format::Csv => {
                let mut csv = CsvWriter::new(out);
                table.each_piece(profile, |name| name != "frames", |piece| csv.write(&piece))
            }
            Format::Parquet => {
                let mut parquet = ParquetWriter::new(out);
                table.each_piece(profile, |_| true, |piece| parquet.write(piece))?;
                parquet.finish()
            }
            Format::Json => {
                let mut json = JsonWriter::new(out);
                table.each_piece(profile, |_| true, |piece| json.write(&piece))?;
                json.finish()
            }
            Format::Folded => {
                let event = self.event(profile)?;
                let of_waits = profile.catalog.events[event].kind == EventKind::Waits;
                let value =
                    (self.value.or(of_waits.then_some(Value::Weight))).unwrap_or(Value::Samples);
                if value == Value::Samples && !of_waits && profile.has_uneven_periods(event) {
                    log::warn!(
                        "the samples were taken at different rates, so their numbers mislead; give --value weight"
                    );
                }
                folded::write(out, &group_by.split(profile, event), value)
            }
            Format::Flamegraph => {
                let event = self.event(profile)?;
                flamegraph::write(out, &profile.view(event), &group_by.split(profile, event))
            }
            Format::Lcov => lcov::write(out, profile),
            Format::Html => {
                let events = match &self.event {
                    Some(_) => vec![self.event(profile)?],
                    None => profile.catalog.events.iter().map(|(id, _)| id).collect(),
                };
                html::write(out, profile, &events, group_by)
            }
            Format::Pprof => pprof::write(out, profile, self.event(profile)?),
            Format::Firefox => {
                let gzip = extension(&self.output_file) == "gz";
                firefox::write(out, profile, self.event(profile)?, gzip)
            }
        }
    }

    /// The event whose profile is written.
    fn event(&self, profile: &Profile) -> Result<EventId> {
        let events = &profile.catalog.events;
        let event = profile.event(self.event.as_deref())?;
        if self.event.is_none() && events.len() > 1 {
            let mut others = events.values().skip(1).map(|other| &other.name);
            log::warn!(
                "exporting {} alone; --event chooses another of the sampled events: {}",
                events[event].name,
                others.join(", ")
            );
        }
        Ok(event)
    }
}
