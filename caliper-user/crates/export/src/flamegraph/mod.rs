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
use rustc_hash::FxHashSet;

use self::svg::{Chart, Color, Look, NEUTRAL};
use self::tree::{Flames, Kind, Step};

type Shade = (Kind, Color, &'static str);

const NATIVE: [Shade; 4] = [
    (Kind::Program, Color(28.0, 92.0, 70.0), "program"),
    (Kind::Library, Color(48.0, 82.0, 68.0), "library"),
    (Kind::Jit, Color(125.0, 42.0, 72.0), "JIT"),
    (Kind::Kernel, Color(208.0, 68.0, 76.0), "kernel"),
];
/// The legend has those that the profile has.
const LANGUAGES: [Shade; 5] = [
    (Kind::Python, Color(168.0, 52.0, 66.0), "Python"),
    (Kind::Java, Color(4.0, 78.0, 78.0), "Java"),
    (Kind::JavaScript, Color(82.0, 58.0, 66.0), "JavaScript"),
    (Kind::Ruby, Color(335.0, 72.0, 80.0), "Ruby"),
    (Kind::Php, Color(250.0, 68.0, 82.0), "PHP"),
];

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
            Unit::Bytes => caliper_report::numbers::weight(Unit::Bytes, tally.weight, tally.weight),
        };
        let step = tree.step(node).map(|step| flames.step(catalog, step));
        let samples = counted(tally.samples as usize, quality::noun(whole.event));
        let share = tally.weight as f64 * 100.0 / whole.total.weight.max(1) as f64;
        Look {
            figures: format!("{samples}, {weight}, {share:.2}%"),
            module: step.and_then(|step| step.module).map(str::to_owned),
            color: step.and_then(color).unwrap_or(NEUTRAL),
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
    facts.extend(header::hidden_frames(profile).map(Into::into));
    let steps = (0..tree.node_count() as u32).filter_map(|node| tree.step(node));
    let kinds = FxHashSet::from_iter(steps.map(|step| flames.step(catalog, step).kind));
    let shades = NATIVE
        .iter()
        .chain(LANGUAGES.iter().filter(|shade| kinds.contains(&shade.0)));
    let chart = Chart {
        title,
        facts,
        legend: &Vec::from_iter(shades.map(|&(_, color, label)| (color, label))),
        tree,
        widths: tallies.iter().map(|tally| tally.weight as f64).collect(),
    };
    chart.draw(out, name, look)
}

/// A label has none.
fn color(step: Step) -> Option<Color> {
    let (_, color, _) = NATIVE
        .iter()
        .chain(&LANGUAGES)
        .find(|shade| shade.0 == step.kind)?;
    Some(color.varied(step.name))
}
