//! The columns of each stored table. They are part of the format: add, but never change.

mod codec;
pub mod host;

use anyhow::{Result, ensure};
use caliper_model::*;
use polars::prelude::Column;

use self::codec::{Address, AtAddress, Codec, Definition, Languages, Later, List, Plain, Time};
use super::columns::{Fields, integers, times};
use super::manifest::Table;

pub trait Stored: Sized {
    const TABLE: Table;
    fn encode(rows: &[Self]) -> Result<Vec<Column>>;
}

/// A table that is read whole. Samples are streamed instead.
pub trait Loaded: Stored {
    fn decode(fields: &Fields) -> Result<Vec<Self>>;
}

/// The codec of a struct: its fields' columns, side by side and under their own names.
struct Flat;

/// Lists the fields of each struct as `field: "column" as Codec`, in the order of the columns.
/// `in` names the table whose rows it is. A closure after it must hold for each row that is read.
macro_rules! schema {
    ($(
        $type:ident $(in $table:ident)? { $($field:ident: $column:literal as $codec:ty,)* }
        $(|$row:ident| $is_valid:expr => $fault:literal;)?
    )*) => {$(
        impl Codec<$type> for Flat {
            fn encode<'a>(
                _: &str,
                rows: impl Iterator<Item = &'a $type> + Clone,
            ) -> Result<Vec<Column>> {
                Ok([$(<$codec>::encode($column, rows.clone().map(|row| &row.$field))?),*].concat())
            }

            fn decode(fields: &Fields, _: &str) -> Result<Vec<$type>> {
                $(let mut $field = <$codec>::decode(fields, $column)?.into_iter();)*
                let next = || Some($type { $($field: $field.next()?),* });
                let rows: Vec<$type> = std::iter::from_fn(next).collect();
                $(ensure!(rows.iter().all(|$row| $is_valid), $fault);)?
                Ok(rows)
            }
        }

        $(impl Stored for $type {
            const TABLE: Table = Table::$table;

            fn encode(rows: &[Self]) -> Result<Vec<Column>> {
                Flat::encode("", rows.iter())
            }
        }

        impl Loaded for $type {
            fn decode(fields: &Fields) -> Result<Vec<Self>> {
                Flat::decode(fields, "")
            }
        })?
    )*};
}

schema! {
    Stack in Stacks {
        id: "id" as Plain,
        frames: "frame_ids" as List<Plain>,
        status: "status" as Plain,
        lacks_runtime_frames: "lacks_runtime_frames" as Later,
    } |stack| !stack.frames.is_empty() => "a stack has no frames";

    Frame in Frames {
        id: "id" as Plain,
        module: "module_id" as Plain,
        address: "address" as Address,
        function_start: "function_start" as Address,
        named: "named" as Plain,
        symbols: "symbols" as List<Flat>,
    } |frame| !frame.symbols.is_empty() => "a frame has no name";

    Symbol {
        function: "function" as Plain,
        file: "file" as Plain,
        line: "line" as Plain,
        definition: "definition" as Definition,
    }

    Module in Modules {
        id: "id" as Plain,
        name: "name" as Plain,
        path: "path" as Plain,
        build_id: "build_id" as Plain,
        language: "language" as Languages,
        runtime: "runtime" as Later,
    }

    Code in Code {
        module: "module_id" as Plain,
        start: "start" as Address,
        bytes: "bytes" as Plain,
        lines: "lines" as List<AtAddress<Flat>>,
        targets: "targets" as List<AtAddress<Plain>>,
    }

    Process in Processes {
        id: "id" as Plain,
        parent: "parent_id" as Plain,
        pid: "pid" as Plain,
        ppid: "ppid" as Plain,
        name: "name" as Plain,
        path: "path" as Plain,
        argv0: "argv0" as Plain,
        args: "args" as Plain,
        origin: "origin" as Plain,
        handling: "handling" as Plain,
        start: "start" as Time,
        end: "end" as Time,
        exit_status: "exit_status" as Plain,
        cpu_ns: "cpu_ns" as Plain,
        max_rss: "max_rss" as Plain,
        cgroup: "cgroup_id" as Plain,
    }

    Thread in Threads {
        id: "id" as Plain,
        process: "process_id" as Plain,
        tid: "tid" as Plain,
        name: "name" as Plain,
    }

    Cgroup in Cgroups {
        id: "id" as Plain,
        path: "path" as Plain,
        container: "container" as Plain,
        pod: "pod" as Plain,
        namespace: "namespace" as Plain,
    }

    Data in Data {
        id: "id" as Plain,
        kind: "kind" as Plain,
        name: "name" as Plain,
        module: "module" as Plain,
    }

    Counter in Counters {
        process: "process_id" as Plain,
        event: "event" as Plain,
        count: "count" as Plain,
        running_share: "running_share" as Plain,
    } |row| (0.0..=1.0).contains(&row.running_share) => "a share is not between 0 and 1";

    Site in Sites {
        id: "id" as Plain,
        frame: "frame_id" as Plain,
        role: "role" as Plain,
        entry: "entry_id" as Plain,
        caveat: "caveat" as Plain,
    }

    Hits in Hits {
        thread: "thread_id" as Plain,
        site: "site_id" as Plain,
        caller: "caller_frame_id" as Plain,
        count: "count" as Plain,
    }

    Timing in Timings {
        thread: "thread_id" as Plain,
        site: "site_id" as Plain,
        from_ns: "from_ns" as Plain,
        calls: "calls" as Plain,
        total_ns: "total_ns" as Plain,
        max_ns: "max_ns" as Plain,
    }

    SlowCall in Slowest {
        time: "time" as Time,
        thread: "thread_id" as Plain,
        site: "site_id" as Plain,
        stack: "stack_id" as Plain,
        length_ns: "length_ns" as Plain,
        blocked_ns: "blocked_ns" as Plain,
        runnable_ns: "runnable_ns" as Plain,
    }

    Inlined in Inlined {
        symbol: "" as Flat,
        frame: "frame_id" as Plain,
        copy: "copy_site_id" as Plain,
    }
}

impl Stored for Sample {
    const TABLE: Table = Table::Samples;

    fn encode(rows: &[Self]) -> Result<Vec<Column>> {
        let waits = || rows.iter().map(|row| row.wait);
        Ok(vec![
            times("time", rows.iter().map(|row| row.time)),
            integers("event", rows.iter().map(|row| row.event)),
            integers("count", rows.iter().map(|row| row.tally().samples)),
            integers("weight", rows.iter().map(|row| row.weight)),
            integers("cpu_ns", rows.iter().map(|row| row.cpu_ns)),
            integers("state", rows.iter().map(|row| row.state as u8)),
            integers("cpu", rows.iter().map(|row| row.cpu)),
            integers("thread_id", rows.iter().map(|row| row.thread)),
            integers("cgroup_id", rows.iter().map(|row| row.cgroup)),
            integers("stack_id", rows.iter().map(|row| row.stack)),
            integers("reason", waits().map(|wait| Some(wait?.reason as u8))),
            integers("waker_pid", waits().map(|wait| Some(wait?.waker?.0))),
            integers("waker_tid", waits().map(|wait| Some(wait?.waker?.1))),
            integers("clipped", waits().map(|wait| Some(u8::from(wait?.clipped)))),
            integers("data_id", rows.iter().map(|row| row.data)),
            integers(
                "uninterruptible",
                waits().map(|wait| Some(u8::from(wait?.is_uninterruptible))),
            ),
            integers(
                "killed",
                waits().map(|wait| Some(u8::from(wait?.was_killed))),
            ),
            integers("object_id", waits().map(|wait| wait?.object)),
            integers("waker_process_id", waits().map(|wait| wait?.waker_process)),
            integers("waker_stack_id", waits().map(|wait| wait?.waker_stack)),
            integers("held_ns", waits().map(|wait| wait?.held_ns)),
            integers(
                "sampled_ns",
                waits().map(|wait| Some(wait?.sampled?.length_ns)),
            ),
        ])
    }
}
