//! `manifest.json`: the runs of a database and the files that hold their rows.

use std::collections::HashSet;

use caliper_model::{Micros, Named, Run, named_values};
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::seal;

pub const FILE: &str = "manifest.json";
pub const FORMAT_VERSION: u64 = 2;
pub const MAX_BYTES: u64 = 256 << 20;
pub const MAX_PART_BYTES: u64 = 1 << 30;
/// The start of the year 10000, which RFC 3339 cannot write.
pub const MAX_TIME: Micros = 253_402_300_800_000_000;

const FORMAT: &str = "caliper-database";
/// Only a key of the outermost object is indented so.
const CHECKSUM_MARK: &str = "\n  \"checksum\": \"";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    pub format_version: u64,
    pub runs: Vec<StoredRun>,
}

/// IDs are local to a run, so a merge joins databases without rewriting a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredRun {
    pub run: Run,
    /// In the order of their rows, which matters where a later row replaces an earlier one.
    pub parts: Vec<Part>,
}

/// One Parquet file. Its name is derived, never stored, so a manifest cannot point elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub table: Table,
    pub number: u64,
    pub rows: u64,
    pub bytes: u64,
    /// The file's XXH3-64, in hexadecimal.
    pub checksum: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Table {
    Samples,
    Stacks,
    Frames,
    Modules,
    Code,
    Processes,
    Threads,
    Cgroups,
    Data,
    Counters,
    Sites,
    Hits,
    Timings,
    Slowest,
    Inlined,
    Host,
}

#[derive(Debug, Error, PartialEq, Eq)]
pub enum ManifestError {
    #[error("it is not Caliper's")]
    Foreign,
    #[error("it has format {0}, and this Caliper reads formats up to {FORMAT_VERSION}")]
    Newer(u64),
    #[error("{0}")]
    Damaged(String),
}

named_values!(Table:
    Samples = "samples", Stacks = "stacks", Frames = "frames", Modules = "modules", Code = "code",
    Processes = "processes", Threads = "threads", Cgroups = "cgroups", Data = "data",
    Counters = "counters", Sites = "sites", Hits = "hits", Inlined = "inlined",
    Timings = "timings", Slowest = "slowest", Host = "host"
);

impl Part {
    /// `run` is the index of the part's run in the manifest.
    pub fn file_name(&self, run: usize) -> String {
        format!("{}-{run}-{:06}.parquet", self.table.name(), self.number)
    }

    pub fn is_file_name(name: &str) -> bool {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let stem = name.strip_suffix(".parquet").unwrap_or_default();
        matches!(stem.split('-').collect::<Vec<_>>()[..], [table, run, number]
            if Table::from_name(table).is_some()
                && digits(run) && digits(number) && number.len() >= 6)
    }

    pub fn checksum_of(bytes: &[u8]) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
    }
}

impl Manifest {
    pub fn new(runs: Vec<StoredRun>) -> Self {
        Self {
            format: FORMAT.to_owned(),
            format_version: FORMAT_VERSION,
            runs,
        }
    }

    /// The file, with its checksum.
    pub fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Sealed<'a> {
            #[serde(flatten)]
            manifest: &'a Manifest,
            checksum: &'a str,
        }

        let mut bytes = serde_json::to_vec_pretty(&Sealed {
            manifest: self,
            checksum: seal::BLANK,
        })?;
        let whole = 0..bytes.len();
        seal::seal(&mut bytes, CHECKSUM_MARK, whole);
        Ok(bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ManifestError> {
        /// What every format, present or future, begins with.
        #[derive(Deserialize)]
        struct Header {
            format: Option<serde_json::Value>,
            format_version: Option<serde_json::Value>,
        }

        let damaged = |error: serde_json::Error| ManifestError::Damaged(error.to_string());
        let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
        if header.format.is_none_or(|format| format != FORMAT) {
            return Err(ManifestError::Foreign);
        }
        match header.format_version.and_then(|version| version.as_u64()) {
            Some(1..=FORMAT_VERSION) => {}
            Some(0) | None => return Err(ManifestError::Damaged("it has no version".into())),
            Some(newer) => return Err(ManifestError::Newer(newer)),
        }
        let manifest: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        manifest
            .check()
            .map_err(|fault| ManifestError::Damaged(fault.to_owned()))?;
        if !seal::is_intact(bytes, CHECKSUM_MARK, 0..bytes.len()) {
            return Err(ManifestError::Damaged(seal::BROKEN.into()));
        }
        Ok(manifest)
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.runs.is_empty() {
            return Err("it lists no run");
        }
        for StoredRun { run, parts } in &self.runs {
            if [run.start, run.end]
                .iter()
                .any(|time| !(0..MAX_TIME).contains(time))
            {
                return Err("a run's time is not between 1970 and 9999");
            }
            if run.events.len().max(run.counters.len()) > 256 {
                return Err("a run has more than 256 events");
            }
            let mut seen = HashSet::new();
            for part in parts {
                if part.bytes > MAX_PART_BYTES {
                    return Err("it lists a file of more than 1 GiB");
                }
                if !seen.insert((part.table, part.number)) {
                    return Err("it lists a file twice");
                }
            }
        }
        Ok(())
    }
}
