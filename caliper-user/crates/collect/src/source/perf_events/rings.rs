//! The buffers that the kernel writes records to: on each CPU one for the side band, and one for each
//! sampler. Their memory is locked, so they shrink until they fit the user's limit.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::threads::lock;
use caliper_model::Note;
use caliper_plan::{Plan, Sampler};
use caliper_sys::host::page_size;
use caliper_sys::perf::{self, PerfEvent, Watched};
use caliper_sys::perf_buffer::{LONGEST_SIDE_BAND, ONE_MAPPING, PerfBuffer};

use super::attributes::{Attributes, unprivileged};
use crate::source::perf_records::{Layout, Record};

const LARGEST_RING: usize = 16 << 20;
const SMALLEST_RING: usize = 32 << 10;
const SIDE_BAND_BYTES: usize = 256 << 10;
/// Of the rings of one stream on all CPUs together.
const MOST_BYTES: usize = 256 << 20;
/// What a sample takes besides its copy and its call chain.
const SAMPLE_BYTES: usize = 512;
/// A ring is made for this long a time of a CPU's samples, and for this many at least.
const HELD_NS: f64 = 250e6;
const HELD_SAMPLES: usize = 16;
/// An event that does not measure time comes in bursts, so a ring is to hold this many of its copies,
/// unless they would then be smaller than this.
const BURST: (usize, usize) = (512, 16 << 10);

/// What a ring's records are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    SideBand,
    Sampler(usize),
    /// The counts of all of a CPU's events, at each context switch.
    Switches,
    /// One counter of a thread's descendants, by its index among all such.
    Counter(usize),
}

pub type Timed = (u64, Stream, Record);

pub struct Ring {
    pub stream: Stream,
    pub cpu: u32,
    pub shape: Shape,
    /// The layout is that of the events that write to it, and the flag says that the kernel may have
    /// lost records that it has yet to report.
    state: Mutex<(PerfBuffer, Layout, bool)>,
    descriptor: OwnedFd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub bytes: usize,
    pub copy_bytes: usize,
    pub wake_bytes: usize,
    /// How long a busy CPU takes to fill it, if that can be told.
    pub fills_in: Option<Duration>,
}

impl Shape {
    pub fn plain(bytes: usize) -> Self {
        let bytes = bytes.max(page_size() as usize);
        Self {
            bytes,
            copy_bytes: 0,
            wake_bytes: bytes / 4,
            fills_in: None,
        }
    }

    /// Whether it wakes a thread for each sample, which is then not the reader.
    pub fn wakes_always(&self) -> bool {
        self.wake_bytes == 1
    }

    /// `period_ns` is the CPU time between two samples, if the event measures that.
    fn of_samples(wanted_copy: usize, period_ns: Option<f64>, most_bytes: usize) -> Self {
        let samples = period_ns.map_or(BURST.0, |ns| HELD_SAMPLES.max((HELD_NS / ns) as usize));
        let wanted = samples.saturating_mul(wanted_copy.max(SAMPLE_BYTES));
        let mut shape = Self::plain(wanted.clamp(SMALLEST_RING, most_bytes).next_power_of_two());
        let of_burst = period_ns.map_or((shape.bytes / BURST.0).max(BURST.1), |_| usize::MAX);
        shape.copy_bytes = (wanted_copy.min(shape.bytes / HELD_SAMPLES)).min(of_burst);
        let held = shape.bytes / (shape.copy_bytes + SAMPLE_BYTES);
        shape.fills_in = period_ns.map(|ns| Duration::from_nanos((ns * held as f64) as u64));
        shape
    }
}

impl Ring {
    /// It belongs to an event of that thread which counts nothing, and any event of the CPU can use it.
    /// As that one is not inherited, the kernel never swaps the thread's events with a child's.
    pub fn open(stream: Stream, (tid, cpu): (u32, u32), shape: Shape) -> io::Result<Self> {
        let attributes = perf::waking(unprivileged(perf::dummy()), shape.wake_bytes as u32);
        let owner = PerfEvent::open_for(attributes, Watched::Thread(tid), Some(cpu))?;
        let descriptor = owner.as_fd().try_clone_to_owned()?;
        let buffer = PerfBuffer::map(owner, shape.bytes)?;
        Ok(Self {
            stream,
            cpu,
            shape,
            state: Mutex::new((buffer, Layout::default(), false)),
            descriptor,
        })
    }

    /// Takes the event's records from now on. All that is in the ring must have this layout.
    pub fn receive_from(&self, event: &PerfEvent, layout: Layout) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.1 = layout;
        event.send_to(&state.0.event)
    }

    /// Gives whether records may have been lost after these.
    pub fn drain(&self, records: &mut Vec<Timed>) -> bool {
        let (buffer, layout, may_have_lost) = &mut *lock(&self.state);
        let longest = match self.stream {
            Stream::SideBand => LONGEST_SIDE_BAND,
            _ => self.shape.copy_bytes + SAMPLE_BYTES,
        };
        let before = records.len();
        let was_full = buffer.drain(longest, |kind, flags, body| {
            let decoded = layout.decode(kind, flags, body);
            records.extend(decoded.map(|(time_ns, record)| (time_ns, self.stream, record)));
        });
        // The kernel reports a loss ahead of the next record that fits.
        *may_have_lost = was_full || (*may_have_lost && records.len() == before);
        was_full
    }

    /// Whether the kernel may have lost records that it has yet to report.
    pub fn may_have_lost(&self) -> bool {
        lock(&self.state).2
    }

    /// The last record, if that has yet to be drained.
    pub fn newest(&self) -> Option<(u64, Record)> {
        let ((buffer, layout, _), mut newest) = (&mut *lock(&self.state), None);
        buffer.peek_newest(|kind, flags, body| newest = layout.decode(kind, flags, body));
        newest
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// The mean period that keeps a sampler within its rate. On a whole host, every CPU may be busy.
pub fn period_of(sampler: &Sampler, plan: &Plan, cpus: usize) -> u64 {
    let limit =
        (sampler.max_rate.zip(sampler.event.ns_per_count)).filter(|_| plan.target.system_wide);
    let shortest = limit.map_or(0.0, |(rate, ns)| 1e9 * cpus as f64 / rate as f64 / ns);
    sampler.period.max(shortest as u64)
}

/// Also gives a note, if the limit on locked memory has made the copies shorter.
pub fn open_all(
    plan: &Plan,
    attributes: &Attributes,
    cpus: &[u32],
) -> Result<(Vec<Arc<Ring>>, Option<Note>)> {
    let budget = plan.continuous.map_or(MOST_BYTES, |agent| agent.share(8));
    let wanted = 1
        << (budget / cpus.len())
            .clamp(4 * SMALLEST_RING, LARGEST_RING)
            .ilog2();
    let shapes = |most_bytes| shapes(plan, attributes, cpus.len(), most_bytes);
    let mut most_bytes = wanted;
    let rings = loop {
        let on_cpus = shapes(most_bytes).into_iter().flat_map(|(stream, shape)| {
            let open = move |&cpu| Ring::open(stream, (std::process::id(), cpu), shape);
            cpus.iter().map(open)
        });
        match on_cpus.map(|ring| ring.map(Arc::new)).collect() {
            Ok(rings) => break rings,
            Err(_) if most_bytes > SMALLEST_RING => most_bytes /= 2,
            Err::<_, io::Error>(error) => {
                return Err(failure(
                    format!("cannot map even the smallest buffers for perf events: {error}"),
                    "raise the limit on locked memory (`ulimit -l`), or end this user's other profilers",
                ));
            }
        }
    };
    log::debug!("the rings are {:?}", shapes(most_bytes));
    let copy = |most| shapes(most).iter().map(|(_, shape)| shape.copy_bytes).max();
    let note = (copy(most_bytes) < copy(wanted)).then(|| {
        let message = format!(
            "the limit on locked memory left each CPU a buffer of {} KiB, so only {} KiB of each stack \
             were copied; raise `ulimit -l` for deeper stacks and fewer lost samples",
            most_bytes >> 10,
            copy(most_bytes).unwrap_or(0) >> 10,
        );
        Note::info("rings_shrunk", message)
    });
    Ok((rings, note))
}

fn shapes(
    plan: &Plan,
    attributes: &Attributes,
    cpus: usize,
    most_bytes: usize,
) -> Vec<(Stream, Shape)> {
    let mut side_band = Shape::plain((most_bytes / 4).clamp(SMALLEST_RING / 2, SIDE_BAND_BYTES));
    // Files must be opened before a short process ends. Most of those never get one of an agent's few
    // samples, but only a process that is still there can be asked for its cgroup.
    if plan.continuous.is_none() || !plan.cgroups.include.is_empty() {
        side_band.wake_bytes = ONE_MAPPING as usize;
    }
    let mut shapes = vec![(Stream::SideBand, side_band)];
    for (index, sampler) in plan.samplers().enumerate() {
        let period = period_of(sampler, plan, cpus);
        let period_ns = sampler.event.ns_per_count.map(|ns| ns * period as f64);
        let mut shape = Shape::of_samples(attributes.wanted_copy(sampler), period_ns, most_bytes);
        if plan.runtimes && period_ns.is_some() && shape.copy_bytes > 0 {
            shape.wake_bytes = 1;
        }
        shapes.push((Stream::Sampler(index), shape));
    }
    if plan.target.system_wide && !plan.counters.is_empty() {
        shapes.push((
            Stream::Switches,
            Shape::plain(most_bytes.min(LARGEST_RING / 8)),
        ));
    }
    shapes
}

#[cfg(test)]
mod tests {
    use super::super::attributes::LARGEST_COPY;
    use super::*;

    #[test]
    fn a_smaller_ring_gets_shorter_copies_and_still_holds_several() {
        for (most_bytes, copy_bytes) in [
            (16 << 20, LARGEST_COPY),
            (512 << 10, 32 << 10),
            (64 << 10, 4 << 10),
        ] {
            let shape = Shape::of_samples(LARGEST_COPY, Some(1e6), most_bytes);
            assert_eq!((shape.bytes, shape.copy_bytes), (most_bytes, copy_bytes));
            assert!(shape.fills_in >= Some(Duration::from_millis(14)));
        }
    }

    #[test]
    fn a_slow_rate_takes_a_small_ring_and_bursts_take_short_copies() {
        let slow = Shape::of_samples(LARGEST_COPY, Some(50e6), LARGEST_RING);
        assert_eq!((slow.bytes, slow.copy_bytes), (1 << 20, LARGEST_COPY));
        assert_eq!(
            Shape::of_samples(LARGEST_COPY, None, 4 << 20).copy_bytes,
            16 << 10
        );
    }
}
