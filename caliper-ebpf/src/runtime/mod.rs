//! The frames of language runtimes. A process that has none costs one lookup.

mod functions;
mod parts;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray};
use caliper_common::arch::WALKS_EVERY_RUNTIME;
use caliper_common::config::MAX_RUNTIME_PROCESSES;
use caliper_common::record::Sample;
use caliper_common::runtime::{Found, Left, MAX_STEPS, Runtimes, WalkState, mix, walker};
use caliper_common::status::StackStatus;
use caliper_common::walk::MAX_FRAMES;

use self::functions::NewFunctions;
use self::parts::Parts;
use crate::block::LiveMemory;
use crate::kernel::{Loop, config, read_into, read_volatile};
use crate::maps::{lookup, own_slot};
use crate::scratch::Scratch;
use crate::user::User;

/// By PID. User space adds an entry. A fork inherits it, and an exec or an exit removes it.
#[map]
static RUNTIMES: HashMap<u32, Runtimes> =
    HashMap::with_max_entries(MAX_RUNTIME_PROCESSES, BPF_F_NO_PREALLOC);

/// One for each scratch space, which is as large as a CPU's element can be.
#[map]
static WORKSPACES: PerCpuArray<Workspace> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct Workspace {
    /// Its two walkers are 0 for a process without runtimes.
    runtimes: Runtimes,
    walk: WalkState,
    parts: Parts,
    new_functions: NewFunctions,
}

#[inline(always)]
pub fn workspace(slot: u32) -> Option<&'static mut Workspace> {
    own_slot(&WORKSPACES, slot)
}

#[inline(always)]
pub fn inherit(parent: u32, child: u32) {
    if config!(runtimes) != 0
        && let Some(runtimes) = lookup(&RUNTIMES, &parent)
    {
        // If this fails, user space adds it at the child's first sample.
        let _ = RUNTIMES.insert(child, runtimes, 0);
    }
}

#[inline(always)]
pub fn forget(pid: u32) {
    if config!(runtimes) != 0 {
        let _ = RUNTIMES.remove(pid);
    }
}

#[inline(always)]
pub fn has_any(pid: u32) -> bool {
    config!(runtimes) != 0 && lookup(&RUNTIMES, &pid).is_some()
}

impl Workspace {
    /// Call it before the native walk.
    #[inline(always)]
    pub fn begin(&mut self, scratch: &Scratch) {
        let sample = &scratch.record.sample;
        self.runtimes.main_stack = 0;
        if let Some(runtimes) = lookup(&RUNTIMES, &sample.image.pid) {
            read_into(&mut self.runtimes, &raw const *runtimes as u64);
        }
        if read_volatile(&self.runtimes.main_stack) != sample.main_stack {
            self.runtimes.interpreter = 0;
            self.runtimes.generator = 0;
            self.runtimes.owns_anonymous = 0;
            self.runtimes.ranges = [[0; 2]; 2];
            return;
        }
        let process = mix(mix(0, sample.image.start_ns), sample.main_stack);
        (self.walk).begin(process, sample.header.time_ns, scratch.user.tops.thread);
        self.walk.registers = scratch.user.registers.of_runtimes();
        self.parts.begin();
        self.new_functions.begin();
    }

    /// Whether the code is a runtime's to walk through, whatever its file's rules say.
    #[inline(always)]
    pub fn claims(&self, address: u64) -> bool {
        WALKS_EVERY_RUNTIME && config!(runtimes) != 0 && self.runtimes.is_in_ranges(address)
    }

    #[inline(always)]
    pub fn claims_anonymous(&self) -> bool {
        WALKS_EVERY_RUNTIME && config!(runtimes) != 0 && self.runtimes.owns_anonymous != 0
    }

    /// The start and the size of the code that [`Self::claims`] is true of.
    #[inline(always)]
    pub fn claimed(&self) -> Option<&[[u64; 2]; 2]> {
        self.claims_anonymous().then_some(&self.runtimes.ranges)
    }

    /// Moves the cursor past a frame of generated code, which is to be the next in the record.
    #[inline(always)]
    pub fn leave_generated(&mut self, scratch: &mut Scratch, user: impl User) -> Left {
        let memory = LiveMemory(user, &scratch.block);
        (self.runtimes).leave_generated(&mut self.walk, &mut scratch.user.cursor, &memory)
    }

    /// Keeps what [`Self::leave_generated`] has found of the last frame in the record.
    #[inline(always)]
    pub fn keep_generated(&mut self, sample: &Sample) {
        if self.walk.frame.walker != 0 {
            self.walk.frame.depth = sample.user_frames.wrapping_sub(1);
            self.keep(sample);
        }
    }

    #[inline(always)]
    fn keep(&mut self, sample: &Sample) {
        self.new_functions.note(&self.walk);
        self.parts.push(&self.walk.frame, sample);
    }

    /// Call it before the stack is copied.
    #[inline(always)]
    pub fn save_for_copy(&mut self, scratch: &Scratch, user: impl User) {
        struct Save<'a, U>(&'a mut Workspace, &'a Scratch, U);
        impl<U: User> Loop for Save<'_, U> {
            #[inline(always)]
            fn round(&mut self, _: u32) -> bool {
                let (work, stack) = (&mut *self.0, LiveMemory(self.2, &self.1.block));
                let found = work.runtimes.v8.save_function(&mut work.walk, &stack);
                if found == Found::Frame {
                    work.parts.push(&work.walk.frame, &self.1.record.sample);
                }
                found != Found::End
            }
        }
        if WALKS_EVERY_RUNTIME && config!(runtimes) != 0 && self.runtimes.generator == walker::V8 {
            self.walk.next = scratch.user.cursor.fp;
            Save(self, scratch, user).repeat(MAX_FRAMES as u32);
        }
    }

    /// Call it after the native walk and any copy. It adds all runtime frames to the record.
    #[inline(always)]
    pub fn finish(&mut self, scratch: &mut Scratch, user: impl User) {
        if read_volatile(&self.runtimes.interpreter) | read_volatile(&self.runtimes.generator) != 0
        {
            self.walk_interpreter(&scratch.record.sample, user);
            (self.new_functions).announce(&self.runtimes, &scratch.record.sample, user);
            (self.parts).finish(scratch, self.runtimes.needs_stack_pointers());
        }
    }

    #[inline(always)]
    fn walk_interpreter(&mut self, sample: &Sample, user: impl User) {
        struct Walk<'a, U>(&'a mut Workspace, &'a Sample, U);
        impl<U: User> Loop for Walk<'_, U> {
            #[inline(always)]
            fn round(&mut self, _: u32) -> bool {
                let work = &mut *self.0;
                match work.runtimes.step_interpreter(&mut work.walk, &self.2) {
                    Found::Frame => {
                        work.walk.depth += u64::from(work.walk.frame.key != 0);
                        if work.walk.depth > MAX_FRAMES as u64 {
                            return false;
                        }
                        work.keep(self.1);
                    }
                    Found::Nothing => {}
                    Found::End => return work.parts.stop(StackStatus::Complete),
                    Found::Unreadable => return work.parts.stop(StackStatus::UnreadableStack),
                }
                true
            }
        }
        self.parts.stop(StackStatus::TooDeep);
        Walk(self, sample, user).repeat(MAX_STEPS);
    }
}
