//! The tables of `caliper diff`.

use caliper_model::Unit;
use caliper_profile::diff::{Change, Samples};
use itertools::{chain, repeat_n};

use super::figures::Figures;
use super::report::{DiffReport, steps, subject};
use crate::boilerplate::is_boilerplate;
use crate::folding::FEW_SAMPLES;
use crate::functions::NAME_COLUMNS;
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::others;
use crate::page::{Page, Tone};
use crate::shorten;
use crate::style::SortBy;

/// Marks a change that is beyond its noise.
pub const REAL: &str = "*";
/// A longer call path loses its middle.
const MAX_STEPS: usize = 24;
/// The column of shares, which only the table of functions fills.
const SHARE: usize = 4;

impl DiffReport<'_> {
    pub(super) fn print_counters(&self, page: &mut Page) {
        if self.comparison.counters.is_empty() {
            return;
        }
        page.heading("Changes by Counter");
        let mut grid = grid([("Event", Kind::Text)]);
        for row in &self.comparison.counters {
            let figures = Figures::like(self.comparison, row.event.unit, &row.change);
            let name = row.event.name.clone() + if row.exact { "" } else { " (scaled)" };
            grid.row(cells(figures, &row.change).into_iter().chain([name.into()]));
        }
        grid.print(page);
    }

    pub(super) fn print_calls(&self, page: &mut Page, top: usize) {
        if self.comparison.calls.is_empty() {
            return;
        }
        page.heading("Changes in Calls");
        let mut rows = self.called();
        rows.retain(|row| row.change.amount() != 0.0);
        if rows.is_empty() {
            return page.paragraph("Each function was called as often as before.", Tone::Plain);
        }
        let hidden = rows
            .split_off(top.max(self.cutoff.min_rows).min(rows.len()))
            .len();
        let mut grid = grid(NAME_COLUMNS);
        for row in &rows {
            let figures = Figures::like(self.comparison, Unit::Events, &row.change);
            let name = row.function.name.clone() + if row.exact { "" } else { " (not exact)" };
            let names = [Cell::faint(&row.function.module), name.into()];
            grid.row(chain(cells(figures, &row.change), names));
        }
        grid.print(page);
        if hidden > 0 {
            page.paragraph(&format!("and {hidden} more; --top shows them"), Tone::Faint);
        }
    }

    pub(super) fn print_named(
        &self,
        page: &mut Page,
        subject: &str,
        names: &[String],
        changes: &[Change],
        top: usize,
    ) {
        let mut rows = self.shown(changes, top);
        self.order(&mut rows, |row| &names[row]);
        page.heading(&format!("Changes by {subject}"));
        let (mut grid, figures) = (grid([(subject, Kind::Text)]), Figures::new(self.comparison));
        for &row in &rows {
            grid.row(chain(cells(figures, &changes[row]), [(&names[row]).into()]));
        }
        self.remainder(&mut grid, changes, &rows, 0);
        grid.print(page);
    }

    pub(super) fn print_functions(&self, page: &mut Page, samples: &Samples, top: usize) {
        let figures = Figures::new(self.comparison);
        let (own, total) = (samples.own_changes(), samples.total_changes());
        let (heading, changes, other_title, others) = match self.sort_by {
            SortBy::Total => ("Changes by Function, with Callees", &total, "Self", &own),
            _ => ("Changes by Function", &own, "With callees", &total),
        };
        let (causes, shares) = (&self.comparison.causes, samples.own_shares());
        let leaders = causes
            .iter()
            .flat_map(|cause| [subject(cause).0, cause.function]);
        let mut rows = self.led_by(leaders, self.shown(changes, top));
        self.order(&mut rows, |row| &samples.functions[row].name);
        page.heading(heading);
        let columns = titled(Kind::Number, [other_title]);
        let mut grid = grid(chain(columns, NAME_COLUMNS));
        for &row in &rows {
            let (function, change, other) = (&samples.functions[row], &changes[row], &others[row]);
            let mut cells = Vec::from(cells(figures, change));
            if self.sort_by != SortBy::Total {
                cells[SHARE] = share_cell(&shares[row]);
            }
            if change.is_empty() {
                cells.fill(Cell::default());
            }
            let mut amount = figures.amount(other.amount());
            if !change.is_real() && causes.iter().any(|cause| cause.function == row) {
                cells[0] = Cell::toned(REAL, tone(other));
                amount = format!("{REAL} {amount}");
            }
            let other = (samples.has_stacks).then(|| Cell::toned(amount, tone(other)));
            let names = [Cell::faint(&function.module), (&function.name).into()];
            grid.row(chain!(cells, [other.unwrap_or_default()], names));
        }
        // Totals overlap, so what is left of them has no sum.
        if self.sort_by != SortBy::Total {
            self.remainder(&mut grid, changes, &rows, 2);
        }
        grid.print(page);
    }

    pub(super) fn print_paths(&self, page: &mut Page, samples: &Samples, top: usize) {
        let (changes, figures) = (samples.paths(), Figures::new(self.comparison));
        let mut rows = self.chosen(&changes);
        rows.retain(|&row| changes[row].is_real());
        let hidden = rows.split_off(top.min(rows.len())).len();
        self.order(&mut rows, |row| steps(samples, row));
        page.heading("Changes by Call Path");
        if rows.is_empty() {
            page.paragraph("No call path changed beyond its noise.", Tone::Plain);
        }
        for row in rows {
            let (change, mut steps) = (&changes[row], telling_steps(samples, row));
            if steps.len() > MAX_STEPS && page.layout.width != usize::MAX {
                let gap = format!("({} more)", steps.len() - MAX_STEPS + 1);
                steps.splice(4..steps.len() - MAX_STEPS + 5, [gap]);
            }
            let (last, room) = (steps.len() - 1, page.layout.width.saturating_sub(10));
            let steps = steps.iter().map(|step| shorten::function(step, room));
            let steps = steps.enumerate().map(|(index, name)| match index {
                _ if index < last => (name + " >", Tone::Plain),
                _ => (name, Tone::Strong),
            });
            let (amount, sentence) = (figures.amount(change.amount()), figures.sentence(change));
            page.paragraph(&format!("{REAL} {amount}: {sentence}"), tone(change));
            page.flow("      ", steps);
        }
        if hidden > 0 {
            page.paragraph(&format!("and {hidden} more; --top shows them"), Tone::Faint);
        }
    }

    fn shown(&self, changes: &[Change], top: usize) -> Vec<usize> {
        let mut rows = self.chosen(changes);
        // A row of exact counts has no samples at all.
        let is_thin = |change: &Change| (1..FEW_SAMPLES).contains(&change.samples.iter().sum());
        rows.retain(|&row| !(self.cutoff.is_auto && is_thin(&changes[row])));
        let real = rows.partition_point(|&row| changes[row].is_real());
        rows.truncate(real.saturating_add(top).max(self.cutoff.min_rows));
        rows
    }

    /// One row for all that is not shown, so that the columns still add up.
    fn remainder(&self, grid: &mut Grid, changes: &[Change], shown: &[usize], blank_cells: usize) {
        let mut hidden = changes.to_vec();
        for &row in shown {
            hidden[row] = Change::default();
        }
        hidden.retain(|change| !change.is_empty());
        if hidden.is_empty() {
            return;
        }
        let sum = |side: fn(&Change) -> f64| hidden.iter().map(side).sum::<f64>();
        let (base, new) = (sum(|row| row.base), sum(|row| row.new));
        let figures = Figures::new(self.comparison);
        let (amount, label) = (figures.amount(new - base), others(hidden.len()));
        let [base, new] = [base, new].map(|side| figures.value(side));
        let cells = chain(
            ["", &amount, "", "", "", &base, &new],
            repeat_n("", blank_cells),
        );
        grid.row(cells.chain([&*label]).map(Cell::faint));
    }
}

fn grid<'a>(more: impl IntoIterator<Item = (&'a str, Kind)>) -> Grid {
    let figures = titled(
        Kind::Number,
        ["", "Change", "%", "Noise", "Share", "Base", "New"],
    );
    Grid::new(chain(figures, more))
}

fn cells(figures: Figures, change: &Change) -> [Cell; 7] {
    let noise = change.noise.map(|noise| figures.value(noise));
    [
        Cell::toned(if change.is_real() { REAL } else { "" }, tone(change)),
        Cell::toned(figures.amount(change.amount()), tone(change)),
        Cell::toned(Figures::percent(change), tone(change)),
        Cell::faint(noise.unwrap_or_default()),
        Cell::default(),
        figures.value(change.base).into(),
        figures.value(change.new).into(),
    ]
}

/// A call path without its boilerplate. The last step always stays.
fn telling_steps(samples: &Samples, node: usize) -> Vec<String> {
    let path = samples.tree.path(node as u32);
    let function = |index: usize| {
        path.get(index)
            .map(|&step| &samples.functions[step as usize])
    };
    let is_telling = |index: usize| {
        let pair = function(index).zip(function(index + 1));
        pair.is_none_or(|(own, callee)| !is_boilerplate(own.language, &own.name, &callee.name))
    };
    let steps = steps(samples, node).into_iter().enumerate();
    Vec::from_iter(steps.filter_map(|(index, step)| is_telling(index).then_some(step)))
}

fn share_cell(share: &Change) -> Cell {
    let text = format!("{:.0}% > {:.0}%", share.base * 100.0, share.new * 100.0);
    Cell::toned(
        text,
        if share.is_real() {
            Tone::Plain
        } else {
            Tone::Faint
        },
    )
}

pub fn tone(change: &Change) -> Tone {
    let grew = change.amount() > 0.0;
    (if grew { Tone::Hot } else { Tone::Strong }).when(change.is_real())
}
