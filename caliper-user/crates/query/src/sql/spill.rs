//! A table while a query needs it: in memory, or past a limit in a temporary file with no name.

use std::fs::File;

use anyhow::Result;
use caliper_base::error::no_temporary_file;
use polars::io::parquet::write::BatchedWriter;
use polars::prelude::*;

pub struct SpillBuffer {
    /// How many more bytes may be in memory.
    room: usize,
    pub rows: usize,
    memory: Option<DataFrame>,
    file: Option<(File, BatchedWriter<File>)>,
}

impl SpillBuffer {
    pub fn new(most_bytes: usize) -> Self {
        Self {
            room: most_bytes,
            rows: 0,
            memory: None,
            file: None,
        }
    }

    pub fn push(&mut self, piece: DataFrame) -> Result<()> {
        self.rows += piece.height();
        self.room = self.room.saturating_sub(piece.estimated_size());
        let whole = match &mut self.memory {
            Some(whole) => whole.vstack_mut_owned(piece)?,
            none => none.insert(piece),
        };
        if self.room > 0 || self.rows == 0 {
            return Ok(());
        }
        let (_, writer) = match &mut self.file {
            Some(file) => file,
            none => {
                let file = tempfile::tempfile().map_err(no_temporary_file)?;
                let writer = ParquetWriter::new(file.try_clone()?).batched(whole.schema())?;
                none.insert((file, writer))
            }
        };
        (writer.write_batch(whole.align_chunks())).map_err(no_temporary_file)?;
        self.memory = None;
        Ok(())
    }

    /// Whether the query must stream it.
    pub fn is_in_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn finish(self) -> Result<LazyFrame> {
        let Some((file, writer)) = self.file else {
            return Ok(self.memory.unwrap_or_default().lazy());
        };
        writer.finish().map_err(no_temporary_file)?;
        let source = ScanSources::Files([file].into_iter().collect());
        let mut options = ScanArgsParquet::default();
        options.hive_options.enabled = Some(false);
        Ok(LazyFrame::scan_parquet_sources(source, options)?)
    }
}
