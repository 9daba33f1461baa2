//! A call path as text, and what it gives up when it is too long.

use std::iter::zip;

use caliper_base::text::{push_stack_name, sanitize};
use caliper_profile::Catalog;
use caliper_profile::ids::FunctionId;
use unicode_width::UnicodeWidthStr;

use crate::boilerplate::{is_boilerplate, is_library};
use crate::shorten;

/// A path that shares this many steps with the one above does not repeat them.
const LONG_PREFIX: usize = 8;
/// The outermost caller, a gap, the leaf and its caller.
const LEAST_STEPS: usize = 4;
/// The most of a path that is fitted to a few lines.
const BRIEF_STEPS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Step<'a> {
    /// One function, as often as it called itself.
    Calls(&'a [FunctionId]),
    /// The callers that the walk did not reach.
    Unknown,
    AsAbove,
    Omitted(usize),
}

/// From the outermost caller.
#[derive(Clone)]
pub struct Steps<'a> {
    catalog: &'a Catalog,
    steps: Vec<Step<'a>>,
}

impl<'a> Steps<'a> {
    /// `functions` has the leaf first.
    pub fn new(catalog: &'a Catalog, functions: &'a [FunctionId], is_complete: bool) -> Self {
        let calls = functions.chunk_by(|a, b| a == b).rev().map(Step::Calls);
        let unknown = (!is_complete).then_some(Step::Unknown);
        let steps = unknown.into_iter().chain(calls).collect();
        Self { catalog, steps }
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// The leaf always stays.
    pub fn drop_boilerplate(&mut self) {
        let catalog = self.catalog;
        let mut callees = self.steps.clone().into_iter().skip(1);
        self.steps.retain(|&step| match (step, callees.next()) {
            (Step::Calls(&[function, ..]), Some(Step::Calls(&[callee, ..]))) => {
                let language = catalog.module_of(function).language;
                !is_boilerplate(language, catalog.name_of(function), catalog.name_of(callee))
            }
            _ => true,
        });
    }

    /// Leaves out a long start that the path `above` has shown, and then lets `shorten` cut the rest.
    pub fn shorten_below(&mut self, above: &mut Option<Self>, shorten: impl FnOnce(&mut Self)) {
        let earlier = above.iter().flat_map(|path| &path.steps);
        let is_shared = |&(a, b): &(&Step, &Step)| a == b;
        let shared = zip(&self.steps, earlier).take_while(is_shared).count();
        // The last shared step stays, to say where the two part.
        let repeated = if shared >= LONG_PREFIX { shared - 1 } else { 0 };
        let mut shown = self.clone();
        self.steps.drain(..repeated);
        shorten(self);
        let is_omitted = |step: &Step| matches!(step, Step::Omitted(_));
        if let Some(first) = self.steps.iter().position(is_omitted) {
            shown.steps.truncate(repeated + first);
        }
        if repeated > 0 {
            self.steps.insert(0, Step::AsAbove);
        }
        *above = Some(shown);
    }

    /// Shortens it until it fills no more than so many lines, if it can. A name gets `room`.
    pub fn fit(&mut self, lines: usize, columns: usize, room: usize) {
        let whole = self.steps.clone();
        for most in (LEAST_STEPS..=BRIEF_STEPS).rev() {
            self.steps.clone_from(&whole);
            self.shorten(most);
            let (mut used, mut column) = (1, 0);
            for width in self.texts(Some(room)).iter().map(|text| text.width() + 2) {
                if column > 0 && column + width > columns {
                    (used, column) = (used + 1, 0);
                }
                column += width + 1;
            }
            if used <= lines {
                return;
            }
        }
    }

    /// To `most` steps. The insides of the kernel and of the standard
    /// libraries go first, the longest stretch first, and only then the program's own middle.
    pub fn shorten(&mut self, most: usize) {
        while let excess @ 1.. = self.len().saturating_sub(most.max(LEAST_STEPS)) {
            let inside = self.longest_inside();
            if inside.len() >= 2 {
                self.omit(inside.start..inside.end.min(inside.start + excess + 1));
            } else {
                let first = (most / 4).max(1);
                self.omit(first..first + excess + 1);
            }
        }
    }

    /// Of the stretches of steps in the system's code, without the call into each and the leaf.
    fn longest_inside(&self) -> std::ops::Range<usize> {
        let catalog = self.catalog;
        // Code of one kind is one stretch, so that a system call is named as well as its wrapper.
        let kind = |step: &Step| match *step {
            Step::Calls(&[function, ..]) => {
                let is_kernel = catalog.module_of(function).language.is_kernel();
                is_library(catalog, function).then_some(is_kernel)
            }
            _ => None,
        };
        let (mut start, mut longest) = (0, 0..0);
        for stretch in self.steps[..self.len() - 1].chunk_by(|a, b| kind(a) == kind(b)) {
            if kind(&stretch[0]).is_some() && stretch.len() - 1 > longest.len() {
                longest = start + 1..start + stretch.len();
            }
            start += stretch.len();
        }
        longest
    }

    fn omit(&mut self, mut range: std::ops::Range<usize>) {
        let is_omitted = |index: usize| matches!(self.steps.get(index), Some(Step::Omitted(_)));
        range.start -= usize::from(is_omitted(range.start.wrapping_sub(1)));
        range.end += usize::from(is_omitted(range.end));
        let sizes = self.steps[range.clone()].iter().map(|step| match step {
            Step::Omitted(steps) => *steps,
            _ => 1,
        });
        let omitted = Step::Omitted(sizes.sum());
        self.steps.splice(range, [omitted]);
    }

    /// With `room`, a name loses its parameters and gets no more columns than that.
    pub fn texts(&self, room: Option<usize>) -> Vec<String> {
        let text = |step: &Step| match *step {
            Step::Unknown => "(unknown)".to_owned(),
            Step::AsAbove => "(as above)".to_owned(),
            Step::Omitted(steps) => format!("({steps} more)"),
            Step::Calls(same) => self.name(same, room),
        };
        self.steps.iter().map(text).collect()
    }

    fn name(&self, same: &[FunctionId], room: Option<usize>) -> String {
        let is_kernel = self.catalog.module_of(same[0]).language.is_kernel();
        let mut name = String::new();
        push_stack_name(&mut name, self.catalog.name_of(same[0]), is_kernel);
        let repeats = match same.len() {
            1 => String::new(),
            calls => format!(" (x{calls})"),
        };
        if let Some(room) = room {
            let bare = shorten::without_parameters(&sanitize(&name));
            name = shorten::function(&bare, room.saturating_sub(repeats.len()));
        }
        name + &repeats
    }
}
