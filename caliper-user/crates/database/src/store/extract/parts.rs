//! The parts of an extract, one after another in one file. The number of each is its offset.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use caliper_base::error::no_temporary_file;

use crate::manifest::{self, Part};

pub struct Parts {
    file: File,
    length: AtomicU64,
}

impl Parts {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(no_temporary_file)?;
        Ok(Self {
            file,
            length: 0.into(),
        })
    }

    pub fn read(&self, part: &Part) -> Result<Vec<u8>> {
        let mut bytes = vec![0; part.bytes as usize];
        self.file.read_exact_at(&mut bytes, part.number)?;
        Ok(bytes)
    }

    pub fn append(&self, table: manifest::Table, rows: usize, bytes: &[u8]) -> Result<Part> {
        let offset = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file
            .write_all_at(bytes, offset)
            .map_err(no_temporary_file)?;
        Ok(Part {
            table,
            number: offset,
            rows: rows as u64,
            bytes: bytes.len() as u64,
            checksum: Part::checksum_of(bytes),
        })
    }
}
