//! `caliper advise`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::text::shell_words;
use caliper_report::advice::{self, Subject};
use caliper_report::page::{Layout, Page};
use caliper_sys::output;
use clap::{Args, ValueEnum};

use super::common::Files;
use super::output_file::extension;
use super::report::source::short_name;
use super::selection::{ModuleOptions, SelectionOptions};

const EXAMPLES: &str = "\
Examples:
  caliper advise                       what stands out in the latest run
  caliper advise scgprof.old -p cc1    in one program of the run before
  caliper advise --format json         the findings, for a script";

#[derive(Args, Clone, Debug)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct AdviseArgs {
    #[command(flatten)]
    files: Files,

    /// [default: json for FILE.json, else text]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    #[command(flatten)]
    selection: SelectionOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl AdviseArgs {
    pub fn run(self) -> Result<()> {
        let path = &self.files.output_file;
        output::check(path)?;
        let databases = crate::import::find_all(&self.files.databases)?;
        let names = match &databases[..] {
            [latest] if self.files.databases.is_empty() => vec![lasting_name(latest.path())],
            _ => self.files.databases.clone(),
        };
        let profile = self.selection.load(databases, &ModuleOptions::default())?;
        let names = names
            .iter()
            .map(|name| shell_words(&[name.to_string_lossy().into_owned()]));
        let subject = Subject::new(&profile, names.chain(self.selection.quoted()).collect())?;
        let findings = advice::findings(&subject)?;
        let by_name = match extension(path).as_str() {
            "json" => Format::Json,
            _ => Format::Text,
        };
        output::write(path, |out| match self.format.unwrap_or(by_name) {
            Format::Json => advice::write_json(out, &findings),
            Format::Text => {
                let mut page = Page::new(Layout::for_output(path, None));
                advice::print(&mut page, &subject, &findings);
                page.write_to(out)
            }
        })
    }
}

/// A name for the latest database that still means it after a suggested run has moved the link.
fn lasting_name(latest: &Path) -> PathBuf {
    let real = latest.canonicalize().unwrap_or(latest.to_owned());
    short_name(&real).unwrap_or(&real).to_owned()
}
