//! The tables that only some measurements fill: the data that faults touched, and exact counts.

use anyhow::{Result, ensure};
use caliper_model::*;
use polars::prelude::*;

use super::{Loaded, Stored, by_name, each};
use crate::columns::{Fields, fractions, integers, maybe_texts, texts};
use crate::manifest::Table;

impl Stored for Data {
    const TABLE: Table = Table::Data;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            texts("kind", rows.iter().map(|r| r.kind.name())),
            texts("name", rows.iter().map(|r| &r.name)),
            maybe_texts("module", rows.iter().map(|r| r.module.as_ref())),
        ])
    }
}

impl Loaded for Data {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, kind) = (fields.integers("id")?, fields.texts("kind")?);
        let (name, module) = (fields.texts("name")?, fields.maybe_texts("module")?);
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                kind: by_name(DataKind::ALL, DataKind::name, kind[i])?,
                name: name[i].into(),
                module: module[i].map(Into::into),
            })
        })
    }
}

impl Stored for Counter {
    const TABLE: Table = Table::Counters;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("process_id", rows.iter().map(|r| r.process)),
            integers("event", rows.iter().map(|r| r.event)),
            integers("count", rows.iter().map(|r| r.count)),
            fractions("running_share", rows.iter().map(|r| r.running_share)),
        ])
    }
}

impl Loaded for Counter {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (process, event) = (fields.integers("process_id")?, fields.integers("event")?);
        let (count, share) = (
            fields.integers("count")?,
            fields.fractions("running_share")?,
        );
        each(fields, |i| {
            ensure!(
                (0.0..=1.0).contains(&share[i]),
                "a share is not between 0 and 1"
            );
            Ok(Self {
                process: process[i],
                event: event[i],
                count: count[i],
                running_share: share[i],
            })
        })
    }
}
