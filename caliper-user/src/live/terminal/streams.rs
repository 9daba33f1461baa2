//! Turns Caliper's standard streams away from the terminal. A launched program inherits them.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

type Redirect = fn(BorrowedFd) -> nix::Result<()>;

/// Dropping it turns them back.
pub struct Streams(Vec<(Redirect, OwnedFd)>);

impl Streams {
    /// A stream that is a file or a pipe stays as it is.
    pub fn redirect(output: BorrowedFd) -> io::Result<Self> {
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let null = File::open("/dev/null")?;
        let all: [(_, _, Redirect); 3] = [
            (stdin.as_fd(), null.as_fd(), |fd| dup2_stdin(fd)),
            (stdout.as_fd(), output, |fd| dup2_stdout(fd)),
            (stderr.as_fd(), output, |fd| dup2_stderr(fd)),
        ];
        let mut streams = Self(Vec::new());
        for (stream, replacement, redirect) in all {
            if stream.is_terminal() {
                streams.0.push((redirect, stream.try_clone_to_owned()?));
                redirect(replacement)?;
            }
        }
        Ok(streams)
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for (redirect, original) in &self.0 {
            let _ = redirect(original.as_fd());
        }
    }
}
