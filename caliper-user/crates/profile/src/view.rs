//! A part of a profile: some samples of one event.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use caliper_model::{EventKind, StackStatus, Tally, ThreadState, Unit};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use crate::catalog::{Catalog, MeasuredEvent, Position};
use crate::ids::{EventId, FrameId, FunctionId, Id, StackId};
use crate::profile::Profile;
use crate::totals::{Context, Total};

/// A busy host has many times more pairs of a stack and a context than it has of either, so a view
/// keeps its tallies by each. A total by one of them names any one of the other that it covers.
#[derive(Clone)]
pub struct View<'a> {
    pub profile: &'a Profile,
    pub catalog: &'a Catalog,
    pub event: &'a MeasuredEvent,
    pub total: Tally,
    /// The CPU time that the samples stand for.
    pub cpu_ns: u64,
    pub by_stack: Vec<Total>,
    pub by_context: Vec<Total>,
    /// Only for samples whose context says what they are: a state, a wait or data.
    pub by_pair: Vec<Total>,
}

impl Profile {
    /// All the selected samples of one event.
    pub fn view(&self, event: EventId) -> View<'_> {
        let whole = self.split(event, |_| ()).pop().map(|(_, view)| view);
        whole.unwrap_or_else(|| View::empty(self, &self.catalog.events[event]))
    }

    /// Divides the samples of one event by a key, in one pass. The heaviest part comes first.
    pub fn split<K: Ord>(&self, id: EventId, key: impl Fn(&Context) -> K) -> Vec<(K, View<'_>)> {
        let event = &self.catalog.events[id];
        let mut parts: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for (number, context) in self
            .contexts
            .iter()
            .filter(|(_, context)| context.event == id)
        {
            parts.entry(key(context)).or_default().push(number);
        }
        // For each context: its view, and its place among that view's contexts.
        let mut places = vec![None; self.contexts.len()];
        let mut views = vec![View::empty(self, event); parts.len()];
        for (part, contexts) in parts.values().enumerate() {
            views[part].by_context = vec![Total::default(); contexts.len()];
            for (place, context) in contexts.iter().enumerate() {
                places[context.index()] = Some((part, place));
            }
        }
        let paired =
            event.kind != EventKind::Perf || self.sampled(id).any(|run| run.data_addresses);
        for total in &self.totals {
            let Some((part, place)) = places[total.context.index()] else {
                continue;
            };
            let view = &mut views[part];
            view.total += total.tally;
            view.cpu_ns += total.cpu_ns;
            let so_far = view.by_context[place].tally;
            view.by_context[place] = *total;
            view.by_context[place].tally += so_far;
            view.by_pair.extend(paired.then_some(*total));
            match view.by_stack.last_mut() {
                Some(last) if last.stack == total.stack => last.tally += total.tally,
                _ => view.by_stack.push(*total),
            }
        }
        let parts = parts.into_keys().zip(views);
        Vec::from_iter(parts.sorted_by_key(|(_, view)| Reverse(view.total.weight)))
    }
}

impl<'a> View<'a> {
    pub fn empty(profile: &'a Profile, event: &'a MeasuredEvent) -> Self {
        Self {
            profile,
            catalog: &profile.catalog,
            event,
            total: Tally::default(),
            cpu_ns: 0,
            by_stack: Vec::new(),
            by_context: Vec::new(),
            by_pair: Vec::new(),
        }
    }

    pub fn stacks(&self) -> impl Iterator<Item = (StackId, Tally)> + Clone {
        self.by_stack.iter().map(|total| (total.stack, total.tally))
    }

    pub fn contexts(&self) -> impl Iterator<Item = (&'a Context, Tally)> + Clone {
        (self.by_context.iter()).map(|total| (&self.profile.contexts[total.context], total.tally))
    }

    /// Each stack in each context, for an event of the wall clock, of waits, or with data addresses.
    pub fn pairs(&self) -> impl Iterator<Item = (StackId, &'a Context, Tally)> + Clone {
        let contexts = &self.profile.contexts;
        (self.by_pair.iter()).map(move |total| (total.stack, &contexts[total.context], total.tally))
    }

    /// Sums by something that it takes a stack's frames to tell, for the stacks that have it.
    pub fn rank_stacks<K: Hash + Eq>(&self, key: impl Fn(StackId) -> Option<K>) -> Vec<(K, Tally)> {
        ranked((self.stacks()).filter_map(|(stack, tally)| Some((key(stack)?, tally))))
    }

    /// The [`pairs`](Self::pairs) that pass, by their call site.
    pub fn rank_call_sites(
        &self,
        keep: impl Fn(StackId, &Context) -> bool,
    ) -> Vec<(FunctionId, Tally)> {
        let kept = self.pairs().filter(|&(id, context, _)| keep(id, context));
        ranked(kept.map(|(id, _, tally)| (self.catalog.call_site(id).function, tally)))
    }

    /// Whose Self a sample is: where a thread ran, or else its call site.
    pub fn own_place(&self, stack: StackId, context: &Context) -> (FrameId, Position) {
        if self.event.kind == EventKind::Perf || context.state == ThreadState::Running {
            return (
                self.catalog.stacks[stack].frames[0],
                self.catalog.leaf_position(stack),
            );
        }
        self.catalog.calling_place(stack)
    }

    pub fn own_position(&self, stack: StackId, context: &Context) -> Position {
        self.own_place(stack, context).1
    }

    /// The weight for which any tally is as sure as one sample is: that of a period of bytes, as a
    /// larger block is certain to be picked. `None` for other events.
    pub fn grain(&self) -> Option<u64> {
        let event = self.catalog.events.find(|event| event == self.event)?;
        (self.event.unit == Unit::Bytes).then(|| self.profile.period(event).max(1))
    }

    /// How many samples all of it is worth.
    pub fn worth(&self) -> u64 {
        worth(self.total, self.grain())
    }

    pub fn has_stacks(&self) -> bool {
        (self.stacks())
            .any(|(stack, _)| self.catalog.stacks[stack].status != StackStatus::NotWalked)
    }

    /// The samples of the contexts that pass.
    pub fn sum(&self, keep: impl Fn(&Context) -> bool) -> Tally {
        let kept = self.contexts().filter(|row| keep(row.0));
        kept.map(|row| row.1).sum()
    }
}

/// How many samples a tally is worth, by [`View::grain`].
pub fn worth(tally: Tally, grain: Option<u64>) -> u64 {
    tally
        .samples
        .max(grain.map_or(0, |grain| tally.weight / grain))
}

/// Sums by key. The heaviest comes first, and ties keep the order in which their keys first came.
pub fn ranked<K: Hash + Eq>(rows: impl IntoIterator<Item = (K, Tally)>) -> Vec<(K, Tally)> {
    let mut sums = IndexMap::<K, Tally, FxBuildHasher>::default();
    for (key, tally) in rows {
        *sums.entry(key).or_default() += tally;
    }
    Vec::from_iter(sums.into_iter().sorted_by_key(|row| Reverse(row.1.weight)))
}

pub fn sum<K>(rows: &[(K, Tally)]) -> Tally {
    rows.iter().map(|row| row.1).sum()
}
