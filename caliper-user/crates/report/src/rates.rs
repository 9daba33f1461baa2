//! Misses as a share of the accesses that were sampled beside them.

use std::collections::HashMap;

use caliper_analysis::View;
use caliper_analysis::catalog::Position;
use caliper_model::Tally;

use super::grid::Cell;
use super::numbers::percent;
use super::page::Tone;

/// With fewer samples of the accesses, a rate could be off by a third or more.
const FEW_SAMPLES: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Anywhere,
    Function(u32),
    Statement(Position),
    /// The function that the others were inlined into, and an address.
    Instruction(u32, u64),
}

/// The samples of the accesses, by place. An event that is a share of nothing has none.
pub struct Rates(Option<HashMap<Place, Tally>>);

impl Rates {
    pub fn new(base: Option<&View>) -> Self {
        Self(base.map(|base| {
            let mut places: HashMap<Place, Tally> = HashMap::new();
            for &(stack, tally) in &base.stacks {
                let frame = base.catalog.leaf(stack);
                let (inner, outer) = (frame.positions[0], frame.outermost());
                let instruction = Place::Instruction(outer.function, frame.address.unwrap_or(0));
                for place in [
                    Place::Anywhere,
                    Place::Function(inner.function),
                    Place::Statement(inner),
                    instruction,
                ] {
                    *places.entry(place).or_default() += tally;
                }
            }
            places
        }))
    }

    /// Empty where there are no misses or no rates, and `?` where too few accesses were sampled.
    pub fn text(&self, place: Place, misses: Option<&Tally>) -> String {
        let (Some(places), Some(misses @ Tally { samples: 1.., .. })) = (&self.0, misses) else {
            return String::new();
        };
        match places.get(&place).filter(|all| all.samples >= FEW_SAMPLES) {
            Some(all) => percent(misses.weight, all.weight),
            None => "?".to_owned(),
        }
    }

    pub fn cell(&self, place: Place, misses: Option<&Tally>) -> Cell {
        Cell::toned(self.text(place, misses), Tone::Plain)
    }
}
