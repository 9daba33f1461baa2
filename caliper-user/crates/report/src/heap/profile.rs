//! The parts of a heap profile, as the report and the advice both need them.

use std::cmp::Reverse;

use anyhow::Result;
use caliper_model::{ALLOCATED, LIVE, Note, PAGE_FAULTS, Resident, RunHeap, Tally};
use caliper_plan::quantity::format_bytes;
use caliper_profile::catalog::Position;
use caliper_profile::ids::{EventId, FunctionId, StackId};
use caliper_profile::leaks::{self, Leak, Trend};
use caliper_profile::{Catalog, Profile, Queries, View};
use itertools::Itertools;

use crate::boilerplate::{is_boilerplate, is_library};
use crate::numbers::percent;
use crate::shorten;

/// How the functions end that only pass a request on.
const WRAPPERS: [&str; 8] = [
    "malloc",
    "calloc",
    "realloc",
    "strdup",
    "_alloc",
    "_alloc_zeroed",
    "GlobalAlloc>::alloc",
    "GlobalAlloc>::alloc_zeroed",
];

/// Parts of the paths of the scripts that a program only uses.
const INSTALLED: [&str; 7] = [
    "/lib/python3",
    "/site-packages/",
    "/dist-packages/",
    "<frozen ",
    "<__array_function__",
    "/node_modules/",
    "/gems/",
];
/// A leak with less than one over this of the largest one's bytes is a minor one.
pub const MINOR: u64 = 100;

pub struct HeapProfile<'a> {
    pub profile: &'a dyn Queries,
    pub allocated: View<'a>,
    pub faults: View<'a>,
    /// By stack.
    pub leaks: Vec<Leak<'a>>,
}

/// Whether an event is only there for what the others cannot see, and so gets no sections.
pub fn is_aside(profile: &Profile, event: EventId) -> bool {
    let mut sampling = profile
        .run_entries()
        .filter(|entry| entry.events.contains(&event));
    profile.catalog.events[event].name == PAGE_FAULTS
        && sampling.all(|entry| entry.run.heap.is_some())
}

impl<'a> HeapProfile<'a> {
    /// `None` for any other profile.
    pub fn of(profile: &'a dyn Queries) -> Result<Option<Self>> {
        let events = [ALLOCATED, LIVE, PAGE_FAULTS].map(|name| profile.event(Some(name)).ok());
        let (true, [Some(allocated), Some(live), Some(faults)]) = (profile.has_heap(), events)
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            profile,
            allocated: profile.view(allocated),
            faults: profile.view(faults),
            leaks: leaks::find(profile, live)?,
        }))
    }

    pub fn runs(&self) -> impl Iterator<Item = &'a RunHeap> + Clone {
        self.profile.runs().filter_map(|run| run.heap.as_ref())
    }

    pub fn has_note(&self, kind: &str) -> bool {
        let mut notes = self.profile.runs().flat_map(|run| &run.notes);
        notes.any(|note: &Note| note.kind == kind)
    }

    pub fn sum(&self, part: impl Fn(&Leak) -> Tally) -> Tally {
        self.leaks.iter().map(part).sum()
    }

    /// The leaks by the function that they are put down to, and its caller. Those that grow come first.
    pub fn by_owner(&self) -> Vec<Leak<'a>> {
        let key = |leak: &Leak<'a>| {
            (
                leak.program,
                self.owner(leak.stack).function,
                self.caller(leak.stack),
            )
        };
        let mut owners = leaks::group(&self.leaks, key);
        let least = owners.first().map_or(0, |most| most.old.weight / MINOR);
        owners.sort_by_key(|leak| leak.trend() != Trend::Growing || leak.old.weight <= least);
        owners
    }

    pub fn by_path(&self) -> Vec<Leak<'a>> {
        leaks::group(&self.leaks, |leak| (leak.program, self.path(leak.stack)))
    }

    /// Leaf first, from the function that the owner called.
    pub fn path(&self, stack: StackId) -> Vec<FunctionId> {
        let (path, owner) = (self.catalog().path(stack), self.owner(stack).function);
        let inside = path.clone().take_while(|&function| function != owner);
        path.skip(inside.count().saturating_sub(1)).collect()
    }

    pub fn catalog(&self) -> &'a Catalog {
        &self.profile.catalog
    }

    /// The program's own places, innermost first: those in its script if it has one, and else all
    /// but the libraries and the wrappers of the allocator.
    fn own_places(&self, stack: StackId) -> impl Iterator<Item = Position> {
        let catalog = self.catalog();
        let language = |at: &Position| catalog.module_of(at.function).language;
        let has_script = catalog
            .positions(stack)
            .any(|at| language(&at).is_runtime());
        catalog.positions(stack).filter(move |at| {
            let name = catalog.name_of(at.function);
            if has_script {
                let is_installed = |file: &str| INSTALLED.iter().any(|part| file.contains(part));
                return language(at).is_runtime()
                    && !catalog.file_of(*at).is_some_and(is_installed);
            }
            let stem = name.split('(').next().unwrap_or(name);
            !is_library(catalog, at.function)
                && !is_boilerplate(language(at), name, "")
                && !WRAPPERS.iter().any(|ending| stem.ends_with(ending))
        })
    }

    /// The place that a stack's memory is put down to.
    pub fn owner(&self, stack: StackId) -> Position {
        let own = self.own_places(stack).next();
        own.unwrap_or_else(|| self.catalog().call_site(stack))
    }

    fn caller(&self, stack: StackId) -> Option<FunctionId> {
        self.own_places(stack).map(|at| at.function).dedup().nth(1)
    }

    /// `parse.c:12, under load`.
    pub fn place_and_caller(&self, stack: StackId) -> String {
        let under = |caller| {
            format!(
                ", under {}",
                shorten::function(self.catalog().name_of(caller), 40)
            )
        };
        self.place(stack) + &self.caller(stack).map(under).unwrap_or_default()
    }

    /// The samples of a view by that place's function, each with its heaviest stack.
    pub fn rank_owners(&self, view: &View) -> Vec<(StackId, Tally)> {
        let stacks = view
            .stacks()
            .into_group_map_by(|row| self.owner(row.0).function);
        let rows = stacks.into_values().filter_map(|rows| {
            let heaviest = rows.iter().max_by_key(|row| row.1.weight)?.0;
            Some((heaviest, rows.iter().map(|row| row.1).sum::<Tally>()))
        });
        rows.sorted_by_key(|row| (Reverse(row.1.weight), row.0))
            .collect()
    }

    /// `parse.c:12`, or else the module.
    pub fn place(&self, stack: StackId) -> String {
        let (catalog, at) = (self.catalog(), self.owner(stack));
        let line = catalog.source_line(at).map(shorten::source_line);
        line.unwrap_or_else(|| catalog.module_of(at.function).name.clone())
    }

    /// A fault brings in at least a page.
    pub fn faulted_bytes(&self, faults: Tally) -> u64 {
        let page = self.runs().map(|run| run.page_bytes).max();
        faults.weight.saturating_mul(page.unwrap_or(0))
    }

    /// The process with the most resident memory, unless a filter may have taken some of its blocks.
    pub fn largest(&self) -> Option<&'a Resident> {
        let known = self.runs().filter(|run| run.knows_live());
        let largest = known
            .flat_map(|run| &run.residents)
            .max_by_key(|of| of.resident);
        largest.filter(|of| of.resident > 0 && self.profile.selection.typed.is_empty())
    }

    pub fn trend(leak: &Leak) -> String {
        match leak.trend() {
            _ if leak.old.samples == 0 => String::new(),
            Trend::Growing => format!("grows {}/s", format_bytes(leak.bytes_per_second())),
            Trend::Early => "made early".to_owned(),
            Trend::Occasional => "not growing".to_owned(),
        }
    }
}

/// How much of a process's resident memory its live blocks are, as a clause.
pub fn explained(of: &Resident) -> String {
    let [resident, live, before] = [of.resident, of.live, of.before].map(format_bytes);
    let when = if of.is_peak {
        "at its peak"
    } else {
        "at the end"
    };
    let mut text = format!("{} had {resident} {when}", of.name);
    if of.before > 0 {
        text += &format!(", {before} of it from before the run");
    }
    if of.live > of.resident {
        return format!("{text}; live blocks had {live}, not all of it touched");
    }
    format!(
        "{text}; live blocks explain {} ({live})",
        percent(of.live, of.resident)
    )
}
