//! Recordings that are put together here, whole and damaged.

use std::io::{Seek, Write};

use perf_event_open_sys::bindings as abi;
use proptest::prelude::*;

use super::{Input, MAGIC};
use crate::batch::Batch;
use crate::pipeline::{RecordedRun, Step};

const FIELDS: u32 = abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME;

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    let size = 8 + body.len() as u32;
    [bytemuck::bytes_of(&[kind, 2 | size << 16]), body].concat()
}

/// The CPU clock, every 1,000 ns.
fn attributes() -> Vec<u8> {
    bytemuck::bytes_of(&[1 | 64 << 32, 0, 1000, u64::from(FIELDS), 0, 0, 0, 0]).to_vec()
}

fn samples(count: u64) -> Vec<u8> {
    let sample = |time| {
        record(
            abi::PERF_RECORD_SAMPLE,
            bytemuck::bytes_of(&[0x1000, 7 | 7u64 << 32, time]),
        )
    };
    (1..=count).flat_map(sample).collect()
}

fn pipe(records: &[u8]) -> Vec<u8> {
    [
        MAGIC,
        &16u64.to_le_bytes()[..],
        &record(64, &attributes()),
        records,
    ]
    .concat()
}

/// It has one feature, the host's name, whose section has this size.
fn file(records: &[u8], name_bytes: u64) -> Vec<u8> {
    let length = records.len() as u64;
    let header = [104, 80, 104, 80, 184, length, 0, 0, 1 << 3, 0, 0, 0];
    let section = [184 + length + 16, name_bytes];
    let (header, section) = (bytemuck::bytes_of(&header), bytemuck::bytes_of(&section));
    [
        MAGIC,
        header,
        &attributes(),
        &[0; 16],
        records,
        section,
        b"\x04\0\0\0box\0",
    ]
    .concat()
}

/// The host, the number of samples, and the warnings.
fn read(bytes: &[u8]) -> anyhow::Result<(String, u64, Vec<String>)> {
    let mut file = caliper_sys::files::memory_file()?;
    file.write_all(bytes)?;
    file.rewind()?;
    let input = Input {
        bytes: Box::new(std::io::Cursor::new(bytes.to_vec())),
        file: Some(file),
    };
    let mut recorded = RecordedRun::open(input, "it", (0, 0))?;
    loop {
        if let Step::Ended(Batch { events, notes, .. }) = recorded.processor.advance(None) {
            let warnings = notes
                .into_iter()
                .filter(|note| note.warning)
                .map(|note| note.message);
            let kept = events.iter().map(|event| event.kept.samples).sum();
            return Ok((recorded.run.host, kept, warnings.collect()));
        }
    }
}

#[test]
fn a_file_and_a_pipe_give_the_same_samples() {
    assert_eq!(
        read(&file(&samples(5), 8)).unwrap(),
        ("box".into(), 5, vec![])
    );
    assert_eq!(
        read(&pipe(&samples(5))).unwrap(),
        (String::new(), 5, vec![])
    );
}

#[test]
fn a_record_may_be_divided_among_compressed_ones_of_either_kind() {
    let packed = zstd::bulk::compress(&samples(20_000), 1).unwrap();
    let plain = packed.chunks(999).flat_map(|piece| record(81, piece));
    let with_length = |piece: &[u8]| [&(piece.len() as u64).to_le_bytes(), piece, &[0; 3]].concat();
    let padded = packed
        .chunks(999)
        .flat_map(|piece| record(83, &with_length(piece)));
    for records in [Vec::from_iter(plain), Vec::from_iter(padded)] {
        assert_eq!(
            read(&pipe(&records)).unwrap(),
            (String::new(), 20_000, vec![])
        );
    }
}

#[test]
fn a_size_that_the_file_does_not_have_costs_only_its_own_section() {
    let (host, kept, warnings) = read(&file(&samples(5), 1 << 60)).unwrap();
    assert_eq!((&*host, kept), ("", 5));
    assert!(warnings[0].contains("damaged or cut short"), "{warnings:?}");
}

#[test]
fn what_expands_beyond_all_reason_is_read_no_further() {
    let bomb = zstd::bulk::compress(&record(99, &[0; 65520]).repeat(2000), 19).unwrap();
    let records = [
        samples(1),
        bomb.chunks(60_000)
            .flat_map(|piece| record(81, piece))
            .collect(),
    ];
    assert!(read(&pipe(&records.concat())).unwrap().2[0].contains("expand more"));
}

#[test]
fn a_file_that_is_cut_anywhere_gives_its_whole_samples_and_says_so() {
    let whole = file(&samples(5), 8);
    for length in 0..whole.len() {
        let expected = (length.saturating_sub(184) as u64 / 32).min(5);
        match read(&whole[..length]) {
            Ok((_, kept, warnings)) => {
                assert_eq!((kept, warnings.len()), (expected, 1), "{length}")
            }
            Err(_) => assert_eq!(expected, 0, "{length}"),
        }
    }
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn damage_makes_no_more_samples_than_fit(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)) {
        let mut bytes = file(&samples(5), 8);
        for (place, value) in changes {
            *place.get_mut(&mut bytes) = value;
        }
        prop_assert!(read(&bytes).map_or(0, |found| found.1) <= bytes.len() as u64 / 8);
    }
}
