//! Source text, read when the report is written.

use std::collections::{BTreeSet, HashMap};
use std::fs::OpenOptions;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use caliper_base::text;
use caliper_model::Micros;
use caliper_sys::user::as_invoker;

use super::style::PathMap;

const MAX_BYTES: u64 = 32 << 20;
/// A file on a hung mount must not hang the report.
const TIMEOUT: Duration = Duration::from_secs(5);
/// After this many have hung, no more are tried.
const MAX_HUNG: usize = 2;

/// Files are named by the measured binaries, which anyone may have made. So they are read with the
/// invoking user's rights, and only if they are regular files of text.
pub struct Sources<'a> {
    maps: &'a [PathMap],
    measured_until: Micros,
    files: HashMap<String, Rc<Source>>,
    hung: usize,
}

#[derive(Default)]
pub struct Source {
    lines: Vec<String>,
    /// Why there is no text, or why it may be the wrong text.
    pub caveat: Option<String>,
}

impl Source {
    /// Counts from 1. Tabs become spaces.
    pub fn line(&self, number: u32) -> Option<String> {
        let line = self.lines.get((number as usize).checked_sub(1)?)?;
        let mut expanded = String::new();
        for c in line.chars().take(1000) {
            match c {
                '\t' => expanded += &"    "[expanded.len() % 4..],
                _ => expanded.push(c),
            }
        }
        Some(expanded.trim_end().to_owned())
    }

    /// Some lines, with or without text, and those near them that have text.
    pub fn around(
        &self,
        lines: impl Iterator<Item = u32>,
        context: u32,
    ) -> Vec<(u32, Option<String>)> {
        let lines = BTreeSet::from_iter(lines);
        let near = |line: &u32| line.saturating_sub(context)..=line.saturating_add(context);
        let all = BTreeSet::from_iter(lines.iter().flat_map(near));
        let texts = all.into_iter().map(|line| (line, self.line(line)));
        Vec::from_iter(texts.filter(|(line, text)| text.is_some() || lines.contains(line)))
    }
}

impl<'a> Sources<'a> {
    pub fn new(maps: &'a [PathMap], measured_until: Micros) -> Self {
        Self {
            maps,
            measured_until,
            files: HashMap::new(),
            hung: 0,
        }
    }

    pub fn get(&mut self, file: &str) -> Rc<Source> {
        if !self.files.contains_key(file) {
            let source = self.load(Path::new(file));
            self.files.insert(file.to_owned(), Rc::new(source));
        }
        self.files[file].clone()
    }

    fn load(&mut self, compiled: &Path) -> Source {
        let mut paths = Vec::from_iter(self.maps.iter().filter_map(|map| map.apply(compiled)));
        let mapped = !paths.is_empty();
        paths.push(compiled.to_owned());
        let read = self.read_first(paths);
        let caveat = match &read {
            // A checkout elsewhere is newer than the run whether or not it differs.
            Ok((_, modified)) if mapped || *modified <= self.measured_until => None,
            Ok(_) => {
                Some("the file was modified after the run, so its lines may have moved".into())
            }
            Err(error) => Some(match error.kind() {
                NotFound => "source not found; --source-path-map says where it is".into(),
                PermissionDenied => "source not shown: you may not read it".into(),
                _ => format!("source not shown: {error}"),
            }),
        };
        let bytes = read.unwrap_or_default().0;
        let lines = text::from_bytes(&bytes).lines().map(String::from).collect();
        Source { lines, caveat }
    }

    fn read_first(&mut self, paths: Vec<PathBuf>) -> io::Result<(Vec<u8>, Micros)> {
        let no_answer = || io::Error::other("a file system does not answer");
        if self.hung == MAX_HUNG {
            return Err(no_answer());
        }
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let absent =
                |read: &io::Result<_>| read.as_ref().is_err_and(|why| why.kind() == NotFound);
            let mut reads = paths.iter().map(|path| read(path));
            let found = as_invoker(|| reads.find(|read| !absent(read)));
            // Nobody listens if it took too long.
            let _ = sender.send(found.unwrap_or_else(|| Err(NotFound.into())));
        })?;
        receiver.recv_timeout(TIMEOUT).unwrap_or_else(|_| {
            self.hung += 1;
            Err(no_answer())
        })
    }
}

/// The bytes, and when they were last changed.
fn read(path: &Path) -> io::Result<(Vec<u8>, Micros)> {
    let regular = |metadata: std::fs::Metadata| match metadata.len() {
        _ if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        // The files of /proc, some of which block or lose data when read, are all of this size.
        0 => Err(io::Error::other("it is empty")),
        1..=MAX_BYTES => Ok(metadata),
        _ => Err(io::Error::other("it is over 32 MiB")),
    };
    // To open a device can set it off, so look first.
    regular(path.metadata()?)?;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    let metadata = regular(file.metadata()?)?;
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not text"));
    }
    let micros = metadata.mtime().saturating_mul(1_000_000);
    Ok((bytes, micros.saturating_add(metadata.mtime_nsec() / 1000)))
}
