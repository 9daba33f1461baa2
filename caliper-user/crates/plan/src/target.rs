//! Finding the program to launch, its user, and the processes to attach to.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use caliper_base::error::{failure, usage, with_status};
use caliper_base::suggest;
use caliper_model::Note;
use caliper_sys::process::Status;
use caliper_sys::user::{Account, as_invoker, sudo_invoker};
use nix::unistd::Uid;

use super::Program;

/// Exit status for a program that exists but cannot be run.
pub const NOT_RUNNABLE: u8 = 126;
/// Exit status for a program that does not exist.
pub const NOT_FOUND: u8 = 127;

/// Finds `args[0]` as a shell would. Without `user`, one who came through `sudo` runs it.
pub fn program(args: Vec<OsString>, user: Option<&str>) -> Result<Program> {
    let name = args.first().map(OsString::as_os_str).unwrap_or_default();
    let path = locate(name).ok_or_else(|| not_found(name))?;
    if !is_executable(&path) {
        let (reason, hint) = if path.is_dir() {
            ("it is a folder", "name a program".to_owned())
        } else {
            let path = path.display();
            let hint = format!("`chmod +x {path}` makes it so, or name its interpreter first");
            ("it is not executable", hint)
        };
        return Err(with_status(
            NOT_RUNNABLE,
            format!("cannot run {}: {reason}", path.display()),
            hint,
        ));
    }
    let user = match user {
        None => sudo_invoker().cloned(),
        Some(name) => Some(Account::find(name).ok_or_else(|| {
            usage(
                format!("there is no user `{name}`"),
                "--user takes a name or a number, as `getent passwd` lists them",
            )
        })?),
    };
    Ok(Program {
        path,
        args,
        user: user.filter(|account| account.uid != Uid::effective()),
    })
}

/// The file that a program's name means. It may not be executable.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        // If a folder on the way cannot be searched, the file may well exist.
        let missing = Path::new(name)
            .metadata()
            .is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied);
        return (!missing).then(|| name.into());
    }
    let mut files = Vec::from_iter(search_path().iter().map(|folder| folder.join(name)));
    files.retain(|path| path.is_file());
    let runnable = files.iter().find(|file| is_executable(file));
    runnable.or(files.first()).cloned()
}

fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let or_current = |folder: PathBuf| {
        if folder.as_os_str().is_empty() {
            ".".into()
        } else {
            folder
        }
    };
    env::split_paths(&path).map(or_current).collect()
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn not_found(name: &OsStr) -> anyhow::Error {
    let path = Path::new(name);
    let typed = path.display().to_string();
    let names_in = |folder: &Path| {
        let entries = as_invoker(|| folder.read_dir())
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    };
    let (reason, hint) = if let Some((folder, file)) = typed.rsplit_once('/') {
        let near = suggest::nearest(file, names_in(Path::new(&format!("{folder}/"))));
        (
            "there is no such file",
            near.map_or("check the path".to_owned(), |near| {
                format!("did you mean `{folder}/{near}`?")
            }),
        )
    } else if is_executable(path) {
        (
            "it is not in PATH",
            format!("the one in this folder is `./{typed}`"),
        )
    } else {
        let advice = match sudo_invoker() {
            Some(_) => "sudo replaces PATH, so give the program's full path",
            None => "give the program's path; `caliper info` lists the measurements",
        };
        let folders = search_path();
        let programs = folders.iter().flat_map(|folder| names_in(folder));
        ("it is not in PATH", suggest::hint(&typed, programs, advice))
    };
    with_status(NOT_FOUND, format!("cannot run `{typed}`: {reason}"), hint)
}

/// The processes that these IDs belong to, each once.
pub fn processes(ids: &[u32], notes: &mut Vec<Note>) -> Result<Vec<u32>> {
    let mut pids = Vec::new();
    for &id in ids {
        let cannot =
            |reason: &str, hint: &str| failure(format!("cannot attach to {id}: {reason}"), hint);
        let status = Status::of(id).ok_or_else(|| {
            cannot("there is no such process", "`pgrep -a NAME` finds a PID; to run a program whose name is a number, put `--` before it")
        })?;
        if status.has_exited {
            return Err(cannot(
                "the process has already exited",
                "only its exit status is left, for its parent to collect",
            ));
        }
        if status.pid == std::process::id() {
            return Err(cannot(
                "that is this run of Caliper",
                "give the PID of another process",
            ));
        }
        if status.pid != id {
            let message = format!(
                "{id} is a thread of process {}, all of which is measured; --thread-include chooses threads by name",
                status.pid
            );
            notes.push(Note::warning("thread_id_given", message));
        }
        if !pids.contains(&status.pid) {
            pids.push(status.pid);
        }
    }
    Ok(pids)
}
