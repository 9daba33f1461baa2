//! `caliper manual`.

use std::path::PathBuf;

use anyhow::Result;
use caliper_sys::output;
use clap::{Args, Command, ValueHint};
use clap_mangen::Man;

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
        // The lists and examples after the options are laid out by hand, so they must not be filled.
        let after = command.get_after_help().map(ToString::to_string);
        let page = Man::new(command.clone().after_help(None))
            .source(concat!("Caliper ", env!("CARGO_PKG_VERSION")));
        output::write(&self.folder.join(page.get_filename()), |out| {
            page.render(out)?;
            for line in after.iter().flat_map(|text| text.lines()) {
                match line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
                    Some(heading) => writeln!(out, ".SH \"{}\"\n.nf", heading.to_uppercase())?,
                    None => writeln!(out, "\\&{}", escaped(line))?,
                }
            }
            Ok(())
        })
    }
}

fn escaped(line: &str) -> String {
    let line = line.replace('\\', "\\e").replace('-', "\\-");
    line.replace('\'', "\\(aq")
}
