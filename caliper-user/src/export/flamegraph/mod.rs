//! Flame graphs as SVG: a box for each call path, as wide as its weight, with its callees below it.

mod difference;
mod svg;

use std::io::Write;

use anyhow::Result;

use self::svg::{Chart, Color, Look};
use crate::analysis::call_tree::CallTree;
use crate::analysis::interner::Interner;
use crate::analysis::{Profile, View};
use crate::database::records::{EventKind, Tally, Unit};
use crate::report::numbers::{count, counted, date, span};
use crate::report::{header, quality};

pub use difference::write_difference;

const PROGRAM: Color = Color(28.0, 92.0, 70.0);
const LIBRARY: Color = Color(48.0, 82.0, 68.0);
const JIT: Color = Color(125.0, 42.0, 72.0);
const KERNEL: Color = Color(208.0, 68.0, 76.0);
const NEUTRAL: Color = Color(220.0, 10.0, 86.0);

/// A box that is no function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label<'a> {
    /// The root of a view.
    Title(&'a str),
    /// The end of a path: a state, the reason of a wait, or the data that was touched.
    Ending(&'a str),
}

/// A view's title, if it has one, becomes the root of its stacks.
pub fn write(
    out: &mut dyn Write,
    profile: &Profile,
    whole: &View,
    views: &[(Option<String>, View)],
) -> Result<()> {
    let catalog = whole.catalog;
    // A step is a function's ID, or past those, a label.
    let (first_label, mut labels) = (catalog.functions.len() as u32, Interner::default());
    let (mut tree, mut tallies) = (CallTree::default(), vec![Tally::default()]);
    for (title, view) in views {
        let mut add = |stack: u32, ending: Option<_>, tally: Tally| {
            let [root, ending] = [
                title.as_deref().map(Label::Title),
                ending.map(Label::Ending),
            ]
            .map(|label| Some(first_label + labels.number(label?)));
            let functions = catalog.positions(stack).rev().map(|at| at.function);
            let node = tree.insert(root.into_iter().chain(functions).chain(ending));
            tallies.resize(tree.node_count(), Tally::default());
            tallies[node as usize] += tally;
        };
        for (stack, context, tally) in view.pairs() {
            let data = context.data.map(|id| catalog.data[id].name.as_str());
            add(
                stack,
                data.or((view.event.kind != EventKind::Perf).then(|| context.activity())),
                tally,
            );
        }
        if view.pairs().next().is_none() {
            view.stacks
                .iter()
                .for_each(|&(stack, tally)| add(stack, None, tally));
        }
    }
    tree.accumulate(&mut tallies);

    let labels = labels.into_values().into_iter().map(|label| match label {
        Label::Title(title) => title.to_owned(),
        Label::Ending(name) => format!("[{}]", name.trim_matches(['[', ']'])),
    });
    let labels: Vec<String> = labels.collect();
    let name = |step: u32| match step.checked_sub(first_label) {
        Some(label) => labels[label as usize].as_str(),
        None => catalog.functions[step].name.as_str(),
    };
    let look = |node: u32| {
        let tally = tallies[node as usize];
        let weight = match whole.event.unit {
            Unit::Ns => span(tally.weight),
            Unit::Events => format!("{} events", count(tally.weight)),
        };
        let function = tree.step(node).filter(|&step| step < first_label);
        let module = function.map(|function| catalog.module_of(function));
        let kind = module.map(|module| match module.name.as_str() {
            _ if module.kernel => KERNEL,
            "[jit]" => JIT,
            name if name.contains(".so") || name.starts_with('[') => LIBRARY,
            _ => PROGRAM,
        });
        let samples = counted(tally.samples as usize, quality::noun(whole.event));
        Look {
            figures: format!("{samples}, {weight}, {:.2}%", whole.share(tally)),
            module: module.map(|module| module.name.clone()),
            color: kind
                .zip(function)
                .map_or(NEUTRAL, |(kind, it)| kind.varied(name(it))),
        }
    };
    let runs: Vec<_> = profile.runs().map(|entry| &entry.run).collect();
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
        tree: &tree,
        widths: tallies.iter().map(|tally| tally.weight as f64).collect(),
    };
    chart.draw(out, name, look)
}
