//! `caliper manual`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use caliper_sys::output;
use clap::{Args, Command, ValueHint};
use clap_mangen::Man;
use itertools::Itertools;

use super::command::{DESCRIPTION, ENVIRONMENT, FILES, USAGE_LINES};

/// That of every command but the one that measures.
const EXIT_STATUS: &str = "\
Exit status:
  0    It did what was asked.
  2    The command line or a settings file is wrong.
  125  Caliper failed, for example on a database that it cannot read.";

const GATE_STATUS: &str = "\
Exit status:
  0    There is no --fail-above, or the gate did not fail.
  1    The total grew by more than --fail-above.
  2    The command line is wrong.
  3    With --strict, the noise leaves the gate undecided.
  125  Caliper failed, or a side that the gate should judge failed, is empty or cannot be compared.";

#[derive(Args, Clone, Debug)]
#[command(after_help = "\
Examples:
  caliper manual ~/.local/share/man/man1    then `man caliper`, or `man caliper-report`")]
pub struct ManualArgs {
    /// The folder to write them to, which must exist
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
}

impl ManualArgs {
    pub fn run(self, command: Command) -> Result<()> {
        let mut command = command.disable_help_subcommand(true);
        command.build();
        let mut pages = std::iter::once(&command).chain(command.get_subcommands());
        pages.try_for_each(|page| self.write(page))
    }

    fn write(&self, command: &Command) -> Result<()> {
        let page = Man::new(command.clone()).source(concat!("Caliper ", env!("CARGO_PKG_VERSION")));
        let after = command.get_after_help().map(ToString::to_string);
        let after = after.unwrap_or_default();
        output::write(&self.folder.join(page.get_filename()), |out| {
            page.render_title(out)?;
            page.render_name_section(out)?;
            if command.has_subcommands() {
                let usage = USAGE_LINES.lines().map(str::trim).map(escaped).join("\n");
                writeln!(out, ".SH SYNOPSIS\n.nf\n{usage}\n.fi\n.SH DESCRIPTION")?;
                write_sections(out, DESCRIPTION)?;
                page.render_subcommands_section(out)?;
                page.render_options_section(out)?;
                write_sections(out, &after)?;
                writeln!(out, ".SH \"SEE ALSO\"\n.BR perf (1),\n.BR capabilities (7)")?;
                return Ok(());
            }
            page.render_synopsis_section(out)?;
            page.render_description_section(out)?;
            // What comes before the first heading belongs to the description. The exit status follows.
            let paragraphs = after
                .split("\n\n")
                .filter(|text| !text.starts_with("Exit status"));
            let (sections, remarks): (Vec<_>, Vec<_>) =
                paragraphs.partition(|text| heading(text).is_some());
            write_sections(out, &remarks.join("\n\n"))?;
            page.render_options_section(out)?;
            let status = if command.get_name() == "diff" {
                GATE_STATUS
            } else {
                EXIT_STATUS
            };
            let rest = sections.into_iter().chain([status, FILES, ENVIRONMENT]);
            write_sections(out, &rest.collect_vec().join("\n\n"))?;
            Ok(writeln!(out, ".SH \"SEE ALSO\"\n.BR caliper (1)")?)
        })
    }
}

fn heading(paragraph: &str) -> Option<&str> {
    paragraph.lines().next()?.strip_suffix(':')
}

/// Help's text as roff. Under a heading, two spaces part a term from its meaning, and a line that
/// is indented further than the terms goes on with that.
fn write_sections(out: &mut dyn Write, text: &str) -> io::Result<()> {
    for paragraph in text.split("\n\n").filter(|text| !text.is_empty()) {
        let Some(title) = heading(paragraph) else {
            writeln!(out, ".PP\n{}", paragraph.lines().map(escaped).join("\n"))?;
            continue;
        };
        writeln!(out, ".SH \"{}\"", title.to_uppercase())?;
        for line in paragraph.lines().skip(1) {
            match line.trim().split_once("  ") {
                _ if line.starts_with("   ") || title == "Tables" => {
                    writeln!(out, "{}", escaped(line))?
                }
                Some((term, meaning)) => {
                    writeln!(out, ".TP\n\\fB{}\\fR\n{}", escaped(term), escaped(meaning))?;
                }
                None => writeln!(out, ".TP\n\\fB{}\\fR", escaped(line))?,
            }
        }
    }
    Ok(())
}

/// `\&` keeps a line that starts with a dot from being a request.
fn escaped(line: &str) -> String {
    let line = line.trim().replace('\\', "\\e").replace('-', "\\-");
    let line = line.replace('\'', "\\(aq").replace('`', "\\(ga");
    format!("\\&{}", line.replace('~', "\\(ti"))
}
