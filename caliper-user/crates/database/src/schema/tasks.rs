//! The tables that say who ran: processes, threads and cgroups.

use anyhow::Result;
use caliper_model::*;
use polars::prelude::*;

use super::{Loaded, Stored, by_name, each};
use crate::columns::{Fields, integers, lists, maybe_texts, texts, times};
use crate::manifest::Table;

impl Stored for Process {
    const TABLE: Table = Table::Processes;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let args = texts("", rows.iter().flat_map(|r| r.args.iter().flatten()));
        let lengths = rows.iter().map(|r| r.args.as_ref().map_or(0, Vec::len));
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("parent_id", rows.iter().map(|r| r.parent)),
            integers("pid", rows.iter().map(|r| r.pid)),
            integers("ppid", rows.iter().map(|r| r.ppid)),
            texts("name", rows.iter().map(|r| &r.name)),
            maybe_texts("path", rows.iter().map(|r| r.path.as_ref())),
            maybe_texts("argv0", rows.iter().map(|r| r.argv0.as_ref())),
            lists("args", lengths, &args)?,
            texts("origin", rows.iter().map(|r| r.origin.name())),
            texts("handling", rows.iter().map(|r| r.handling.name())),
            times("start", rows.iter().map(|r| r.start)),
            times("end", rows.iter().map(|r| r.end)),
            integers("exit_status", rows.iter().map(|r| r.exit_status)),
            integers("cpu_ns", rows.iter().map(|r| r.cpu_ns)),
            integers("max_rss", rows.iter().map(|r| r.max_rss)),
            integers("cgroup_id", rows.iter().map(|r| r.cgroup)),
        ])
    }
}

impl Loaded for Process {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, parent) = (fields.integers("id")?, fields.maybe_integers("parent_id")?);
        let (pid, ppid) = (fields.integers("pid")?, fields.integers("ppid")?);
        let (name, path) = (fields.texts("name")?, fields.maybe_texts("path")?);
        let (argv0, cgroup) = (
            fields.maybe_texts("argv0")?,
            fields.maybe_integers("cgroup_id")?,
        );
        let (ranges, items) = fields.lists("args")?;
        let args = items.texts("args")?;
        let (origin, handling) = (fields.texts("origin")?, fields.texts("handling")?);
        let (start, end) = (fields.times("start")?, fields.maybe_times("end")?);
        let exit_status = fields.maybe_integers("exit_status")?;
        let (cpu_ns, max_rss) = (
            fields.maybe_integers("cpu_ns")?,
            fields.maybe_integers("max_rss")?,
        );
        each(fields, |i| {
            let args = &args[ranges[i].clone()];
            Ok(Self {
                id: id[i],
                parent: parent[i],
                pid: pid[i],
                ppid: ppid[i],
                name: name[i].into(),
                path: path[i].map(Into::into),
                argv0: argv0[i].map(Into::into),
                args: (!args.is_empty()).then(|| args.iter().map(|&arg| arg.into()).collect()),
                origin: by_name(Origin::ALL, Origin::name, origin[i])?,
                handling: by_name(Handling::ALL, Handling::name, handling[i])?,
                start: start[i],
                end: end[i],
                exit_status: exit_status[i],
                cpu_ns: cpu_ns[i],
                max_rss: max_rss[i],
                cgroup: cgroup[i],
            })
        })
    }
}

impl Stored for Thread {
    const TABLE: Table = Table::Threads;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            integers("process_id", rows.iter().map(|r| r.process)),
            integers("tid", rows.iter().map(|r| r.tid)),
            texts("name", rows.iter().map(|r| &r.name)),
        ])
    }
}

impl Loaded for Thread {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, process) = (fields.integers("id")?, fields.integers("process_id")?);
        let (tid, name) = (fields.integers("tid")?, fields.texts("name")?);
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                process: process[i],
                tid: tid[i],
                name: name[i].into(),
            })
        })
    }
}

impl Stored for Cgroup {
    const TABLE: Table = Table::Cgroups;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        Ok(vec![
            integers("id", rows.iter().map(|r| r.id)),
            texts("path", rows.iter().map(|r| &r.path)),
            maybe_texts("container", rows.iter().map(|r| r.container.as_ref())),
            maybe_texts("pod", rows.iter().map(|r| r.pod.as_ref())),
            maybe_texts("namespace", rows.iter().map(|r| r.namespace.as_ref())),
        ])
    }
}

impl Loaded for Cgroup {
    fn decode(fields: &Fields) -> Result<Vec<Self>> {
        let (id, path) = (fields.integers("id")?, fields.texts("path")?);
        let (container, pod) = (fields.maybe_texts("container")?, fields.maybe_texts("pod")?);
        let namespace = fields.maybe_texts("namespace")?;
        each(fields, |i| {
            Ok(Self {
                id: id[i],
                path: path[i].into(),
                container: container[i].map(Into::into),
                pod: pod[i].map(Into::into),
                namespace: namespace[i].map(Into::into),
            })
        })
    }
}
