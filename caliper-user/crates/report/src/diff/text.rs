//! The text of `caliper diff`: the answer, the sides, and then the tables.

use caliper_profile::diff::Outcome;

use super::figures::Figures;
use super::report::DiffReport;
use super::tables::{REAL, tone};
use crate::numbers::{counted, date};
use crate::page::{Page, Tone};
use crate::{header, shorten};

impl DiffReport<'_> {
    /// `top` limits the call paths, and in each table the rows that are only noise.
    pub fn print(&self, page: &mut Page, top: usize) {
        let (comparison, total) = (self.comparison, &self.comparison.total);
        page.title("Caliper diff");
        self.print_answer(page);
        self.print_sides(page);
        header::frames(page, self.sides.map(|side| side.1));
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
        if let Some(samples) = samples {
            self.print_functions(page, samples, top);
            if samples.has_stacks && top > 0 {
                self.print_paths(page, samples, top);
            }
        }
        self.print_calls(page, top);
        if comparison.has_several_programs() {
            let (names, changes): (Vec<_>, Vec<_>) = comparison.programs.iter().cloned().unzip();
            self.print_named(page, "Program", &names, &changes, top);
        }
        if let Some(samples) = samples {
            let changes = samples.module_changes();
            self.print_named(page, "Load Module", &samples.modules, &changes, top);
        }
        self.print_counters(page);
    }

    fn print_answer(&self, page: &mut Page) {
        let (comparison, total) = (self.comparison, &self.comparison.total);
        if let Some(gate) = &self.gate {
            let tone = match gate.outcome {
                Outcome::Passed => Tone::Strong,
                Outcome::Undecided => Tone::Warm,
                Outcome::Failed => Tone::Hot,
            };
            page.field("Gate", &self.gate_sentence(gate), tone);
        }
        let change = Figures::new(comparison).sentence(total);
        let text = format!("{}: {change}", Figures::metric(comparison));
        page.field("Total", &text, tone(total));
        for (index, cause) in self.cause_sentences().iter().enumerate() {
            page.field(if index == 0 { "Cause" } else { "" }, cause, Tone::Plain);
        }
    }

    fn print_sides(&self, page: &mut Page) {
        for (side, (label, (path, profile))) in ["Base", "New"].iter().zip(self.sides).enumerate() {
            let mut facts = Vec::new();
            if let Some(run) = profile.runs().next() {
                facts.push(shorten::end_cut(&header::target(run), 200));
                facts.push(match self.comparison.runs[side] {
                    1 => date(run.start),
                    runs if self.comparison.is_paired => counted(runs, "run") + " by turns",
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
}
