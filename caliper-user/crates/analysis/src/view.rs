//! A part of a profile, and its flat summaries.

use std::collections::BTreeMap;
use std::hash::Hash;

use anyhow::Result;
use caliper_database::columns::{Fields, integers};
use caliper_model::{EventKind, StackStatus, Tally};
use polars::prelude::*;

use super::catalog::{Catalog, Event};
use super::interner::Interner;
use super::profile::Profile;
use super::totals::Context;

/// Some samples of one event, summed once by stack and once by context.
pub struct View<'a> {
    pub catalog: &'a Catalog,
    pub event: &'a Event,
    pub total: Tally,
    /// The CPU time that the samples stand for.
    pub cpu_ns: u64,
    pub stacks: Vec<(u32, Tally)>,
    pub contexts: Vec<(Context, Tally)>,
    /// Each stack with each of its places in `contexts`. Only for samples whose context says what
    /// they are: a state, a wait or data.
    pairs: Vec<(u32, u32, Tally)>,
}

impl<'a> View<'a> {
    pub fn empty(profile: &'a Profile, event: u32) -> Self {
        Self::of_nothing(&profile.catalog, &profile.catalog.events[event])
    }

    pub fn of_nothing(catalog: &'a Catalog, event: &'a Event) -> Self {
        Self {
            catalog,
            event,
            total: Tally::default(),
            cpu_ns: 0,
            stacks: Vec::new(),
            contexts: Vec::new(),
            pairs: Vec::new(),
        }
    }

    pub(super) fn split<K: Ord>(
        profile: &'a Profile,
        event: u32,
        mut key: impl FnMut(&Context) -> K,
    ) -> Vec<(K, Self)> {
        let (mut keys, mut views) = (BTreeMap::new(), Vec::new());
        // For each context: its view, and its place among that view's contexts.
        let places: Vec<Option<(usize, usize)>> = (profile.contexts.0.iter())
            .map(|context| {
                (context.event == event).then(|| {
                    let index = *keys.entry(key(context)).or_insert_with(|| {
                        views.push(Self::empty(profile, event));
                        views.len() - 1
                    });
                    views[index].contexts.push((*context, Tally::default()));
                    (index, views[index].contexts.len() - 1)
                })
            })
            .collect();
        let paired = profile.catalog.events[event].kind != EventKind::Perf
            || profile.sampled(event).any(|it| it.data_addresses);
        for total in &profile.totals {
            let Some((index, place)) = places[total.context as usize] else {
                continue;
            };
            let view = &mut views[index];
            view.total += total.tally;
            view.cpu_ns += total.cpu_ns;
            view.contexts[place].1 += total.tally;
            if paired {
                view.pairs.push((total.stack, place as u32, total.tally));
            }
            match view.stacks.last_mut() {
                Some((stack, tally)) if *stack == total.stack => *tally += total.tally,
                _ => view.stacks.push((total.stack, total.tally)),
            }
        }
        let mut take =
            |index: usize| std::mem::replace(&mut views[index], Self::empty(profile, event));
        let mut parts: Vec<_> = keys
            .into_iter()
            .map(|(key, index)| (key, take(index)))
            .collect();
        parts.sort_by_key(|(_, view)| std::cmp::Reverse(view.total.weight));
        parts
    }

    /// Sums by something that a stack's ID tells. The heaviest comes first.
    pub fn by_stack<K: Hash + Eq>(&self, mut key: impl FnMut(u32) -> K) -> Result<Vec<(K, Tally)>> {
        ranked(
            self.stacks
                .iter()
                .map(|&(stack, tally)| (key(stack), tally)),
        )
    }

    /// Sums by something that a context tells. The heaviest comes first.
    pub fn by_context<K: Hash + Eq>(
        &self,
        mut key: impl FnMut(&Context) -> K,
    ) -> Result<Vec<(K, Tally)>> {
        ranked(
            self.contexts
                .iter()
                .map(|(context, tally)| (key(context), *tally)),
        )
    }

    /// Each stack in each context, for an event of the wall clock, of waits, or with data addresses.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, &Context, Tally)> + Clone {
        (self.pairs.iter())
            .map(|&(stack, place, tally)| (stack, &self.contexts[place as usize].0, tally))
    }

    /// Sums [`pairs`](Self::pairs) by a key. The heaviest comes first.
    pub fn by_pair<K: Hash + Eq>(
        &self,
        mut key: impl FnMut(u32, &Context) -> K,
    ) -> Result<Vec<(K, Tally)>> {
        ranked(
            self.pairs()
                .map(|(stack, context, tally)| (key(stack, context), tally)),
        )
    }

    pub fn has_stacks(&self) -> bool {
        (self.stacks.iter())
            .any(|&(stack, _)| self.catalog.stacks[stack].status != StackStatus::NotWalked)
    }

    /// The samples of the contexts that pass.
    pub fn sum(&self, keep: impl Fn(&Context) -> bool) -> Tally {
        let mut sum = Tally::default();
        for (_, tally) in self.contexts.iter().filter(|(context, _)| keep(context)) {
            sum += *tally;
        }
        sum
    }

    /// Sums by call path: function IDs, root first. The heaviest comes first.
    pub fn paths(&self) -> Result<Vec<(Vec<u32>, Tally)>> {
        let catalog = self.catalog;
        self.by_stack(|stack| {
            catalog
                .positions(stack)
                .rev()
                .map(|position| position.function)
                .collect()
        })
    }

    /// As a percentage of this view's weight.
    pub fn share(&self, tally: Tally) -> f64 {
        tally.weight as f64 * 100.0 / self.total.weight.max(1) as f64
    }
}

/// Groups, sums and sorts. Ties keep the order in which their keys first came.
pub fn ranked<K: Hash + Eq>(rows: impl Iterator<Item = (K, Tally)>) -> Result<Vec<(K, Tally)>> {
    let mut keys = Interner::default();
    let (numbers, tallies): (Vec<u32>, Vec<Tally>) =
        rows.map(|(key, tally)| (keys.number(key), tally)).unzip();
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let table = DataFrame::new_infer_height(vec![
        integers("key", numbers),
        integers("samples", tallies.iter().map(|tally| tally.samples)),
        integers("weight", tallies.iter().map(|tally| tally.weight)),
    ])?;
    let order = SortMultipleOptions::new().with_order_descending_multi([true, false]);
    let sums = (table.lazy().group_by([col("key")]))
        .agg([col("samples").sum(), col("weight").sum()])
        .sort(["weight", "key"], order);
    let sums = Fields(sums.collect()?);
    let mut keys: Vec<_> = keys.into_values().into_iter().map(Some).collect();
    let tallies = std::iter::zip(sums.integers("samples")?, sums.integers("weight")?);
    let rows = sums.integers::<usize>("key")?.into_iter().zip(tallies);
    Ok(rows
        .filter_map(|(key, (samples, weight))| Some((keys[key].take()?, Tally { samples, weight })))
        .collect())
}
