//! Which rows a report shows, and which it folds into "others".
//!
//! Numbers given to `--summary-cutoff` are followed to the letter. Without them a row must rest on
//! enough samples and be a fair share of all that was measured, so a flat profile makes a short report.

use std::ops::Deref;

use caliper_model::{EventKind, Tally};
use caliper_profile::View;
use caliper_profile::view::worth;

use super::style::Style;

/// Fewer samples than this say next to nothing about a row.
pub const FEW_SAMPLES: u64 = 3;
/// Fewer cannot be broken down.
const SECTION_SAMPLES: u64 = 10;
/// The `--top` that the limits below are for. A larger one relaxes them in proportion.
const USUAL_TOP: usize = 10;
/// The most rows of a table.
const TABLE_ROWS: usize = 15;
const MINOR_PERCENT: u64 = 15;

/// The least percentage that earns a place.
#[derive(Clone, Copy)]
pub enum Least {
    Row,
    /// A call path, a caller or a callee, or a function's source.
    Call,
    /// A section, an entry in the call graph, or a line of a function.
    Entry,
}

/// A number of rows, with more for a larger `--top`.
pub fn scaled(style: &Style, rows: usize) -> usize {
    rows.saturating_mul(style.top.max(USUAL_TOP)) / USUAL_TOP
}

/// A style, as it applies to one view.
#[derive(Clone, Copy)]
pub struct Folding<'a> {
    style: &'a Style,
    /// The view's weight.
    own: u64,
    /// The weight of which a row must be a fair share.
    base: u64,
    /// Every occurrence was kept, so even one is a fact.
    is_exact: bool,
    grain: Option<u64>,
}

impl<'a> Folding<'a> {
    pub fn new(style: &'a Style, view: &View) -> Self {
        let event = view.profile.event(Some(&view.event.name));
        let takes_each = event.is_ok_and(|id| view.profile.period(id) == 1);
        Self {
            style,
            own: view.total.weight,
            base: view.total.weight,
            is_exact: view.event.kind == EventKind::Waits || takes_each,
            grain: view.grain(),
        }
    }

    /// For a view that is a part of a larger weight, and gets room in proportion.
    pub fn within(self, base: u64) -> Self {
        Self { base, ..self }
    }

    /// For rows that divide one row's weight.
    pub fn inside(self, own: u64) -> Self {
        Self { own, ..self }.within(own)
    }

    pub fn is_brief(&self) -> bool {
        self.cutoff.is_auto
    }

    /// Whether there are enough samples to show.
    pub fn is_firm(&self, tally: Tally) -> bool {
        let is_any_enough = self.is_exact || self.cutoff.shows_everything();
        worth(tally, self.grain) >= if is_any_enough { 1 } else { FEW_SAMPLES }
    }

    /// Whether a brief report has room for it.
    pub fn earns(&self, least: Least, tally: Tally) -> bool {
        let percent = match least {
            Least::Row => 0.5,
            Least::Call => 1.0,
            Least::Entry => 2.0,
        };
        let share = tally.weight as f64 * 100.0 / self.base.max(1) as f64;
        self.is_firm(tally) && share * self.scaled(USUAL_TOP) as f64 >= percent * USUAL_TOP as f64
    }

    pub fn scaled(&self, rows: usize) -> usize {
        scaled(self.style, rows)
    }

    /// Whether a brief report gives the view a section. The heaviest view needs only one row to show.
    pub fn earns_section(&self, view: &View, is_heaviest: bool) -> bool {
        if view.worth() >= SECTION_SAMPLES || self.is_exact {
            return is_heaviest || self.earns(Least::Entry, view.total);
        }
        let functions = view.rank_stacks(|stack| Some(view.catalog.leaf_position(stack).function));
        is_heaviest && functions.iter().any(|row| self.is_firm(row.1))
    }

    /// Whether the view is so small a part that a brief report gives only its functions.
    pub fn is_minor(&self) -> bool {
        let is_asked_for = self.top > USUAL_TOP || self.details.has_instructions();
        self.is_brief() && !is_asked_for && self.own < self.base / 100 * MINOR_PERCENT
    }

    /// Takes the rows that a table does not show out of some, which come heaviest first.
    pub fn split_off<T>(&self, rows: &mut Vec<T>, tally: impl Fn(&T) -> Tally) -> Vec<T> {
        if !self.is_brief() {
            return (self.cutoff).split_off(rows, |row| tally(row).weight, self.own);
        }
        let mut shown = 0;
        let is_folded = |row: &mut T| {
            let is_early = shown < self.cutoff.min_rows && self.is_firm(tally(row));
            let fits = shown < self.scaled(TABLE_ROWS);
            let stays = fits && (is_early || self.earns(Least::Row, tally(row)));
            shown += usize::from(stays);
            !stays
        };
        rows.extract_if(.., is_folded).collect()
    }

    /// How many rows deserve a closer look, of tallies in falling order.
    pub fn hottest(&self, least: Least, tallies: impl Iterator<Item = Tally>) -> usize {
        let deserves = |&(index, tally): &(usize, Tally)| {
            if self.is_brief() {
                self.earns(least, tally)
            } else {
                tally.samples > 0 && (index == 0 || self.is_firm(tally))
            }
        };
        let rows = tallies.take(self.top).enumerate().take_while(deserves);
        (self.cutoff).rows(rows.map(|(_, tally)| tally.weight), self.own)
    }
}

impl Deref for Folding<'_> {
    type Target = Style;

    fn deref(&self) -> &Style {
        self.style
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows that a table shows, of samples that weigh 1 each.
    fn shown(style: &Style, base: u64, is_exact: bool, rows: &[u64]) -> Vec<u64> {
        let (mut rows, own) = (rows.to_vec(), rows.iter().sum());
        let folding = Folding {
            grain: None,
            style,
            own,
            base,
            is_exact,
        };
        let tally = |&samples: &u64| Tally {
            samples,
            weight: samples,
        };
        folding.split_off(&mut rows, tally);
        rows
    }

    #[test]
    fn one_or_two_samples_fold_unless_they_are_exact_or_asked_for() {
        let mut style = Style::plain(Vec::new());
        assert_eq!(shown(&style, 11, false, &[5, 3, 2, 1]), [5, 3]);
        assert_eq!(shown(&style, 11, true, &[5, 3, 2, 1]), [5, 3, 2, 1]);
        style.cutoff = "0".parse().unwrap();
        assert_eq!(shown(&style, 11, false, &[5, 3, 2, 1]), [5, 3, 2, 1]);
    }

    #[test]
    fn a_minor_program_gets_fewer_rows_and_a_larger_top_gives_more() {
        let mut style = Style::plain(Vec::new());
        assert_eq!(shown(&style, 400, false, &[10; 40]).len(), 15);
        assert_eq!(shown(&style, 4000, false, &[10; 40]).len(), 5);
        style.top = 20;
        assert_eq!(shown(&style, 4000, false, &[10; 40]).len(), 30);
    }
}
