//! What changed between two profiles, and whether chance explains it.

mod calls;
mod counts;
mod folders;
mod matching;
mod namesakes;
mod noise;
mod samples;
mod side;
mod terms;

use anyhow::Result;

pub use calls::CallChange;
pub use counts::CounterChange;
pub use noise::{Change, FALSE_ALARMS};
pub use samples::Samples;
pub use terms::{CPU_TIME, Per, Remarks, SIDES, Terms};

use self::calls::Calls;
use self::counts::CounterDiff;
use crate::queries::Queries;

/// In each pair, the base comes first.
pub struct Comparison {
    pub terms: Terms,
    pub remarks: Remarks,
    /// These three are from the metric's counter if both sides have it, and else from its samples.
    pub runs: [usize; 2],
    pub total: Change,
    pub programs: Vec<(String, Change)>,
    pub counters: Vec<CounterChange>,
    pub samples: Option<Samples>,
    /// By function, if both sides counted them.
    pub calls: Vec<CallChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateOutcome {
    WithinLimit,
    /// Past the limit, but chance explains it.
    WithinNoise,
    Regression,
}

impl Comparison {
    pub fn new(sides: [&dyn Queries; 2], metric: Option<&str>, per: Option<Per>) -> Result<Self> {
        let profiles = sides.map(|side| &**side);
        let mut remarks = Remarks::default();
        let terms = Terms::agree(profiles, metric, per, &mut remarks)?;
        let counts = CounterDiff::new(sides, terms.per)?;
        let samples = terms.events.map(|ids| Samples::new(profiles, ids, &terms));
        if let Some(samples) = &samples {
            samples.remark_on(terms.counters.is_some(), &mut remarks);
        }
        let mut sampled = profiles.iter().zip(terms.events.into_iter().flatten());
        if sampled.any(|(side, id)| side.sampled(id).any(|run| run.phase.is_some())) {
            let message = "phases took turns, so the samples are scaled up to the whole run";
            remarks.info("phases_scaled", message);
        }
        let calls = Calls::new(profiles, terms.per).unwrap_or_default();
        let (runs, total, programs) = match (terms.counters, &samples) {
            (Some(ids), _) => {
                counts.remark_on(ids, &mut remarks);
                (counts.runs(ids), counts.total(ids), counts.by_program(ids)?)
            }
            (None, Some(samples)) => (samples.runs(), samples.total, samples.programs()),
            (None, None) => (calls.runs, calls.total, Vec::new()),
        };
        Ok(Self {
            terms,
            remarks,
            runs,
            total,
            programs,
            counters: counts.all(),
            samples,
            calls: calls.functions,
        })
    }

    /// `limit` is a percentage of the base. Where the noise is unknown, it decides alone.
    pub fn gate(&self, limit: f64) -> GateOutcome {
        let is_past = self.total.amount() * 100.0 > limit * self.total.base;
        if !is_past {
            GateOutcome::WithinLimit
        } else if self.total.is_real() || self.total.noise.is_none() {
            GateOutcome::Regression
        } else {
            GateOutcome::WithinNoise
        }
    }

    /// Whether the programs tell more than the total. Two with one on each side are one, renamed.
    pub fn has_several_programs(&self) -> bool {
        let changes = || self.programs.iter().map(|(_, change)| change);
        changes().filter(|change| change.base > 0.0).count() > 1
            || changes().filter(|change| change.new > 0.0).count() > 1
    }
}
