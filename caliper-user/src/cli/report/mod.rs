//! `caliper report`, and the report options that every measurement shares.

pub mod source;

use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_database::Database;
use caliper_profile::group::GroupBy;
use caliper_query::Dataset;
use caliper_report::file_names::{self, FileNames};
use caliper_report::page::{Layout, Page};
use caliper_report::style::{Details, Output, PathMap, SortBy, Style, Threads};
use caliper_report::{Report, Source};
use caliper_sys::{output, pager};
use clap::Args;

use super::common::RowOptions;
use super::export::{ExportArgs, names_a_format};
use super::selection::{ModuleOptions, SelectionOptions};

const EXAMPLES: &str = "\
Examples:
  caliper report                              the latest run again
  caliper report -r instruction --top 3       the machine code of the three hottest functions
  caliper report scgprof.old --sort-by total  the run before, by time with callees
  caliper report -p cc1 --since +5s           one program, without the start of the run
  caliper report --where 'cpu = 0'            only the samples that match
  caliper report --summary-cutoff 0           every row, however small
  caliper report -o out,per-process           an overview, and a file for each program";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Paths, names in the databases folder, stores, or perf.data, pprof and folded files; several are summed [default: latest]
    #[arg(value_name = "DB")]
    databases: Vec<PathBuf>,

    #[command(flatten)]
    options: ReportOptions,

    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Report")]
pub struct ReportOptions {
    /// Write the report to FILE, or a flame graph to FILE.svg and so on, as export does; with per-process, each program's goes to FILE.EXECUTABLE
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

    #[command(flatten)]
    pub modules: ModuleOptions,

    #[command(flatten)]
    rows: RowOptions,

    /// Look under TO for source that was compiled under FROM (repeatable)
    #[arg(long, value_name = "FROM=TO")]
    pub source_path_map: Vec<PathMap>,

    /// On a terminal, do not send a long report to PAGER
    #[arg(long)]
    no_pager: bool,
}

impl ReportArgs {
    pub fn run(self) -> Result<()> {
        self.options.check_output()?;
        let databases = crate::import::find_all(&self.databases)?;
        self.options.write(databases, &self.selection)
    }
}

impl ReportOptions {
    /// Fails if the report could not be written. It changes no file.
    pub fn check_output(&self) -> Result<()> {
        self.modules.filter()?;
        let Some(Output { path, per_process }) = &self.output_file else {
            return Ok(());
        };
        output::check(path)?;
        if *per_process {
            output::check_beside(path)?;
        }
        Ok(())
    }

    /// Writes the report of the database at `path`.
    pub fn print(&self, path: &Path, selection: &SelectionOptions) -> Result<()> {
        self.write(vec![Database::open(path)?], selection)
    }

    fn write(&self, databases: Vec<Database>, selection: &SelectionOptions) -> Result<()> {
        match &self.output_file {
            Some(Output { path, per_process }) if *per_process && names_a_format(path) => {
                log::warn!("per-process writes text reports, whatever the name of the file");
            }
            Some(Output { path, .. }) => {
                let options = (&self.modules, selection);
                let export = ExportArgs::for_report(path, &databases, self.group_by, options);
                if let Some(export) = export {
                    return export.run();
                }
            }
            None => {}
        }
        let source = source::describe(&databases, selection);
        self.write_text(&selection.load(databases, &self.modules)?, source)
    }

    fn write_text(&self, profile: &Dataset, source: Source) -> Result<()> {
        if self.rows.sort_by == SortBy::Calls && profile.catalog.sites.is_empty() {
            log::warn!("sampling does not count calls, so the rows are sorted by self");
        }
        let style = Style {
            details: self.report_details,
            group_by: self.group_by,
            threads: self.thread,
            sort_by: self.rows.sort_by,
            cutoff: self.rows.summary_cutoff,
            top: self.rows.top,
            path_maps: self.source_path_map.clone(),
        };
        let output = self.output_file.as_ref();
        let path = output.map_or(Path::new("-"), |output| &output.path);
        let layout = Layout::for_output(path, self.rows.width);
        let mut report = Report::new(profile, &style).of_source(source);
        let mut page = Page::new(layout);
        if output.is_some_and(|output| output.per_process) {
            report.framed(&mut page, |report, overview| {
                let (mut names, mut files) = (FileNames::new(path), Vec::new());
                for (program, sections) in report.programs() {
                    let (file, mut page) = (names.next(program), Page::new(layout));
                    report.program(&mut page, program, sections)?;
                    output::replace(&file, |out| page.write_to(out))?;
                    files.push((program, file));
                }
                file_names::list(overview, &files);
                Ok(())
            })?;
        } else {
            report.whole(&mut page)?;
        }
        if output::is_stdout(path)
            && !self.no_pager
            && pager::show(page.rows(), |out| page.write_to(out))
        {
            return Ok(());
        }
        output::write(path, |out| page.write_to(out))
    }
}
