//! Reading a database, which may be damaged, hostile, or still being written.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use caliper_base::error::failure;
use caliper_model::{Note, ProcessId, Run};

use super::columns::Fields;
use super::folder::Folder;
use super::manifest::{self, Manifest, ManifestError, Part, Table};
use super::sample_batch::{SampleBatch, Wanted};
use super::schema::Loaded;
use super::store::{self, Extract, Scope, Snapshot};
use super::{parquet, parts};

/// One commit of a database. Commits made after it was opened do not show.
pub struct Database {
    path: PathBuf,
    files: Files,
    manifest: Manifest,
    /// The files of unfinished runs that their writer may yet replace, by name. Or all files.
    held: HashMap<String, Vec<u8>>,
}

enum Files {
    Folder(Folder),
    /// A store has no runs until [`Database::within`] has said which are wanted.
    Unread,
    Extract(Extract),
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let mut database = Self {
            path: path.to_owned(),
            files: Files::Unread,
            manifest: Manifest::new(Vec::new()),
            held: HashMap::new(),
        };
        if store::is_store(path) {
            return Ok(database);
        }
        let folder = Folder::open(path).map_err(|error| {
            failure(
                format!("cannot open the database {}: {error}", path.display()),
                "a database is a folder, which at first only its owner may read",
            )
        })?;
        database.manifest = read_manifest(&folder)?;
        database.files = Files::Folder(folder.child(".")?);
        // A commit can delete a file between our reading the manifest and reading that file.
        for _ in 0..3 {
            if database.hold_unsettled().is_ok() {
                return Ok(database);
            }
            database.manifest = read_manifest(&folder)?;
        }
        database.hold_unsettled()?;
        Ok(database)
    }

    /// Reads all its files now, so that its folder can be deleted. It then goes by this path.
    pub fn in_memory(mut self, path: &Path) -> Result<Self> {
        self.hold(|_, _| true)?;
        self.path = path.to_owned();
        Ok(self)
    }

    /// Reads that part of a store. Any other database stays whole.
    pub fn within(mut self, scope: &Scope, snapshot: Option<&Snapshot>) -> Result<Self> {
        if matches!(self.files, Files::Unread) {
            let (extract, runs) = Extract::new(&self.path, scope, snapshot)?;
            self.files = Files::Extract(extract);
            self.manifest = Manifest::new(runs);
        }
        Ok(self)
    }

    /// What the user should know about the reading of a store.
    pub fn notes(&self) -> &[Note] {
        match &self.files {
            Files::Extract(extract) => &extract.notes,
            _ => &[],
        }
    }

    /// The key that a process has in the files of a store.
    pub fn stored_process_id(&self, run: usize, process: ProcessId) -> Option<i64> {
        match &self.files {
            Files::Extract(extract) => extract.process_id(run, process),
            _ => None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Hands over each row of one of a run's tables, in order. If `take` refuses a row, the file
    /// that holds it is reported as damaged.
    pub fn each_row<T: Loaded>(
        &self,
        run: usize,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let decode = |fields: Fields| T::decode(&fields)?.into_iter().try_for_each(&mut take);
        self.each_group(run, T::TABLE, None, decode, |()| Ok(()))
    }

    /// Streams a run's samples through `check`, which may change them and whose errors mean
    /// damage, and then into `take`.
    pub fn each_batch(
        &self,
        run: usize,
        with_time_and_cpu: bool,
        mut check: impl FnMut(&mut SampleBatch) -> Result<()>,
        take: impl FnMut(SampleBatch) -> Result<()>,
    ) -> Result<()> {
        let wanted = Wanted::of(&self.manifest.runs[run].run, with_time_and_cpu);
        let decode = |fields: Fields| {
            let mut batch = SampleBatch::decode(&fields, wanted)?;
            check(&mut batch)?;
            Ok(batch)
        };
        self.each_group(run, Table::Samples, Some(&wanted.columns()), decode, take)
    }

    pub(super) fn part_bytes(&self, run: usize, part: &Part) -> Result<Cow<'_, [u8]>> {
        let name = part.file_name(run);
        if let Some(bytes) = self.held.get(&name) {
            return Ok(bytes.into());
        }
        let bytes = match &self.files {
            Files::Folder(folder) => parts::read(folder, run, part),
            Files::Extract(extract) => extract.parts.read(part),
            Files::Unread => bail!("the store has not been read"),
        };
        Ok(bytes
            .map_err(|error| damaged(&self.path, &name, error))?
            .into())
    }

    fn each_group<T>(
        &self,
        run: usize,
        table: Table,
        columns: Option<&[&str]>,
        mut decode: impl FnMut(Fields) -> Result<T>,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        for part in self.manifest.runs[run]
            .parts
            .iter()
            .filter(|part| part.table == table)
        {
            let blame = |error| damaged(&self.path, &part.file_name(run), error);
            let bytes = self.part_bytes(run, part)?;
            let rows = Some(part.rows);
            parquet::each_group(&bytes, rows, columns, blame, &mut decode, &mut take)?;
        }
        Ok(())
    }

    fn hold_unsettled(&mut self) -> Result<()> {
        self.hold(|run, part| !run.finished && !parts::is_settled(part))
    }

    fn hold(&mut self, is_wanted: impl Fn(&Run, &Part) -> bool) -> Result<()> {
        self.held.clear();
        let mut held = HashMap::new();
        for (index, stored) in self.manifest.runs.iter().enumerate() {
            for part in &stored.parts {
                if is_wanted(&stored.run, part) {
                    held.insert(
                        part.file_name(index),
                        self.part_bytes(index, part)?.into_owned(),
                    );
                }
            }
        }
        self.held = held;
        Ok(())
    }
}

fn read_manifest(folder: &Folder) -> Result<Manifest> {
    let file = folder.path().join(manifest::FILE);
    let foreign = |why: &str| {
        failure(
            format!(
                "{} is not a Caliper database: {} {why}",
                folder.path().display(),
                file.display()
            ),
            "name the folder that a measurement saved",
        )
    };
    let bytes = folder
        .read(manifest::FILE, manifest::MAX_BYTES)
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => foreign("is missing"),
            _ => damaged(folder.path(), manifest::FILE, error),
        })?;
    Manifest::parse(&bytes).map_err(|error| match error {
        ManifestError::Foreign => foreign("is not Caliper's"),
        ManifestError::Newer(_) => failure(
            format!("{} was written by a newer Caliper: {error}", file.display()),
            "upgrade Caliper to read it",
        ),
        ManifestError::Damaged(_) => damaged(folder.path(), manifest::FILE, error),
    })
}

fn damaged(folder: &Path, name: &str, why: impl Display) -> anyhow::Error {
    failure(
        format!(
            "{} is damaged or unreadable: {why}",
            folder.join(name).display()
        ),
        "copy the whole database again, or measure again; NAME.old holds the run before",
    )
}
