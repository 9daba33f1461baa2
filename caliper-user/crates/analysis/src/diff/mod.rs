//! What changed between two profiles, and whether chance explains it.

mod counts;
mod matching;
mod noise;
mod samples;
mod side;
mod terms;

use anyhow::Result;
use caliper_model::Note;
pub use counts::CounterChange;
pub use noise::{Change, FALSE_ALARMS};
pub use samples::Samples;
pub use terms::{CPU_TIME, Per, Remarks, SIDES, Terms};

use self::counts::Counts;
use super::Profile;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    WithinLimit,
    /// Past the limit, but chance explains it.
    WithinNoise,
    Regression,
}

impl Comparison {
    pub fn new(profiles: [&Profile; 2], metric: Option<&str>, per: Option<Per>) -> Result<Self> {
        let mut remarks = Remarks::default();
        let terms = Terms::agree(profiles, metric, per, &mut remarks)?;
        let counts = Counts::new(profiles, terms.per);
        let mut samples = terms
            .events
            .map(|events| Samples::new(profiles, events, &terms));
        if let Some(samples) = &samples {
            samples.remark_on(terms.counters.is_some(), &mut remarks);
        }
        let phased = |side: usize| {
            terms.events.is_some_and(|ids| {
                profiles[side]
                    .sampled(ids[side])
                    .any(|it| it.phase.is_some())
            })
        };
        if phased(0) || phased(1) {
            let message = "phases took turns, so the samples are scaled up to the whole run";
            remarks.notes.push(Note::info("phases_scaled", message));
        }
        let (runs, total, programs) = match (terms.counters, &mut samples) {
            (Some(ids), _) => {
                counts.remark_on(ids, &mut remarks);
                (counts.runs(ids), counts.total(ids), counts.by_program(ids))
            }
            (None, Some(samples)) => (samples.runs(), samples.total, samples.take_programs()),
            (None, None) => Default::default(),
        };
        Ok(Self {
            terms,
            remarks,
            runs,
            total,
            programs,
            counters: counts.all(),
            samples,
        })
    }

    /// `limit` is a percentage of the base. Where the noise is unknown, it decides alone.
    pub fn verdict(&self, limit: f64) -> Verdict {
        match self.total.amount() * 100.0 > limit * self.total.base {
            false => Verdict::WithinLimit,
            true if self.total.is_real() || self.total.noise.is_none() => Verdict::Regression,
            true => Verdict::WithinNoise,
        }
    }

    /// Whether the programs tell more than the total. Two with one on each side are one, renamed.
    pub fn has_several_programs(&self) -> bool {
        let on =
            |side: fn(&Change) -> f64| self.programs.iter().filter(|it| side(&it.1) > 0.0).count();
        on(|it| it.base) > 1 || on(|it| it.new) > 1
    }
}
