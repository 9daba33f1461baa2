//! xtask in the compiler's place, for the tasks that change how single crates are compiled.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::shell::Result;

const VARIABLE: &str = "CALIPER_XTASK_WRAPS";
pub const EBPF: &str = "ebpf";
pub const FUZZ: &str = "fuzz";

/// Has `cargo` call us through `hook`, one of its wrapper variables, on behalf of `task`.
pub fn install(cargo: &mut Command, hook: &str, task: &str) -> Result {
    cargo.env(VARIABLE, task).env(hook, env::current_exe()?);
    Ok(())
}

/// The task on whose behalf cargo has called us, if it has.
pub fn task() -> Option<String> {
    env::var(VARIABLE).ok()
}

pub fn compile(adjust: fn(&mut Vec<OsString>) -> Result) -> Result {
    let mut args: Vec<OsString> = env::args_os().skip(1).collect();
    adjust(&mut args)?;
    let (compiler, args) = args.split_first().ok_or("cargo named no compiler")?;
    Err(Command::new(compiler).args(args).exec().into())
}
