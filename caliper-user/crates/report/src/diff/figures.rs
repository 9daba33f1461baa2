//! A comparison's numbers as people read them.

use caliper_model::Unit;
use caliper_profile::diff::{CPU_TIME, Change, Comparison, Per};

use crate::numbers;

/// Spells every figure in the unit that suits a total.
#[derive(Clone, Copy)]
pub struct Figures {
    unit: Unit,
    largest: f64,
    /// They are means or rates, and so need not be whole.
    divided: bool,
}

impl Figures {
    pub fn new(comparison: &Comparison) -> Self {
        Self::like(comparison, comparison.terms.unit, &comparison.total)
    }

    pub fn like(comparison: &Comparison, unit: Unit, total: &Change) -> Self {
        Self {
            unit,
            largest: total.base.max(total.new),
            divided: !Self::basis(comparison).is_empty(),
        }
    }

    pub fn metric(comparison: &Comparison) -> String {
        let metric = match comparison.terms.metric.as_str() {
            CPU_TIME => "CPU time",
            event => event,
        };
        metric.to_owned() + Self::basis(comparison)
    }

    fn basis(comparison: &Comparison) -> &'static str {
        match comparison.terms.per {
            Per::Run if comparison.runs.iter().all(|&runs| runs <= 1) => "",
            Per::Run => " per run",
            Per::Second => " per second",
        }
    }

    pub fn value(&self, value: f64) -> String {
        match self.unit {
            Unit::Events if self.largest < 1000.0 && self.divided => format!("{value:.2}"),
            unit => numbers::weight(unit, value.round() as u64, self.largest as u64),
        }
    }

    pub fn amount(&self, amount: f64) -> String {
        let sign = if amount < 0.0 { '-' } else { '+' };
        format!("{sign}{}", self.value(amount.abs()))
    }

    pub fn percent(change: &Change) -> String {
        match change.percent() {
            None if change.new > 0.0 => "new".to_owned(),
            None => String::new(),
            Some(_) if change.new == 0.0 => "gone".to_owned(),
            Some(percent) => format!("{percent:+.1}%"),
        }
    }

    /// `400.0 ms to 500.0 ms, +25.0%, beyond the noise of 9.0 ms`.
    pub fn sentence(&self, change: &Change) -> String {
        let side = if change.is_real() { "beyond" } else { "within" };
        let noise =
            (change.noise).map(|noise| format!("{side} the noise of {}", self.value(noise)));
        let mut parts = vec![
            format!("{} to {}", self.value(change.base), self.value(change.new)),
            Self::percent(change),
            noise.unwrap_or_default(),
        ];
        parts.retain(|part| !part.is_empty());
        parts.join(", ")
    }
}
