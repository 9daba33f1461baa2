//! The text of `caliper diff`.

use caliper_model::Unit;
use caliper_profile::diff::{Change, GateOutcome, Samples};
use itertools::{chain, repeat_n};

use super::figures::Figures;
use super::report::{DiffReport, steps};
use crate::functions::NAME_COLUMNS;
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{counted, date, others};
use crate::page::{Page, Tone};
use crate::style::SortBy;
use crate::{header, shorten};

/// Marks a change that is beyond its noise.
const REAL: &str = "*";
/// A longer call path loses its middle.
const MAX_STEPS: usize = 24;

impl DiffReport<'_> {
    /// `top` limits the call paths, and in each table the rows that are only noise.
    pub fn print(&self, page: &mut Page, top: usize) {
        let (comparison, total) = (self.comparison, &self.comparison.total);
        page.title("Caliper diff");
        self.print_sides(page);
        header::frames(page, self.sides.map(|side| side.1));
        let change = Figures::new(comparison).sentence(total);
        let text = format!("{}: {change}", Figures::metric(comparison));
        page.field("Total", &text, tone(total));
        if let Some((limit, outcome)) = self.gate {
            let tone = Tone::Hot.when(outcome == GateOutcome::Regression);
            page.field("Gate", &self.gate_sentence(limit, outcome), tone);
        }
        for note in &comparison.remarks.notes {
            page.note(note);
        }
        let samples = (comparison.samples.as_ref()).filter(|samples| !samples.total.is_empty());
        if samples.is_some() || total.noise.is_some() && !comparison.counters.is_empty() {
            page.gap();
            let text = format!(
                "A change marked {REAL} is beyond its noise. Chance could explain the others."
            );
            page.paragraph(&text, Tone::Faint);
        }
        self.print_counters(page);
        self.print_calls(page, top);
        if comparison.has_several_programs() {
            let (names, changes): (Vec<_>, Vec<_>) = comparison.programs.iter().cloned().unzip();
            self.print_named(page, "Program", &names, &changes, top);
        }
        if let Some(samples) = samples {
            let changes = samples.module_changes();
            self.print_named(page, "Load Module", &samples.modules, &changes, top);
            self.print_functions(page, samples, top);
            if samples.has_stacks && top > 0 {
                self.print_paths(page, samples, top);
            }
        }
    }

    fn print_sides(&self, page: &mut Page) {
        for (side, (label, (path, profile))) in ["Base", "New"].iter().zip(self.sides).enumerate() {
            let mut facts = Vec::new();
            if let Some(run) = profile.runs().next() {
                facts.push(shorten::end_cut(&header::target(run), 200));
                facts.push(match self.comparison.runs[side] {
                    1 => date(run.start),
                    runs => counted(runs, "run"),
                });
            }
            let samples = self.comparison.samples.iter();
            facts.extend(samples.map(|both| counted(both.total.samples[side] as usize, "sample")));
            if !profile.selection.typed.is_empty() {
                facts.push(format!("narrowed by {}", profile.selection.typed.join(" ")));
            }
            let text = format!("{}: {}", path.display(), facts.join(", "));
            page.field(label, &text, Tone::Plain);
        }
    }

    fn print_counters(&self, page: &mut Page) {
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

    fn print_calls(&self, page: &mut Page, top: usize) {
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

    fn print_named(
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

    fn print_functions(&self, page: &mut Page, samples: &Samples, top: usize) {
        let figures = Figures::new(self.comparison);
        let (own, total) = (samples.own_changes(), samples.total_changes());
        let (heading, changes, other_title, others) = match self.sort_by {
            SortBy::Total => ("Changes by Function, with Callees", &total, "Self", &own),
            _ => ("Changes by Function", &own, "With callees", &total),
        };
        let mut rows = self.shown(changes, top);
        self.order(&mut rows, |row| &samples.functions[row].name);
        page.heading(heading);
        let mut grid = grid(chain([(other_title, Kind::Number)], NAME_COLUMNS));
        for &row in &rows {
            let (function, other) = (&samples.functions[row], &others[row]);
            let other = (samples.has_stacks)
                .then(|| Cell::toned(figures.amount(other.amount()), tone(other)));
            let names = [Cell::faint(&function.module), (&function.name).into()];
            let own = cells(figures, &changes[row]);
            grid.row(chain!(own, [other.unwrap_or_default()], names));
        }
        // Totals overlap, so what is left of them has no sum.
        if self.sort_by != SortBy::Total {
            self.remainder(&mut grid, changes, &rows, 2);
        }
        grid.print(page);
    }

    fn print_paths(&self, page: &mut Page, samples: &Samples, top: usize) {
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
            let (change, mut steps) = (&changes[row], steps(samples, row));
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
            ["", &amount, "", "", &base, &new],
            repeat_n("", blank_cells),
        );
        grid.row(cells.chain([&*label]).map(Cell::faint));
    }
}

fn grid<'a>(more: impl IntoIterator<Item = (&'a str, Kind)>) -> Grid {
    let figures = titled(Kind::Number, ["", "Change", "%", "Noise", "Base", "New"]);
    Grid::new(chain(figures, more))
}

fn cells(figures: Figures, change: &Change) -> [Cell; 6] {
    let noise = change.noise.map(|noise| figures.value(noise));
    [
        Cell::toned(if change.is_real() { REAL } else { "" }, tone(change)),
        Cell::toned(figures.amount(change.amount()), tone(change)),
        Cell::toned(Figures::percent(change), tone(change)),
        Cell::faint(noise.unwrap_or_default()),
        figures.value(change.base).into(),
        figures.value(change.new).into(),
    ]
}

fn tone(change: &Change) -> Tone {
    let grew = change.amount() > 0.0;
    (if grew { Tone::Hot } else { Tone::Strong }).when(change.is_real())
}
