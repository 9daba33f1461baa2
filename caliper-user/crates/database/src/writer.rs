//! Writing a database, one atomic commit after another.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use caliper_base::error::failure;
use caliper_model::{Note, Run, Segment};
use caliper_sys::user::as_invoker;

use super::destination::{self, Destination};
use super::location;
use super::manifest::{self, Manifest, StoredRun};
use super::parts::Parts;
use super::reader::Database;

/// A file counts only once the manifest lists it, and the manifest is replaced by a rename. So
/// whatever stops a run, the database is as one of its commits left it.
pub struct Writer {
    path: PathBuf,
    destination: Destination,
    parts: Parts,
    published: bool,
    /// Later rows would refer to those of the commit that failed, so there can be no more.
    broken: bool,
    becomes_latest: bool,
    merge_note: Option<Note>,
}

impl Writer {
    /// Checks that a database can be written at `path`, and locks the name. A database that is
    /// there stays untouched until the first commit.
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            destination: as_invoker(|| Destination::claim(path))?,
            parts: Parts::default(),
            published: false,
            broken: false,
            becomes_latest: true,
            merge_note: None,
        })
    }

    /// Leaves `latest` as it is.
    pub fn unlisted(mut self) -> Self {
        self.becomes_latest = false;
        self
    }

    /// Makes a merge add a note to its last run.
    pub fn noting(mut self, note: Option<Note>) -> Self {
        self.merge_note = note;
        self
    }

    /// Adds rows and replaces the run's description. After an error, every commit fails.
    pub fn commit(&mut self, run: &Run, segment: Segment) -> Result<()> {
        self.transact(
            |Self {
                 destination, parts, ..
             }| {
                let folder = &destination.folder;
                parts.append(folder, &segment.samples)?;
                parts.append(folder, &segment.stacks)?;
                parts.append(folder, &segment.frames)?;
                parts.append(folder, &segment.modules)?;
                parts.append(folder, &segment.code)?;
                parts.append(folder, &segment.processes)?;
                parts.append(folder, &segment.threads)?;
                parts.append(folder, &segment.cgroups)?;
                parts.append(folder, &segment.data)?;
                parts.append(folder, &segment.counters)?;
                parts.append(folder, &segment.sites)?;
                parts.append(folder, &segment.hits)?;
                parts.append(folder, &segment.timings)?;
                parts.append(folder, &segment.slow_calls)?;
                parts.append(folder, &segment.inlined)?;
                parts.append(folder, &segment.host)?;
                drop(segment);
                let replaced = parts.compact(folder, run.finished);
                let stored = StoredRun {
                    run: run.clone(),
                    parts: parts.list(),
                };
                write_manifest(destination, vec![stored])?;
                for part in replaced {
                    // A file that stays behind is unlisted, and so harmless.
                    let _ = destination.folder.remove(&part.file_name(0));
                }
                Ok(())
            },
        )
    }

    /// Makes the database out of the runs of others, in their order. It may replace one of them.
    pub fn merge(self, sources: &[Database]) -> Result<()> {
        let runs = sources
            .iter()
            .flat_map(|source| (0..source.manifest().runs.len()).map(move |index| (source, index)));
        self.merge_runs(runs)
    }

    /// The same for some of their runs, each given by its index.
    pub fn merge_runs<'a>(
        mut self,
        chosen: impl Iterator<Item = (&'a Database, usize)>,
    ) -> Result<()> {
        ensure!(!self.published, "a merge needs a database of its own");
        let note = self.merge_note.take();
        self.transact(|Self { destination, .. }| {
            let mut runs = Vec::new();
            for (source, index) in chosen {
                let stored = &source.manifest().runs[index];
                for part in &stored.parts {
                    let bytes = source.part_bytes(index, part)?;
                    destination
                        .folder
                        .write(&part.file_name(runs.len()), &bytes)?;
                }
                runs.push(stored.clone());
            }
            if let Some(last) = runs.last_mut() {
                last.run.notes.extend(note);
            }
            write_manifest(destination, runs)
        })
    }

    fn transact(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.broken {
            return Err(failure(
                format!("cannot add to {} after a failed write", self.path.display()),
                "it holds what was saved before the failure",
            ));
        }
        let outcome = as_invoker(|| {
            work(self)?;
            if !self.published {
                self.destination.publish()?;
                self.published = true;
                if self.becomes_latest {
                    self.set_latest();
                }
            }
            Ok(())
        });
        self.broken = outcome.is_err();
        outcome.map_err(
            |error: anyhow::Error| match error.downcast_ref::<io::Error>() {
                Some(cause) => destination::cannot_write(&self.path, cause),
                None => error,
            },
        )
    }

    fn set_latest(&self) {
        let folder = location::databases_folder();
        // With no folder there is no stale link to mislead anyone.
        if let Err(error) = location::set_latest(self.destination.folder.path())
            && folder.exists()
        {
            log::warn!(
                "cannot point `latest` in {} at this run: {error}",
                folder.display()
            );
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.published {
            as_invoker(|| self.destination.abandon());
        }
    }
}

fn write_manifest(destination: &Destination, runs: Vec<StoredRun>) -> Result<()> {
    let json = Manifest::new(runs).to_bytes()?;
    ensure!(
        json.len() as u64 <= manifest::MAX_BYTES,
        "the manifest would pass 256 MiB"
    );
    destination.folder.write(destination::DRAFT, &json)?;
    Ok(destination
        .folder
        .rename(destination::DRAFT, manifest::FILE)?)
}
