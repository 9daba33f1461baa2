//! Opening the application in the user's browser.

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use caliper_sys::user::{as_invoker, sudo_invoker};
use tempfile::NamedTempFile;

/// Every user can read a process's arguments. So the browser is given a file that only its user
/// can read, which leads on to the URL. The file lasts until the result is dropped.
pub fn open(url: &str) -> Option<NamedTempFile> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let has_screen = set("DISPLAY").or(set("WAYLAND_DISPLAY")).is_some();
    let program = set("BROWSER").or(has_screen.then(|| "xdg-open".into()))?;
    let (file, name) = (start(Command::new(&program), url), program.display());
    let warn = |error| log::warn!("cannot start {name}: {error}; open the URL yourself");
    file.map_err(warn).ok()
}

fn start(mut command: Command, url: &str) -> io::Result<NamedTempFile> {
    let mut file = as_invoker(|| NamedTempFile::with_suffix("-caliper.html"))?;
    writeln!(
        file,
        r#"<!doctype html><title>Caliper</title><meta http-equiv="refresh" content="0;url={url}">"#
    )?;
    if let Some(account) = sudo_invoker() {
        command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        command.envs(account.home.iter().map(|home| ("HOME", home)));
        command.envs(["USER", "LOGNAME"].map(|key| (key, &account.name)));
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", account.uid));
    }
    // In a group of its own, it outlives a Ctrl-C that ends the server.
    command.arg(file.path()).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = command.stderr(Stdio::null()).spawn()?;
    std::thread::Builder::new().spawn(move || {
        if !child.wait().is_ok_and(|status| status.success()) {
            log::warn!("the browser did not start; open the URL yourself");
        }
    })?;
    Ok(file)
}
