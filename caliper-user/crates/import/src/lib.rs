//! Reads profiles that have their names already, and turns them into the rows of one run. The files
//! are untrusted.

mod folded;
mod pprof;
mod profile;

use std::io::BufRead;

use anyhow::Result;

pub use profile::Profile;

/// The file is in none of the formats that Caliper reads, as opposed to damaged.
#[derive(Debug)]
pub struct Unrecognized;

impl std::fmt::Display for Unrecognized {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("it is not a database, a perf.data, a pprof profile or folded stacks")
    }
}

/// `name` is for messages. The bytes are those after any decompression.
pub fn read(mut input: impl BufRead, name: &str) -> Result<Profile> {
    // Text has no such bytes, unless it begins with the mark of UTF-16.
    let start = input.fill_buf()?;
    let is_text = matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    if is_text || start.iter().take(64).all(|&byte| byte >= b'\t') {
        folded::read(input, name)
    } else {
        pprof::read(input)
    }
}
