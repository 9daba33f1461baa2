//! The flame graph of a comparison.

use std::io::Write;

use anyhow::Result;
use caliper_profile::diff::{Change, Comparison, Samples};
use caliper_report::diff::Figures;

use super::svg::{Chart, Color, Look, NEUTRAL};

/// A box is as wide as the mean of both sides, so code that has gone shows as well as new code.
pub fn write_difference(
    out: &mut dyn Write,
    comparison: &Comparison,
    samples: &Samples,
    title: String,
) -> Result<()> {
    let (tree, functions) = (&samples.tree, &samples.functions);
    let changes = samples.subtrees();
    let figures = Figures::new(comparison);
    let look = |node: u32| {
        let change = &changes[node as usize];
        let function = tree.step(node).map(|step| &functions[step as usize]);
        Look {
            figures: figures.sentence(change),
            module: function.map(|function| function.module.clone()),
            color: growth(change).map_or(NEUTRAL, shade),
        }
    };
    let total = figures.sentence(&samples.total);
    let chart = Chart {
        title,
        facts: vec![
            format!("{}: {total}", Figures::metric(comparison)),
            "widths are the mean of both sides".to_owned(),
        ],
        legend: &[
            (shade(0.7), "grew"),
            (shade(-0.7), "shrank"),
            (NEUTRAL, "within noise"),
        ],
        tree,
        widths: changes.iter().map(|row| row.base + row.new).collect(),
    };
    chart.draw(out, |step| &functions[step as usize].name, look)
}

/// From -1, for code that has gone, to 1, for new code. There is none within the noise.
pub fn growth(change: &Change) -> Option<f64> {
    (change.is_real()).then(|| change.amount() / change.base.max(change.new))
}

fn shade(growth: f64) -> Color {
    let hue = if growth > 0.0 { 4.0 } else { 212.0 };
    Color(hue, 88.0, 90.0 - 26.0 * growth.abs().sqrt())
}
