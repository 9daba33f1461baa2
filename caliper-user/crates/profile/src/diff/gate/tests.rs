//! The gate's error rates, on simulated machines.

use super::*;
use crate::diff::runs::RunTotal;
use crate::diff::simulated::Machine;

const LIMIT: f64 = 10.0;
const TRIALS: usize = 1000;

fn quiet() -> Machine {
    Machine::new(0.01, 0.0, 0.0)
}

fn busy() -> Machine {
    Machine::new(0.08, 0.1, 0.02)
}

fn exact(value: f64) -> RunTotal {
    RunTotal { value, samples: 0 }
}

fn judge(runs: &RunTotals, is_paired: bool) -> Gate {
    let [base, new] =
        (runs.each_ref()).map(|side| Vec::from_iter(side.iter().map(|run| (run.value, 1.0))));
    let mut total = Change::of_counts([&base, &new], 1);
    total.noise = runs::paired_noise(runs)
        .filter(|_| is_paired)
        .or(total.noise);
    let evidence = Evidence {
        total,
        runs,
        is_paired,
        sampling_noise: 0.0,
    };
    evidence.judge(LIMIT)
}

/// As `diff --run` does it.
fn by_turns(machine: &mut Machine, growth: f64, most: usize) -> RunTotals {
    let mut runs = RunTotals::default();
    while runs[0].len() < most && !are_enough(&runs, LIMIT) {
        let first = runs[0].len() % 2;
        for side in [first, 1 - first] {
            runs[side].push(exact(machine.time(1.0 + growth / 100.0 * side as f64)));
        }
    }
    runs
}

fn in_blocks(machine: &mut Machine, growth: f64, count: usize) -> RunTotals {
    [1.0, 1.0 + growth / 100.0].map(|work| (0..count).map(|_| exact(machine.time(work))).collect())
}

/// The percentages that passed and that failed.
fn rates(mut trial: impl FnMut() -> Gate) -> (f64, f64) {
    let outcomes = Vec::from_iter((0..TRIALS).map(|_| trial().outcome));
    let rate = |wanted| {
        let count = outcomes
            .iter()
            .filter(|&&outcome| outcome == wanted)
            .count();
        count as f64 * 100.0 / TRIALS as f64
    };
    (rate(Outcome::Passed), rate(Outcome::Failed))
}

fn paired_rates(mut machine: Machine, growth: f64, most: usize) -> (f64, f64) {
    let rates = rates(|| judge(&by_turns(&mut machine, growth, most), true));
    println!("{growth}% in at most {most} pairs: {rates:?}");
    rates
}

#[test]
fn a_look_after_every_pair_keeps_the_error_rates() {
    for machine in [quiet, busy] {
        let (passed, _) = paired_rates(machine(), LIMIT + 0.01, 100);
        let (_, failed) = paired_rates(machine(), 0.0, 100);
        assert!(passed <= 1.0 && failed <= 0.5, "{passed} {failed}");
    }
}

#[test]
fn fifty_pairs_on_a_busy_machine_catch_twice_the_limit() {
    let (passed, failed) = paired_rates(busy(), 2.0 * LIMIT, 50);
    assert!(passed == 0.0 && failed >= 98.0, "{passed} {failed}");
    assert!(paired_rates(busy(), LIMIT / 2.0, 50).1 <= 2.0);
}

#[test]
fn a_quiet_machine_needs_few_pairs() {
    let mut machine = quiet();
    for (growth, outcome) in [(0.0, Outcome::Passed), (20.0, Outcome::Failed)] {
        let trials = Vec::from_iter((0..200).map(|_| by_turns(&mut machine, growth, 50)));
        assert!(
            trials
                .iter()
                .all(|runs| judge(runs, true).outcome == outcome)
        );
        let pairs: usize = trials.iter().map(|runs| runs[0].len()).sum();
        assert!((4 * 200..5 * 200).contains(&pairs), "{pairs}");
    }
}

#[test]
fn pairing_takes_out_what_both_runs_of_a_pair_share() {
    let runs =
        [1.0, 1.2].map(|work| Vec::from([1.0, 2.0, 1.5, 3.0].map(|speed| exact(work * speed))));
    assert_eq!(judge(&runs, true).outcome, Outcome::Failed);
    assert_eq!(judge(&runs, false).outcome, Outcome::Undecided);
}

#[test]
fn runs_of_a_few_samples_that_agree_by_luck_decide_nothing() {
    let side = vec![
        RunTotal {
            value: 3e6,
            samples: 3
        };
        6
    ];
    assert!(!are_enough(&[side.clone(), side], LIMIT));
    assert!(are_enough(
        &[vec![exact(3e6); 4], vec![exact(3e6); 4]],
        LIMIT
    ));
}

#[test]
fn unpaired_runs_seldom_pass_a_growth_past_the_limit_or_fail_none() {
    for (jitter, count) in [(0.01, 2), (0.1, 3), (0.3, 3), (0.1, 20)] {
        let mut machine = Machine::new(jitter, 0.0, 0.0);
        let mut rates = |growth| rates(|| judge(&in_blocks(&mut machine, growth, count), false));
        let (passed, failed) = (rates(LIMIT + 0.01).0, rates(0.0).1);
        assert!(
            passed <= 1.0 && failed <= 1.0,
            "{jitter} {count}: {passed} {failed}"
        );
    }
}

#[test]
fn one_run_on_each_side_never_passes() {
    let gate = |new, is_paired| judge(&[vec![exact(1.0)], vec![exact(new)]], is_paired);
    let halved = gate(0.5, false);
    assert_eq!(
        (halved.outcome, halved.runs_needed),
        (Outcome::Undecided, Some(FIRST_RUNS))
    );
    assert_eq!(halved.interval, None);
    assert_eq!(gate(1.2, false).outcome, Outcome::Failed);
    assert_eq!(gate(1.2, true).outcome, Outcome::Undecided);
}

#[test]
fn the_runs_that_it_asks_for_mostly_decide() {
    let mut machine = Machine::new(0.08, 0.0, 0.0);
    let (mut asked, mut decided) = (0, 0);
    for _ in 0..300 {
        if let Some(count) = judge(&in_blocks(&mut machine, 0.0, 4), false).runs_needed {
            let again = judge(&in_blocks(&mut machine, 0.0, count), false);
            asked += 1;
            decided += usize::from(again.outcome == Outcome::Passed);
        }
    }
    assert!(
        asked > 200 && decided * 10 > asked * 7,
        "{decided} of {asked}"
    );
}
