//! Where a helper process starts: it takes up the role that its argument names.

use std::process::ExitCode;

use caliper_binary::{helper, remote};
use caliper_sys::confine;

use super::dwarf;

/// If Caliper started this process as one of its helpers, serves it until it hangs up.
pub fn run_as_helper() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    if arguments.next()? != helper::NAME {
        return None;
    }
    let role = arguments.next()?;
    let serve = || {
        // Anyone can start a helper, so it must not lend out capabilities set on the executable.
        if confine::rights_come_from_file() {
            confine::drop_capabilities()?;
        }
        let _ = std::fs::write("/proc/self/comm", helper::NAME);
        let mut channel = helper::Channel::from_stdin()?;
        match role.to_str() {
            Some(remote::ROLE) => remote::serve(&mut channel),
            Some(dwarf::ROLE) => dwarf::serve(&mut channel),
            _ => Err(std::io::ErrorKind::InvalidInput.into()),
        }
    };
    Some(match serve() {
        Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}
