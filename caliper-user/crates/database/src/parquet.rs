//! Parquet files in memory. Both directions work on the calling thread, a row group at a time, so
//! recording starts no thread pool and memory does not follow the size of a file.

use std::io::Cursor;

use anyhow::{Result, anyhow, ensure};
use caliper_base::text::sanitize;
use polars::prelude::*;
use polars_parquet::write::{
    self, CompressionOptions, Encoding, FileWriter, KeyValue, WriteOptions,
};
use polars_utils::compression::ZstdLevel;

use super::columns::Fields;
use super::containment::{contained, with_abort_message};
use super::footer;
use super::manifest::Table;

const MAX_GROUP_ROWS: usize = 1 << 20;
/// For the columns of one row group together, list items included.
const MAX_GROUP_VALUES: u64 = 1 << 27;
const MAX_GROUP_BYTES: u64 = 1 << 30;

/// Rows in a row group: few enough that the deepest stacks and largest functions keep to the limits.
pub fn group_rows(table: Table) -> usize {
    match table {
        Table::Samples => 1 << 17,
        Table::Code => 1 << 6,
        Table::Host => 1 << 8,
        _ => 1 << 14,
    }
}

#[derive(Default)]
pub struct Encoder {
    group_rows: usize,
    labels: Vec<KeyValue>,
    level: Option<ZstdLevel>,
    file: Option<FileWriter<Vec<u8>>>,
    pending: Option<DataFrame>,
}

impl Encoder {
    pub fn new(table: Table) -> Self {
        Self {
            group_rows: group_rows(table),
            ..Self::default()
        }
    }

    /// For other programs to read: it has a label and a checksum in its footer, and a row group for each push.
    /// `level` is Zstandard's.
    pub fn labelled(key: &str, value: String, level: i32) -> Self {
        Self {
            labels: vec![KeyValue::new(key.to_owned(), value)],
            level: ZstdLevel::try_new(level).ok(),
            ..Self::default()
        }
    }

    /// Adds another.
    pub fn label(&mut self, key: &str, value: String) {
        self.labels.push(KeyValue::new(key.to_owned(), value));
    }

    pub fn push(&mut self, rows: DataFrame) -> Result<()> {
        let height = self.pending.as_ref().map_or(0, DataFrame::height);
        if height + rows.height() > self.group_rows {
            self.flush()?;
        }
        match &mut self.pending {
            Some(pending) => drop(pending.vstack_mut_owned(rows)?),
            None => self.pending = Some(rows),
        }
        if self.group_rows == 0 {
            self.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.flush()?;
        let mut file = self.file.ok_or_else(|| anyhow!("a table has no rows"))?;
        if self.labels.is_empty() {
            file.end(None)?;
            return Ok(file.into_inner());
        }
        file.end(Some(footer::entries(self.labels, file.schema())))?;
        let mut bytes = file.into_inner();
        footer::seal(&mut bytes);
        Ok(bytes)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(mut rows) = self.pending.take() else {
            return Ok(());
        };
        let options = WriteOptions {
            statistics: StatisticsOptions::empty(),
            compression: CompressionOptions::Zstd(self.level),
            version: write::Version::V1,
            data_page_size: None,
        };
        let schema = rows.schema().to_arrow(CompatLevel::newest());
        let is_small = rows.height() < 16;
        let encodings: Vec<_> = schema
            .iter_values()
            .map(|field| match field.name.as_str() {
                // These rise in small steps.
                "time" | "id" => vec![Encoding::DeltaBinaryPacked],
                // A dictionary is a page of its own, which a few rows do not repay.
                _ if is_small && !field.dtype.is_nested() => vec![Encoding::Plain],
                _ => write::get_dtype_encoding(&field.dtype),
            })
            .collect();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(FileWriter::try_new(Vec::new(), schema, options)?),
        };
        for batch in rows.rechunk_mut().iter_chunks(CompatLevel::newest(), false) {
            let height = batch.len();
            let fields = file.parquet_schema().fields().to_vec();
            let group = write::row_group_iter(batch, encodings.clone().into(), fields, options);
            file.write(height as u64, group)?;
        }
        Ok(())
    }
}

/// Streams a file from anywhere through `parse` and into `take`. Whatever shows it to be damaged
/// goes through `blame`.
pub fn each_group<T>(
    bytes: &[u8],
    rows: Option<u64>,
    columns: Option<&[&str]>,
    blame: impl Fn(anyhow::Error) -> anyhow::Error,
    mut parse: impl FnMut(Fields) -> Result<T>,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let abort_message = blame(anyhow!("it takes more memory than there is"));
    let abort_message = format!("error: {}\n", sanitize(&abort_message.to_string()));
    let groups = with_abort_message(&abort_message, || decode(bytes, rows, columns));
    let mut groups = groups.map_err(&blame)?;
    let mut next = || groups.next().map(|group| parse(Fields(group?))).transpose();
    while let Some(rows) =
        with_abort_message(&abort_message, || contained(&mut next)).map_err(&blame)?
    {
        take(rows)?;
    }
    Ok(())
}

/// The row groups of a file, with all columns or those of the given ones that it has. It must have `rows` rows.
pub fn decode<'a>(
    bytes: &'a [u8],
    rows: Option<u64>,
    columns: Option<&'a [&str]>,
) -> Result<impl Iterator<Item = Result<DataFrame>> + 'a> {
    let mut metadata = contained(|| polars_parquet::read::read_metadata(&mut Cursor::new(bytes)))?;
    let groups = std::mem::take(&mut metadata.row_groups);
    // Parquet's own types say enough.
    metadata.key_value_metadata = None;
    for group in &groups {
        let chunks = || group.parquet_columns().iter();
        let values = chunks()
            .map(|chunk| chunk.num_values() as u64)
            .fold(0, u64::saturating_add);
        let size = chunks()
            .map(|chunk| chunk.uncompressed_size() as u64)
            .fold(0, u64::saturating_add);
        ensure!(
            group.num_rows() <= MAX_GROUP_ROWS
                && values <= MAX_GROUP_VALUES
                && size <= MAX_GROUP_BYTES,
            "a row group has over {MAX_GROUP_ROWS} rows, {MAX_GROUP_VALUES} values or 1 GiB"
        );
    }
    let found: usize = groups.iter().map(|group| group.num_rows()).sum();
    let rows = rows.unwrap_or(found as u64);
    ensure!(
        found as u64 == rows,
        "it has {found} rows, and the manifest says {rows}"
    );
    let fields = metadata.schema().fields();
    let columns = columns.map(|names| {
        let present =
            (names.iter()).filter(|&name| fields.iter().any(|field| field.name() == *name));
        Vec::from_iter(present.map(|&name| name.to_owned()))
    });
    Ok(groups.into_iter().map(move |group| {
        let height = group.num_rows();
        let mut reader = ParquetReader::new(Cursor::new(bytes))
            .read_parallel(ParallelStrategy::None)
            .with_columns(columns.clone());
        let mut metadata = metadata.clone();
        metadata.num_rows = height;
        metadata.row_groups = vec![group];
        reader.set_metadata(Arc::new(metadata));
        let table = contained(|| reader.finish())?;
        // The reader takes the file's word for the length of each column.
        Ok(DataFrame::new(height, table.into_columns())?)
    }))
}
