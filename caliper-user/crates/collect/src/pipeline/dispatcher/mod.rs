//! Takes one event to the process table and to the recorder of its kind, and what comes of that
//! back to the source.

mod heap;

use std::sync::Arc;

use caliper_common::record::ImageKey;
use caliper_model::{FrameId, Note, ProcessId, ThreadId};
use caliper_plan::Plan;
use caliper_sys::clock::Epoch;
use caliper_unwind::Cache;
use rustc_hash::FxHashMap;

use crate::batch::Batch;
use crate::event::{Event, Kind, ProcessEvent, Sample, Task, ThreadEvent, UserStack, Waking};
use crate::host::HostMonitor;
use crate::process::{Cgroups, Change, Image, ProcessTable};
use crate::record::{
    Attribution, CountRecorder, EarlyStacks, HeapRecorder, SampleRecorder, ThreadRecorder,
};
use crate::source::{EventSource, Feedback, HitOwner};
use crate::stack::{FrameInterner, ProcessRuntimes, Unwinder, Unwound};

/// An exec that has had this many events is stuck, and no longer waited for.
const MAX_HELD: usize = 256;
/// About the memory that the rows of an event take, and the names of a frame.
const ROW_BYTES: usize = 256;
const FRAME_BYTES: usize = 512;

pub struct Dispatcher {
    plan: Arc<Plan>,
    source: Box<dyn EventSource>,
    table: ProcessTable,
    cgroups: Cgroups,
    /// The events of images that are in the middle of an exec, which has yet to name them.
    held: FxHashMap<ProcessId, Vec<(Task, ThreadEvent, u64)>>,
    unwinder: Unwinder,
    runtimes: ProcessRuntimes,
    frames: FrameInterner,
    threads: ThreadRecorder,
    samples: SampleRecorder,
    early_stacks: EarlyStacks,
    counts: CountRecorder,
    heap: HeapRecorder,
    /// How many times events were lost since the last cut.
    losses: u64,
    /// The memory of the rows since the last batch, but for those of frames.
    gathered_bytes: usize,
}

impl Dispatcher {
    pub fn new(
        plan: Arc<Plan>,
        source: Box<dyn EventSource>,
        table: ProcessTable,
        cgroups: Cgroups,
        rules: Arc<Cache>,
        runtimes: ProcessRuntimes,
    ) -> Self {
        Self {
            samples: SampleRecorder::new(&plan),
            early_stacks: EarlyStacks::new(plan.limits().waits),
            heap: HeapRecorder::new(plan.heap().is_some_and(|heap| heap.max_slowdown.is_some())),
            plan,
            source,
            table,
            cgroups,
            held: FxHashMap::default(),
            unwinder: Unwinder::new(rules),
            runtimes,
            frames: FrameInterner::default(),
            threads: ThreadRecorder::default(),
            counts: CountRecorder::default(),
            losses: 0,
            gathered_bytes: 0,
        }
    }

    pub fn source(&mut self) -> &mut dyn EventSource {
        &mut *self.source
    }

    pub fn table(&self) -> &ProcessTable {
        &self.table
    }

    /// Lets `change` work on the process table, and sees to what comes of it.
    pub fn with_table(&mut self, change: impl FnOnce(&mut ProcessTable)) {
        change(&mut self.table);
        self.handle_changes();
    }

    pub fn feed_back(&mut self, feedback: Feedback) {
        self.source.feed_back(feedback, self.table.images());
    }

    /// Whether the rows so far are as many as a batch may have.
    pub fn is_batch_full(&self) -> bool {
        self.gathered_bytes + FRAME_BYTES * self.frames.new_count() >= self.plan.limits().batch
    }

    pub fn handle(&mut self, Event { time_ns, kind }: Event) {
        self.gathered_bytes += ROW_BYTES;
        match kind {
            Kind::Thread(task, event) => self.handle_thread_event(task, event, time_ns),
            Kind::Process(event) => self.handle_process_event(event, time_ns),
            Kind::CgroupMade { id, parent, name } => {
                if let Some(path) = self.cgroups.add(id, parent, &name) {
                    let made = Feedback::CgroupMade { id, path, time_ns };
                    self.source.feed_back(made, self.table.images());
                }
            }
            Kind::NewFunctions(functions) => {
                let key = functions.first().map(|function| function.image);
                if let Some(id) = key.and_then(|key| self.measured_image(key)) {
                    self.update_runtimes(id, 0, &[], time_ns);
                    self.runtimes.learn(id, functions, time_ns);
                }
            }
            Kind::Waking(waking) => self.handle_waking(*waking, time_ns),
            Kind::Heap(event) => self.handle_heap_event(event, time_ns),
            Kind::Tick => {}
        }
        self.handle_changes();
    }

    fn handle_process_event(&mut self, event: ProcessEvent, time_ns: u64) {
        // The cgroup may be gone by the time that the process's row is taken.
        event
            .task()
            .map(|task| self.cgroups.row(task.cgroup, task.key.pid));
        self.losses += u64::from(matches!(event, ProcessEvent::Lost));
        let mut mapper = None;
        if let ProcessEvent::Mmap {
            pid,
            mapping,
            identity,
        } = &event
        {
            let image = self.table.images().of_pid(*pid).map(|image| image.id());
            if let Some((image, identity)) = image.zip(identity.clone()) {
                self.frames.set_identity(image, identity);
            }
            if let Some(file) = &mapping.file {
                image.inspect(|&image| self.frames.offer(image, &file.mapped));
                mapper = image.filter(|_| !file.is_examined() || file.known_runtime().is_some());
                self.feed_back(Feedback::Mapped(file));
            }
        }
        let new_code = self.follow_heap(&event);
        self.table.apply(event, time_ns);
        if let Some((pid, novelty)) = new_code {
            self.announce_code(pid, novelty);
        }
        if let Some(id) = mapper {
            self.runtimes.rescan(id, time_ns);
            self.expect_runtimes(id, time_ns);
        }
    }

    /// An image that `/proc` has shown has no key until its first sample.
    fn measured_image(&self, key: ImageKey) -> Option<ProcessId> {
        let image = self.table.images().of_pid(key.pid)?;
        (image.is_measured() && image.key().is_none_or(|own| own == key)).then(|| image.id())
    }

    /// Tells the source of an image's runtimes before its first sample. The agent waits for that, which
    /// most processes never get.
    fn expect_runtimes(&mut self, id: ProcessId, time_ns: u64) {
        let is_ready = |image: &Image| image.is_measured() && !image.is_in_exec();
        if self.plan.continuous.is_none() && self.table.images().get(id).is_some_and(is_ready) {
            self.update_runtimes(id, 0, &[], time_ns);
        }
    }

    /// `tid` is that of one of its threads, or 0.
    fn update_runtimes(&mut self, id: ProcessId, tid: u32, frames: &[u64], time_ns: u64) {
        let images = self.table.images();
        if let Some(runtimes) = self.runtimes.update(&images[id], tid, frames, time_ns) {
            let pid = images[id].row().pid;
            self.source
                .feed_back(Feedback::Runtimes { pid, runtimes }, images);
        }
    }

    fn handle_changes(&mut self) {
        let mut released = Vec::new();
        for change in self.table.take_changes() {
            match change {
                Change::ExecEnded(id) => {
                    released.extend(self.held.remove(&id).unwrap_or_default());
                    self.expect_runtimes(id, 0);
                }
                Change::Remapped(id, time_ns) => self.runtimes.rescan(id, time_ns),
                Change::Unmapped(id) => self.frames.forget_generated_code(id),
                Change::Removed(id) => {
                    self.threads.forget(id);
                    self.counts.forget(id);
                    self.forget_heap(id);
                    if let Some(pid) = self.runtimes.remove(id)
                        && self.table.images().of_pid(pid).is_none()
                    {
                        self.feed_back(Feedback::RuntimesEnded { pid });
                    }
                }
                _ => {}
            }
            self.feed_back(Feedback::Changed(change));
        }
        for (task, event, time_ns) in released {
            let kind = Kind::Thread(task, event);
            self.handle(Event { time_ns, kind });
        }
    }

    fn handle_thread_event(&mut self, task: Task, event: ThreadEvent, time_ns: u64) {
        let id = self.table.find(&task, time_ns);
        if task.is_kernel_thread && !self.threads.has_seen(id) {
            self.table.rename(id, task.name());
        }
        let image = &self.table.images()[id];
        if image.is_in_exec() {
            let held = self.held.entry(id).or_default();
            held.push((task, event, time_ns));
            if held.len() >= MAX_HELD {
                self.table.end_exec(id);
            }
            return;
        }
        let thread =
            (image.is_measured()).then(|| self.threads.identify(id, &task, &self.plan.threads));
        match (event, thread.flatten()) {
            (ThreadEvent::Sample(mut sample), Some(thread)) => {
                let user = self.unwind(&mut sample.user_stack, id, &task, time_ns);
                self.record(
                    SampleRecorder::record,
                    &sample,
                    user,
                    (id, thread),
                    (&task, time_ns),
                );
            }
            (ThreadEvent::Allocation(sample, return_address), Some(thread)) => {
                self.handle_allocation((sample, return_address), (id, thread), &task, time_ns);
            }
            (ThreadEvent::Sample(sample) | ThreadEvent::Allocation(sample, _), None) => {
                self.samples.reject(&sample)
            }
            (ThreadEvent::WaitBegan(mut stack), Some(_)) => {
                let user = self.unwind(&mut stack, id, &task, time_ns);
                self.early_stacks.begin(id, task.tid, time_ns, user);
            }
            (ThreadEvent::SlowCall(call, mut stack), Some(thread)) => {
                let user = self.unwind(&mut stack, id, &task, time_ns);
                let of = (&self.table.images()[id], thread, self.table.epoch());
                (self.samples).add_slow_call((call, time_ns), &user, of, &mut self.frames);
            }
            (ThreadEvent::Counts(counts), Some(_)) => self.counts.add(id, &counts),
            (ThreadEvent::FirstHit(key, caller), thread) => {
                let caller = thread.and(caller).and_then(|address| {
                    self.table.ensure_mapped(id, &task, address, time_ns);
                    let image = &self.table.images()[id];
                    image
                        .space()
                        .at(address)
                        .map(|_| self.frames.user(image, address, time_ns))
                });
                self.feed_back(Feedback::FirstHit(*key, HitOwner { thread, caller }));
            }
            (
                ThreadEvent::WaitBegan(_) | ThreadEvent::SlowCall(..) | ThreadEvent::Counts(_),
                None,
            ) => {}
        }
    }

    fn handle_waking(&mut self, mut waking: Waking, time_ns: u64) {
        let user = waking.user.take().and_then(|(task, mut stack)| {
            let id = self.table.find(&task, time_ns);
            let image = &self.table.images()[id];
            let is_ready = image.is_measured() && !image.is_in_exec();
            is_ready.then(|| (id, self.unwind(&mut stack, id, &task, time_ns)))
        });
        let user = user.map(|(id, user)| (&self.table.images()[id], user));
        (self.samples).add_waker(&waking, user, time_ns, &mut self.frames);
    }

    /// Hands a sample to a method of its recorder.
    fn record<T>(
        &mut self,
        method: fn(&mut SampleRecorder, &Sample, Unwound, Attribution, &mut FrameInterner) -> T,
        sample: &Sample,
        user: Unwound,
        (id, thread): (ProcessId, ThreadId),
        (task, time_ns): (&Task, u64),
    ) -> T {
        self.table.require_row(id);
        self.gathered_bytes += size_of::<FrameId>() * (user.frames.len() + user.runtime.len());
        let attribution = Attribution {
            image: &self.table.images()[id],
            thread,
            cgroup: self.cgroups.row(task.cgroup, task.key.pid),
            time_ns,
            epoch: self.table.epoch(),
        };
        method(
            &mut self.samples,
            sample,
            user,
            attribution,
            &mut self.frames,
        )
    }

    fn unwind(
        &mut self,
        stack: &mut UserStack,
        id: ProcessId,
        task: &Task,
        time_ns: u64,
    ) -> Unwound {
        if let UserStack::Earlier { time_ns } = *stack {
            return self.early_stacks.stack(id, task.tid, time_ns);
        }
        if let Some(leaf) = stack.leaf() {
            self.table.ensure_mapped(id, task, leaf, time_ns);
        }
        self.update_runtimes(id, task.tid, &[], time_ns);
        let image = &self.table.images()[id];
        let user = (self.unwinder).unwind(stack, (image, task, time_ns), &mut self.runtimes);
        if user.was_copied {
            self.update_runtimes(id, task.tid, &user.frames, time_ns);
            let images = self.table.images();
            let image = &images[id];
            let frames = &user.frames;
            self.source.feed_back(
                Feedback::Unwound {
                    image,
                    frames,
                    time_ns,
                },
                images,
            );
        }
        user
    }

    /// All that is new since the last one.
    pub fn take_batch(&mut self, time_ns: u64, last: bool) -> Batch {
        self.gathered_bytes = 0;
        self.table
            .keep_within_limits(|id| !self.threads.has_seen(id));
        self.handle_changes();
        let mut batch = Batch {
            time: self.table.epoch().micros(time_ns),
            images: self.table.take_rows(&mut self.cgroups),
            ..Batch::default()
        };
        batch.notes.extend(self.table.shed().notes());
        batch.notes.extend(self.runtimes.maintain(time_ns));
        if let times @ 1.. = self.losses {
            let message = format!(
                "records of processes or mappings were lost (times: {times}), and Caliper read /proc \
                 instead; processes that ended meanwhile may be missing or unnamed"
            );
            batch.notes.push(Note::warning("records_lost", message));
        }
        if self.unwinder.rules().take_cut() {
            let message = "a file's unwind data has no index (.eh_frame_hdr), and is damaged or too \
                large to hold; its rules were worked out from its code, so more stacks may be cut short";
            batch.notes.push(Note::info("unwind_data_unread", message));
        }
        self.source
            .fill(&mut batch, self.table.images(), &mut self.frames, last);
        if last {
            self.finish_heaps();
        }
        (self.heap.take_rows().into_iter()).for_each(|row| self.samples.keep(row));
        self.heap.fill(&mut batch);
        self.samples.fill(&mut batch);
        batch.rows.threads = self.threads.take_rows();
        batch.rows.counters = self.counts.take_rows();
        batch.rows.cgroups = self.cgroups.take_rows();
        batch.frames = self.frames.take_new();
        batch
    }

    /// Gives a batch the host's context, if that is due or the batch `closes` a run or an interval.
    pub fn read_host(&mut self, host: &mut HostMonitor, batch: &mut Batch, closes: bool) {
        let sums = |batch: &mut Batch| self.source.take_queue_sums(batch);
        host.fill(batch, closes, (&self.table, &mut self.cgroups), sums);
    }

    /// Call it after a batch. No later one refers to a row of that or an earlier one.
    pub fn cut(&mut self, epoch: Epoch, kept_frames: usize, evicts: bool) {
        if evicts {
            self.unwinder.rules().clear();
            self.table.evict(|id| !self.threads.has_seen(id));
            self.handle_changes();
        }
        self.losses = 0;
        self.runtimes.cut(evicts);
        self.table.cut(epoch);
        self.cgroups.cut();
        self.frames.cut(kept_frames);
        self.samples.cut();
        self.threads = ThreadRecorder::default();
    }
}
