//! The standard input and output of the commands of `diff --run`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::unistd::{dup2_stdin, dup2_stdout};

/// Our own standard input and output, put aside while the commands inherit others. Every run thus
/// reads the same, and none writes into the report.
pub struct Streams {
    input: OwnedFd,
    output: OwnedFd,
}

impl Streams {
    pub fn redirect(shows_output: bool) -> io::Result<Self> {
        let own = Self {
            input: io::stdin().as_fd().try_clone_to_owned()?,
            output: io::stdout().as_fd().try_clone_to_owned()?,
        };
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null)?;
        if shows_output {
            dup2_stdout(io::stderr())?;
        } else {
            dup2_stdout(&null)?;
        }
        Ok(own)
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        if let Err(error) = dup2_stdin(&self.input).and(dup2_stdout(&self.output)) {
            log::warn!("cannot take standard output back: {error}");
        }
    }
}
