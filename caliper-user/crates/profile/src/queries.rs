//! What the views ask of the query engine. Asking through a trait lets them build without it.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::ops::Deref;
use std::rc::Rc;

use anyhow::Result;
use caliper_model::Tally;

use crate::catalog::{Count, Frame, Position};
use crate::counters::CounterTotals;
use crate::ids::{EventId, StackId};
use crate::profile::Profile;
pub use crate::sample::Sample;
use crate::timeline::Timeline;
use crate::totals::Context;
use crate::view::View;

/// A profile that can be queried. Each call is one query, however many groups it is given.
pub trait Queries: Deref<Target = Profile> {
    /// The rows of each of some views of one event.
    fn summarize(&self, views: &[View], summary: Summary) -> Result<Vec<Rows>>;
    fn sum_counts(&self, groups: &[Vec<&Count>]) -> Result<Vec<CounterTotals>>;
    /// Streams the selected samples: run by run, and within a run in about the order of time.
    fn each_sample(&self, event: EventId, take: &mut dyn FnMut(Sample)) -> Result<()>;
    /// `None` if the samples have no shape over time. The first call reads them all.
    fn timeline(&self) -> Result<Option<&Timeline>>;

    fn sum_all_counts(&self) -> Result<CounterTotals> {
        Ok(self.sum_counts(&[self.counts().collect()])?.remove(0))
    }
}

/// The flat summaries, by what has a row in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Summary {
    Cgroups,
    /// The processes of one name.
    Programs,
    Processes,
    Threads,
    /// The threads of one name in one program.
    ThreadNames,
    /// The same, with main threads apart.
    ThreadRoles,
    Data,
    /// Data, and the call site that touched it.
    DataAccesses,
    /// States, or reasons of waits.
    Activities,
    WaitLengths,
    Wakers,
    /// In these four, time off the CPU belongs to its call site.
    Modules,
    Functions,
    Statements,
    Instructions,
}

/// The heaviest comes first. Ties keep the order in which they first came.
pub type Rows = Vec<(Key, Tally)>;

/// One of a row's samples, which stands for all of them in what the summary goes by.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub stack: StackId,
    pub context: Context,
    /// How many PIDs or TIDs the row has, in a summary by their names. Otherwise it is 1.
    pub members: usize,
}

/// A view with its summaries. A query has a fixed cost, and a report can have hundreds of
/// sections, so a summary is made for all the views of a batch when the first one needs it.
pub struct Summarized<'a> {
    batch: Rc<Batch<'a>>,
    index: usize,
}

struct Batch<'a> {
    queries: &'a dyn Queries,
    views: Vec<View<'a>>,
    made: RefCell<HashMap<Summary, Vec<Rows>>>,
}

impl<'a> Summarized<'a> {
    pub fn new(queries: &'a dyn Queries, view: View<'a>) -> Self {
        Self::batch(queries, vec![((), view)]).remove(0).1
    }

    /// The views must be of one event.
    pub fn batch<K>(queries: &'a dyn Queries, parts: Vec<(K, View<'a>)>) -> Vec<(K, Self)> {
        let (keys, views): (Vec<_>, _) = parts.into_iter().unzip();
        let made = RefCell::default();
        let batch = std::iter::repeat(Rc::new(Batch {
            queries,
            views,
            made,
        }));
        let parts = batch
            .enumerate()
            .map(|(index, batch)| Self { batch, index });
        keys.into_iter().zip(parts).collect()
    }

    pub fn summary(&self, summary: Summary) -> Result<Rows> {
        let Batch {
            queries,
            views,
            made,
        } = &*self.batch;
        Ok(match made.borrow_mut().entry(summary) {
            Entry::Occupied(rows) => rows.get()[self.index].clone(),
            Entry::Vacant(gap) => {
                gap.insert(queries.summarize(views, summary)?)[self.index].clone()
            }
        })
    }

    /// The rows of a summary, each under what `of` reads from its key.
    pub fn summary_by<K>(
        &self,
        summary: Summary,
        of: impl Fn(Key) -> K,
    ) -> Result<Vec<(K, Tally)>> {
        let rows = self.summary(summary)?.into_iter();
        Ok(rows.map(|(key, tally)| (of(key), tally)).collect())
    }

    /// The samples of each place in the source. Time off the CPU belongs to its call site.
    pub fn statements(&self) -> Result<Vec<(Position, Tally)>> {
        self.summary_by(Summary::Statements, |key| {
            self.own_position(key.stack, &key.context)
        })
    }

    /// The frame that a row of modules, functions, statements or instructions is about.
    pub fn frame_of(&self, key: Key) -> &'a Frame {
        &self.catalog.frames[self.own_place(key.stack, &key.context).0]
    }

    /// The own samples of each frame.
    pub fn instructions(&self) -> Result<Vec<(&'a Frame, Tally)>> {
        self.summary_by(Summary::Instructions, |key| self.frame_of(key))
    }
}

impl<'a> Deref for Summarized<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.batch.views[self.index]
    }
}
