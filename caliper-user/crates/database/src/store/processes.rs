//! Files of `processes`. Their columns are part of the format: add, but never change.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use anyhow::Result;
use caliper_base::text::shell_words;
use caliper_model::{Micros, Process};
use polars::prelude::*;

use super::rows::{Effort, Image, Names};
use super::sample_decoder::Decoder;
use super::sample_encoder::cgroup_columns;
use crate::columns::{Fields, integers, maybe_texts, texts, times};

const GROUP_ROWS: usize = 1 << 14;

/// `time` is the start of the interval or the hour that the rows are about.
pub fn encode(host: &str, time: Micros, names: &Names, images: &[Image]) -> Result<Vec<u8>> {
    let mut file = Effort::LEAST.encoder();
    let none = images.is_empty().then_some(images);
    for images in images.chunks(GROUP_ROWS).chain(none) {
        let rows = || images.iter().map(|image| &image.process);
        let mut columns = vec![
            times("time", repeat_n(time, images.len())),
            integers("process_id", images.iter().map(|image| image.id)),
            integers("parent_id", images.iter().map(|image| image.parent)),
            texts("host", repeat_n(host, images.len())),
            integers("pid", rows().map(|row| row.pid)),
            integers("ppid", rows().map(|row| row.ppid)),
            texts("process", rows().map(|row| &row.name)),
            maybe_texts("path", rows().map(|row| row.path.as_ref())),
            maybe_texts("argv0", rows().map(|row| row.argv0.as_ref())),
            maybe_texts(
                "args",
                rows().map(|row| row.args.as_deref().map(shell_words)),
            ),
            texts("origin", rows().map(|row| row.origin.name())),
            texts("handling", rows().map(|row| row.handling.name())),
            times("start", rows().map(|row| row.start)),
            times("end", rows().map(|row| row.end)),
            integers("exit_status", rows().map(|row| row.exit_status)),
            integers("cpu_ns", rows().map(|row| row.cpu_ns)),
            integers("max_rss", rows().map(|row| row.max_rss)),
        ];
        let cgroups = rows().map(|row| Some(&names.cgroups[row.cgroup? as usize]));
        columns.extend(cgroup_columns(cgroups));
        file.push(DataFrame::new(images.len(), columns)?)?;
    }
    file.finish()
}

/// Adds the rows to `images`, which has one for each ID.
pub fn decode(
    decoder: &mut Decoder,
    fields: &Fields,
    images: &mut BTreeMap<i64, Image>,
) -> Result<()> {
    let parent = fields.maybe_integers("parent_id")?;
    let pid = fields.integers("pid")?;
    let ppid = fields.integers("ppid")?;
    let name = fields.texts("process")?;
    let path = fields.maybe_texts("path")?;
    let argv0 = fields.maybe_texts("argv0")?;
    let args = fields.maybe_texts("args")?;
    let origin = fields.named("origin")?;
    let handling = fields.named("handling")?;
    let start = fields.times("start")?;
    let end = fields.maybe_times("end")?;
    let exit_status = fields.maybe_integers("exit_status")?;
    let cpu_ns = fields.maybe_integers("cpu_ns")?;
    let max_rss = fields.maybe_integers("max_rss")?;
    let cgroup = decoder.cgroups(fields)?;
    for (i, id) in fields.integers("process_id")?.into_iter().enumerate() {
        let process = Process {
            id: 0,
            parent: None,
            pid: pid[i],
            ppid: ppid[i],
            name: name[i].into(),
            path: path[i].map(Into::into),
            argv0: argv0[i].map(Into::into),
            args: args[i].map(|text| shlex::split(text).unwrap_or_else(|| vec![text.into()])),
            origin: origin[i],
            handling: handling[i],
            start: start[i],
            end: end[i],
            exit_status: exit_status[i],
            cpu_ns: cpu_ns[i],
            max_rss: max_rss[i],
            cgroup: cgroup[i],
        };
        let image = Image {
            id,
            parent: parent[i],
            process,
        };
        match images.get_mut(&id) {
            Some(earlier) => earlier.merge(image),
            None => drop(images.insert(id, image)),
        }
    }
    Ok(())
}
