//! Finds the files that `--module-include` names before anything has loaded them. It only guesses
//! at what the loader will do: a file that it misses is probed late, and marked.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use caliper_binary::{Binary, c_string, number};
use caliper_plan::probes::Pattern;
use caliper_plan::{Program, Target};
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};

use super::arch::is_native;
use crate::files::{CodeFile, Opener};

const LOADER_CACHE: &str = "/etc/ld.so.cache";
const MOST_LIBRARIES: usize = 1024;
const MOST_IN_FOLDER: usize = 20_000;
/// A pattern that matches more files than this, as `*` does, is taken to mean those that get loaded.
const MOST_GUESSES: usize = 16;

/// A file, and the path by which it was found. That may be a link with another name.
pub type Found = (PathBuf, Arc<CodeFile>);

pub struct Search<'a> {
    opener: &'a Opener,
    /// Where a program may look for a library, in order.
    folders: Vec<PathBuf>,
    /// Single files: the loader's own list, and the program's arguments.
    files: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(opener: &'a Opener, target: &Target) -> Self {
        let cache = fs::read(LOADER_CACHE).unwrap_or_default();
        let strings = cache
            .split(|&byte| byte == 0)
            .filter(|text| text.starts_with(b"/"));
        let arguments = target
            .program
            .iter()
            .flat_map(|program| &program.args)
            .map(PathBuf::from);
        let cached = strings.map(|path| OsStr::from_bytes(path).into());
        Self {
            opener,
            folders: paths_in("LD_LIBRARY_PATH"),
            files: cached
                .chain(arguments.filter(|path| path.is_file()))
                .collect(),
        }
    }

    /// The program and the libraries that it is linked against.
    pub fn linked(&mut self, program: &Program) -> Vec<Found> {
        let roots = [program.path.clone()]
            .into_iter()
            .chain(paths_in("LD_PRELOAD"));
        let mut found: Vec<Found> = roots.filter_map(|path| self.open(path)).collect();
        let (mut next, mut names) = (0, BTreeSet::new());
        while let Some((_, file)) = found.get(next).cloned().filter(|_| next < MOST_LIBRARIES) {
            next += 1;
            let Ok(binary) = file.mapped.binary() else {
                continue;
            };
            let origin = file.mapped.path().parent().unwrap_or(Path::new("/"));
            let (needed, folders) = needs(binary, origin);
            self.folders.extend(
                folders
                    .into_iter()
                    .take(MOST_LIBRARIES.saturating_sub(self.folders.len())),
            );
            for name in needed.into_iter().take(MOST_LIBRARIES) {
                if names.insert(name.clone()) {
                    let private = self.folders.iter().map(|folder| folder.join(&name));
                    let cached = self
                        .files
                        .iter()
                        .filter(|path| path.ends_with(&name))
                        .cloned();
                    let mut places = private.chain(cached).chain([name.clone()]);
                    found.extend(places.find_map(|path| self.open(path)));
                }
            }
        }
        self.folders
            .extend(program.path.parent().map(Path::to_owned));
        found
    }

    /// The files of that name which a program might load or run later.
    pub fn guess(&self, pattern: &Pattern) -> Vec<Found> {
        let named = Path::new(&pattern.text).parent().map(Path::to_owned);
        let folders = self.folders.iter().cloned().chain(named);
        let folders: BTreeSet<_> = folders
            .chain(env::current_dir())
            .chain(paths_in("PATH"))
            .collect();
        let listings = folders.iter().flat_map(fs::read_dir);
        let entries = listings.flat_map(|entries| entries.flatten().take(MOST_IN_FOLDER));
        let paths = entries
            .map(|entry| entry.path())
            .chain(self.files.iter().cloned());
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        for path in paths.filter(|path| pattern.matches_file(path)) {
            if path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                found.extend(self.open(path));
            }
            if found.len() > MOST_GUESSES {
                return Vec::new();
            }
        }
        found
    }

    fn open(&self, path: PathBuf) -> Option<Found> {
        let file = self.opener.program(&path)?;
        is_native(file.mapped.binary().ok()?).then_some((path, file))
    }
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map_or(Vec::new(), |list| env::split_paths(&list).collect())
}

/// The libraries that a file asks for, and the folders in which it says to look.
fn needs(binary: &Binary, origin: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let [entries, strings] =
        [".dynamic", ".dynstr"].map(|name| binary.section_bytes(name).unwrap_or_default());
    let texts = |tags: &'static [i64]| {
        entries.chunks_exact(16).filter_map(|entry| {
            let tag = number(entry, 0, 8)?;
            tags.contains(&(tag as i64)).then_some(())?;
            c_string(&strings, number(entry, 8, 8)? as usize)
        })
    };
    let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
    let folders = texts(&[DT_RPATH, DT_RUNPATH]).flat_map(|list| list.split(|&byte| byte == b':'));
    let expand = |folder: PathBuf| {
        let rest = ["$ORIGIN", "${ORIGIN}"]
            .iter()
            .find_map(|prefix| folder.strip_prefix(prefix).ok());
        rest.map_or(folder.clone(), |rest| origin.join(rest))
    };
    (
        texts(&[DT_NEEDED]).map(path).collect(),
        folders.map(path).map(expand).collect(),
    )
}
