//! Which waits are for the same lock.

use std::hash::Hash;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::idle::Thread;
use super::releases::Releases;
use crate::ids::DataId;

/// Where the kernel does not see the lock itself, all the waits of a group are taken to be for one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lock<Group> {
    Seen(DataId),
    OfGroup(Group),
}

impl<Group> Lock<Group> {
    pub fn of(group: Group, futex: Option<DataId>) -> Self {
        futex.map_or(Self::OfGroup(group), Self::Seen)
    }
}

/// One group's waits on one futex.
struct Queue<Waker> {
    /// `None` if there are several.
    only_waiter: Option<Thread>,
    releases: Releases<Waker>,
}

pub struct Locks<Group, Waker>(IndexMap<(Group, Option<DataId>), Queue<Waker>, FxBuildHasher>);

impl<Group, Waker> Default for Locks<Group, Waker> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<Group: Copy + Eq + Hash, Waker> Locks<Group, Waker> {
    pub fn releases(
        &mut self,
        group: Group,
        futex: Option<DataId>,
        waiter: Thread,
    ) -> &mut Releases<Waker> {
        let queue = self.0.entry((group, futex)).or_insert_with(|| Queue {
            only_waiter: Some(waiter),
            releases: Releases::default(),
        });
        queue.only_waiter.take_if(|only| *only != waiter);
        &mut queue.releases
    }

    /// Those whose threads each sleep on a futex of their own, as for a lock of parking_lot.
    pub fn parked_groups(&self, is_variable: impl Fn(DataId) -> bool) -> FxHashSet<Group> {
        let owners = self.0.iter().filter_map(|(&(group, futex), queue)| {
            let is_variable = is_variable(futex?);
            Some((group, queue.only_waiter.filter(|_| !is_variable)))
        });
        (owners.into_group_map().into_iter())
            .filter(|(_, owners)| owners.iter().all(Option::is_some) && !owners.iter().all_equal())
            .map(|(group, _)| group)
            .collect()
    }

    pub fn by_lock(
        self,
        parked: &FxHashSet<Group>,
    ) -> impl Iterator<Item = (Lock<Group>, Releases<Waker>)> {
        let mut locks = IndexMap::<_, Releases<Waker>, FxBuildHasher>::default();
        for ((group, futex), queue) in self.0 {
            let lock = Lock::of(group, futex.filter(|_| !parked.contains(&group)));
            locks.entry(lock).or_default().merge(queue.releases);
        }
        locks.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of one group's waits, each by a thread on a futex. Futex 9 is a variable.
    fn count_locks(waits: &[(u32, u32)]) -> usize {
        let mut locks = Locks::<(), ()>::default();
        for &(thread, futex) in waits {
            locks.releases((), Some(DataId(futex)), (0, thread));
        }
        let parked = locks.parked_groups(|futex| futex == DataId(9));
        locks.by_lock(&parked).count()
    }

    #[test]
    fn threads_that_each_have_a_futex_wait_for_one_lock() {
        assert_eq!(count_locks(&[(1, 1), (2, 2), (3, 3), (1, 1)]), 1);
    }

    #[test]
    fn a_shared_futex_a_variable_and_one_threads_futexes_are_locks() {
        assert_eq!(count_locks(&[(1, 1), (2, 1), (3, 3)]), 2);
        assert_eq!(count_locks(&[(1, 1), (2, 9)]), 2);
        assert_eq!(count_locks(&[(1, 1), (1, 2)]), 2);
    }
}
