//! How the end of a report names its databases.

use std::path::{Path, PathBuf};

use caliper_base::text::shell_words;
use caliper_database::{Database, resolve};
use caliper_report::Source;

use crate::cli::selection::SelectionOptions;

/// A database goes by its own name, since `latest` is another one after the next run.
pub fn describe(databases: &[Database], selection: &SelectionOptions) -> Source {
    let paths = Vec::from_iter(databases.iter().map(|database| real_path(database.path())));
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let word = |path: &PathBuf| match text(short_name(path).unwrap_or(path)) {
        name if name.starts_with('-') => shell_words(&[format!("./{}", text(path))]),
        name => shell_words(&[name]),
    };
    Source {
        paths: paths.iter().map(|path| text(path)).collect(),
        words: paths.iter().map(word).chain(selection.quoted()).collect(),
    }
}

/// Relative, if it is below the working folder. The URL of a store stays as it is.
fn real_path(path: &Path) -> PathBuf {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let here = std::env::current_dir().unwrap_or_default();
    match real.strip_prefix(here) {
        Ok(relative) if relative != "" => relative.to_owned(),
        _ => real,
    }
}

/// Its last component, if that alone finds the same database.
pub fn short_name(path: &Path) -> Option<&Path> {
    let name = Path::new(path.file_name()?);
    let found = resolve(Some(name)).ok()?;
    (real_path(&found) == real_path(path)).then_some(name)
}
