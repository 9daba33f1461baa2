//! `--frames`: which frames of a stored stack are loaded.

use caliper_model as model;
use caliper_profile::catalog::Module;
use caliper_profile::library::starts_with_any;
use caliper_profile::runtimes::folding::{Role, fold};
use caliper_profile::runtimes::frames::Frames;
use rustc_hash::{FxHashMap, FxHashSet};

/// For the stacks of one run. It holds nothing for a run without runtimes.
pub struct StackFilter {
    shown: Frames,
    /// By stored ID, for those that are not [`Role::Plain`].
    roles: FxHashMap<model::FrameId, Role>,
    has_runtime_frames: bool,
    /// How the names start of the leaves that only pass an event on, and their frames.
    relay_names: &'static [&'static str],
    relays: FxHashSet<model::FrameId>,
}

impl StackFilter {
    pub fn new(shown: Frames, run: &model::Run) -> Self {
        Self {
            relay_names: if run.heap.is_some() {
                &["operator new"]
            } else if run
                .events
                .first()
                .is_some_and(model::RunEvent::is_tracepoint)
            {
                &["__traceiter_", "perf_trace_"]
            } else {
                &[]
            },
            relays: FxHashSet::default(),
            shown,
            roles: FxHashMap::default(),
            has_runtime_frames: false,
        }
    }

    pub fn add_frame(&mut self, frame: &model::Frame, module: &Module) {
        if (frame.symbols.last())
            .is_some_and(|symbol| starts_with_any(&symbol.function, self.relay_names))
        {
            self.relays.insert(frame.id);
        }
        self.has_runtime_frames |= module.language.is_runtime();
        let role = match self.shown {
            Frames::Folded => Role::of(frame, module),
            Frames::Native if module.language.is_runtime() => Role::Runtime,
            Frames::Native | Frames::All => Role::Plain,
        };
        if role != Role::Plain {
            self.roles.insert(frame.id, role);
        } else if !self.roles.is_empty() {
            self.roles.remove(&frame.id);
        }
    }

    /// Takes out the frames that are not shown, which can be all, and says whether any were a runtime's.
    pub fn apply(&self, stack: &mut model::Stack) -> bool {
        let caller = stack.frames.iter().position(|id| !self.relays.contains(id));
        stack.frames.drain(..caller.unwrap_or(0));
        if !self.has_runtime_frames || self.roles.is_empty() {
            return false;
        }
        let role = |id| self.roles.get(id).copied().unwrap_or(Role::Plain);
        let roles = Vec::from_iter(stack.frames.iter().map(role));
        let stays = match self.shown {
            Frames::Native => roles.iter().map(|&role| role == Role::Plain).collect(),
            // The machinery may be running a function that the stack does not have.
            _ if stack.lacks_runtime_frames => return false,
            _ => fold(&roles),
        };
        let mut stays = stays.into_iter();
        stack.frames.retain(|_| stays.next() == Some(true));
        stack.frames.len() < roles.len()
    }
}
