//! The text of `caliper diff`.

use caliper_analysis::diff::{Change, Samples, Verdict};

use super::{DiffReport, Figures, steps};
use crate::grid::{Cell, Grid, Kind};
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
        let text = format!(
            "{}: {}",
            Figures::metric(comparison),
            Figures::new(comparison).sentence(total)
        );
        page.field("Total", &text, tone(total));
        if let Some((limit, verdict)) = self.gate {
            let tone = if verdict == Verdict::Regression {
                Tone::Hot
            } else {
                Tone::Plain
            };
            page.field("Gate", &self.gate_sentence(limit, verdict), tone);
        }
        for note in &comparison.remarks.notes {
            page.note(note);
        }
        let samples = comparison
            .samples
            .as_ref()
            .filter(|it| !it.total.is_empty());
        if samples.is_some() || total.noise.is_some() && !comparison.counters.is_empty() {
            page.gap();
            page.paragraph(
                &format!(
                    "A change marked {REAL} is beyond its noise. Chance could explain the others."
                ),
                Tone::Faint,
            );
        }
        self.print_counters(page);
        if comparison.has_several_programs() {
            let (names, changes): (Vec<_>, Vec<_>) = comparison.programs.iter().cloned().unzip();
            self.print_named(page, "Program", &names, &changes, top);
        }
        if let Some(samples) = samples {
            self.print_named(
                page,
                "Load Module",
                &samples.modules,
                &samples.module_changes(),
                top,
            );
            self.print_functions(page, samples, top);
            if samples.has_stacks && top > 0 {
                self.print_paths(page, samples, top);
            }
        }
    }

    fn print_sides(&self, page: &mut Page) {
        for (side, (label, (path, profile))) in ["Base", "New"].iter().zip(self.sides).enumerate() {
            let mut facts = Vec::new();
            if let Some(entry) = profile.runs().next() {
                facts.push(shorten::end_cut(&header::target(&entry.run), 200));
                facts.push(match self.comparison.runs[side] {
                    1 => date(entry.run.start),
                    runs => counted(runs, "run"),
                });
            }
            let samples = self.comparison.samples.iter();
            facts.extend(samples.map(|it| counted(it.total.samples[side] as usize, "sample")));
            if !profile.selection.typed.is_empty() {
                facts.push(format!("narrowed by {}", profile.selection.typed.join(" ")));
            }
            page.field(
                label,
                &format!("{}: {}", path.display(), facts.join(", ")),
                Tone::Plain,
            );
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
            let name = format!(
                "{}{}",
                row.event.name,
                if row.exact { "" } else { " (scaled)" }
            );
            grid.row(cells(figures, &row.change).into_iter().chain([name.into()]));
        }
        grid.print(page);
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
            grid.row(
                cells(figures, &changes[row])
                    .into_iter()
                    .chain([(&names[row]).into()]),
            );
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
        let mut grid = grid([
            (other_title, Kind::Number),
            ("Module", Kind::Text),
            ("Function", Kind::Function),
        ]);
        for &row in &rows {
            let (function, other) = (&samples.functions[row], &others[row]);
            let other = match samples.has_stacks {
                true => Cell::toned(figures.amount(other.amount()), tone(other)),
                false => Cell::default(),
            };
            let names = [
                other,
                Cell::toned(&function.module, Tone::Faint),
                (&function.name).into(),
            ];
            grid.row(cells(figures, &changes[row]).into_iter().chain(names));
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
            let steps =
                steps
                    .iter()
                    .enumerate()
                    .map(|(index, step)| match shorten::function(step, room) {
                        name if index < last => (name + " >", Tone::Plain),
                        name => (name, Tone::Strong),
                    });
            let text = format!(
                "{REAL} {}: {}",
                figures.amount(change.amount()),
                figures.sentence(change)
            );
            page.paragraph(&text, tone(change));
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
        shown
            .iter()
            .for_each(|&row| hidden[row] = Change::default());
        hidden.retain(|change| !change.is_empty());
        if hidden.is_empty() {
            return;
        }
        let sum = |side: fn(&Change) -> f64| hidden.iter().map(side).sum::<f64>();
        let (base, new, figures) = (
            sum(|it| it.base),
            sum(|it| it.new),
            Figures::new(self.comparison),
        );
        let blank = String::new;
        let cells = [
            blank(),
            figures.amount(new - base),
            blank(),
            blank(),
            figures.value(base),
            figures.value(new),
        ];
        let label = others(hidden.len());
        let cells = cells
            .into_iter()
            .chain(vec![blank(); blank_cells])
            .chain([label]);
        grid.row(cells.map(|text| Cell::toned(text, Tone::Faint)));
    }
}

fn grid<const N: usize>(more: [(&str, Kind); N]) -> Grid {
    let figures = ["", "Change", "%", "Noise", "Base", "New"].map(|title| (title, Kind::Number));
    Grid::new(figures.into_iter().chain(more))
}

fn cells(figures: Figures, change: &Change) -> [Cell; 6] {
    [
        Cell::toned(if change.is_real() { REAL } else { "" }, tone(change)),
        Cell::toned(figures.amount(change.amount()), tone(change)),
        Cell::toned(Figures::percent(change), tone(change)),
        Cell::toned(
            change.noise.map(|it| figures.value(it)).unwrap_or_default(),
            Tone::Faint,
        ),
        figures.value(change.base).into(),
        figures.value(change.new).into(),
    ]
}

fn tone(change: &Change) -> Tone {
    match change.is_real() {
        true if change.amount() > 0.0 => Tone::Hot,
        true => Tone::Strong,
        false => Tone::Plain,
    }
}
