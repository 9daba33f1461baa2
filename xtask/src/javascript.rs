//! Prettier, ESLint and the type checker, for the web UI and its tests. Nothing is compiled.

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
    command("npm run --silent format -- --check").run()?;
    command("node node_modules/.bin/eslint --max-warnings 0 bench caliper-user tests").run()?;
    command("node node_modules/.bin/tsc").run()
}
