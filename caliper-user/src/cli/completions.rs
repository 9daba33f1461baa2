//! `caliper completions`.

use anyhow::Result;
use caliper_plan::measurement::Measurement;
use clap::{Args, Command};
use clap_complete::Shell;

use super::command::measuring_command;
use super::console;

#[derive(Args, Clone, Debug)]
#[command(after_help = "\
Examples:
  caliper completions bash > ~/.local/share/bash-completion/completions/caliper
  caliper completions zsh > ~/.zfunc/_caliper
  caliper completions fish > ~/.config/fish/completions/caliper.fish")]
pub struct CompletionsArgs {
    /// The shell to write a script for
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self, mut command: Command) -> Result<()> {
        // To a shell, a measurement is one more command.
        for name in Measurement::built_in_names() {
            let about = Measurement::built_in(name)?.description;
            let measure = measuring_command().name(name).about(about);
            command = command.subcommand(measure.bin_name(format!("caliper {name}")));
        }
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "caliper", &mut script);
        console::print_output(&script)
    }
}
