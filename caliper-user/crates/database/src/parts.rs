//! The files of the run that is being written, and keeping them few.

use anyhow::{Result, ensure};
use polars::prelude::DataFrame;

use super::folder::Folder;
use super::manifest::{Part, Table};
use super::parquet::{self, Encoder};
use super::schema::Stored;

/// How many files of like size are joined into one.
const FAN_IN: usize = 8;
/// At the end of a run, fewer than this are not worth the time and memory of rewriting them.
const LAST_FAN_IN: usize = 4;
/// A file with this many rows or bytes is never rewritten, which bounds the work of one commit.
const SETTLED_ROWS: u64 = 1 << 19;
const SETTLED_BYTES: u64 = 2 << 20;

/// Whether a part stays for as long as its database does.
pub fn is_settled(part: &Part) -> bool {
    part.rows >= SETTLED_ROWS || part.bytes >= SETTLED_BYTES
}

/// Each commit adds a file to each table that has new rows. Eight files of one generation are
/// then joined into one of the next, so a row is rewritten a few times at most and a table has a
/// few dozen small files at most, however long the run.
#[derive(Default)]
pub struct Parts {
    /// With the generation of each.
    files: Vec<(Part, u32)>,
    next_number: u64,
}

impl Parts {
    pub fn list(&self) -> Vec<Part> {
        self.files.iter().map(|(part, _)| part.clone()).collect()
    }

    pub fn append<T: Stored>(&mut self, folder: &Folder, rows: &[T]) -> Result<()> {
        let group_rows = parquet::group_rows(T::TABLE);
        for rows in rows.chunks(group_rows * FAN_IN) {
            let mut encoder = Encoder::new(T::TABLE);
            for group in rows.chunks(group_rows) {
                encoder.push(DataFrame::new(group.len(), T::encode(group)?)?)?;
            }
            let part = self.store(folder, T::TABLE, rows.len() as u64, &encoder.finish()?)?;
            self.files.push((part, 0));
        }
        Ok(())
    }

    /// Joins small files: of any generation if this is the `last` commit. Returns the parts that
    /// were replaced, to be deleted once no manifest lists them.
    pub fn compact(&mut self, folder: &Folder, last: bool) -> Vec<Part> {
        let mut replaced = Vec::new();
        for &table in Table::ALL {
            loop {
                let tail = self.tail(table, last);
                if tail.len() < if last { LAST_FAN_IN } else { FAN_IN } {
                    break;
                }
                // With no room to join them, the files are still good as they are.
                let Ok(joined) = self.join(folder, table, &tail) else {
                    break;
                };
                let generation = self.files[tail[0]].1 + 1;
                replaced.extend(tail.iter().rev().map(|&index| self.files.remove(index).0));
                self.files.push((joined, generation));
            }
        }
        replaced
    }

    /// The table's newest small files, oldest first. They are neighbours, so rows keep their order.
    fn tail(&self, table: Table, any_generation: bool) -> Vec<usize> {
        let mut newest = None;
        let mut tail: Vec<_> = (self.files.iter().enumerate().rev())
            .filter(|(_, (part, _))| part.table == table)
            .take_while(|(_, (part, generation))| {
                !is_settled(part)
                    && (any_generation || newest.get_or_insert(generation) == &generation)
            })
            .map(|(index, _)| index)
            .collect();
        tail.reverse();
        tail
    }

    fn join(&mut self, folder: &Folder, table: Table, indices: &[usize]) -> Result<Part> {
        let mut encoder = Encoder::new(table);
        let mut rows = 0;
        for &index in indices {
            let part = &self.files[index].0;
            for group in parquet::decode(&read(folder, 0, part)?, Some(part.rows), None)? {
                encoder.push(group?)?;
            }
            rows += part.rows;
        }
        self.store(folder, table, rows, &encoder.finish()?)
    }

    fn store(&mut self, folder: &Folder, table: Table, rows: u64, bytes: &[u8]) -> Result<Part> {
        let part = Part {
            table,
            number: self.next_number,
            rows,
            bytes: bytes.len() as u64,
            checksum: Part::checksum_of(bytes),
        };
        self.next_number += 1;
        folder.write(&part.file_name(0), bytes)?;
        Ok(part)
    }
}

/// A part's bytes, if they are the ones that were written.
pub fn read(folder: &Folder, run: usize, part: &Part) -> Result<Vec<u8>> {
    let bytes = folder.read(&part.file_name(run), part.bytes)?;
    ensure!(
        bytes.len() as u64 == part.bytes,
        "it has {} of its {} bytes",
        bytes.len(),
        part.bytes
    );
    ensure!(
        Part::checksum_of(&bytes) == part.checksum,
        "its checksum is wrong"
    );
    Ok(bytes)
}
