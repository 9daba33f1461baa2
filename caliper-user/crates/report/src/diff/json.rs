//! `diff --format json`. Its keys are fixed for good: add, but never change.

use std::io::Write;

use anyhow::Result;
use caliper_profile::diff::{Cause, Change, FALSE_ALARMS, Gate, Outcome, Per, Samples};
use serde_json::{Value, json};

use super::report::{DiffReport, steps, subject};
use crate::json::write_document;
use crate::style::SortBy;

impl DiffReport<'_> {
    pub fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        let comparison = self.comparison;
        let side = |side: usize| {
            let (path, profile) = self.sides[side];
            json!({
                "database": path.to_string_lossy(),
                "runs": comparison.runs[side],
                "filters": profile.selection.typed,
            })
        };
        let counters = comparison.counters.iter().map(|row| {
            json!({"event": row.event.name, "unit": row.event.unit, "exact": row.exact, "total": figures(&row.change)})
        });
        let calls = self.called().into_iter().map(|row| {
            json!({"module": row.function.module, "function": row.function.name, "exact": row.exact, "calls": figures(&row.change)})
        });
        let (names, changes): (Vec<_>, Vec<_>) = comparison.programs.iter().cloned().unzip();
        let sampled = |rows: &dyn Fn(&Samples) -> Vec<Value>| {
            comparison.samples.as_ref().map(rows).unwrap_or_default()
        };
        let document = json!({
            "metric": comparison.terms.metric,
            "unit": comparison.terms.unit,
            "per": if comparison.terms.per == Per::Run { "run" } else { "second" },
            "counted": comparison.terms.counters.is_some() || comparison.terms.events.is_none(),
            "confidence": 1.0 - FALSE_ALARMS,
            "base": side(0),
            "new": side(1),
            "total": figures(&comparison.total),
            "paired": comparison.is_paired,
            "gate": self.gate.map(|gate| self.gate_object(&gate)),
            "causes": sampled(&|both| self.cause_rows(both)),
            "common_factor": comparison.samples.as_ref().filter(|both| both.speed.is_common).map(|both| rounded(both.speed.factor)),
            "counters": counters.collect::<Vec<_>>(),
            "programs": self.named_rows("process", &names, &changes),
            "modules": sampled(&|both| self.named_rows("module", &both.modules, &both.module_changes())),
            "functions": sampled(&|both| self.function_rows(both)),
            "paths": sampled(&|both| self.path_rows(both)),
            "calls": calls.collect::<Vec<_>>(),
            "notes": comparison.remarks.notes,
        });
        write_document(out, &document)
    }

    fn gate_object(&self, gate: &Gate) -> Value {
        let (outcome, verdict) = match (gate.outcome, gate.is_past) {
            (Outcome::Passed, _) => ("passed", "within_limit"),
            (Outcome::Undecided, false) => ("undecided", "within_limit"),
            (Outcome::Undecided, true) => ("undecided", "within_noise"),
            (Outcome::Failed, _) => ("failed", "regression"),
        };
        let culprit = self.culprit().filter(|_| gate.outcome == Outcome::Failed);
        json!({
            "limit_percent": gate.limit,
            "verdict": verdict,
            "failed": gate.outcome == Outcome::Failed,
            "outcome": outcome,
            "interval_percent": gate.interval.map(|ends| ends.map(rounded)),
            "runs_needed": gate.runs_needed,
            "culprit": culprit.map(|culprit| culprit.name),
        })
    }

    fn cause_rows(&self, samples: &Samples) -> Vec<Value> {
        let row = |cause: &Cause| {
            json!({
                "module": samples.functions[cause.function].module,
                "function": samples.functions[cause.function].name,
                "with_callees": cause.with_callees,
                "callee": cause.callee.map(|(callee, _)| &samples.functions[callee].name),
                "change": figures(&cause.change),
            })
        };
        self.comparison.causes.iter().map(row).collect()
    }

    fn named_rows(&self, key: &str, names: &[String], changes: &[Change]) -> Vec<Value> {
        let mut rows = self.chosen(changes);
        self.order(&mut rows, |row| &names[row]);
        let row = |row: usize| json!({key: names[row], "self": figures(&changes[row])});
        rows.into_iter().map(row).collect()
    }

    fn function_rows(&self, samples: &Samples) -> Vec<Value> {
        let functions = &samples.functions;
        let (own, total) = (samples.own_changes(), samples.total_changes());
        let by_total = self.sort_by == SortBy::Total;
        let (causes, shares) = (self.comparison.causes.iter(), samples.own_shares());
        let mut rows = self.chosen(if by_total { &total } else { &own });
        rows.extend(
            causes
                .clone()
                .map(|cause| cause.function)
                .filter(|_| !by_total),
        );
        let mut rows = self.led_by(causes.map(|cause| subject(cause).0), rows);
        self.order(&mut rows, |row| &functions[row].name);
        let row = |row: usize| {
            json!({
                "module": functions[row].module,
                "function": functions[row].name,
                "self": figures(&own[row]),
                "total": samples.has_stacks.then(|| figures(&total[row])),
                "share": {
                    "base_percent": rounded(shares[row].base * 100.0),
                    "new_percent": rounded(shares[row].new * 100.0),
                    "significant": shares[row].is_real(),
                },
            })
        };
        rows.into_iter().map(row).collect()
    }

    fn path_rows(&self, samples: &Samples) -> Vec<Value> {
        if !samples.has_stacks {
            return Vec::new();
        }
        let changes = samples.paths();
        let mut rows = self.chosen(&changes);
        self.order(&mut rows, |row| steps(samples, row));
        let row = |row: usize| json!({"stack": steps(samples, row).join(";"), "self": figures(&changes[row])});
        rows.into_iter().map(row).collect()
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn figures(change: &Change) -> Value {
    json!({
        "base": rounded(change.base),
        "new": rounded(change.new),
        "change": rounded(change.amount()),
        "change_percent": change.percent().map(rounded),
        "noise": change.noise.map(rounded),
        "significant": change.is_real(),
        "base_samples": change.samples[0],
        "new_samples": change.samples[1],
    })
}
