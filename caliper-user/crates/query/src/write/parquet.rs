//! Parquet with plain types and encodings, which old readers take too.

use std::io::Write;

use anyhow::Result;
use polars::io::parquet::write::BatchedWriter;
use polars::prelude::{self, DataFrame};

/// Each piece of the table becomes a row group.
pub struct ParquetWriter<'a> {
    out: Option<&'a mut dyn Write>,
    file: Option<BatchedWriter<&'a mut dyn Write>>,
}

impl<'a> ParquetWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out: Some(out),
            file: None,
        }
    }

    pub fn write(&mut self, mut table: DataFrame) -> Result<()> {
        if let Some(out) = self.out.take() {
            self.file = Some(prelude::ParquetWriter::new(out).batched(table.schema())?);
        }
        if let Some(file) = &mut self.file {
            file.write_batch(table.rechunk_mut())?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.file.map(|file| file.finish()).transpose()?;
        Ok(())
    }
}
