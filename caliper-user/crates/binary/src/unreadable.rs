//! The reasons for which a file gives no bytes or no names.

use std::io;

use thiserror::Error;

/// Why a file, or a part of it, cannot be used. Reads as the end of a sentence about the file.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum Unreadable {
    #[error("it could not be opened ({0})")]
    Missing(String),
    #[error("it was overwritten or truncated before it could be read")]
    Changed,
    #[error("its file system did not answer in time")]
    Hung,
    #[error("it could not be read ({0})")]
    Io(String),
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is malformed ({0})")]
    Malformed(&'static str),
    #[error("{0} is larger than the limit of {limit} MiB", limit = .1 >> 20)]
    TooLarge(&'static str, u64),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::TimedOut => Self::Hung,
            _ => Self::Io(error.to_string()),
        }
    }
}
