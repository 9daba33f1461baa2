//! The command line.

pub mod filters;

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(crate::error::USAGE)
}
