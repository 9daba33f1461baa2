//! The sentences that a comparison opens with: the gate's outcome, and what explains the change.

use caliper_profile::diff::{Cause, Change, Gate, MAX_RUNS, Outcome, Samples};

use super::figures::Figures;
use super::report::{DiffReport, subject};
use crate::numbers::count;
use crate::shorten;

const MAX_CAUSES: usize = 3;
/// A cause that is smaller than this part of the largest is left to the table.
const MINOR: f64 = 0.1;
/// To be blamed for a failure, a cause must have this part of the growth.
const BLAME: f64 = 0.25;
const NAME_WIDTH: usize = 100;

/// What a failure is blamed on.
pub struct Culprit<'a> {
    pub name: &'a str,
    change: Change,
    /// The rest of its sentence.
    remark: String,
}

impl DiffReport<'_> {
    pub fn gate_sentence(&self, gate: &Gate) -> String {
        let (metric, total) = (Figures::metric(self.comparison), &self.comparison.total);
        let limit = format!("the limit of {}%", gate.limit);
        let moved = match total.percent() {
            Some(percent) if percent < 0.0 => format!("{metric} fell by {:.1}%", -percent),
            Some(percent) => format!("{metric} grew by {percent:.1}%"),
            None if total.new > 0.0 => format!("{metric} grew from nothing"),
            None => format!("{metric} stayed at 0"),
        };
        let interval = gate
            .interval
            .map(|[low, high]| format!(" ({low:+.1}% to {high:+.1}%)"));
        let moved = moved + &interval.unwrap_or_default();
        let is_single = self.comparison.runs.iter().all(|&runs| runs <= 1);
        match gate.outcome {
            Outcome::Passed => format!("passed: {moved}, which is within {limit}"),
            Outcome::Failed => {
                let mut text = format!("failed: {moved}, which is past {limit}");
                if let Some(Culprit {
                    name,
                    change,
                    remark,
                }) = self.culprit()
                {
                    let amount = Figures::new(self.comparison).amount(change.amount());
                    let name = shorten::function(name, NAME_WIDTH);
                    text += &format!("; most of all in {name} ({amount}){remark}");
                }
                text.extend(is_single.then_some("; this rests on one run of each side"));
                text
            }
            Outcome::Undecided => {
                let why = if is_single {
                    format!(
                        "but one run on each side cannot show whether runs vary by more than {limit}"
                    )
                } else if gate.is_past {
                    format!("which is past {limit} but within the noise")
                } else {
                    format!("and the noise could hide a growth past {limit}")
                };
                format!(
                    "undecided: {moved}, {why}; {}",
                    self.remedy(gate, is_single)
                )
            }
        }
    }

    fn remedy(&self, gate: &Gate, is_single: bool) -> String {
        let Some(runs) = gate.runs_needed else {
            let most = count(MAX_RUNS as u64);
            return format!(
                "even {most} runs of each side would not tell, so try longer runs or another limit"
            );
        };
        if is_single {
            format!("it takes at least {runs} runs of each side (--repeat {runs}, or diff --run)")
        } else if self.comparison.is_paired {
            format!("about {runs} runs of each side would tell (--repeat {runs})")
        } else {
            format!("about {runs} runs of each side would tell (--repeat {runs}, or diff --run)")
        }
    }

    /// The cause of the growth, or else the function or the program that grew the most. The total
    /// has grown, so these need no test of their own.
    pub(super) fn culprit(&self) -> Option<Culprit<'_>> {
        let comparison = self.comparison;
        let rows: Vec<(&str, Change)> = match &comparison.samples {
            Some(samples) => {
                let least = (BLAME * samples.total.amount()).max(0.0);
                let mut causes = comparison.causes.iter();
                if let Some(cause) = causes.find(|cause| cause.change.amount() > least) {
                    return Some(describe(samples, cause));
                }
                let names = samples.functions.iter().map(|function| &*function.name);
                names.zip(samples.own_changes()).collect()
            }
            None if !comparison.calls.is_empty() => {
                let rows = comparison.calls.iter();
                rows.map(|row| (&*row.function.name, row.change)).collect()
            }
            None if comparison.has_several_programs() => {
                Vec::from_iter(comparison.programs.iter().map(|row| (&*row.0, row.1)))
            }
            None => Vec::new(),
        };
        let grown = rows.into_iter().filter(|row| row.1.amount() > 0.0);
        let (name, change) = grown.max_by(|a, b| a.1.amount().total_cmp(&b.1.amount()))?;
        Some(Culprit {
            name,
            change,
            remark: String::new(),
        })
    }

    pub(super) fn cause_sentences(&self) -> Vec<String> {
        let Some(samples) = &self.comparison.samples else {
            return Vec::new();
        };
        let (causes, figures) = (&self.comparison.causes, Figures::new(self.comparison));
        let size = |cause: &Cause| samples.speed.excess(&cause.change).abs();
        let major = (causes.iter().take(MAX_CAUSES))
            .filter(|cause| size(cause) >= MINOR * size(&causes[0]));
        let mut sentences = Vec::from_iter(major.map(|cause| {
            let Culprit {
                name,
                change,
                remark,
            } = describe(samples, cause);
            let (amount, name) = (
                figures.amount(change.amount()),
                shorten::function(name, NAME_WIDTH),
            );
            format!("{amount} in {name}{remark}")
        }));
        if samples.speed.is_common {
            let which = if causes.is_empty() {
                "the functions"
            } else {
                "other functions"
            };
            let percent = (samples.speed.factor - 1.0) * 100.0;
            let (work, machine) = if percent > 0.0 {
                ("more", "slower")
            } else {
                ("less", "faster")
            };
            let mut why = format!("{work} work");
            why.extend((!self.comparison.is_paired).then(|| format!(" or a {machine} machine")));
            sentences.push(format!(
                "{which} changed alike, by about {percent:+.0}%, as with {why}"
            ));
        }
        sentences
    }
}

fn describe<'a>(samples: &'a Samples, cause: &Cause) -> Culprit<'a> {
    let (function, change) = subject(cause);
    let name = |function: usize| shorten::function(&samples.functions[function].name, NAME_WIDTH);
    let remark = match cause.samples {
        [0, _] => ", which is new".to_owned(),
        [_, 0] => ", which is gone".to_owned(),
        _ if function != cause.function => format!(", when called under {}", name(cause.function)),
        _ if cause.with_callees => " and what it calls".to_owned(),
        _ => String::new(),
    };
    Culprit {
        name: &samples.functions[function].name,
        change,
        remark,
    }
}
