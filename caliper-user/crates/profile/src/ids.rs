//! The IDs of a catalog, and the lists that they index. No kind of ID can pass for another.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub trait Id: Copy {
    /// What an error calls the thing.
    const NOUN: &str;

    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident = $noun:literal),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl Id for $name {
            const NOUN: &str = $noun;

            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}
ids! {
    RunId = "run", EventId = "event", CounterId = "counter", ModuleId = "module",
    FunctionId = "function", FileId = "file", FrameId = "frame", StackId = "stack", CodeId = "code",
    ProcessId = "process", ThreadId = "thread", CgroupId = "cgroup", DataId = "data",
    SiteId = "site", ContextId = "context"
}

/// A list with one item for each ID of a kind.
#[derive(Clone, Debug)]
pub struct Items<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> Items<I, T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each item with its ID.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> + Clone {
        (0..self.len()).map(I::new).zip(&self.0)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    pub fn values(&self) -> std::slice::Iter<'_, T> {
        self.0.iter()
    }

    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<I> {
        self.values().position(wanted).map(I::new)
    }

    /// Another list for the same IDs.
    pub fn map<U>(&self, of: impl FnMut(&T) -> U) -> Items<I, U> {
        self.values().map(of).collect()
    }

    pub fn push(&mut self, item: T) -> I {
        self.0.push(item);
        I::new(self.len() - 1)
    }
}

impl<I, T> Default for Items<I, T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<I, T> FromIterator<T> for Items<I, T> {
    fn from_iter<S: IntoIterator<Item = T>>(items: S) -> Self {
        Self(Vec::from_iter(items), PhantomData)
    }
}

impl<I: Id, T> Index<I> for Items<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Items<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}

/// Distinct values, in the order in which they first came.
pub type Interner<T> = IndexSet<T, FxBuildHasher>;

pub trait Intern<T> {
    /// The value's place, from 0.
    fn intern(&mut self, value: T) -> u32;
}

impl<T: Hash + Eq> Intern<T> for Interner<T> {
    fn intern(&mut self, value: T) -> u32 {
        self.insert_full(value).0 as u32
    }
}
