//! The command line.

pub mod export;
pub mod filters;
pub mod report;

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(crate::error::USAGE)
}
