//! Where in one sample's native stack the frames of its runtimes belong.

use caliper_common::runtime::{RuntimeFrame, walker};
use caliper_model::{Language, StackStatus};

use super::loaded::{ImageRuntimes, Loaded};
use super::merge::{self, NativeStack, Role};
use crate::event::RuntimeStack;
use crate::stack::sampled::SampledProcess;

pub fn language_of(frame: &RuntimeFrame) -> Language {
    match frame.walker {
        walker::PYTHON => Language::Python,
        walker::PHP => Language::Php,
        walker::RUBY => Language::Ruby,
        walker::HOTSPOT => Language::Java,
        _ => Language::JavaScript,
    }
}

/// Each frame with the index of the native one that is its caller, leaf first.
pub fn locate<'a>(
    runtimes: &ImageRuntimes,
    found: &'a RuntimeStack,
    process: &SampledProcess,
    (native, status): (&[u64], StackStatus),
) -> Vec<(usize, &'a RuntimeFrame)> {
    let generated = found
        .generated
        .iter()
        .map(|frame| (usize::from(frame.depth), frame));
    let mut located = Vec::from_iter(generated.filter(|(depth, _)| *depth < native.len()));
    let first = found.interpreted.first();
    let Some(interpreter) = first.and_then(|frame| runtimes.of_language(language_of(frame))) else {
        return located;
    };
    let generating = (runtimes.description.generator == walker::FIXED_FRAME).then_some(process);
    let stack = NativeStack {
        roles: &Vec::from_iter(
            native
                .iter()
                .map(|&address| role(interpreter, address, generating)),
        ),
        stack_pointers: &found.stack_pointers,
        is_complete: status == StackStatus::Complete,
    };
    let is_anchored = runtimes.description.needs_stack_pointers();
    for (depth, run) in merge::place(&found.interpreted, is_anchored, &stack) {
        let functions = run.iter().filter(|frame| frame.key != 0);
        located.extend(functions.map(|frame| (depth, frame)));
    }
    located.sort_by_key(|(depth, _)| *depth);
    located
}

/// `generating` is the process, if its generated code is the interpreter's.
fn role(interpreter: &Loaded, address: u64, generating: Option<&SampledProcess>) -> Role {
    if interpreter.is_dispatch(address) {
        Role::Dispatch
    } else if interpreter.is_handler(address) {
        Role::Handler
    } else if interpreter.has_code(address) {
        Role::Own
    } else if !generating.is_some_and(|process| process.is_generated(address)) {
        Role::Foreign
    } else if interpreter.build.language == Language::Php {
        // It runs in the frame of the dispatch loop.
        Role::Dispatch
    } else {
        Role::Handler
    }
}

/// Whether a native stack shows that there are frames of the language.
pub fn runs_its_language(loaded: &Loaded, frames: &[u64], process: &SampledProcess) -> bool {
    frames.iter().any(|&address| {
        if loaded.is_generator() {
            loaded.is_handler(address) || process.is_generated(address)
        } else if loaded.build.dispatch.is_empty() && loaded.runtime.is_none() {
            loaded.has_code(address)
        } else {
            loaded.is_dispatch(address)
        }
    })
}
