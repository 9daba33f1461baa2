//! Turns the kernel's samples into rows.

use caliper_base::text;
use caliper_common::detail::OffCpu;
use caliper_common::probe::HitKey;
use caliper_common::record::{MAX_KERNEL_FRAMES, flag};
use caliper_common::status::StackStatus;
use caliper_model::{FrameId, Handling, Sample, Segment, Thread, ThreadId, ThreadState};
use caliper_plan::{Plan, Sampler, SamplerKind, Unwind};
use caliper_symbolize::FrameAddress;
use caliper_sys::clock;
use caliper_unwind::copied::Walker;
use rustc_hash::FxHashMap;

use super::accounts::Received;
use super::event::{RawSample, c_string};
use super::identity;
use super::image::{BegunWait, Image, Stage};
use super::probes;
use super::processes::{Processes, Sighting};
use super::stacks::{Interner, Owner};
use super::totals::Totals;
use super::touched::DataNames;
use super::user_stack;
use super::wait_reasons::Reasons;

/// An address outside all known mappings makes Caliper read them again, but not more often than this.
const RESCAN_NS: u64 = 1_000_000_000;
/// The most thread names remembered for one process.
const MAX_THREADS: usize = 1 << 15;
/// The ID of a thread that `--thread-include` rejects.
const REJECTED: ThreadId = 0;

pub struct Samples {
    pub interner: Interner,
    /// Samples and threads.
    pub rows: Segment,
    pub leaves: FxHashMap<FrameId, u32>,
    /// By source.
    pub received: Vec<Received>,
    pub data: DataNames,
    pub totals: Totals,
    pub first_hits: Vec<(HitKey, probes::Owner)>,
    sources: Vec<Sampler>,
    reasons: Option<Reasons>,
    last_thread: ThreadId,
    walker: Walker,
    addresses: Vec<u64>,
    frames: Vec<FrameId>,
}

impl Samples {
    pub fn new(plan: &Plan) -> Self {
        Self {
            interner: Interner::new(),
            rows: Segment::default(),
            leaves: FxHashMap::default(),
            received: plan.samplers().map(|_| Received::default()).collect(),
            data: DataNames::default(),
            totals: Totals::new(plan.counters.len()),
            first_hits: Vec::new(),
            sources: plan.samplers().cloned().collect(),
            reasons: None,
            last_thread: REJECTED,
            walker: Walker::default(),
            addresses: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// Forgets the frames, stacks and threads so far. Their IDs will be given out again.
    pub fn renew(&mut self) {
        (self.interner, self.last_thread) = (Interner::new(), REJECTED);
    }

    pub fn take_in(&mut self, sample: RawSample, processes: &mut Processes) {
        let head = sample.head;
        let exited_key = (head.image.pid, head.image.start_ns);
        if let Some((mut image, _)) = processes.exited.remove(&exited_key) {
            self.add(sample, &mut image, processes);
            processes
                .exited
                .insert(exited_key, (image, head.header.time_ns));
            return;
        }
        let seen = Sighting {
            time_ns: head.header.time_ns,
            main_stack: head.main_stack,
            name: head.thread_name,
            cgroup: head.cgroup,
            in_exec: sample.has(flag::IN_EXEC),
        };
        let mut image = processes.take(head.image, seen);
        // The record of its exec was lost.
        if matches!(image.stage, Stage::Starting(_)) && !seen.in_exec {
            image.main_stack = head.main_stack;
            processes.look_up(&mut image);
            processes.finish_exec(&mut image);
        }
        self.add(sample, &mut image, processes);
        processes.live.insert(head.image.pid, image);
    }

    fn add(&mut self, sample: RawSample, image: &mut Image, processes: &mut Processes) {
        let (head, plan) = (sample.head, &processes.context.plan);
        let source = usize::from(head.sampler);
        // A kernel thread is named only after its fork.
        if sample.has(flag::KERNEL_THREAD) && image.threads.is_empty() {
            image.row.name = text::from_bytes(c_string(&head.thread_name));
            image.judge(&plan.processes);
        }
        let thread = match &mut image.stage {
            Stage::Starting(held) => return held.push(sample),
            Stage::Running if image.row.handling == Handling::Measure => {
                self.thread(&sample, image, plan)
            }
            _ => REJECTED,
        };
        if sample.has(flag::FIRST_HIT) {
            self.note_first_hit(&sample, thread, image, processes);
        } else if thread == REJECTED {
            if sample.is_counted() {
                self.received[source].filtered.count(head.weight);
            }
        } else if sample.has(flag::BEGUN) {
            self.begin_wait(&sample, image, processes);
        } else if !sample.has(flag::COUNTS) {
            self.keep(&sample, thread, image, processes);
        } else if let Some(counts) = sample.detail() {
            self.totals.add(image, counts);
        }
    }

    fn keep(
        &mut self,
        sample: &RawSample,
        thread: ThreadId,
        image: &mut Image,
        processes: &mut Processes,
    ) {
        let head = &sample.head;
        let state = match (sample.has(flag::BLOCKED), sample.has(flag::RUNNABLE)) {
            (true, _) => ThreadState::Blocked,
            (_, true) => ThreadState::Runnable,
            _ => ThreadState::Running,
        };
        let off_cpu = sample
            .detail::<OffCpu>()
            .filter(|_| state != ThreadState::Running);
        let (status, was_copied) = match off_cpu.filter(|_| sample.has(flag::CONTINUED)) {
            Some(detail) => self.continue_wait(image.begun_waits.get(&head.tid), detail),
            None => (
                self.user_frames(sample, image, processes),
                sample.has(flag::COPIED),
            ),
        };
        let kind = self.sources[usize::from(head.sampler)].kind;
        let wait = off_cpu.filter(|_| matches!(kind, SamplerKind::Waits { .. }));
        let reasons = wait.map(|it| (it, &*self.reasons.get_or_insert_with(Reasons::read)));
        let kernel = reasons.map_or(sample.kernel_frames(), |(_, it)| it.own_frames(sample));
        let described = reasons.map(|(wait, reasons)| reasons.describe(sample, wait));
        let stack = self.intern(sample, kernel, status, image);

        let received = &mut self.received[usize::from(head.sampler)];
        received.kept.add(1, head.weight);
        let fell_back = was_copied || status == StackStatus::CopyTruncated;
        received.kernel_walked += u64::from(!fell_back && status != StackStatus::NotWalked);

        let source = &self.sources[usize::from(head.sampler)];
        let ns_per_count = match source.kind {
            SamplerKind::Perf => source.event.ns_per_count,
            _ => (state == ThreadState::Running).then_some(1.0),
        };
        let touched = sample.detail().filter(|_| source.data_addresses);
        let time_ns = wait.map_or(head.header.time_ns, |wait| wait.start_ns);
        self.rows.samples.push(Sample {
            time: processes.context.epoch.micros(time_ns),
            event: head.sampler,
            weight: head.weight,
            cpu_ns: ns_per_count.map(|ns| (head.weight as f64 * ns) as u64),
            state,
            cpu: off_cpu.map_or(head.header.cpu, |detail| detail.cpu as u32),
            thread,
            cgroup: processes.cgroups.row(head.cgroup),
            stack,
            wait: described,
            data: touched.map(|touched| self.data.identify(touched, &image.space)),
        });
    }

    fn note_first_hit(
        &mut self,
        sample: &RawSample,
        thread: ThreadId,
        image: &mut Image,
        processes: &mut Processes,
    ) {
        let Some(&key) = sample.detail::<HitKey>() else {
            return;
        };
        let thread = Some(thread).filter(|&thread| thread != REJECTED);
        let mut caller = None;
        if thread.is_some() && key.caller != 0 {
            self.user_frames(sample, image, processes);
            let address = self
                .addresses
                .first()
                .filter(|&&at| image.space.at(at).is_some());
            caller = address.map(|&at| user_frame(&mut self.interner, image, at));
        }
        self.first_hits
            .push((key, probes::Owner { thread, caller }));
    }

    fn begin_wait(&mut self, sample: &RawSample, image: &mut Image, processes: &mut Processes) {
        if image.begun_waits.len() >= MAX_THREADS {
            image.begun_waits.clear();
        }
        let wait = BegunWait {
            status: self.user_frames(sample, image, processes),
            addresses: self.addresses.clone(),
            time_ns: sample.head.header.time_ns,
            was_copied: sample.has(flag::COPIED),
        };
        image.begun_waits.insert(sample.head.tid, wait);
    }

    /// Leaves the frames in `self.addresses`. Gives their status, and whether they were copied.
    fn continue_wait(&mut self, begun: Option<&BegunWait>, detail: &OffCpu) -> (StackStatus, bool) {
        self.addresses.clear();
        let Some(begun) = begun.filter(|begun| begun.time_ns == detail.begun_ns) else {
            return (StackStatus::CopyTruncated, true);
        };
        self.addresses.extend(&begun.addresses);
        (begun.status, begun.was_copied)
    }

    fn thread(&mut self, sample: &RawSample, image: &mut Image, plan: &Plan) -> ThreadId {
        if image.threads.len() >= MAX_THREADS {
            image.threads.clear();
        }
        // A thread gives up its ID just before its last instructions.
        let tid = Some(sample.head.tid).filter(|&tid| tid != 0);
        let (tid, name) = (tid.unwrap_or(image.row.pid), sample.head.thread_name);
        *image.threads.entry((tid, name)).or_insert_with(|| {
            let name = text::from_bytes(c_string(&name));
            if !plan.threads.matches(&name) {
                return REJECTED;
            }
            self.last_thread += 1;
            self.rows.threads.push(Thread {
                id: self.last_thread,
                process: image.row.id,
                tid,
                name,
            });
            self.last_thread
        })
    }

    /// Leaves them in `self.addresses`.
    fn user_frames(
        &mut self,
        sample: &RawSample,
        image: &mut Image,
        processes: &mut Processes,
    ) -> StackStatus {
        let context = sample.copy_context();
        let leaf = context.map_or(sample.user_frames().first(), |c| Some(&c.registers.pc));
        let time_ns = sample.head.header.time_ns;
        if let Some(&leaf) = leaf {
            let is_lost = time_ns > image.scanned_ns + RESCAN_NS && image.space.at(leaf).is_none();
            if image.needs_scan || is_lost {
                // Without the right to trace it, `/proc` did not tell us.
                image.main_stack = sample.head.main_stack;
                processes.read_mappings(image);
            }
        }
        let status = user_stack::walk(sample, &image.space, &mut self.walker, &mut self.addresses);
        if let Some(key) = image.key
            && context.is_some()
            && processes.context.plan.unwind == Unwind::Auto
        {
            let target = (key, &image.space, &mut image.published);
            processes.publisher.cover(target, &self.addresses, time_ns);
        }
        status
    }

    fn intern(
        &mut self,
        sample: &RawSample,
        kernel: &[u64],
        mut status: StackStatus,
        image: &mut Image,
    ) -> u32 {
        self.frames.clear();
        for (index, &address) in kernel.iter().enumerate() {
            let is_return = index > 0 || sample.has(flag::BLOCKED | flag::RUNNABLE);
            let address = address.wrapping_sub(u64::from(is_return));
            let place = || FrameAddress::Kernel { address };
            self.frames
                .push(self.interner.frame(Owner::Kernel, address, place));
        }
        // The kernel stops there, so the frames between these and the user's may be missing.
        if kernel.len() == MAX_KERNEL_FRAMES {
            self.addresses.clear();
            status = StackStatus::TooDeep;
        }
        for &address in &self.addresses {
            self.frames
                .push(user_frame(&mut self.interner, image, address));
        }
        if self.frames.is_empty() {
            let place = || FrameAddress::Unknown { address: 0 };
            self.frames
                .push(self.interner.frame(Owner::Nothing, 0, place));
        }
        let topmost_user = self.frames.get(kernel.len()).filter(|_| !kernel.is_empty());
        for &leaf in self.frames.first().into_iter().chain(topmost_user) {
            *self.leaves.entry(leaf).or_default() += 1;
        }
        self.interner.stack(&self.frames, status)
    }
}

fn user_frame(interner: &mut Interner, image: &mut Image, address: u64) -> FrameId {
    let Some(mapping) = image.space.at(address) else {
        return interner.frame(Owner::Nothing, address, || FrameAddress::Unknown {
            address,
        });
    };
    if let Some(file) = mapping.compiled_file() {
        let offset = mapping.offset_of(address);
        return interner.frame(Owner::File(file.mapped.id()), offset, || {
            FrameAddress::File {
                file: file.mapped.clone(),
                offset,
            }
        });
    }
    interner.frame(Owner::Jit(image.row.id), address, || {
        let process = image.jit.get_or_insert_with(|| {
            let start = clock::system_time(image.row.start);
            identity::jit_process(image.row.pid, start, image.identity.take())
        });
        FrameAddress::Jit {
            process: process.clone(),
            address,
        }
    })
}
