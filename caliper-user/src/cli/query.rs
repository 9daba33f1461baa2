//! `caliper query`.

use std::path::Path;

use anyhow::Result;
use caliper_query::sql::Query;
use caliper_query::write::csv::CsvWriter;
use caliper_query::write::json::JsonWriter;
use caliper_query::write::parquet::ParquetWriter;
use caliper_query::write::text;
use caliper_sys::output;
use clap::{Args, ValueEnum};

use super::common::Files;
use super::output_file::{extension, refuse_terminal};
use super::selection::{ModuleOptions, SelectionOptions};
use super::store_options::parse_size;

const EXAMPLES: &str = r#"Tables:
  samples, waits, runs, processes, counters, cgroups, threads, modules, functions, statements,
  instructions, calls, data, coverage, blocks, uncounted

Examples:
  caliper query "SELECT function, self_weight FROM functions LIMIT 10"
  caliper query "SELECT process, SUM(cpu_ns) / 1e9 AS seconds FROM samples GROUP BY 1 ORDER BY 2 DESC"
  caliper query "SELECT caller, weight FROM calls WHERE callee = 'malloc'" scgprof.old
  caliper query "SELECT time_bucket(INTERVAL '5s', time), COUNT(*) FROM samples GROUP BY 1 ORDER BY 1"
  caliper query "SELECT COUNT(*) FROM samples WHERE time > now() - INTERVAL '1 hour'" /srv/store
  caliper query "DESCRIBE samples"
  caliper query "SELECT * FROM processes WHERE exit_status <> 0" -o failed.csv"#;

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct QueryArgs {
    /// One SELECT in the SQL of Polars, or DESCRIBE TABLE, or SHOW TABLES
    sql: String,

    #[command(flatten)]
    files: Files,

    /// [default: what FILE's extension says, else text]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    /// A table that is larger is streamed from a temporary file
    #[arg(long, value_name = "SIZE", default_value = "256MB", value_parser = parse_size)]
    max_memory: u64,

    #[command(flatten)]
    modules: ModuleOptions,

    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Csv,
    Parquet,
    Json,
}

impl Format {
    fn of_file(path: &Path) -> Self {
        match extension(path).as_str() {
            "csv" => Self::Csv,
            "parquet" | "pq" => Self::Parquet,
            "json" => Self::Json,
            _ => Self::Text,
        }
    }
}

impl QueryArgs {
    pub fn run(mut self) -> Result<()> {
        let (query, path) = (Query::parse(&self.sql)?, &self.files.output_file);
        let format = self.format.unwrap_or(Format::of_file(path));
        if format == Format::Parquet {
            refuse_terminal(path)?;
        }
        output::check(path)?;
        self.selection.needed_hosts = query.hosts.clone();
        self.selection.is_for_table = true;
        self.selection.depth = query.depth();
        let profile = (self.selection).load_for_data(&self.files.databases, &self.modules)?;
        let table = query.run(&profile, self.max_memory as usize)?;
        output::write(path, |out| match format {
            Format::Text => text::write(out, &table),
            Format::Csv => CsvWriter::new(out).write(&table),
            Format::Json => {
                let mut json = JsonWriter::new(out);
                json.write(&table)?;
                json.finish()
            }
            Format::Parquet => {
                let mut parquet = ParquetWriter::new(out);
                parquet.write(table)?;
                parquet.finish()
            }
        })
    }
}
