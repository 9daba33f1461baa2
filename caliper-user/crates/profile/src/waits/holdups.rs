//! Waits grouped by who waits where and for what, and the chain of those who wait for each other.

use std::cmp::Reverse;
use std::hash::Hash;

use anyhow::Result;
use caliper_model::{DataKind, Tally, ThreadState, WaitReason};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::idle::Thread;
use super::locks::{Lock, Locks};
use super::releases::Stretch;
use crate::awaited::{Awaited, OWN_LOCK_DEPTH, is_about_locks};
use crate::catalog::{Catalog, Position};
use crate::ids::{DataId, EventId, FunctionId, StackId};
use crate::queries::{Queries, Sample};

const LONGEST_CHAIN: usize = 5;
/// The next link of a chain has at least one part in so many of a waiter's time.
const LINK_PARTS: u64 = 10;

/// A place in the program's own code, and the function that called that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub at: Position,
    pub caller: Option<FunctionId>,
}

/// The weights of a group's waits, by one of their traits.
#[derive(Clone)]
pub struct Shares<K>(IndexMap<K, u64, FxBuildHasher>);

impl<K: Copy + Hash + Eq> Shares<K> {
    fn add(&mut self, key: K, weight: u64) {
        *self.0.entry(key).or_default() += weight;
    }

    /// The heaviest, with its weight.
    pub fn main(&self) -> Option<(K, u64)> {
        let heaviest = self.0.iter().min_by_key(|row| Reverse(*row.1));
        heaviest.map(|(key, weight)| (*key, *weight))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

/// What the waits of a group have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind<'a> {
    pub program: &'a str,
    /// Any lock is [`WaitReason::Lock`] here, whatever it is made of.
    pub reason: WaitReason,
    pub awaited: Awaited,
    pub is_idle: bool,
    /// `None` where the place says nothing of the cause.
    function: Option<FunctionId>,
    /// Each server that an event loop asks is a matter of its own.
    server: Option<DataId>,
}

pub struct Holdup<'a> {
    pub kind: Kind<'a>,
    pub tally: Tally,
    pub sites: Shares<Site>,
    pub objects: Shares<DataId>,
    pub threads: FxHashSet<Thread>,
    /// For a lock, its holders.
    pub wakers: Wakers,
}

#[derive(Clone, Default)]
pub struct Wakers {
    /// By the name of the process, and where in its own code it was, if that is known.
    pub places: Shares<(DataId, Option<Site>)>,
    threads: Shares<Thread>,
}

type Waker = ((DataId, Option<Site>), Option<Thread>);

impl Wakers {
    fn add(&mut self, (place, thread): Waker, weight: u64) {
        self.places.add(place, weight);
        if let Some(thread) = thread {
            self.threads.add(thread, weight);
        }
    }
}

/// Gives each group that waits for a lock the holders of that lock.
fn name_holders<'a>(catalog: &Catalog, groups: &mut [Holdup<'a>], locks: Locks<Kind<'a>, Waker>) {
    let is_variable = |futex: DataId| !catalog.data[futex].name.starts_with("0x");
    let parked = locks.parked_groups(is_variable);
    let holders = FxHashMap::from_iter(locks.by_lock(&parked).map(|(lock, releases)| {
        let mut holders = Wakers::default();
        for (hold, waker) in releases.holds() {
            holders.add(waker, hold.weight() as u64);
        }
        (lock, holders)
    }));
    for group in groups {
        if parked.contains(&group.kind) {
            group.objects = Shares::default();
        }
        let futex = (group.objects.main()).filter(|_| group.kind.awaited == Awaited::Lock);
        let lock = Lock::of(group.kind, futex.map(|main| main.0));
        if let Some(holders) = holders.get(&lock) {
            group.wakers = holders.clone();
        }
    }
}

/// The heaviest first.
pub struct Holdups<'a>(pub Vec<Holdup<'a>>);

/// A lock of the program's own making takes several of its functions, of which the outermost is meant.
fn site(catalog: &Catalog, stack: StackId, is_own_lock: bool) -> Site {
    let mut own = Vec::from_iter(catalog.own_positions(stack).take(OWN_LOCK_DEPTH + 1));
    own.dedup_by_key(|at| at.function);
    // A stripped program may still have names for its larger functions.
    let frames = catalog.stacks[stack]
        .frames
        .iter()
        .map(|&id| &catalog.frames[id]);
    let unnamed = Vec::from_iter(
        frames
            .filter(|frame| !frame.named)
            .map(|frame| frame.outermost()),
    );
    if own.iter().any(|at| !unnamed.contains(at)) {
        own.retain(|at| !unnamed.contains(at));
    }
    let is_lock =
        |at: &Position| is_own_lock && is_about_locks(catalog.functions[at.function].plain_name());
    let index = own.iter().rposition(is_lock).unwrap_or(0);
    Site {
        at: own
            .get(index)
            .copied()
            .unwrap_or_else(|| catalog.call_site(stack)),
        caller: own.get(index + 1).map(|at| at.function),
    }
}

/// The kind of lock that a wait is for, if it is for one.
fn awaited_lock(catalog: &Catalog, sample: &Sample, reason: WaitReason) -> Option<Awaited> {
    let is_held = sample.state == ThreadState::Blocked && !sample.is_idle;
    Some(catalog.stacks[sample.stack].awaited).filter(|awaited| match reason {
        WaitReason::Disk | WaitReason::Network | WaitReason::Pipe => false,
        WaitReason::Sleep if *awaited == Awaited::OwnLock => false,
        _ => is_held && awaited.is_lock(),
    })
}

impl<'a> Holdups<'a> {
    pub fn of(queries: &'a dyn Queries, event: EventId) -> Result<Self> {
        let catalog = &queries.catalog;
        let (mut groups, mut sites) = (
            IndexMap::<_, _, FxBuildHasher>::default(),
            FxHashMap::default(),
        );
        let mut locks = Locks::default();
        queries.each_sample(event, &mut |sample: Sample| {
            let Some(wait) = sample.wait else { return };
            let (process, weight) = (catalog.process_of(sample.thread), sample.tally.weight);
            let awaited = awaited_lock(catalog, &sample, wait.reason);
            let is_own_lock = awaited == Some(Awaited::OwnLock);
            let mut site_of = |stack| {
                *(sites.entry((stack, is_own_lock)))
                    .or_insert_with(|| site(catalog, stack, is_own_lock))
            };
            let (site, object) = (site_of(sample.stack), wait.object.map(DataId));
            let is_anywhere = wait.reason == WaitReason::Runqueue
                || matches!(awaited, Some(Awaited::GlobalLock(_)));
            let kind = Kind {
                program: &process.image.name,
                reason: awaited.map_or(wait.reason, |_| WaitReason::Lock),
                awaited: awaited.unwrap_or_default(),
                is_idle: sample.is_idle,
                function: (!is_anywhere).then_some(site.at.function),
                server: object.filter(|&id| catalog.data[id].kind == DataKind::ClientSocket),
            };
            let group = groups.entry(kind).or_insert_with(|| Holdup::new(kind));
            group.tally += sample.tally;
            group.sites.add(site, weight);
            let thread = (process.run.0, catalog.threads[sample.thread].tid);
            group.threads.insert(thread);
            if let Some(object) = object.filter(|_| !is_own_lock) {
                group.objects.add(object, weight);
            }
            let Some(name) = wait.waker_process.filter(|_| !wait.was_killed) else {
                return;
            };
            let stack =
                (wait.waker_stack.map(StackId)).filter(|&id| catalog.user_position(id).is_some());
            let waker = (
                (DataId(name), stack.map(site_of)),
                wait.waker.map(|(_, tid)| (process.run.0, tid)),
            );
            if kind.awaited.is_lock() {
                let stretch = Stretch::of_wait(sample.time, weight, &wait);
                let futex = object.filter(|_| kind.awaited == Awaited::Lock);
                locks
                    .releases(kind, futex, thread)
                    .add(stretch, &wait, waker);
            } else {
                group.wakers.add(waker, weight);
            }
        })?;
        let mut groups = Vec::from_iter(groups.into_values());
        name_holders(catalog, &mut groups, locks);
        groups.sort_by_key(|group| Reverse(group.tally.weight));
        Ok(Self(groups))
    }

    /// Those that are not idle.
    pub fn holding(&self) -> impl Iterator<Item = &Holdup<'a>> + Clone {
        self.0.iter().filter(|group| !group.kind.is_idle)
    }

    /// What the threads that end these waits wait for in their turn, other than what is `known`.
    /// Any thread waits for a CPU now and then, so that comes last.
    pub fn behind(&self, waits: &Holdup, known: &[&Holdup]) -> Option<&Holdup<'a>> {
        let is_new = |next: &&Holdup| known.iter().all(|link| link.kind != next.kind);
        let all = self
            .holding()
            .filter(is_new)
            .filter(|next| waits.leads_to(next));
        all.min_by_key(|next| next.kind.reason == WaitReason::Runqueue)
    }

    /// The waits that lead to these, these, and those that they lead to.
    pub fn chain<'b>(&'b self, middle: &'b Holdup<'a>) -> Vec<&'b Holdup<'a>> {
        let mut chain = vec![middle];
        while chain.len() < LONGEST_CHAIN
            && let Some(next) = self.behind(chain[chain.len() - 1], &chain)
        {
            chain.push(next);
        }
        let has_other_threads = |group: &Holdup, chain: &[&Holdup]| {
            chain
                .iter()
                .all(|link| link.threads.is_disjoint(&group.threads))
        };
        while chain.len() < LONGEST_CHAIN
            && let Some(before) = (self.holding())
                .filter(|before| before.per_thread_ns() >= chain[0].per_thread_ns() / LINK_PARTS)
                .find(|before| has_other_threads(before, &chain) && before.leads_to(chain[0]))
        {
            chain.insert(0, before);
        }
        chain
    }
}

impl<'a> Holdup<'a> {
    fn new(kind: Kind<'a>) -> Self {
        Self {
            kind,
            tally: Tally::default(),
            sites: Shares::default(),
            objects: Shares::default(),
            wakers: Wakers::default(),
            threads: FxHashSet::default(),
        }
    }

    fn per_thread_ns(&self) -> u64 {
        self.tally.weight / self.threads.len().max(1) as u64
    }

    /// Whether the threads of `next` end a good part of these waits, and wait long enough to matter to them.
    fn leads_to(&self, next: &Self) -> bool {
        let wakers = &self.wakers.threads.0;
        let ended: u64 = wakers
            .iter()
            .filter(|row| next.threads.contains(row.0))
            .map(|row| row.1)
            .sum();
        let all: u64 = self.wakers.places.0.values().sum();
        ended > all / LINK_PARTS && next.tally.weight >= self.per_thread_ns() / LINK_PARTS
    }
}
