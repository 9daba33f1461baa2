//! Source text, read when the report is written.

use std::collections::HashMap;
use std::fs::OpenOptions;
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
const PATIENCE: Duration = Duration::from_secs(5);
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
        let mut expanded = String::new();
        for c in self
            .lines
            .get((number as usize).checked_sub(1)?)?
            .chars()
            .take(1000)
        {
            match c {
                '\t' => expanded += &"    "[expanded.len() % 4..],
                _ => expanded.push(c),
            }
        }
        Some(expanded.trim_end().to_owned())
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
        let mut places: Vec<_> = self
            .maps
            .iter()
            .filter_map(|map| map.apply(compiled))
            .collect();
        let mapped = !places.is_empty();
        places.push(compiled.to_owned());
        match self.read_first(places) {
            Ok((bytes, modified)) => Source {
                lines: text::from_bytes(&bytes).lines().map(String::from).collect(),
                // A checkout elsewhere is newer than the run whether or not it differs.
                caveat: (modified > self.measured_until && !mapped).then(|| {
                    "the file was modified after the run, so its lines may have moved".into()
                }),
            },
            Err(error) => Source {
                lines: Vec::new(),
                caveat: Some(match error.kind() {
                    io::ErrorKind::NotFound => {
                        "source not found; --source-path-map says where it is".into()
                    }
                    io::ErrorKind::PermissionDenied => {
                        "source not shown: you may not read it".into()
                    }
                    _ => format!("source not shown: {error}"),
                }),
            },
        }
    }

    fn read_first(&mut self, places: Vec<PathBuf>) -> io::Result<(Vec<u8>, Micros)> {
        let no_answer = || io::Error::other("a file system does not answer");
        if self.hung == MAX_HUNG {
            return Err(no_answer());
        }
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let absent = |outcome: &io::Result<_>| matches!(outcome, Err(error) if error.kind() == io::ErrorKind::NotFound);
            let found = as_invoker(|| places.iter().map(|place| read(place)).find(|outcome| !absent(outcome)));
            // Nobody listens if it took too long.
            let _ = sender.send(found.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into())));
        })?;
        receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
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
    Ok((
        bytes,
        metadata
            .mtime()
            .saturating_mul(1_000_000)
            .saturating_add(metadata.mtime_nsec() / 1000),
    ))
}
