//! The rate of samples that user space can take.
//!
//! It copies a second of python3's records out of a running Caliper's rings, stops python3, and has a
//! program of its own write them to a ring again, with new times, at a rate that doubles until some
//! do not arrive.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::bpf::{self, call, field, helper, instruction, op};
use crate::figures::{head, row};
use crate::watch::{cpu_seconds, interrupt, signal, start_sampling};

const RING_TYPE: u64 = 27;
const SECONDS: u32 = 6;
const FIRST_RATE: u32 = 125_000;
/// Where a sample's record has its kind, its time and its flags; see `caliper-common/src/record.rs`.
const SAMPLE: [u8; 4] = 1u32.to_le_bytes();
const TIME_AT: i16 = 8;
const FLAGS_AT: usize = 92;
const LONGEST_RECORD: usize = 1016;

/// A ring buffer of another process's, mapped for reading only.
struct Ring {
    map: OwnedFd,
    bytes: usize,
    start: *const u8,
    page: usize,
}

impl Ring {
    fn open(id: u64, bytes: usize) -> Result<Self> {
        let map = bpf::map_by_id(id)?;
        // SAFETY: it takes no pointer.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        // The producer's page, and then the data twice in a row. It stays mapped until we exit.
        // SAFETY: the kernel chooses the place.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                page + 2 * bytes,
                libc::PROT_READ,
                libc::MAP_SHARED,
                map.as_raw_fd(),
                page as i64,
            )
        };
        ensure!(start != libc::MAP_FAILED, "cannot map a ring");
        Ok(Self {
            map,
            bytes,
            start: start.cast(),
            page,
        })
    }

    fn position(&self) -> usize {
        // SAFETY: the mapping begins with that word.
        unsafe { &*self.start.cast::<AtomicU64>() }.load(Ordering::Acquire) as usize
    }

    /// The plain samples since a position, each after its length and padded to one size.
    fn samples_since(&self, position: usize) -> Vec<Vec<u8>> {
        let length = Some(self.position() - position)
            .filter(|&at| at < self.bytes)
            .unwrap_or(0);
        // SAFETY: it lies within the mapping, and its writer has stopped.
        let mut rest = unsafe {
            std::slice::from_raw_parts(self.start.add(self.page + position % self.bytes), length)
        };
        let mut samples = Vec::new();
        while let Some((&[a, b, c, flags, ..], body)) = rest.split_first_chunk::<8>() {
            let length = u32::from_le_bytes([a, b, c, 0]) as usize;
            let Some((record, next)) = body.split_at_checked(length.next_multiple_of(8)) else {
                break;
            };
            if flags == 0
                && record.starts_with(&SAMPLE)
                && length <= LONGEST_RECORD
                && record.get(FLAGS_AT) == Some(&0)
            {
                let mut value = [&(length as u64).to_le_bytes(), record].concat();
                value.resize(8 + LONGEST_RECORD, 0);
                samples.push(value);
            }
            rest = next;
        }
        samples
    }
}

/// Writes one of the samples to the ring, and wakes its reader if it is a quarter full, as Caliper does.
fn writer(samples: &[Vec<u8>], ring: &Ring) -> Result<OwnedFd> {
    let array = bpf::array(samples)?;
    let send = [
        &[
            call(helper::KTIME),
            instruction(op::STORE, 6, 0, 8 + TIME_AT, 0),
        ][..],
        &bpf::set_to_map(1, &ring.map),
        &[
            instruction(op::SET, 2, 0, 0, 0),
            call(helper::RING_QUERY),
            instruction(op::SET, 4, 0, 0, 2),
        ],
        &[
            instruction(op::SKIP_IF_ABOVE, 0, 0, 1, ring.bytes as i32 / 4),
            instruction(op::SET, 4, 0, 0, 1),
        ],
        &bpf::set_to_map(1, &ring.map),
        &[
            instruction(op::COPY, 2, 6, 0, 0),
            instruction(op::ADD, 2, 0, 0, 8),
            instruction(op::LOAD, 3, 6, 0, 0),
        ],
        &[
            instruction(op::SKIP_IF_ABOVE, 3, 0, 1, LONGEST_RECORD as i32),
            call(helper::RING_OUTPUT),
        ],
    ]
    .concat();
    let choose = [
        &[
            call(helper::RANDOM),
            instruction(op::MODULO, 0, 0, 0, samples.len() as i32),
        ][..],
        &[
            instruction(op::STORE_32, 10, 0, -4, 0),
            instruction(op::COPY, 2, 10, 0, 0),
            instruction(op::ADD, 2, 0, 0, -4),
        ],
        &bpf::set_to_map(1, &array),
        &[call(helper::MAP_LOOKUP), instruction(op::COPY, 6, 0, 0, 0)],
        &[instruction(op::SKIP_IF_EQUAL, 6, 0, send.len() as i16, 0)],
    ]
    .concat();
    bpf::load(bpf::SOCKET_FILTER, &[choose, send].concat())
}

/// Gives the share of the samples that did not arrive, and Caliper's CPU time for each that did.
fn replay(bench: &Bench, rate: u32) -> Result<(f64, f64)> {
    let mut python = bench
        .command("/usr/bin/python3 records.py 1000000")
        .spawn()?;
    sleep(Duration::from_millis(300));
    let before = cpu_seconds(libc::RUSAGE_CHILDREN);
    let caliper = start_sampling(bench, &format!("-s 4000Hz {}", python.id()))?;
    let rings =
        bpf::descriptors(caliper.id()).filter(|info| field(info, "map_type:") == Some(RING_TYPE));
    let rings = rings.filter_map(|info| field(&info, "map_id:").zip(field(&info, "max_entries:")));
    let rings = BTreeSet::from_iter(rings)
        .into_iter()
        .map(|(id, bytes)| Ring::open(id, bytes as usize));
    let rings: Vec<_> = rings.collect::<Result<_>>()?;
    sleep(Duration::from_millis(500));
    let positions: Vec<_> = rings.iter().map(Ring::position).collect();
    sleep(Duration::from_secs(1));
    signal(&python, libc::SIGSTOP);
    sleep(Duration::from_millis(200));
    let found: Vec<_> = rings
        .iter()
        .zip(positions)
        .map(|(ring, at)| (ring.samples_since(at), ring))
        .collect();
    let ring = found
        .iter()
        .max_by_key(|(samples, _)| samples.len())
        .context("Caliper has no ring")?
        .1;
    let samples: Vec<_> = found.into_iter().flat_map(|(samples, _)| samples).collect();
    ensure!(
        samples.len() > 500,
        "only {} samples were recorded",
        samples.len()
    );

    let program = writer(&samples, ring)?;
    let start = Instant::now();
    let since = crate::workloads::now();
    for millisecond in 0..1000 * SECONDS {
        sleep(Duration::from_millis(millisecond.into()).saturating_sub(start.elapsed()));
        bpf::run(&program, rate / 1000)?;
    }
    let is_on_time = start.elapsed().as_secs_f64() < 1.05 * f64::from(SECONDS);
    interrupt(caliper)?;
    let cpu = cpu_seconds(libc::RUSAGE_CHILDREN) - before;
    python.kill()?;
    python.wait()?;
    let since = ((since - 0.1) * 1e6) as u64;
    let [kept] = bench.query(&format!(
        "SELECT count(*) FROM samples WHERE CAST(time AS BIGINT) > {since}"
    ))?;
    let offered = f64::from(rate * SECONDS);
    Ok((
        if is_on_time {
            1.0 - kept / offered
        } else {
            f64::NAN
        },
        cpu / kept,
    ))
}

pub fn run(bench: &Bench) -> Result<()> {
    head(&[
        "Samples a second, for 6 s",
        "Did not arrive, %",
        "Own CPU for each, with the report, µs",
    ]);
    for rate in (0..6).map(|step| FIRST_RATE << step) {
        let (missing, seconds) = replay(bench, rate)?;
        if missing.is_nan() {
            println!("\nThis machine cannot write {rate} a second beside Caliper.");
            break;
        }
        row([
            rate.to_string(),
            format!("{:.2}", 100.0 * missing),
            format!("{:.2}", seconds * 1e6),
        ]);
        if missing > 0.0 {
            break;
        }
    }
    Ok(())
}
