//! The warnings and notes that a report carries.

use caliper_model::Note;
use caliper_profile::Profile;
use itertools::Itertools;

use super::page::{Page, Tone};

const FIRST_WARNINGS: usize = 2;
const MAX_NOTES: usize = 50;
pub const UNFINISHED: &str =
    "the run has not finished, or Caliper was killed: its last few seconds are missing";

/// The notes of the runs and of this reading, warnings first.
pub struct Notes<'a> {
    is_unfinished: bool,
    notes: Vec<&'a Note>,
}

impl<'a> Notes<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let notes = (profile.notes.iter()).chain(profile.runs().flat_map(|run| &run.notes));
        let notes = notes.unique_by(|note| &note.message);
        Self {
            is_unfinished: profile.runs().any(|run| !run.finished),
            notes: notes.sorted_by_key(|note| !note.warning).collect(),
        }
    }

    fn warnings(&self) -> usize {
        self.notes.partition_point(|note| note.warning)
    }

    /// For the opening of a report.
    pub fn print_first(&self, page: &mut Page) {
        if self.is_unfinished {
            page.field("Warning", UNFINISHED, Tone::Warm);
        }
        let first = &self.notes[..self.warnings().min(FIRST_WARNINGS)];
        first.iter().for_each(|note| page.note(note));
        if let more @ 1.. = self.warnings() - first.len() {
            let text = format!("and {more} more, at the end of the report");
            page.field("", &text, Tone::Warm);
        }
    }

    /// All that [`Self::print_first`] leaves.
    pub fn print_rest(&self, page: &mut Page) {
        print_each(page, &self.notes[self.warnings().min(FIRST_WARNINGS)..]);
    }
}

pub fn print(page: &mut Page, profile: &Profile) {
    let all = Notes::of(profile);
    if all.is_unfinished {
        page.field("Warning", UNFINISHED, Tone::Warm);
    }
    print_each(page, &all.notes);
}

fn print_each(page: &mut Page, notes: &[&Note]) {
    (notes.iter().take(MAX_NOTES)).for_each(|note| page.note(note));
    if let more @ 1.. = notes.len().saturating_sub(MAX_NOTES) {
        let text = format!("and {more} more; `caliper export --table runs` has all");
        page.field("", &text, Tone::Faint);
    }
}
