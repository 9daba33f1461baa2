//! The databases and stores that are served. A request names them, and never gives a path.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use axum::http::StatusCode;
use caliper_base::error::usage;
use caliper_base::threads::lock;
use caliper_database::store::{is_remote, is_store};
use caliper_database::{Database, databases_folder, manifest};
use caliper_report::header;
use serde_json::{Value, json};

use super::reply::{Refusal, Reply};
use crate::import::{self, Imported};

pub struct Library {
    /// Those of the command line, by their names here.
    given: Vec<(String, PathBuf)>,
    /// The databases of those that are other tools' files.
    imported: Mutex<Vec<Imported>>,
}

impl Library {
    pub fn new(databases: &[PathBuf]) -> Result<Self> {
        let (mut given, mut imported) = (Vec::new(), Vec::new());
        for typed in databases {
            let mut path = import::resolve(Some(typed))?;
            if let Some(file) = import::import(&path)? {
                path = file.path();
                imported.push(file);
            }
            Database::open(&path)?;
            if !is_remote(&path) {
                path = path.canonicalize()?;
            }
            given.push((typed.to_string_lossy().into_owned(), path));
        }
        let imported = Mutex::new(imported);
        Ok(Self { given, imported })
    }

    pub fn delete_imported(&self) {
        lock(&self.imported).clear();
    }

    /// A link in the databases folder could lead anywhere, so only real folders count.
    fn served(&self) -> BTreeMap<String, PathBuf> {
        let folder = databases_folder().canonicalize().and_then(fs::read_dir);
        let entries = folder.into_iter().flatten().flatten();
        let found = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
            .filter(|(name, _)| !name.starts_with('.'))
            .filter(|(_, path)| path.join(manifest::FILE).exists() || is_store(path));
        let mut served: BTreeMap<_, _> = found.collect();
        for (name, path) in &self.given {
            if !served.values().any(|known| known == path) {
                // With its whole path for a name, it hides none of the folder's.
                let whole = served.contains_key(name).then(|| path.to_string_lossy());
                served.insert(whole.unwrap_or(name.into()).into(), path.clone());
            }
        }
        served
    }

    /// The paths are absolute, so no command takes one for an option.
    pub fn paths<'a>(&self, names: impl Iterator<Item = &'a str>) -> Reply<Vec<PathBuf>> {
        let served = self.served();
        let find = |name: &str| {
            served.get(name).cloned().ok_or_else(|| {
                Refusal::new(
                    StatusCode::NOT_FOUND,
                    format!("no database called `{name:.200}` is served"),
                    "choose one from the list, or name its path to `caliper gui`",
                )
            })
        };
        match names.map(find).collect::<Reply<Vec<_>>>()? {
            paths if paths.is_empty() => Err(usage("no database is named", "give db=NAME").into()),
            paths => Ok(paths),
        }
    }

    /// The newest comes first.
    pub fn list(&self) -> Vec<Value> {
        let latest = caliper_database::resolve(None).ok();
        let first = self.given.first().map(|(_, path)| path.clone());
        let first = first.or_else(|| latest?.canonicalize().ok());
        let describe = |(name, path): (String, PathBuf)| {
            let mut entry = describe(&path).unwrap_or_else(
                |error| json!({"kind": "database", "problem": Refusal::of(&error)}),
            );
            entry["own"] = (!is_store(&path)
                && place_for(&name)
                    .is_ok_and(|place| place.canonicalize().is_ok_and(|real| real == path)))
            .into();
            entry["name"] = name.into();
            entry["default"] = (Some(&path) == first.as_ref()).into();
            entry
        };
        let mut entries: Vec<Value> = self.served().into_iter().map(describe).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry["start"].as_i64()));
        entries
    }
}

/// Where a new database of this name goes.
pub fn place_for(name: &str) -> Result<PathBuf> {
    let path = caliper_database::default_path(name);
    if name.is_empty() || name.starts_with('.') || name.contains(['/', '\0']) {
        Err(usage(
            format!("`{name:.200}` is not a name for a database"),
            "it goes in the databases folder, so it can have no / and cannot start with a dot",
        ))
    } else if name == "latest" || path.is_symlink() {
        Err(usage(
            format!("`{name}` is a link to another database"),
            "choose another name",
        ))
    } else {
        Ok(path)
    }
}

/// The same, unless something has that name.
pub fn free_place_for(name: &str) -> Result<PathBuf> {
    let path = place_for(name)?;
    if path.exists() {
        let hint = "choose another name, or rename or delete that one first";
        return Err(usage(format!("there is a database `{name}` already"), hint));
    }
    Ok(path)
}

/// The first of `STEM-2`, `STEM-3` and so on that is free, unless `stem` itself is.
pub fn other_name(stem: &str) -> Option<String> {
    let is_free = |name: &String| {
        caliper_database::default_path(name)
            .symlink_metadata()
            .is_err()
    };
    let mut numbered = (2..).map(|number| format!("{stem}-{number}"));
    numbered
        .find(is_free)
        .filter(|_| !is_free(&stem.to_owned()))
}

/// It changes whenever a database's data may have. A store has no one file to watch.
pub fn version(path: &Path) -> Option<String> {
    let file = path.join(manifest::FILE).symlink_metadata().ok()?;
    let (inode, seconds, ns) = (file.ino(), file.mtime(), file.mtime_nsec());
    Some(format!("{inode}.{seconds}.{ns}"))
}

fn describe(path: &Path) -> Result<Value> {
    if is_store(path) {
        return Ok(json!({"kind": "store"}));
    }
    let database = Database::open(path)?;
    let runs = || database.manifest().runs.iter().map(|stored| &stored.run);
    let samples = runs()
        .flat_map(|run| &run.events)
        .map(|event| event.kept.samples);
    let first = runs().next();
    Ok(json!({
        "kind": "database",
        "version": version(path),
        "measurement": first.map(|run| &run.measurement),
        "target": first.map(header::target),
        "host": first.map(|run| &run.host),
        "start": runs().map(|run| run.start).min(),
        "end": runs().map(|run| run.end).max(),
        "runs": runs().count(),
        "samples": samples.fold(0, u64::saturating_add),
        "finished": runs().all(|run| run.finished),
    }))
}
