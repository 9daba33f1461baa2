//! What the file of `-o` means for the format of an output.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_sys::output;

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}

/// For a binary format.
pub fn refuse_terminal(path: &Path) -> Result<()> {
    match output::is_stdout(path) && std::io::stdout().is_terminal() {
        true => Err(usage(
            "this format is binary, and would garble the terminal",
            "give -o a file, or redirect the output",
        )),
        false => Ok(()),
    }
}
