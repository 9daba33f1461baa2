use bytemuck::Zeroable;
use caliper_model::{StackStatus, ThreadState};

use super::*;

const PROCESS: ProcessId = 1;
const PAGE: u64 = 4096;

/// The kernel's map, as addresses and the times of their samples.
#[derive(Default)]
struct Kernel {
    blocks: Vec<(u64, u64)>,
    has_lost_unmaps: bool,
}

impl Blocks for Kernel {
    fn release(&mut self, block: BlockKey, sample_ns: u64) -> bool {
        let is_it = |known: &mut (u64, u64)| *known == (block.address, sample_ns);
        self.blocks.extract_if(.., is_it).count() > 0
    }

    fn has_lost_unmaps(&self) -> bool {
        self.has_lost_unmaps
    }
}

#[derive(Default)]
struct Run {
    recorder: HeapRecorder,
    kernel: Kernel,
    time_ns: u64,
}

fn row(time: u64, weight: u64) -> Sample {
    Sample {
        time: time as i64,
        event: SAMPLER,
        weight,
        cpu_ns: None,
        state: ThreadState::Running,
        cpu: 0,
        thread: 1,
        cgroup: None,
        stack: 1,
        wait: None,
        data: None,
    }
}

impl Run {
    fn change(&mut self, change: u32, address: u64, bytes: u64) {
        let mut record = BlockChange::zeroed();
        (record.change, record.block.address, record.bytes) = (change, address, bytes);
        record.sample_ns = self.time_ns;
        self.recorder
            .apply(Some(PROCESS), &record, &mut self.kernel);
    }

    fn ask(&mut self, bytes: u64, is_mapping: bool) {
        self.time_ns += 1;
        (self.recorder).begin(
            PROCESS,
            0,
            self.time_ns,
            row(self.time_ns, bytes),
            is_mapping,
        );
    }

    fn allocate(&mut self, address: u64, bytes: u64, is_mapping: bool) {
        self.ask(bytes, is_mapping);
        (self.kernel.blocks).extend((!is_mapping).then_some((address, self.time_ns)));
        self.change(change::PLACED, address, bytes);
    }

    /// The weights of the allocated and of the live rows, and whether there is a note.
    fn finish(mut self) -> (Vec<u64>, Vec<u64>, bool) {
        let process = Process::root(PROCESS, 7, String::new(), 0);
        self.recorder.finish(&process, None, &mut self.kernel);
        assert_eq!(self.kernel.blocks, []);
        let (rows, mut batch) = (self.recorder.take_rows(), Batch::default());
        self.recorder.fill(&mut batch);
        let weights = |event| {
            rows.iter()
                .filter(move |row| row.event == event)
                .map(|row| row.weight)
        };
        (
            weights(0).collect(),
            weights(1).collect(),
            !batch.notes.is_empty(),
        )
    }
}

#[test]
fn a_block_whose_free_was_lost_is_not_live() {
    let mut run = Run::default();
    run.allocate(0x10, 1, false);
    run.allocate(0x20, 2, false);
    run.kernel.blocks.remove(0);
    assert_eq!(run.finish(), (vec![1, 2], vec![2], false));
}

#[test]
fn a_request_that_fails_is_in_no_event_and_one_that_never_returns_is_not_live() {
    let mut run = Run::default();
    run.ask(1, false);
    run.change(change::FAILED, 0, 1);
    run.ask(1 << 45, false);
    run.ask(2, false);
    run.allocate(0x10, 3, false);
    assert_eq!(run.finish(), (vec![2, 3], vec![3], true));
}

#[test]
fn unmapping_takes_its_part_of_each_mapping_and_if_that_may_be_lost_none_is_live() {
    for has_lost_unmaps in [false, true] {
        let mut run = Run::default();
        run.kernel.has_lost_unmaps = has_lost_unmaps;
        run.allocate(0, 10 * PAGE, true);
        run.allocate(10 * PAGE, 10 * PAGE, true);
        run.change(change::UNMAPPED, 2 * PAGE, 1);
        run.change(change::UNMAPPED, 8 * PAGE, 6 * PAGE);
        let (_, live, has_note) = run.finish();
        let left = if has_lost_unmaps {
            vec![]
        } else {
            vec![2 * PAGE, 5 * PAGE, 6 * PAGE]
        };
        assert_eq!((live, has_note), (left, has_lost_unmaps));
    }
}

#[test]
fn after_a_gap_rows_take_the_scale_of_their_slice_and_nothing_is_live() {
    let mut run = Run {
        recorder: HeapRecorder::new(true),
        ..Run::default()
    };
    run.allocate(0x10, 100, false);
    run.allocate(0x20, 100, false);
    run.recorder.note_gap();
    run.recorder.scale(1, 1.0);
    run.recorder.scale(u64::MAX, 20.0);
    assert_eq!(run.finish(), (vec![100, 2000], vec![], false));
}

#[test]
fn a_runtimes_live_samples_keep_the_times_at_which_they_grew() {
    let mut run = Run::default();
    for (time, allocated, live) in [(1, 3000, 2), (2, 0, 5), (3, 0, 3)] {
        let (frames, status) = (Vec::new(), StackStatus::Complete);
        let stack = ReportedStack {
            id: 9,
            frames,
            status,
            weight: 10,
            allocated,
            live,
        };
        run.recorder.report(PROCESS, &stack, row(time, 10));
    }
    let times = run.recorder.heaps[&PROCESS]
        .reported()
        .map(|(row, samples)| (row.time, samples));
    assert!(times.eq([(1, 2), (2, 1)]));
    let (allocated, live, _) = run.finish();
    assert_eq!(
        (allocated.len(), allocated.iter().sum(), live),
        (1024, 30_000, vec![10; 3])
    );
}
