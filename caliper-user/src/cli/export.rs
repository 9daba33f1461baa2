//! `caliper export`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::usage;
use caliper_database::Database;
use caliper_profile::Profile;
use caliper_profile::group::GroupBy;
use caliper_profile::ids::EventId;
use caliper_query::Dataset;
use caliper_query::tables::Table;
use caliper_query::write::csv::CsvWriter;
use itertools::Itertools;

use caliper_export::folded::{self, Value};
use caliper_export::{firefox, flamegraph, html, lcov, pprof};
use caliper_model::{ALLOCATED, EventKind, LIVE, ProbeMode, Unit};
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
    /// Paths, names in the databases folder, stores, or perf.data, pprof and folded files; several are summed [default: latest]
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

    /// Put each stack under a root frame that names this, for folded, flamegraph and html [default: executable in a flame graph of several programs, else none]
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

/// Whether the name of a file says that it is for one of the formats.
pub fn names_a_format(path: &Path) -> bool {
    !output::is_stdout(path) && Format::of_file(path).is_ok()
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
    /// What a report's `-o FILE` comes to, if its extension names a format that the runs can fill.
    /// A table is of the samples, or in runs that have none, of what they counted.
    pub fn for_report(
        output_file: &Path,
        databases: &[Database],
        group_by: Option<GroupBy>,
        (modules, selection): (&ModuleOptions, &SelectionOptions),
    ) -> Option<Self> {
        let format = Format::of_file(output_file).ok();
        let format = format.filter(|_| !output::is_stdout(output_file))?;
        let runs = (databases.iter()).flat_map(|database| &database.manifest().runs);
        // A store has none until it is read, and all of them have samples.
        let counted = runs.clone().map(|stored| &stored.run);
        let counted = counted
            .clone()
            .next()
            .filter(|_| counted.clone().all(|run| run.events.is_empty()));
        let is_possible = match format {
            Format::Lcov => runs.clone().any(|stored| stored.run.probes.is_some()),
            _ => counted.is_none() || format.holds_a_table() || format == Format::Html,
        };
        if !is_possible {
            let name = output_file.display();
            log::warn!("this run has nothing for the format of {name}, so it gets the text report");
            return None;
        }
        let table = counted.map(|run| match run.probes.as_ref().map(|probes| probes.mode) {
            None => Table::Counters,
            Some(ProbeMode::Coverage) => Table::Coverage,
            Some(ProbeMode::Blocks) => Table::Blocks,
            Some(ProbeMode::Latency) => Table::Latencies,
            Some(_) => Table::Functions,
        });
        let has_roots = matches!(format, Format::Folded | Format::Flamegraph | Format::Html);
        Some(Self {
            databases: Vec::from_iter(databases.iter().map(|database| database.path().into())),
            output_file: output_file.into(),
            table: table.filter(|_| format.holds_a_table()),
            format: Some(format),
            event: None,
            group_by: group_by.filter(|_| has_roots),
            value: None,
            modules: modules.clone(),
            selection: selection.clone(),
        })
    }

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
                let sampled = &profile.catalog.events[event];
                let is_weighed = sampled.kind == EventKind::Waits || sampled.unit == Unit::Bytes;
                let value =
                    (self.value.or(is_weighed.then_some(Value::Weight))).unwrap_or(Value::Samples);
                if value == Value::Samples && !is_weighed && profile.has_uneven_periods(event) {
                    log::warn!(
                        "the samples were taken at different rates, so their numbers mislead; give --value weight"
                    );
                }
                let group_by = self.group_by.unwrap_or(GroupBy::None);
                folded::write(out, &group_by.split(profile, event), value)
            }
            Format::Flamegraph => {
                let event = self.event(profile)?;
                let view = profile.view(event);
                let group_by = self.group_by.unwrap_or(GroupBy::for_flames(&view));
                flamegraph::write(out, &view, &group_by.split(profile, event))
            }
            Format::Lcov => lcov::write(out, profile),
            Format::Html => {
                let events = match &self.event {
                    Some(_) => vec![self.event(profile)?],
                    None => profile.catalog.events.iter().map(|(id, _)| id).collect(),
                };
                html::write(out, profile, &events, self.group_by)
            }
            Format::Pprof => {
                let of_heap = [ALLOCATED, LIVE].map(|name| profile.event(Some(name)));
                match of_heap {
                    [Ok(allocated), Ok(live)] if self.event.is_none() => {
                        pprof::write(out, profile, &[allocated, live])
                    }
                    _ => pprof::write(out, profile, &[self.event(profile)?]),
                }
            }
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
