//! Hot Call Paths, and the one path of a report's opening.

mod ranking;
mod steps;

use caliper_model::{EventKind, Tally};
use caliper_profile::ids::{FunctionId, StackId};
use caliper_profile::view::sum;
use caliper_profile::{Catalog, View};
use itertools::chain;
pub use ranking::{Path, rank};

use self::steps::Steps;
use crate::folding::{Folding, Least};
use crate::numbers::{count, counted, others, percent};
use crate::page::{INDENT, Page, Tone};
use crate::summaries::rows_title;

const MAX_STEPS: usize = 32;
const LINE_STEPS: usize = 8;
/// The most paths of a brief report, and the lines of each.
const BRIEF_PATHS: usize = 5;
const BRIEF_LINES: usize = 3;
/// The columns of a name in the opening's path.
const NAME_ROOM: usize = 40;

pub fn print(page: &mut Page, folding: &Folding, view: &View, paths: &[(Path, Tally)]) {
    let mut shown = folding.hottest(Least::Call, paths.iter().map(|path| path.1));
    if folding.is_brief() {
        shown = shown.min(folding.scaled(BRIEF_PATHS));
    }
    page.heading("Hot Call Paths");
    if shown == 0 {
        let all = counted(paths.len(), "path");
        return page.paragraph(&format!("Of {all}, none stands out."), Tone::Faint);
    }
    let activity_title = match view.event.kind {
        EventKind::Perf => "",
        EventKind::WallClock => "State",
        EventKind::Waits => "Reason",
    };
    let samples_width = count(view.total.samples).len().max("Samples".len());
    let lead = |share: &str, samples: &str, activity: &str| {
        let width = if activity_title.is_empty() { 0 } else { 10 };
        format!("{INDENT}{share:>6}  {samples:>samples_width$}  {activity:width$}")
    };
    let figures = |tally: Tally, activity| {
        let share = percent(tally.weight, view.total.weight);
        lead(&share, &count(tally.samples), activity)
    };
    let titles = lead("Self", rows_title(view), activity_title);
    page.line([(titles + "Path, from the outermost caller", Tone::Faint)]);
    let mut above = None;
    for (path, tally) in &paths[..shown] {
        let (lead, mut steps) = (figures(*tally, path.activity), path.steps(view.catalog));
        let mut room = None;
        if page.layout.width != usize::MAX {
            let left = page.layout.width.saturating_sub(lead.len() + 2);
            let name_room = *room.insert(left.clamp(24, 80));
            if !folding.cutoff.shows_everything() || steps.len() > MAX_STEPS {
                steps.drop_boilerplate();
            }
            steps.shorten_below(&mut above, |steps| {
                if folding.is_brief() {
                    steps.fit(folding.scaled(BRIEF_LINES), left, name_room);
                } else {
                    steps.shorten(MAX_STEPS);
                }
            });
        }
        page.flow(&lead, pieces(path.program, steps.texts(room), ""));
    }
    if shown < paths.len() {
        let (lead, label) = (figures(sum(&paths[shown..]), ""), paths.len() - shown);
        page.line([(lead, Tone::Plain), (others(label), Tone::Faint)]);
    }
}

/// A field of about two lines.
pub fn print_hottest(page: &mut Page, folding: &Folding, view: &View, paths: &[(Path, Tally)]) {
    let hottest = ranking::hottest(paths).filter(|hottest| folding.is_firm(hottest.1));
    let Some((path, tally, goes_on)) = hottest else {
        return;
    };
    let mut steps = path.steps(view.catalog);
    steps.drop_boilerplate();
    let ending = match path.activity {
        _ if goes_on => " > ...".to_owned(),
        "" => String::new(),
        activity => format!(" ({activity})"),
    };
    let share = format!("{:>6} ", percent(tally.weight, view.total.weight));
    let others = share.len() + path.program.map_or(0, str::len) + ending.len();
    steps.fit(2, page.field_width().saturating_sub(others), NAME_ROOM);
    let path = pieces(path.program, steps.texts(Some(NAME_ROOM)), &ending);
    page.flowing_field("Hot path", chain([(share, Tone::Plain)], path).collect());
}

/// The outer `functions` of a stack, for a cell of a table.
pub fn in_a_line(catalog: &Catalog, stack: StackId, functions: &[FunctionId]) -> String {
    let mut steps = Steps::new(catalog, functions, catalog.cut_short(stack).is_none());
    steps.drop_boilerplate();
    steps.shorten(LINE_STEPS);
    steps.texts(Some(NAME_ROOM)).join(" > ")
}

fn pieces(
    program: Option<&str>,
    mut names: Vec<String>,
    ending: &str,
) -> impl Iterator<Item = (String, Tone)> + use<> {
    let program = program.map(|name| (format!("{name:.32}:"), Tone::Faint));
    let leaf = names.pop().unwrap_or_default() + ending;
    let callers = names.into_iter().map(|name| (name + " >", Tone::Plain));
    chain!(program, callers, [(leaf, Tone::Strong)])
}
