//! Opens what a DB argument names. Another tool's file is first turned into a temporary database.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use caliper_base::error::{Problem, failure, no_temporary_file};
use caliper_collect::{Input, PERF_MAGIC, RecordedRun};
use caliper_database::{Database, Writer, manifest};
use caliper_model::{Interval, Micros, Run, Segment};
use caliper_sys::user::as_invoker;
use flate2::bufread::MultiGzDecoder;
use tempfile::TempDir;

use crate::run;

const STDIN: &str = "-";
/// Several samples with copies of their stacks.
const READ_BYTES: usize = 128 << 10;
const GZIP: &[u8] = b"\x1f\x8b";
/// perf's magic number, as a big-endian machine writes it.
const BIG_ENDIAN: &[u8] = b"2ELIFREP";

/// A file's database, which is deleted when this is dropped.
pub struct Imported(TempDir);

impl Imported {
    pub fn path(&self) -> PathBuf {
        self.0.path().join("database")
    }
}

/// The path that a DB argument means; `None` is `latest`.
pub fn resolve(name: Option<&Path>) -> Result<PathBuf> {
    match name {
        Some(stdin) if stdin == STDIN => Ok(stdin.to_owned()),
        _ => caliper_database::resolve(name),
    }
}

pub fn open(path: &Path) -> Result<Database> {
    match import(path)? {
        Some(imported) => Database::open(&imported.path())?.in_memory(path),
        None => Database::open(path),
    }
}

/// None at all is `latest`.
pub fn find_all(names: &[impl AsRef<Path>]) -> Result<Vec<Database>> {
    let names = names.iter().map(|name| Some(name.as_ref()));
    let latest = (names.len() == 0).then_some(None);
    names
        .chain(latest)
        .map(|name| open(&resolve(name)?))
        .collect()
}

/// `None` if the path is not another tool's file.
pub fn import(path: &Path) -> Result<Option<Imported>> {
    // With --kcore or --threads, perf writes a folder.
    let inside = path.join("data");
    let file = match path.metadata() {
        _ if path == STDIN => path,
        Ok(found) if !found.is_dir() => path,
        Ok(_) if inside.is_file() && !path.join(manifest::FILE).exists() => &inside,
        _ => return Ok(None),
    };
    let folder = as_invoker(|| tempfile::Builder::new().prefix("caliper-import-").tempdir());
    let imported = Imported(folder.map_err(no_temporary_file)?);
    let name = if path == STDIN {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    };
    convert(file, &name, Writer::create(&imported.path())?.unlisted()).map_err(|error| {
        let hint = match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            _ if Problem::of(&error).is_some() => return error,
            Some(std::io::ErrorKind::PermissionDenied) => "what `sudo perf record` wrote is root's; use sudo, or chown it",
            _ => "give a database's folder, a whole file from `perf record` without --threads, a pprof profile or folded stacks",
        };
        failure(format!("cannot read {name}: {error:#}"), hint)
    })?;
    Ok(Some(imported))
}

/// The first bytes, and a reader that still has them.
fn peek(mut input: impl Read + Send + 'static) -> Result<(Vec<u8>, Box<dyn BufRead + Send>)> {
    let mut start = Vec::new();
    (&mut input).take(64).read_to_end(&mut start)?;
    Ok((
        start.clone(),
        Box::new(BufReader::with_capacity(
            READ_BYTES,
            Cursor::new(start).chain(input),
        )),
    ))
}

fn convert(path: &Path, name: &str, mut writer: Writer) -> Result<()> {
    let file = if path == STDIN {
        File::from(std::io::stdin().as_fd().try_clone_to_owned()?)
    } else {
        File::open(path)?
    };
    let metadata = file.metadata()?;
    let written =
        (metadata.mtime().saturating_mul(1_000_000)).saturating_add(metadata.mtime_nsec() / 1000);
    let written = if metadata.is_file() {
        written
    } else {
        caliper_sys::clock::utc_now()
    };
    let (mut start, mut bytes) = peek(file.try_clone()?)?;
    let mut file = metadata.is_file().then_some(file);
    if start.starts_with(GZIP) {
        ((start, bytes), file) = (peek(MultiGzDecoder::new(bytes))?, None);
    }
    ensure!(
        !start.starts_with(BIG_ENDIAN),
        "perf recorded it on a big-endian machine"
    );
    if start.starts_with(PERF_MAGIC) {
        caliper_sys::files::raise_descriptor_limit()?;
        let mut recorded =
            RecordedRun::open(Input { bytes, file }, name, (written, metadata.uid()))?;
        label(&mut recorded.run, name);
        return run::save_recording(recorded, writer);
    }
    let mut profile = caliper_import::read(bytes, name)?;
    label(&mut profile.run, name);
    roll_up(&mut profile.run, written);
    let warnings = profile.run.notes.iter().filter(|note| note.warning);
    warnings.for_each(|note| log::warn!("{}", note.message));
    for segment in profile.segments() {
        writer.commit(&profile.run, segment)?;
    }
    profile.run.finished = true;
    writer.commit(&profile.run, Segment::default())
}

fn label(run: &mut Run, name: &str) {
    run.caliper_version = env!("CARGO_PKG_VERSION").to_owned();
    run.labels
        .insert(Run::FILE_LABEL.to_owned(), name.to_owned());
    if run.host.is_empty() {
        run.host = "[unknown]".to_owned();
    }
}

/// The samples have no times of their own, like those of a store's hour that has been rolled up.
fn roll_up(run: &mut Run, written: Micros) {
    if run.start == 0 {
        (run.start, run.end) = (written, written.saturating_add(run.end));
    }
    run.intervals = vec![Interval {
        start: run.start,
        end: run.end,
        rolled_up_at: Some(run.start),
        events: run.events.clone(),
        notes: run.notes.clone(),
    }];
}
