//! Running Caliper as a user without rights.

use std::ffi::OsString;
use std::os::unix::fs::chown;
use std::process::Command;

use super::{Scratch, args, binary, spinner};

pub const NOBODY: u32 = 65534;

/// A folder of `nobody`'s with a spinner in it, since the build's folder may be closed to others.
pub fn nobodys_folder() -> Scratch {
    let scratch = Scratch::new();
    scratch.install(&spinner("spin"), "spin");
    chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    scratch
}

/// Caliper as `nobody` with these capabilities, and its own choice of collector. It is run through a
/// descriptor that root opened.
pub fn as_nobody(scratch: &Scratch, capabilities: &[&str], words: Vec<OsString>) -> Command {
    let list: String = capabilities
        .iter()
        .map(|name| format!(",+{name}"))
        .collect();
    let line = format!(
        "exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --inh-caps=-all{list} --ambient-caps=-all{list} /proc/self/fd/3 \"$@\" 3<\"$0\""
    );
    let mut command = scratch.program("sh");
    command.args(args!["-c", line, binary()]).args(words);
    command.env_remove("CALIPER_OPTS");
    command
}
