//! What changed between two profiles, and whether chance explains it.

mod calls;
mod causes;
mod change;
mod counts;
mod folders;
mod gate;
mod matching;
mod namesakes;
mod noise;
mod runs;
mod samples;
mod side;
#[cfg(test)]
mod simulated;
mod speed;
mod student;
mod sum;
mod terms;

use anyhow::Result;

pub use calls::CallChange;
pub use causes::Cause;
pub use change::{Change, FALSE_ALARMS};
pub use counts::CounterChange;
pub use gate::{Gate, MAX_RUNS, Outcome, are_enough};
pub use runs::{RunTotal, RunTotals};
pub use samples::Samples;
pub use speed::Speed;
pub use terms::{CPU_TIME, PAIRING, Per, Remarks, SIDES, Terms};

use self::calls::Calls;
use self::counts::CounterDiff;
use self::gate::Evidence;
use crate::queries::Queries;

/// In each pair, the base comes first.
pub struct Comparison {
    pub terms: Terms,
    pub remarks: Remarks,
    /// The sides were measured by turns, and the total is judged pair by pair.
    pub is_paired: bool,
    /// These four are from the metric's counter if both sides have it, and else from its samples.
    pub runs: [usize; 2],
    pub run_totals: RunTotals,
    pub total: Change,
    pub programs: Vec<(String, Change)>,
    pub counters: Vec<CounterChange>,
    pub samples: Option<Samples>,
    /// By function, if both sides counted them.
    pub calls: Vec<CallChange>,
    /// The functions that explain the change in the samples, the largest first.
    pub causes: Vec<Cause>,
    sampling_noise: f64,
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
        let (run_totals, mut total, programs) = match (terms.counters, &samples) {
            (Some(ids), _) => {
                counts.remark_on(ids, &mut remarks);
                (counts.runs(ids), counts.total(ids), counts.by_program(ids)?)
            }
            (None, Some(samples)) => (samples.runs.clone(), samples.total, samples.programs()),
            (None, None) => (calls.runs, calls.total, Vec::new()),
        };
        let runs = run_totals.each_ref().map(Vec::len);
        let is_paired = terms.pairs.is_some_and(|pairs| runs == [pairs; 2]);
        let mut counters = counts.all();
        if let Some(noise) = runs::paired_noise(&run_totals).filter(|_| is_paired) {
            total.noise = Some(noise);
            let metric = terms
                .counters
                .map(|ids| &profiles[0].catalog.counters[ids[0]]);
            for row in counters.iter_mut().filter(|row| Some(&row.event) == metric) {
                row.change = total;
            }
        }
        let sampled = samples.as_ref().filter(|_| terms.counters.is_none());
        Ok(Self {
            sampling_noise: sampled.map_or(0.0, Samples::sampling_noise),
            causes: samples.as_ref().map(causes::find).unwrap_or_default(),
            terms,
            remarks,
            is_paired,
            runs,
            run_totals,
            total,
            programs,
            counters,
            samples,
            calls: calls.functions,
        })
    }

    /// `limit` is a percentage of the base.
    pub fn gate(&self, limit: f64) -> Gate {
        let evidence = Evidence {
            total: self.total,
            runs: &self.run_totals,
            is_paired: self.is_paired,
            sampling_noise: self.sampling_noise,
        };
        evidence.judge(limit)
    }

    /// Whether the programs tell more than the total. Two with one on each side are one, renamed.
    pub fn has_several_programs(&self) -> bool {
        let changes = || self.programs.iter().map(|(_, change)| change);
        changes().filter(|change| change.base > 0.0).count() > 1
            || changes().filter(|change| change.new > 0.0).count() > 1
    }
}
