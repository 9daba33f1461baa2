//! xtask in the compiler's place, for the tasks that change how single crates are compiled.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::shell::Result;
use crate::{ebpf, fuzz};

const VARIABLE: &str = "CALIPER_XTASK_WRAPS";
pub const EBPF: &str = "ebpf";
pub const FUZZ: &str = "fuzz";

/// Has `cargo` call us through `hook`, one of its wrapper variables, on behalf of `task`.
pub fn install(cargo: &mut Command, hook: &str, task: &str) -> Result {
    cargo.env(VARIABLE, task).env(hook, env::current_exe()?);
    Ok(())
}

pub fn is_called_by_cargo() -> bool {
    env::var_os(VARIABLE).is_some()
}

pub fn compile() -> Result {
    let mut args: Vec<OsString> = env::args_os().skip(1).collect();
    match env::var(VARIABLE)?.as_str() {
        EBPF => ebpf::make_reproducible(&mut args)?,
        _ => fuzz::add_coverage(&mut args),
    }
    let (compiler, args) = args.split_first().ok_or("cargo named no compiler")?;
    Err(Command::new(compiler).args(args).exec().into())
}
