//! Readings of the host's context, as JSON. They are few and deeply nested, and a Parquet column for
//! each of their fields would cost more to write than the samples beside them.

use anyhow::{Result, ensure};
use caliper_model::HostReading;
use polars::prelude::Column;

use super::{Loaded, Stored};
use crate::columns::{Fields, texts};
use crate::manifest::{MAX_TIME, Table};

impl Stored for HostReading {
    const TABLE: Table = Table::Host;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let rows: serde_json::Result<Vec<_>> = rows.iter().map(serde_json::to_string).collect();
        Ok(vec![texts("reading", rows?)])
    }
}

impl Loaded for HostReading {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let rows = fields.texts("reading")?.into_iter();
        rows.map(|text| checked(serde_json::from_str(text)?))
            .collect()
    }
}

/// Those of one of a store's intervals.
pub fn parse_list(text: &str) -> Result<Vec<HostReading>> {
    let readings: Vec<HostReading> = serde_json::from_str(text)?;
    readings.into_iter().map(checked).collect()
}

fn checked(reading: HostReading) -> Result<HostReading> {
    let mut starts = (reading.cgroups.iter().map(|row| row.start))
        .chain(reading.throttling.iter().map(|row| row.start))
        .chain([reading.start]);
    let is_sound = reading.end < MAX_TIME && starts.all(|start| (0..=reading.end).contains(&start));
    ensure!(is_sound, "a reading of the host has a time out of range");
    Ok(reading)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_may_lack_keys_and_have_others_but_not_run_backwards() {
        let readings = parse_list(r#"[{"start": 1, "end": 2, "later": 3}]"#).unwrap();
        assert_eq!((readings[0].end, readings[0].cpu), (2, None));
        let limit = r#"{"start": 3, "cgroup": "/", "pressure": {}}"#;
        for fields in [
            r#""start": 3, "end": 2"#,
            r#""start": -1, "end": 2"#,
            r#""start": 1, "end": 9223372036854775807"#,
            &format!(r#""start": 1, "end": 2, "cgroups": [{limit}]"#),
        ] {
            let error = parse_list(&format!("[{{{fields}}}]")).unwrap_err();
            assert!(error.to_string().contains("out of range"), "{error}");
        }
    }
}
