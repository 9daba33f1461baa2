//! Flame graphs as SVG: a box for each call path, as wide as its weight, with its callees below it.

mod difference;
pub mod slice;
mod svg;
pub mod tree;

use std::io::Write;

use anyhow::Result;
use caliper_model::Unit;
use caliper_profile::View;
use caliper_report::numbers::{count, counted, date, span};
use caliper_report::{header, quality};
pub use difference::write_difference;

use self::svg::{Chart, Color, Look, NEUTRAL};
use self::tree::{Flames, Kind};

const PROGRAM: Color = Color(28.0, 92.0, 70.0);
const LIBRARY: Color = Color(48.0, 82.0, 68.0);
const JIT: Color = Color(125.0, 42.0, 72.0);
const KERNEL: Color = Color(208.0, 68.0, 76.0);

/// A view's title, if it has one, becomes the root of its stacks.
pub fn write(out: &mut dyn Write, whole: &View, views: &[(Option<String>, View)]) -> Result<()> {
    let (profile, catalog) = (whole.profile, whole.catalog);
    let flames = Flames::new(catalog, views, false);
    let Flames { tree, tallies, .. } = &flames;
    let name = |step: u32| flames.step(catalog, step).name;
    let look = |node: u32| {
        let tally = tallies[node as usize];
        let weight = match whole.event.unit {
            Unit::Ns => span(tally.weight),
            Unit::Events => format!("{} events", count(tally.weight)),
        };
        let step = tree.step(node).map(|step| flames.step(catalog, step));
        let samples = counted(tally.samples as usize, quality::noun(whole.event));
        let share = tally.weight as f64 * 100.0 / whole.total.weight.max(1) as f64;
        Look {
            figures: format!("{samples}, {weight}, {share:.2}%"),
            module: step.and_then(|step| step.module).map(str::to_owned),
            color: step.map_or(NEUTRAL, |step| match step.kind {
                Kind::Program => PROGRAM.varied(step.name),
                Kind::Library => LIBRARY.varied(step.name),
                Kind::Jit => JIT.varied(step.name),
                Kind::Kernel => KERNEL.varied(step.name),
                Kind::Label => NEUTRAL,
            }),
        }
    };
    let runs: Vec<_> = profile.runs().collect();
    let mut facts = vec![quality::total(whole)];
    let title = match runs[..] {
        [run] => {
            facts.push(format!("{}, {}", run.host, date(run.start)));
            header::target(run)
        }
        _ => counted(runs.len(), "run"),
    };
    facts.extend(profile.selection.typed.iter().cloned());
    let chart = Chart {
        title,
        facts,
        legend: &[
            (PROGRAM, "program"),
            (LIBRARY, "library"),
            (JIT, "JIT"),
            (KERNEL, "kernel"),
        ],
        tree,
        widths: tallies.iter().map(|tally| tally.weight as f64).collect(),
    };
    chart.draw(out, name, look)
}
