//! Misses as a share of the accesses that were sampled beside them.

use std::collections::HashMap;

use caliper_model::Tally;
use caliper_profile::View;
use caliper_profile::catalog::Position;
use caliper_profile::ids::FunctionId;

use super::grid::Cell;
use super::numbers::percent;

/// With fewer samples of the accesses, a rate could be off by a third or more.
const FEW_SAMPLES: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    Function(FunctionId),
    Statement(Position),
    /// The function that the others were inlined into, and an address.
    Instruction(FunctionId, u64),
}

/// The samples of the accesses, by scope. An event that is a share of nothing has none.
pub struct Rates(Option<HashMap<Scope, Tally>>);

impl Rates {
    pub fn new(base: Option<&View>) -> Self {
        Self(base.map(|base| {
            let mut scopes: HashMap<Scope, Tally> = HashMap::new();
            for (stack, tally) in base.stacks() {
                let frame = base.catalog.leaf(stack);
                let (inner, outer) = (frame.positions[0], frame.outermost());
                let instruction = Scope::Instruction(outer.function, frame.address.unwrap_or(0));
                let function = Scope::Function(inner.function);
                for scope in [Scope::All, function, Scope::Statement(inner), instruction] {
                    *scopes.entry(scope).or_default() += tally;
                }
            }
            scopes
        }))
    }

    /// Empty where there are no misses or no rates, and `?` where too few accesses were sampled.
    pub fn text(&self, scope: Scope, misses: Option<&Tally>) -> String {
        let (Some(scopes), Some(misses @ Tally { samples: 1.., .. })) = (&self.0, misses) else {
            return String::new();
        };
        match scopes.get(&scope).filter(|all| all.samples >= FEW_SAMPLES) {
            Some(all) => percent(misses.weight, all.weight),
            None => "?".to_owned(),
        }
    }

    pub fn cell(&self, scope: Scope, misses: Option<&Tally>) -> Cell {
        self.text(scope, misses).into()
    }
}
