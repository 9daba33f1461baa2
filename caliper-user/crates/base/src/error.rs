//! Errors that say what failed, why, and what to do about it.

use thiserror::Error;

/// Exit status for wrong usage.
pub const USAGE: u8 = 2;
/// Exit status when Caliper itself fails.
pub const FAILED: u8 = 125;

/// An error with a remedy and an exit status. It travels inside [`anyhow::Error`], under any
/// amount of context; an error chain without one exits with [`FAILED`].
#[derive(Debug, Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub hint: String,
    pub status: u8,
}

impl Problem {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.chain().find_map(|cause| cause.downcast_ref())
    }
}

/// The command line or a settings file is wrong.
pub fn usage(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    with_status(USAGE, message, hint)
}

/// The request was well formed but could not be carried out.
pub fn failure(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    with_status(FAILED, message, hint)
}

pub fn with_status(
    status: u8,
    message: impl Into<String>,
    hint: impl Into<String>,
) -> anyhow::Error {
    anyhow::Error::new(Problem {
        message: message.into(),
        hint: hint.into(),
        status,
    })
}

pub fn no_temporary_file(error: impl std::fmt::Display) -> anyhow::Error {
    let folder = std::env::temp_dir();
    failure(
        format!(
            "cannot write a temporary file in {}: {error}",
            folder.display()
        ),
        "name a folder with room in TMPDIR, or read less with --since, --until or --host",
    )
}
