//! The command line.

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(crate::error::USAGE)
}
