//! The tables of the precise measurements.

use anyhow::Result;
use caliper_model::*;
use polars::prelude::*;

use super::code::{decode_symbols, encode_symbols};
use super::{Loaded, Stored, by_name, each};
use crate::columns::{Fields, integers, maybe_texts, texts};
use crate::manifest::Table;

impl Stored for Site {
    const TABLE: Table = Table::Sites;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("frame_id", rows.iter().map(|r| r.frame)),
            texts("role", rows.iter().map(|r| r.role.name())),
            integers("entry_id", rows.iter().map(|r| r.entry)),
            maybe_texts("caveat", rows.iter().map(|r| r.caveat.map(Caveat::name))),
        ])
    }
}

impl Loaded for Site {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, frame) = (fields.integers("id")?, fields.integers("frame_id")?);
        let (role, entry) = (fields.texts("role")?, fields.integers("entry_id")?);
        let caveat = fields.maybe_texts("caveat")?;
        each(fields, |i| {
            let caveat = caveat[i].map(|name| by_name(Caveat::ALL, Caveat::name, name));
            Ok(Self {
                id: id[i],
                frame: frame[i],
                role: by_name(SiteRole::ALL, SiteRole::name, role[i])?,
                entry: entry[i],
                caveat: caveat.transpose()?,
            })
        })
    }
}

impl Stored for Hits {
    const TABLE: Table = Table::Hits;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("thread_id", rows.iter().map(|r| r.thread)),
            integers("site_id", rows.iter().map(|r| r.site)),
            integers("caller_frame_id", rows.iter().map(|r| r.caller)),
            integers("count", rows.iter().map(|r| r.count)),
        ])
    }
}

impl Loaded for Hits {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (thread, site) = (fields.integers("thread_id")?, fields.integers("site_id")?);
        let caller = fields.maybe_integers("caller_frame_id")?;
        let count = fields.integers("count")?;
        each(fields, |i| {
            Ok(Self {
                thread: thread[i],
                site: site[i],
                caller: caller[i],
                count: count[i],
            })
        })
    }
}

impl Stored for Inlined {
    const TABLE: Table = Table::Inlined;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let mut columns = encode_symbols(rows.iter().map(|r| &r.symbol));
        columns.push(integers("frame_id", rows.iter().map(|r| r.frame)));
        columns.push(integers("copy_site_id", rows.iter().map(|r| r.copy)));
        Ok(columns)
    }
}

impl Loaded for Inlined {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (frame, copy) = (
            fields.integers("frame_id")?,
            fields.maybe_integers("copy_site_id")?,
        );
        let symbols = decode_symbols(fields)?;
        each(fields, |i| {
            Ok(Self {
                frame: frame[i],
                symbol: symbols[i].clone(),
                copy: copy[i],
            })
        })
    }
}
