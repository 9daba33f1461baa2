//! Sums the samples of a scope into rows: of cgroups, processes, functions, calls and lines.

use std::sync::Arc;

use caliper_model::{Micros, ProcessId, StackId, Tally};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::history::History;
use super::history::functions::FunctionKey;
use super::history::stacks::Position;
use super::history::sums::{Context, RECENT};

/// What a row is about. `None` stands for samples whose detail is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Cgroup(Option<Arc<str>>),
    Process(Option<ProcessId>),
    /// All the processes of one name.
    Program(Arc<str>),
    Function(Option<FunctionKey>),
    Line(Option<Arc<str>>, Option<u32>),
}

/// Which samples to sum, and how.
pub struct Query<'a> {
    pub event: u8,
    pub since_start: bool,
    /// Each cgroup, process and program among these narrows the samples.
    pub scope: &'a [Subject],
    pub by_program: bool,
    /// Gives the rows of this function's calls and lines.
    pub function: Option<FunctionKey>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub tally: Tally,
    /// The weight for each second, in each recent slice. The latest is last.
    pub trend: [f32; RECENT],
}

impl std::ops::AddAssign<&Self> for Amount {
    fn add_assign(&mut self, other: &Self) {
        self.tally += other.tally;
        (self.trend.iter_mut().zip(other.trend)).for_each(|(sum, rate)| *sum += rate);
    }
}

#[derive(Clone, Default)]
pub struct Sum {
    pub own: Amount,
    /// With all that it calls. A stack counts once, however often recursion repeats the function.
    pub total: Amount,
    /// A function's programs, or a process's cgroups.
    pub owners: Owners,
    /// How many stacks or processes it is the sum of.
    pub parts: usize,
    last_stack: usize,
}

/// Finds the heaviest of some names, whose weights must come one name after the other.
#[derive(Clone, Default)]
pub struct Owners {
    pub count: usize,
    current: Option<(Arc<str>, u64)>,
    /// The heaviest of those before it.
    earlier: Option<(Arc<str>, u64)>,
}

impl Owners {
    pub fn heaviest(&self) -> Option<&Arc<str>> {
        let both = self.current.iter().chain(&self.earlier);
        both.max_by_key(|owner| owner.1).map(|owner| &owner.0)
    }

    fn add(&mut self, name: &Arc<str>, weight: u64) {
        match &mut self.current {
            Some((own, sum)) if Arc::ptr_eq(own, name) || own == name => *sum += weight,
            current => {
                let last = current.replace((name.clone(), weight));
                let both = last.into_iter().chain(self.earlier.take());
                self.earlier = both.max_by_key(|owner| owner.1);
                self.count += 1;
            }
        }
    }
}

#[derive(Default)]
pub struct Table(pub FxHashMap<Subject, Sum>);

impl Table {
    /// `stack` counts from 1, and all of one stack's calls come together.
    fn add(&mut self, subject: Subject, stack: usize, is_own: bool, part: &Part) {
        if part.amount.tally.samples == 0 {
            return;
        }
        let sum = self.0.entry(subject).or_default();
        if is_own {
            sum.own += &part.amount;
        }
        if std::mem::replace(&mut sum.last_stack, stack) != stack {
            sum.total += &part.amount;
            sum.parts += 1;
            if let Some(owner) = part.owner {
                sum.owners.add(owner, part.amount.tally.weight);
            }
        }
    }
}

struct Part<'a> {
    owner: Option<&'a Arc<str>>,
    amount: Amount,
}

#[derive(Default)]
pub struct Tables {
    /// The time that the samples were taken in.
    pub span: Micros,
    pub all: Tally,
    pub cut_short: Tally,
    pub cgroups: Table,
    pub processes: Table,
    pub functions: Table,
    pub callers: Table,
    pub callees: Table,
    pub lines: Table,
}

impl Tables {
    pub fn new(history: &History, query: &Query) -> Self {
        let sums = history.sums();
        let start = sums.recent.front().filter(|_| !query.since_start);
        let mut tables = Self {
            span: sums.end() - start.map_or(0, |slice| slice.start),
            ..Self::default()
        };
        let (mut homes, mut stacks) = (FxHashMap::default(), FxHashMap::default());
        for (context, amount) in amounts(history, query) {
            let cgroup = history.cgroups.get(context.cgroup).map(|row| &row.path);
            let program = history.processes.get(context.process).map(|row| &row.name);
            let is_within = |subject: &Subject| match subject {
                Subject::Cgroup(path) => path.as_ref() == cgroup,
                Subject::Process(id) => *id == context.process,
                Subject::Program(name) => Some(name) == program,
                Subject::Function(_) | Subject::Line(..) => true,
            };
            if query.scope.iter().all(is_within) {
                tables.all += amount.tally;
                let home: &mut Amount =
                    homes.entry((cgroup, program, context.process)).or_default();
                *home += &amount;
                let stack = (program, context.stack, context.is_running);
                let stack: &mut Amount = stacks.entry(stack).or_default();
                *stack += &amount;
            }
        }
        for (number, ((owner, program, id), amount)) in sorted(homes) {
            let process = match program {
                Some(name) if query.by_program => Subject::Program(name.clone()),
                _ => Subject::Process(id),
            };
            (tables.processes).add(process, number, true, &Part { owner, amount });
            let cgroup = Subject::Cgroup(owner.cloned());
            (tables.cgroups).add(
                cgroup,
                number,
                true,
                &Part {
                    owner: None,
                    amount,
                },
            );
        }
        for (number, ((owner, stack, is_running), amount)) in sorted(stacks) {
            let part = Part { owner, amount };
            tables.add_stack(history, query, (number, stack, is_running), &part);
        }
        tables
    }

    fn add_stack(
        &mut self,
        history: &History,
        query: &Query,
        (number, stack, is_running): (usize, Option<StackId>, bool),
        part: &Part,
    ) {
        let path = history.stacks.path(stack, is_running);
        if path.is_cut_short {
            self.cut_short += part.amount.tally;
        }
        if path.positions.is_empty() {
            (self.functions).add(Subject::Function(None), number, true, part);
        }
        let settled = |key| Some(history.stacks.functions.get(key)?.same_as);
        let key_of = |at: &&Position| settled(at.function);
        let keys = Vec::from_iter(path.positions.iter().map(key_of));
        let wanted = query.function.and_then(settled);
        for (index, (&key, at)) in keys.iter().zip(&path.positions).enumerate() {
            if wanted.is_some() && key != wanted {
                continue;
            }
            let is_own = index == path.own;
            (self.functions).add(Subject::Function(key), number, is_own, part);
            if wanted.is_none() {
                continue;
            }
            (self.lines).add(
                Subject::Line(at.file.clone(), at.line),
                number,
                is_own,
                part,
            );
            if let Some(&caller) = keys.get(index + 1) {
                (self.callers).add(Subject::Function(caller), number, is_own, part);
            }
            if let Some(below) = index.checked_sub(1) {
                let callee = Subject::Function(keys[below]);
                self.callees.add(callee, number, below == path.own, part);
            }
        }
    }
}

/// In the order of their keys, and numbered from 1.
fn sorted<K: Ord>(amounts: FxHashMap<K, Amount>) -> impl Iterator<Item = (usize, (K, Amount))> {
    (1..).zip(amounts.into_iter().sorted_unstable_by(|a, b| a.0.cmp(&b.0)))
}

/// Each context of the query's event, perhaps several times.
fn amounts<'a>(
    history: &'a History,
    query: &Query,
) -> impl Iterator<Item = (Context, Amount)> + 'a {
    let (sums, event, since_start) = (history.sums(), query.event, query.since_start);
    let slots = RECENT - sums.recent.len()..;
    let recent = slots.zip(&sums.recent).flat_map(move |(slot, slice)| {
        let seconds = (slice.end - slice.start).max(1) as f32 / 1e6;
        slice.cells.iter().map(move |(&context, &tally)| {
            let mut amount = Amount::default();
            amount.trend[slot] = tally.weight as f32 / seconds;
            if !since_start {
                amount.tally = tally;
            }
            (context, amount)
        })
    });
    let whole = since_start.then_some(&sums.whole).into_iter().flatten();
    let whole = whole.map(|(&context, &tally)| {
        (
            context,
            Amount {
                tally,
                ..Amount::default()
            },
        )
    });
    (recent.chain(whole)).filter(move |(context, _)| context.event == event)
}
