//! The few functions that a report opens with.

use anyhow::Result;
use caliper_model::Tally;
use caliper_profile::ids::{EventId, FunctionId};
use caliper_profile::programs::Programs;
use caliper_profile::queries::{Summarized, Summary};
use caliper_profile::view::ranked;
use caliper_profile::{Profile, View};
use itertools::{Itertools, chain};

use crate::boilerplate::{is_boilerplate, is_library};
use crate::folding::{Folding, Least};
use crate::functions::Names;
use crate::lines::{self, Line};
use crate::numbers::{count, percent};
use crate::page::{Page, Tone};
use crate::style::Style;
use crate::{paths, phases, shorten};

const FUNCTIONS: usize = 5;
/// So many need only enough samples, and no share.
const LEAST_FUNCTIONS: usize = 3;
/// If the hottest function has less than one over this, no function is the answer.
const FLAT: u64 = 20;

/// With the hot path.
pub fn print(page: &mut Page, style: &Style, view: &Summarized) -> Result<()> {
    let (catalog, folding) = (view.catalog, Folding::new(style, view));
    let (programs, whole) = (Programs::of(view), view.total.weight);
    let mut rows = own_weights(&folding, view)?;
    let major = rows.partition_point(|row| folding.earns(Least::Entry, row.1));
    rows.truncate(major.clamp(LEAST_FUNCTIONS, FUNCTIONS));
    let functions = Vec::from_iter(rows.iter().map(|row| row.0));
    let names = Names::new(view, programs.as_ref(), &functions);
    let statements = view.statements()?;
    let place = |function: FunctionId, own: Tally| {
        let module = catalog.module_of(function);
        if is_library(catalog, function) {
            let under = format!("under {}", main_caller(view, function, own)?);
            let module = module.is_system().then_some(&module.name);
            return Some(chain(module, [&under]).join(", "));
        }
        let hottest = statements.iter().find(|row| row.0.function == function);
        let line = catalog.source_line(hottest.filter(|row| folding.is_firm(row.1))?.0);
        line.map(shorten::source_line)
    };
    let lines = rows.iter().map(|&(function, own)| {
        let (program, module) = (names.program(function), &catalog.module_of(function).name);
        // Code with no symbol is named for its module.
        let is_said = program.as_ref() == Some(module)
            || catalog.name_of(function).starts_with(&format!("{module}+"));
        let module = (!is_said).then(|| module.clone());
        Line {
            figure: (
                percent(own.weight, whole),
                Tone::of_share(own.weight, whole),
            ),
            program: program.unwrap_or_default(),
            function,
            place: place(function, own).or(module).unwrap_or_default(),
        }
    });
    let label = "Hottest";
    lines::print(page, catalog, label, lines.collect());
    match rows.first() {
        None => {
            let text = "no function has 3 samples; --summary-cutoff 0 lists them all";
            page.field(label, text, Tone::Warm);
        }
        Some((_, own)) if own.weight < whole / FLAT => {
            let text = "the profile is flat: no one function matters much";
            page.field("", text, Tone::Faint);
        }
        Some(_) => {}
    }
    if view.has_stacks() {
        let paths = paths::rank(view, programs.as_ref());
        paths::print_hottest(page, &folding, view, &paths);
    }
    Ok(())
}

/// The program's own function under which a library's function has most of its samples.
fn main_caller<'a>(view: &View<'a>, function: FunctionId, own: Tally) -> Option<&'a str> {
    let catalog = view.catalog;
    let is_own = |&caller: &FunctionId| {
        let language = catalog.module_of(caller).language;
        !is_library(catalog, caller) && !is_boilerplate(language, catalog.name_of(caller), "")
    };
    let stacks = (view.stacks()).filter(|row| catalog.leaf_position(row.0).function == function);
    let callers = stacks.filter_map(|(id, tally)| Some((catalog.path(id).find(is_own)?, tally)));
    let main = ranked(callers).first().copied();
    let main = main.filter(|main| main.1.weight > own.weight / 2)?;
    Some(catalog.name_of(main.0))
}

/// One line for an event that is not the report's first.
pub fn print_first(
    page: &mut Page,
    style: &Style,
    event: EventId,
    view: &Summarized,
) -> Result<()> {
    let rows = own_weights(&Folding::new(style, view), view)?;
    if let Some(&(function, tally)) = rows.first() {
        let (subject, share) = (
            phases::subject(view.profile, event),
            percent(tally.weight, view.total.weight),
        );
        let name = shorten::function(view.catalog.name_of(function), 40);
        page.field(
            "Also",
            &format!("{subject}: {share} in {name}"),
            Tone::Plain,
        );
    }
    Ok(())
}

/// For a run that counted calls.
pub fn print_most_called(page: &mut Page, profile: &Profile) {
    let (catalog, rows) = (&profile.catalog, profile.hit_counts().calls_by_name());
    let rows = rows.iter().take(FUNCTIONS).filter(|row| row.1 > 0);
    let lines = rows.map(|&(function, calls, caveat)| Line {
        figure: (count(calls), Tone::Plain),
        program: String::new(),
        function,
        place: catalog.module_of(function).name.clone() + caveat.map_or("", |_| ", not exact"),
    });
    lines::print(page, catalog, "Most called", lines.collect());
}

fn own_weights(folding: &Folding, view: &Summarized) -> Result<Vec<(FunctionId, Tally)>> {
    let mut rows = view.summary_by(Summary::Functions, |key| {
        view.own_position(key.stack, &key.context).function
    })?;
    rows.retain(|row| folding.is_firm(row.1));
    Ok(rows)
}
