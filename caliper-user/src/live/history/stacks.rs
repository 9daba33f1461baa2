//! Stacks and their frames, and the calls that are shown for them.

use std::sync::Arc;

use caliper_model::{self as model, FrameId, Segment, StackId, StackStatus};
use caliper_profile::catalog::Module;
use caliper_profile::library::{Call, calling_index};
use caliper_profile::runtimes::folding::{Role, fold};
use caliper_profile::runtimes::frames::Frames;
use rustc_hash::FxHashSet;

use super::functions::{FunctionKey, Functions};
use super::rows::Rows;

/// For the stacks that no sum refers to, but a later sample could.
const MOST_STACK_BYTES: usize = 64 << 20;

/// A place in the source.
pub struct Position {
    pub function: FunctionKey,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

struct Frame {
    module: Arc<Module>,
    role: Role,
    /// The innermost inlined call first.
    positions: Box<[Position]>,
}

/// A stack as it is shown.
#[derive(Default)]
pub struct Path<'a> {
    /// Leaf first, with inlined calls expanded. It is empty if the stack is no longer known.
    pub positions: Vec<&'a Position>,
    /// The index of the position whose Self a sample is.
    pub own: usize,
    pub is_cut_short: bool,
}

#[derive(Default)]
pub struct Stacks {
    shown: Frames,
    pub functions: Functions,
    modules: Rows<Arc<Module>>,
    files: FxHashSet<Arc<str>>,
    frames: Rows<Frame>,
    stacks: Rows<model::Stack>,
}

impl Stacks {
    pub fn new(shown: Frames) -> Self {
        Self {
            shown,
            ..Self::default()
        }
    }

    pub fn add(&mut self, rows: &Segment) {
        for row in rows.modules.iter().cloned() {
            let module = Module {
                name: row.name,
                path: row.path,
                build_id: row.build_id,
                language: row.language,
                runtime: row.runtime,
                folded: false,
            };
            self.modules.insert(row.id, Arc::new(module));
        }
        for row in &rows.frames {
            let Some(module) = self.modules.get(row.module).cloned() else {
                continue;
            };
            let position = |symbol: &model::Symbol| Position {
                function: self.functions.add(&module, symbol),
                file: symbol
                    .file
                    .as_deref()
                    .map(|file| intern(&mut self.files, file)),
                line: symbol.line,
            };
            let frame = Frame {
                positions: row.symbols.iter().map(position).collect(),
                role: Role::of(row, &module),
                module,
            };
            self.frames.insert(row.id, frame);
        }
        self.functions.settle();
        for row in &rows.stacks {
            self.stacks.insert(row.id, row.clone());
        }
    }

    /// As in the reports, a sample of a thread that `is_running` is the Self of its leaf, and any
    /// other is the Self of the program's own function that waits.
    pub fn path(&self, id: Option<StackId>, is_running: bool) -> Path<'_> {
        let Some((stack, frames)) = self
            .stacks
            .get(id)
            .and_then(|stack| Some((stack, self.shown_frames(stack)?)))
        else {
            return Path::default();
        };
        let own = if is_running {
            0
        } else {
            calling_index(frames.iter().flat_map(|frame| {
                frame.positions.iter().map(|at| Call {
                    module: &frame.module,
                    function: (self.functions.get(at.function))
                        .map_or("", |function| &function.name),
                    file: at.file.as_deref(),
                })
            }))
        };
        Path {
            positions: frames.iter().flat_map(|frame| &frame.positions).collect(),
            own,
            is_cut_short: !matches!(stack.status, StackStatus::Complete | StackStatus::NotWalked),
        }
    }

    fn shown_frames(&self, stack: &model::Stack) -> Option<Vec<&Frame>> {
        let frames = stack.frames.iter().map(|&id| self.frames.get(id));
        let mut frames: Vec<&Frame> = frames.collect::<Option<_>>()?;
        let roles = Vec::from_iter(frames.iter().map(|frame| frame.role));
        let stays = match self.shown {
            Frames::Folded if !stack.lacks_runtime_frames => fold(&roles),
            Frames::Native => (frames
                .iter()
                .map(|frame| !frame.module.language.is_runtime()))
            .collect(),
            _ => return Some(frames),
        };
        if stays.contains(&true) {
            let mut stays = stays.into_iter();
            frames.retain(|_| stays.next() == Some(true));
        }
        Some(frames)
    }

    /// Keeps the stacks that are `used`, the `newest` stacks and frames, and all that those need.
    pub fn trim(&mut self, used: &FxHashSet<StackId>, newest: usize) {
        let size = |stack: &model::Stack| stack.frames.len() * size_of::<FrameId>();
        (self.stacks).trim((newest, MOST_STACK_BYTES), size, |id, _| used.contains(&id));
        let frames = FxHashSet::from_iter(self.stacks.values().flat_map(|stack| &stack.frames));
        (self.frames).trim((newest, 1), |_| 0, |id, _| frames.contains(&id));
        let positions = self.frames.values().flat_map(|frame| &frame.positions);
        (self.functions).trim(&positions.map(|at| at.function).collect());
        (self.modules).trim(
            (newest, 1),
            |_| 0,
            |_, module| Arc::strong_count(module) > 1,
        );
        self.files.retain(|file| Arc::strong_count(file) > 1);
    }
}

fn intern(texts: &mut FxHashSet<Arc<str>>, text: &str) -> Arc<str> {
    texts.get(text).cloned().unwrap_or_else(|| {
        let text = Arc::<str>::from(text);
        texts.insert(text.clone());
        text
    })
}
