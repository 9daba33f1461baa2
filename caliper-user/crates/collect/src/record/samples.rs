//! Turns samples, and all else that has a stack, into rows.

use caliper_common::latency::SlowCall;
use caliper_model::{self as model, CgroupId, RunEvent, StackStatus, ThreadId, ThreadState};
use caliper_plan::{Plan, Sampler};
use caliper_sys::clock::Epoch;

use super::data::DataRows;
use super::faults::FaultRecorder;
use super::waits::WaitRecorder;
use crate::batch::Batch;
use crate::event::{Sample, Waking};
use crate::process::Image;
use crate::stack::{FrameInterner, StackInterner, Unwound, precise};

/// Whose sample it is, and when it was taken.
pub struct Attribution<'a> {
    pub image: &'a Image,
    pub thread: ThreadId,
    pub cgroup: Option<CgroupId>,
    pub time_ns: u64,
    pub epoch: Epoch,
}

pub struct SampleRecorder {
    /// Each with what became of its samples here.
    samplers: Vec<(Sampler, RunEvent)>,
    stacks: StackInterner,
    faults: FaultRecorder,
    data: DataRows,
    /// It reads the kernel's symbols, so it is made when the first wait needs it.
    waits: Option<WaitRecorder>,
    new_rows: Vec<model::Sample>,
    slow_calls: Vec<model::SlowCall>,
}

impl SampleRecorder {
    pub fn new(plan: &Plan) -> Self {
        let with_totals = |sampler: &Sampler| (sampler.clone(), RunEvent::default());
        Self {
            samplers: plan.samplers().map(with_totals).collect(),
            stacks: StackInterner::new(),
            faults: FaultRecorder::default(),
            data: DataRows::default(),
            waits: None,
            new_rows: Vec::new(),
            slow_calls: Vec::new(),
        }
    }

    pub fn reject(&mut self, sample: &Sample) {
        let (_, totals) = &mut self.samplers[usize::from(sample.sampler)];
        totals.filtered += sample.tally();
    }

    pub fn keep(&mut self, row: model::Sample) {
        let (_, totals) = &mut self.samplers[usize::from(row.event)];
        totals.kept += row.tally();
        self.new_rows.push(row);
    }

    pub fn record(
        &mut self,
        sample: &Sample,
        user: Unwound,
        of: Attribution,
        frames: &mut FrameInterner,
    ) {
        let (image, epoch) = (of.image, of.epoch);
        let row = self.describe(sample, user, of, frames);
        let (Some(wait), Some(waits)) = (&sample.wait, &mut self.waits) else {
            return self.keep(row);
        };
        let rows = waits.rows(
            (wait, &sample.kernel_frames),
            row,
            (image, epoch),
            &mut self.data,
        );
        rows.for_each(|row| self.keep(row));
    }

    /// `user` is the stack of the thread that had the CPU, if that is measured.
    pub fn add_waker(
        &mut self,
        waking: &Waking,
        user: Option<(&Image, Unwound)>,
        time_ns: u64,
        frames: &mut FrameInterner,
    ) {
        let intern = |kernel: &[u64], is_thread: bool| {
            let user = user.as_ref().filter(|_| is_thread);
            let user = user.map(|(image, user)| (user, *image, time_ns));
            self.stacks.intern(kernel, false, user, frames)
        };
        let waits = self.waits.get_or_insert_with(WaitRecorder::new);
        waits.add_waker((waking, time_ns), &mut self.data, intern);
    }

    pub fn add_slow_call(
        &mut self,
        (call, time_ns): (SlowCall, u64),
        user: &Unwound,
        (image, thread, epoch): (&Image, ThreadId, Epoch),
        frames: &mut FrameInterner,
    ) {
        let known = |ns: u64| (call.has_states != 0).then_some(ns);
        self.slow_calls.push(model::SlowCall {
            time: epoch.micros(call.start_ns),
            thread,
            site: call.site,
            stack: self
                .stacks
                .intern(&[], true, Some((user, image, time_ns)), frames),
            length_ns: call.length_ns,
            blocked_ns: known(call.blocked_ns),
            runnable_ns: known(call.runnable_ns),
        });
    }

    /// The row is not kept yet, and lacks what is particular to a wait.
    pub fn describe(
        &mut self,
        sample: &Sample,
        mut user: Unwound,
        of: Attribution,
        frames: &mut FrameInterner,
    ) -> model::Sample {
        let (sampler, totals) = &mut self.samplers[usize::from(sample.sampler)];
        if !sampler.stacks && user.status != StackStatus::NotWalked {
            user.keep_innermost();
        }
        let was_walked = !matches!(
            user.status,
            StackStatus::CopyTruncated | StackStatus::NotWalked
        );
        totals.kernel_walked += u64::from(was_walked && !user.was_copied) * sample.tally().samples;

        let precise = sample.precise_address.map(|address| {
            let [kernel, frames] = precise::with_leaf(address, &sample.kernel_frames, &user.frames);
            user.frames = frames;
            kernel
        });
        let mut kernel = precise.as_deref().unwrap_or(&sample.kernel_frames);
        if sample.wait.is_some() {
            kernel = (self.waits.get_or_insert_with(WaitRecorder::new)).own_frames(kernel);
        }
        let is_running = sample.state == ThreadState::Running && sample.wait.is_none();
        let ns_per_count = match sampler.kind {
            kind if kind.iterates_tasks() => is_running.then_some(1.0),
            _ => sampler.event.ns_per_count,
        };
        let time_ns = sample
            .wait
            .as_ref()
            .map_or(of.time_ns, |wait| wait.start_ns);
        model::Sample {
            time: of.epoch.micros(time_ns),
            event: sample.sampler,
            weight: sample.weight,
            cpu_ns: ns_per_count.map(|ns| (sample.weight as f64 * ns) as u64),
            state: sample.state,
            cpu: sample.cpu,
            thread: of.thread,
            cgroup: of.cgroup,
            stack: self
                .stacks
                .intern(kernel, is_running, Some((&user, of.image, time_ns)), frames),
            wait: None,
            data: (sample.fault.as_ref()).map(|fault| {
                self.faults
                    .identify(fault, of.image.space(), &mut self.data)
            }),
        }
    }

    /// The batch must have the source's totals already.
    pub fn fill(&mut self, batch: &mut Batch) {
        batch.rows.samples = std::mem::take(&mut self.new_rows);
        batch.rows.slow_calls = std::mem::take(&mut self.slow_calls);
        batch.rows.data = self.data.take();
        batch
            .notes
            .extend(self.waits.as_ref().and_then(WaitRecorder::note));
        self.stacks.fill(batch);
        for (event, (_, own)) in batch.events.iter_mut().zip(&self.samplers) {
            event.combine(own, u64::saturating_add);
        }
    }

    /// Stacks get their IDs from 1 again.
    pub fn cut(&mut self) {
        self.stacks = StackInterner::new();
    }
}
