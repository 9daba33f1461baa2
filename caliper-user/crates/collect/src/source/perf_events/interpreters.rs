//! Reads the frames of interpreters, which are on the heap and so in no copy of a stack.
//!
//! Frames that are read later than their sample would be those of another call. So a thread that is
//! bound to each CPU wakes for each sample there, and takes that CPU from the sampled thread while it
//! reads. If it comes late, the sample goes without, and is counted.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use caliper_base::threads::{self, lock};
use caliper_common::record::ImageKey;
use caliper_common::runtime::{Found, MAX_STEPS, Reader, Runtimes, WalkState, mix};
use caliper_common::walk::MAX_FRAMES;
use caliper_model::{Note, StackStatus};
use caliper_sys::{clock, cpus, priority, process};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use rustc_hash::FxHashMap;

use super::rings::Ring;
use crate::event::{RuntimeStack, Task};
use crate::source::perf_records::{Mode, RawSample, Record};
use crate::stack::{Direct, Target};

/// Copying the stack, waking the thread and switching to it take most of this.
const LATEST_NS: u64 = 150_000;
/// How long the reader holds a sample back, for its frames to be read.
const HOLD_NS: u64 = 2_000_000;

pub struct Interpreters {
    rings: Vec<Arc<Ring>>,
    is_watching: AtomicBool,
    stop: EventFd,
    /// By PID.
    known: Mutex<FxHashMap<u32, Arc<Runtimes>>>,
    /// By the thread and the time of a sample, each with the first stack of the image that it is for.
    walked: Mutex<FxHashMap<(u32, u64), (u64, RuntimeStack)>>,
    /// Samples of interpreters whose frames were not read.
    missed: AtomicU64,
}

impl Interpreters {
    pub fn new(rings: &[Arc<Ring>]) -> Result<Arc<Self>> {
        let watched = rings.iter().filter(|ring| ring.shape.wakes_always());
        Ok(Arc::new(Self {
            rings: watched.cloned().collect(),
            is_watching: AtomicBool::new(false),
            stop: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            known: Mutex::default(),
            walked: Mutex::default(),
            missed: AtomicU64::new(0),
        }))
    }

    pub fn add(self: &Arc<Self>, pid: u32, runtimes: &Runtimes) {
        lock(&self.known).insert(pid, Arc::new(*runtimes));
        if runtimes.interpreter == 0 || self.is_watching.swap(true, Ordering::Relaxed) {
            return;
        }
        for cpu in std::collections::BTreeSet::from_iter(self.rings.iter().map(|ring| ring.cpu)) {
            let shared = self.clone();
            // A process can keep a reader of its memory waiting for good, so nobody joins it. Without
            // its thread, a CPU's samples are counted as missed.
            drop(threads::spawn("interpreters", move || shared.watch(cpu)));
        }
    }

    pub fn remove(&self, pid: u32) {
        lock(&self.known).remove(&pid);
    }

    pub fn has_runtime(&self, pid: u32) -> bool {
        lock(&self.known).contains_key(&pid)
    }

    pub fn stop(&self) {
        // It fails only if the counter is full.
        let _ = self.stop.write(1);
    }

    pub fn hold_ns(&self) -> u64 {
        HOLD_NS * u64::from(self.is_watching.load(Ordering::Relaxed))
    }

    pub fn take(&self, task: &Task, time_ns: u64) -> Option<Box<RuntimeStack>> {
        (lock(&self.known).get(&task.key.pid)?.interpreter != 0).then_some(())?;
        let walked = lock(&self.walked).remove(&(task.tid, time_ns));
        let walked = walked.filter(|(main_stack, _)| *main_stack == task.main_stack);
        self.missed
            .fetch_add(walked.is_none().into(), Ordering::Relaxed);
        Some(Box::new(walked?.1))
    }

    /// Drops what was read for samples that have been passed on without it.
    pub fn forget_before(&self, time_ns: u64) {
        lock(&self.walked).retain(|(_, sampled_ns), _| *sampled_ns > time_ns);
    }

    /// Of the samples since the last call that `resets`.
    pub fn note(&self, resets: bool) -> Option<Note> {
        let missed = self.missed.load(Ordering::Relaxed);
        self.missed
            .fetch_sub(missed * u64::from(resets), Ordering::Relaxed);
        let message = format!(
            "samples whose Python, Ruby or PHP frames are missing: {missed}; without eBPF they are read only \
             for events that measure time, from a process that this user may trace, and if that can be \
             done within {} microseconds of the sample",
            LATEST_NS / 1000
        );
        (missed > 0).then(|| Note::info("interpreter_frames_missed", message))
    }

    fn watch(&self, cpu: u32) {
        if cpus::move_to(cpu).is_err() {
            return;
        }
        priority::set_realtime_priority();
        let rings = Vec::from_iter(self.rings.iter().filter(|ring| ring.cpu == cpu));
        let descriptors = rings
            .iter()
            .map(|ring| ring.as_fd())
            .chain([self.stop.as_fd()]);
        let mut polled = Vec::from_iter(descriptors.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let mut state: Box<WalkState> = bytemuck::zeroed_box();
        while polled.last().and_then(PollFd::any) != Some(true) {
            // An interrupted wait is only a short one.
            let _ = poll(&mut polled, PollTimeout::NONE);
            let ready = rings
                .iter()
                .zip(&polled)
                .filter(|(_, fd)| fd.any() == Some(true));
            for newest in ready.map(|(ring, _)| ring.newest()) {
                if let Some((time_ns, Record::Sample(sample))) = newest {
                    self.read(&sample, time_ns, &mut state);
                }
            }
        }
    }

    fn read(&self, sample: &RawSample, time_ns: u64, state: &mut WalkState) -> Option<()> {
        let (pid, tid) = sample.thread;
        let runtimes = lock(&self.known).get(&pid)?.clone();
        let is_in_time = clock::now_ns().saturating_sub(time_ns) <= LATEST_NS;
        (is_in_time && runtimes.interpreter != 0 && sample.mode != Mode::Foreign).then_some(())?;
        let image = ImageKey {
            pid,
            ..ImageKey::default()
        };
        let memory = Direct::new(Target { image, tid });
        let process = mix(mix(0, pid.into()), runtimes.main_stack);
        state.begin(process, time_ns, thread_pointer(tid, &memory)?);
        state.registers = sample.runtime_registers()?;
        let stack = walk(&runtimes, state, &memory);
        lock(&self.walked).insert((tid, time_ns), (runtimes.main_stack, stack));
        Some(())
    }
}

/// perf does not sample it, but glibc tells the kernel of a list that lies in the thread's own data.
/// On x86-64 that begins with its own address, twice. On arm64 CPython needs only an address inside it.
fn thread_pointer(tid: u32, memory: &Direct) -> Option<u64> {
    const FURTHEST: u64 = 2048;
    let list = process::robust_list(tid)?;
    let holds = |address: u64, own| memory.word_or_zero(address) == own;
    let mut below = (0..FURTHEST)
        .step_by(16)
        .map(|back| (list & !15).wrapping_sub(back));
    let start = below.find(|&at| holds(at, at) && holds(at.wrapping_add(16), at) && at != list);
    start.or((cfg!(target_arch = "aarch64") && memory.read(&mut [0], list)).then_some(list))
}

fn walk(runtimes: &Runtimes, state: &mut WalkState, memory: &Direct) -> RuntimeStack {
    let mut stack = RuntimeStack {
        status: StackStatus::TooDeep,
        ..RuntimeStack::default()
    };
    for _ in 0..MAX_STEPS {
        stack.status = match runtimes.step_interpreter(state, memory) {
            Found::Nothing => continue,
            Found::Frame => {
                state.depth += u64::from(state.frame.key != 0);
                if state.depth > MAX_FRAMES as u64 {
                    break;
                }
                stack.interpreted.push(state.frame);
                continue;
            }
            Found::End => StackStatus::Complete,
            Found::Unreadable => StackStatus::UnreadableStack,
        };
        break;
    }
    stack
}
