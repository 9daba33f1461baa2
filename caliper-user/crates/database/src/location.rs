//! Where databases live, and how a name finds one.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Result;
use caliper_base::error::failure;

use super::{manifest, store};

pub const LATEST: &str = "latest";

pub fn databases_folder() -> PathBuf {
    env::var_os("CALIPER_DATABASES")
        .filter(|folder| !folder.is_empty())
        .map_or_else(|| ".caliper_databases".into(), PathBuf::from)
}

pub fn default_path(measurement: &str) -> PathBuf {
    databases_folder().join(measurement)
}

/// Finds the database or the store that a DB argument means: a path, else a name in the databases folder.
pub fn resolve(name: Option<&Path>) -> Result<PathBuf> {
    let folder = databases_folder();
    let named = folder.join(name.unwrap_or(Path::new(LATEST)));
    // A program or a source folder often has the name of the database that was made from it.
    let is_database =
        |path: &Path| path.join(manifest::FILE).symlink_metadata().is_ok() || store::is_store(path);
    match name {
        Some(path) if is_database(path) => return Ok(path.to_owned()),
        _ if is_database(&named) => return Ok(named),
        Some(path) if path.exists() => return Ok(path.to_owned()),
        _ if named.exists() => return Ok(named),
        _ => {}
    }
    let mut known: Vec<String> = fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| is_database(&entry.path()))
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| !name.starts_with('.'))
        .collect();
    known.sort();
    let hint = if name.is_none() && Path::new("perf.data").exists() {
        "to read perf's recording in this folder, name it: perf.data".to_owned()
    } else if known.is_empty() {
        "give a database's path, or record one with `caliper PROGRAM`".to_owned()
    } else {
        format!("{} holds: {}", folder.display(), known.join(", "))
    };
    let message = match name {
        Some(name) => format!("there is no database {}", name.display()),
        None => format!("there is no latest database in {}", folder.display()),
    };
    Err(failure(message, hint))
}

/// Points `latest` at a database, given by its real path.
pub fn set_latest(database: &Path) -> io::Result<()> {
    let folder = databases_folder();
    fs::create_dir_all(&folder)?;
    let link = folder.join(LATEST);
    if link
        .symlink_metadata()
        .is_ok_and(|found| !found.is_symlink())
    {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    // A relative link survives a move of the whole folder.
    let target = database
        .strip_prefix(folder.canonicalize()?)
        .unwrap_or(database);
    tempfile::Builder::new()
        .prefix(".latest")
        .make_in(&folder, |path| std::os::unix::fs::symlink(target, path))?
        .persist(link)?;
    Ok(())
}
