//! Takes the events of a heap profile to its recorder.

use caliper_common::detail::{FaultAddress, memory};
use caliper_model::{ProcessId, ThreadId, ThreadState};

use super::Dispatcher;
use crate::event::{HeapEvent, ProcessEvent, ReportedStack, Sample, Task, UserStack};
use crate::record::SampleRecorder;
use crate::source::{Feedback, Novelty};
use crate::stack::Unwound;

impl Dispatcher {
    /// The row of an allocation is of the allocator's caller, which is at `return_address`.
    pub(super) fn handle_allocation(
        &mut self,
        (mut sample, return_address): (Box<Sample>, u64),
        (id, thread): (ProcessId, ThreadId),
        task: &Task,
        time_ns: u64,
    ) {
        let mut user = self.unwind(&mut sample.user_stack, id, task, time_ns);
        let caller = return_address.wrapping_sub(1);
        user.leave_leaf(self.table.images()[id].space().at(caller).map(|_| caller));
        let row = self.record(
            SampleRecorder::describe,
            &sample,
            user,
            (id, thread),
            (task, time_ns),
        );
        let is_mapping = sample
            .fault
            .is_some_and(|data| data.memory == memory::ANONYMOUS);
        self.heap.begin(id, task.tid, time_ns, row, is_mapping);
    }

    pub(super) fn handle_heap_event(&mut self, event: HeapEvent, time_ns: u64) {
        let of_pid = |pid| {
            self.table
                .images()
                .of_pid(pid)
                .filter(|image| image.is_measured())
        };
        match event {
            HeapEvent::Changed(change) => {
                let process = self.measured_image(change.image);
                if let Some(blocks) = self.source.blocks() {
                    self.heap.apply(process, &change, blocks);
                }
            }
            HeapEvent::Scale { until_ns, scale } => self.heap.scale(until_ns, scale),
            HeapEvent::Gap => self.heap.note_gap(),
            HeapEvent::Resident {
                pid,
                bytes,
                is_first,
            } => {
                if let Some(image) = of_pid(pid) {
                    self.heap.note_resident(image.id(), bytes, is_first);
                }
            }
            HeapEvent::Reported { pid, stacks } => {
                if let Some(id) = of_pid(pid).map(|image| image.id()) {
                    self.handle_report(id, stacks, time_ns);
                }
            }
        }
    }

    /// A runtime does not say which thread allocated, so all goes to the first.
    fn handle_report(&mut self, id: ProcessId, stacks: Vec<ReportedStack>, time_ns: u64) {
        let image = &self.table.images()[id];
        let mut task = Task {
            cgroup: image.cgroup().unwrap_or(0),
            ..Task::default()
        };
        task.key.pid = image.row().pid;
        (task.name.iter_mut().zip(image.row().name.bytes())).for_each(|(to, byte)| *to = byte);
        let Some(thread) = self.threads.identify(id, &task, &self.plan.threads) else {
            return;
        };
        for stack in stacks {
            let sample = Sample {
                sampler: caliper_common::heap::SAMPLER,
                weight: stack.weight,
                cpu: caliper_model::NO_CPU,
                state: ThreadState::Running,
                kernel_frames: Vec::new(),
                user_stack: UserStack::Earlier { time_ns },
                wait: None,
                fault: Some(Box::new(FaultAddress::in_memory(memory::HEAP))),
                precise_address: None,
            };
            let user = Unwound {
                frames: stack.frames.clone(),
                status: stack.status,
                ..Unwound::MISSING
            };
            let row = self.record(
                SampleRecorder::describe,
                &sample,
                user,
                (id, thread),
                (&task, time_ns),
            );
            self.heap.report(id, &stack, row);
        }
    }

    /// Call it before the process table has the event. It gives what the source is to hear after that.
    pub(super) fn follow_heap(&mut self, event: &ProcessEvent) -> Option<(u32, Novelty)> {
        let blocks = self.source.blocks()?;
        match event {
            ProcessEvent::Fork { child: task, .. } | ProcessEvent::Moved(task, _) => {
                return Some((task.key.pid, Novelty::Process));
            }
            ProcessEvent::Exec(task, exec) => {
                let has_new_leader = exec.has_new_leader;
                return Some((task.key.pid, Novelty::Program { has_new_leader }));
            }
            ProcessEvent::Mmap { pid, mapping, .. } => {
                return mapping.file.as_ref().map(|_| (*pid, Novelty::File));
            }
            ProcessEvent::Exit(task, _, usage) => {
                let image = self.table.images().of_pid(task.key.pid)?;
                let peak = usage.and_then(|usage| usage.max_rss).unwrap_or(0);
                if image.is_measured() {
                    self.heap.finish(image.row(), Some(peak), blocks);
                }
            }
            ProcessEvent::Lost => self.heap.note_lost_events(),
            ProcessEvent::ExecBegan { .. } | ProcessEvent::Freed { .. } => {}
        }
        None
    }

    pub(super) fn announce_code(&mut self, pid: u32, novelty: Novelty) {
        let image = self.table.images().of_pid(pid);
        if image.is_some_and(|image| image.is_measured() && !image.is_in_exec()) {
            self.feed_back(Feedback::NewCode { pid, novelty });
        }
    }

    pub(super) fn forget_heap(&mut self, id: ProcessId) {
        if let Some(blocks) = self.source.blocks() {
            self.heap.forget(id, blocks);
        }
    }

    /// At the end of the run.
    pub(super) fn finish_heaps(&mut self) {
        let Some(blocks) = self.source.blocks() else {
            return;
        };
        for image in self
            .heap
            .processes()
            .into_iter()
            .filter_map(|id| self.table.images().get(id))
        {
            self.heap.finish(image.row(), None, blocks);
        }
        // Only calls that were under way are left.
        self.heap.scale(u64::MAX, 1.0);
    }
}
