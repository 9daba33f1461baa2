//! The leaks by call path, who allocated, and who grew resident memory.

use caliper_model::Tally;
use caliper_plan::quantity::format_bytes;
use caliper_profile::View;
use caliper_profile::leaks::Leak;
use caliper_profile::view::sum;

use super::profile::{HeapProfile, MINOR};
use crate::folding::{Folding, Least, scaled};
use crate::grid::{Cell, Grid, Kind, titled};
use crate::numbers::{count, others, span};
use crate::page::{Page, Tone};
use crate::paths;
use crate::style::Style;

const ROWS: usize = 10;

pub fn print(page: &mut Page, style: &Style, heap: &HeapProfile) {
    leaks(page, style, heap);
    owners(
        page,
        style,
        heap,
        (&heap.allocated, "Allocations"),
        |tally| tally.weight,
    );
    let faults = (&heap.faults, "Resident Memory Growth");
    if owners(page, style, heap, faults, |tally| heap.faulted_bytes(tally)) {
        let text = "Each page fault counts as one page, though it may bring in a huge one, or one that is soon given back.";
        page.paragraph(text, Tone::Faint);
    }
}

fn leaks(page: &mut Page, style: &Style, heap: &HeapProfile) {
    let mut rows = heap.by_path();
    rows.retain(|leak| leak.old.weight > 0);
    let Some(most) = rows.first().map(|leak| leak.old.weight) else {
        return;
    };
    let shown = if style.cutoff.is_auto {
        let major = rows.partition_point(|leak| leak.old.weight > most / MINOR);
        major.min(scaled(style, ROWS))
    } else {
        let whole = heap.sum(|leak| leak.old).weight;
        (style.cutoff).rows(rows.iter().map(|leak| leak.old.weight), whole)
    };
    page.heading("Leaks");
    let numbers = titled(Kind::Number, ["Bytes", "Samples", "Mean age"]);
    let texts = [
        ("Trend", Kind::Text),
        ("Program", Kind::Text),
        ("Path, from the outermost caller", Kind::Path),
    ];
    let mut grid = Grid::new(numbers.into_iter().chain(texts));
    let has_several = heap.allocated.has_several_programs();
    for leak in &rows[..shown] {
        grid.row(
            [
                format_bytes(leak.old.weight),
                count(leak.old.samples),
                span(leak.age_ns()),
                HeapProfile::trend(leak),
                if has_several { leak.program } else { "" }.to_owned(),
                paths::in_a_line(heap.catalog(), leak.stack, &heap.path(leak.stack)),
            ]
            .map(Cell::from),
        );
    }
    if let rest @ [_, ..] = &rows[shown..] {
        let all: Tally = rest.iter().map(|leak: &Leak| leak.old).sum();
        let figures = [&format_bytes(all.weight), &count(all.samples), "", "", ""].map(Cell::from);
        grid.row(figures.into_iter().chain([Cell::faint(others(rest.len()))]));
    }
    grid.print(page);
    let text = "These blocks were live at the end, and not made in the last tenth of their process's time.";
    page.paragraph(text, Tone::Faint);
}

/// A row for each of the program's own functions. Gives whether there were any.
fn owners(
    page: &mut Page,
    style: &Style,
    heap: &HeapProfile,
    (view, heading): (&View, &str),
    bytes: impl Fn(Tally) -> u64,
) -> bool {
    let rows = heap.rank_owners(view);
    let shown = Folding::new(style, view).hottest(Least::Call, rows.iter().map(|row| row.1));
    if shown == 0 {
        return false;
    }
    page.heading(heading);
    let numbers = titled(Kind::Number, ["Share", "Bytes", "Samples"]);
    let mut grid = Grid::new(
        numbers
            .into_iter()
            .chain([("Place", Kind::Path), ("Function", Kind::Function)]),
    );
    let figures = |tally: Tally| {
        [
            Cell::share(tally.weight, view.total.weight),
            format_bytes(bytes(tally)).into(),
            count(tally.samples).into(),
        ]
    };
    for &(stack, tally) in &rows[..shown] {
        let name = heap.catalog().name_of(heap.owner(stack).function);
        grid.row(
            figures(tally)
                .into_iter()
                .chain([Cell::faint(heap.place(stack)), name.into()]),
        );
    }
    if let rest @ [_, ..] = &rows[shown..] {
        grid.row(
            figures(sum(rest))
                .into_iter()
                .chain([Cell::default(), Cell::faint(others(rest.len()))]),
        );
    }
    grid.print(page);
    true
}
