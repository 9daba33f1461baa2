use std::fs;

use caliper_model::*;
use proptest::prelude::*;
use proptest::sample::Index;

use super::columns::Fields;
use super::manifest::{Manifest, ManifestError, Part, StoredRun, Table};
use super::parquet::{self, Encoder};
use super::schema::{Loaded, Stored};
use super::{Database, Writer};

fn symbol(function: &str, line: Option<u32>) -> Symbol {
    Symbol {
        definition: line.map(|_| "a.c".into()).unwrap_or_default(),
        function: function.into(),
        file: line.map(|_| "/src/a.c".into()),
        line,
    }
}

/// One row in each table, with every optional value present if `id` is even.
fn segment(id: u32) -> Segment {
    let some = id.is_multiple_of(2).then_some(());
    let text = some.map(|()| format!("text {id}"));
    let line = some.map(|()| id);
    let address = 0xffff_ffff_8100_0000 + u64::from(id);
    Segment {
        samples: vec![Sample {
            time: 1_700_000_000_000_000 - i64::from(id),
            event: 0,
            weight: 1000 + u64::from(id),
            cpu_ns: some.map(|()| 7),
            state: ThreadState::Blocked,
            cpu: 3,
            thread: id,
            cgroup: line,
            stack: id,
            wait: some.map(|()| Wait {
                reason: WaitReason::Pipe,
                waker: id.is_multiple_of(4).then_some((id, id + 1)),
                clipped: id.is_multiple_of(3),
                is_uninterruptible: id.is_multiple_of(4),
                was_killed: !id.is_multiple_of(4),
                object: Some(id + 2),
                waker_process: Some(id + 3),
                waker_stack: Some(id + 4),
                held_ns: Some(1 << 40),
                sampled: id.is_multiple_of(4).then_some(SampledWait {
                    length_ns: 500,
                    waits: 2000,
                }),
            }),
            data: line,
        }],
        host: vec![HostReading {
            start: 5,
            end: 6 + i64::from(id),
            cpu: some.map(|()| CpuTimes::default()),
            delays: vec![Delay {
                pid: line,
                cgroup: text.clone(),
                run_ns: 1 << 60,
                wait_ns: 3,
            }],
            ..HostReading::default()
        }],
        data: vec![Data {
            id,
            kind: DataKind::Global,
            name: "table".into(),
            module: text.clone(),
        }],
        counters: vec![Counter {
            process: id,
            event: 2,
            count: 1 << 40,
            running_share: 0.25,
        }],
        sites: vec![Site {
            id,
            frame: id + 1,
            role: SiteRole::Reentry,
            entry: id + 2,
            caveat: some.map(|()| Caveat::Late),
        }],
        hits: vec![Hits {
            thread: id,
            site: id + 1,
            caller: line,
            count: 1 << 40,
        }],
        timings: vec![Timing {
            thread: id,
            site: id + 1,
            from_ns: 1 << 34,
            calls: 3,
            total_ns: 1 << 36,
            max_ns: 1 << 35,
        }],
        slow_calls: vec![SlowCall {
            time: 1_700_000_000_000_000,
            thread: id,
            site: id + 1,
            stack: id + 2,
            length_ns: 1 << 35,
            blocked_ns: some.map(|()| 1 << 34),
            runnable_ns: some.map(|()| 5),
        }],
        inlined: vec![Inlined {
            frame: id,
            symbol: symbol("inner", line),
            copy: line,
        }],
        stacks: vec![Stack {
            id,
            frames: vec![id, u32::MAX],
            status: StackStatus::TooDeep,
            lacks_runtime_frames: some.is_some(),
        }],
        frames: vec![Frame {
            id,
            module: id,
            address,
            function_start: some.map(|()| address - 9),
            named: some.is_some(),
            symbols: vec![symbol("inner", line), symbol("outer", None)],
        }],
        modules: vec![Module {
            id,
            name: "m".into(),
            path: text.clone(),
            build_id: text.clone(),
            language: some.map_or(Language::Python, |()| Language::Kernel),
            runtime: some.map(|()| Language::Ruby),
        }],
        code: vec![Code {
            module: id,
            start: address,
            bytes: vec![0xc3; id as usize],
            lines: some.iter().map(|()| (address, symbol("f", line))).collect(),
            targets: some.iter().map(|()| (5, "g".into())).collect(),
        }],
        processes: vec![Process {
            id,
            parent: line,
            pid: 10,
            ppid: 1,
            name: "p".into(),
            path: text.clone(),
            argv0: text.clone(),
            args: some.map(|()| vec!["a".into(), String::new()]),
            origin: Origin::Exec,
            handling: Handling::Track,
            start: 5,
            end: some.map(|()| 6),
            exit_status: some.map(|()| 137),
            cpu_ns: some.map(|()| 8),
            max_rss: some.map(|()| 9),
            cgroup: line,
        }],
        threads: vec![Thread {
            id,
            process: id,
            tid: 11,
            name: "t".into(),
        }],
        cgroups: vec![Cgroup {
            id,
            path: "/a".into(),
            container: text.clone(),
            pod: text.clone(),
            namespace: text,
        }],
    }
}

fn assert_holds<T: Loaded + PartialEq + std::fmt::Debug>(
    database: &Database,
    commits: u32,
    table: fn(Segment) -> Vec<T>,
) {
    let mut rows = Vec::new();
    database
        .each_row(0, |row: T| {
            rows.push(row);
            Ok(())
        })
        .unwrap();
    assert_eq!(
        rows,
        (0..commits)
            .map(segment)
            .flat_map(table)
            .collect::<Vec<_>>()
    );
}

fn assert_whole(database: &Database, commits: u32) {
    assert_holds(database, commits, |segment| segment.stacks);
    assert_holds(database, commits, |segment| segment.frames);
    assert_holds(database, commits, |segment| segment.modules);
    assert_holds(database, commits, |segment| segment.code);
    assert_holds(database, commits, |segment| segment.processes);
    assert_holds(database, commits, |segment| segment.threads);
    assert_holds(database, commits, |segment| segment.cgroups);
    assert_holds(database, commits, |segment| segment.data);
    assert_holds(database, commits, |segment| segment.counters);
    assert_holds(database, commits, |segment| segment.sites);
    assert_holds(database, commits, |segment| segment.hits);
    assert_holds(database, commits, |segment| segment.timings);
    assert_holds(database, commits, |segment| segment.slow_calls);
    assert_holds(database, commits, |segment| segment.inlined);
    assert_holds(database, commits, |segment| segment.host);
    let mut found = Vec::new();
    database
        .each_batch(
            0,
            true,
            |_| Ok(()),
            |b| {
                found.extend((0..b.len()).map(|i| {
                    (
                        b.time[i],
                        b.weight[i],
                        b.cpu_ns[i],
                        b.state[i],
                        b.cgroup[i],
                        b.stack[i],
                        (b.wait[i], b.data[i]),
                    )
                }));
                Ok(())
            },
        )
        .unwrap();
    let written = (0..commits).map(|id| segment(id).samples[0]);
    let written = written.map(|s| {
        (
            s.time,
            s.weight,
            s.cpu_ns,
            s.state,
            s.cgroup,
            s.stack,
            (s.wait, s.data),
        )
    });
    assert_eq!(found, written.collect::<Vec<_>>());
}

#[test]
fn many_commits_make_few_files_and_keep_every_row_in_order() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("db");
    let files = || fs::read_dir(&path).unwrap().count();
    let mut writer = Writer::create(&path).unwrap().unlisted();
    let mut run = Run::default();
    run.events.push(RunEvent {
        kind: EventKind::Waits,
        data_addresses: true,
        ..RunEvent::default()
    });
    for id in 0..19 {
        writer.commit(&run, segment(id)).unwrap();
    }
    // Two joined files and three single ones for each table, and the manifest.
    assert_eq!(files(), Table::ALL.len() * 5 + 1);
    let opened_meanwhile = Database::open(&path).unwrap();

    run.finished = true;
    writer.commit(&run, segment(19)).unwrap();
    assert_eq!(files(), Table::ALL.len() + 1);
    assert_whole(&Database::open(&path).unwrap(), 20);
    assert_whole(&opened_meanwhile, 19);
}

#[test]
fn a_name_passes_to_the_new_database_only_at_its_first_commit() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("db");
    let host = |name| {
        Database::open(&scratch.path().join(name))
            .unwrap()
            .manifest()
            .runs[0]
            .run
            .host
            .clone()
    };
    for name in ["first", "second", "third"] {
        let run = Run {
            host: name.into(),
            ..Run::default()
        };
        let mut writer = Writer::create(&path).unwrap().unlisted();
        assert!(
            Writer::create(&path)
                .err()
                .unwrap()
                .to_string()
                .contains("in use")
        );
        writer.commit(&run, segment(0)).unwrap();
        assert!(
            Writer::create(&path)
                .err()
                .unwrap()
                .to_string()
                .contains("in use")
        );
    }
    drop(Writer::create(&path).unwrap());
    drop(Writer::create(&scratch.path().join("unused")).unwrap());
    assert_eq!([host("db"), host("db.old")], ["third", "second"]);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
}

fn manifest(host: String, number: u64) -> Vec<u8> {
    let part = Part {
        table: Table::Code,
        number,
        rows: 1,
        bytes: 2,
        checksum: Part::checksum_of(b""),
    };
    let run = Run {
        host,
        events: vec![RunEvent::default()],
        ..Run::default()
    };
    serde_json::to_vec(&Manifest::new(vec![StoredRun {
        run,
        parts: vec![part],
    }]))
    .unwrap()
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn a_manifest_reads_back_whole_or_not_at_all(host: String, number: u64, cut: Index) {
        let bytes = manifest(host, number);
        prop_assert_eq!(&serde_json::to_vec(&Manifest::parse(&bytes).unwrap()).unwrap(), &bytes);
        prop_assert!(matches!(Manifest::parse(&bytes[..cut.index(bytes.len())]), Err(ManifestError::Damaged(_))));
    }

    #[test]
    fn a_changed_manifest_names_only_files_of_its_own_folder(at: Index, insert in r#"[0-9]{1,3}|[-./"\\]{1,3}"#) {
        let mut bytes = manifest("host".into(), 7);
        let at = at.index(bytes.len());
        bytes.splice(at..at, insert.bytes());
        for stored in Manifest::parse(&bytes).into_iter().flat_map(|manifest| manifest.runs) {
            prop_assert!(stored.parts.iter().all(|part| Part::is_file_name(&part.file_name(0))));
        }
    }

    #[test]
    fn a_changed_table_gives_an_error_or_as_many_rows(changes in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4)) {
        let rows: Vec<_> = (0..4).flat_map(|id| segment(id).frames).collect();
        let mut encoder = Encoder::new(Table::Frames);
        encoder.push(polars::frame::DataFrame::new(4, Frame::encode(&rows).unwrap()).unwrap()).unwrap();
        let mut bytes = encoder.finish().unwrap();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        let read = super::contained(|| {
            let groups = parquet::decode(&bytes, Some(4), None)?;
            groups.map(|group| Ok(Frame::decode(&Fields(group?))?.len())).sum::<anyhow::Result<usize>>()
        });
        prop_assert_eq!(read.unwrap_or(4), 4);
    }
}
