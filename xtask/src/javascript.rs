//! ESLint and the type checker, for the scripts that Caliper embeds. Nothing is compiled.

use std::fs;

use crate::shell::{Result, Run, command, root};

/// A copy of the lock file that the tools were installed from.
const STAMP: &str = "node_modules/installed-from.json";

pub fn install() -> Result {
    let lock = fs::read(root().join("package-lock.json"))?;
    if fs::read(root().join(STAMP)).is_ok_and(|installed| installed == lock) {
        return Ok(());
    }
    command("npm ci --ignore-scripts --no-audit --no-fund").run()?;
    Ok(fs::write(root().join(STAMP), lock)?)
}

pub fn lint() -> Result {
    install()?;
    command("node node_modules/.bin/eslint --max-warnings 0 caliper-user/src").run()?;
    command("node node_modules/.bin/tsc").run()
}
