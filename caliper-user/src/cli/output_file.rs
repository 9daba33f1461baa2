//! What the file of `-o` means for the format of an output.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use caliper_base::error::usage;
use caliper_sys::output;

/// In lower case.
pub fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}

/// For a binary format.
pub fn refuse_terminal(path: &Path) -> Result<()> {
    if output::is_stdout(path) && std::io::stdout().is_terminal() {
        let message = "this format is binary, and would garble the terminal";
        return Err(usage(message, "give -o a file, or redirect the output"));
    }
    Ok(())
}
