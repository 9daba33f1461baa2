//! Folded stacks: `root;caller;leaf VALUE` on each line, as flame graph tools take them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_profile::View;
use clap::ValueEnum;

/// What the number on each line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Value {
    Samples,
    Weight,
}

/// A view's title, if it has one, becomes the root of its stacks.
pub fn write(out: &mut dyn Write, views: &[(Option<String>, View)], value: Value) -> Result<()> {
    // Functions of one name in different modules share a line.
    let mut lines: BTreeMap<String, u64> = BTreeMap::new();
    for (title, view) in views {
        let root = title.as_ref().map(|title| title.replace(';', ",") + ";");
        let (root, catalog) = (root.unwrap_or_default(), view.catalog);
        for (path, tally) in view.rank_stacks(|id| Some(Vec::from_iter(catalog.path(id).rev()))) {
            let stack = root.clone() + &catalog.stack_text(path);
            *lines.entry(sanitize(&stack).into_owned()).or_default() += match value {
                Value::Samples => tally.samples,
                Value::Weight => tally.weight,
            };
        }
    }
    (lines.iter()).try_for_each(|(stack, value)| Ok(writeln!(out, "{stack} {value}")?))
}
