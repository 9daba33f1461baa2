//! False alarms and power in a table of functions, on simulated machines.

use rand::RngExt;

use super::*;
use crate::diff::simulated::Machine;
use crate::diff::speed::Speed;

/// Which rows show a real change, given each run's samples of each row.
fn real_rows(runs: [Vec<Vec<u64>>; 2], periods: [f64; 2]) -> Vec<usize> {
    let mut rows = vec![[Sum::default(); 2]; runs[0][0].len()];
    let sides = [0, 1].map(|side| {
        let mut stats = SideStats::default();
        for run in &runs[side] {
            let samples: u64 = run.iter().sum();
            let total = samples as f64 * periods[side];
            for (row, &count) in run.iter().enumerate().filter(|(_, count)| **count > 0) {
                rows[row][side].add_run(count, count as f64 * periods[side], total, 1.0);
            }
            stats.total.add_run(samples, total, total, 1.0);
            stats.runs += 1;
            stats.exposure += 1.0;
            stats.total_variance += periods[side].powi(2);
        }
        stats
    });
    let model = NoiseModel::new(sides, &rows);
    let changes = Vec::from_iter(rows.iter().map(|row| model.change(row)));
    let drift = Drift {
        factor: Speed::of(&changes).factor,
        paired_noise: None,
    };
    Vec::from_iter((0..rows.len()).filter(|&row| model.row(&rows[row], drift).is_real()))
}

/// The samples of 30 functions in a run of this length, where the first gains `growth` of the whole.
fn run(machine: &mut Machine, samples: f64, growth: f64) -> Vec<u64> {
    let mut rows = vec![0; 30];
    for _ in 0..machine.time(samples * (1.0 + growth)) as u64 {
        let draw = machine.random.random::<f64>() * (1.0 + growth);
        rows[(draw.powi(3) * 30.0) as usize * usize::from(draw < 1.0)] += 1;
    }
    rows
}

#[test]
fn chance_seldom_raises_an_alarm_and_growth_does() {
    let mut machine = Machine::new(0.0, 0.0, 0.0);
    let mut alarms = |periods: [f64; 2], growth: f64| {
        let trial = |_: &usize| {
            let side = |i: usize| vec![run(&mut machine, 1000.0 / periods[i], growth * i as f64)];
            !real_rows([0, 1].map(side), periods).is_empty()
        };
        (0..400).filter(trial).count()
    };
    assert!(alarms([1.0, 1.0], 0.0) <= 8);
    assert!(alarms([10.0, 1.0], 0.0) <= 8 && alarms([1.0, 50.0], 0.0) <= 8);
    assert_eq!(alarms([1.0, 1.0], 0.25), 400);
}

#[test]
fn a_machine_whose_speed_varies_hides_no_function_and_blames_no_other() {
    let mut machine = Machine::new(0.15, 0.0, 0.0);
    let mut trials = |growth: f64| {
        let mut side = |growth| Vec::from_iter((0..4).map(|_| run(&mut machine, 1000.0, growth)));
        Vec::from_iter((0..200).map(|_| real_rows([0.0, growth].map(&mut side), [1.0; 2])))
    };
    let alarms = trials(0.0).iter().filter(|rows| !rows.is_empty()).count();
    let grown = trials(0.2);
    let found = grown.iter().filter(|rows| rows.contains(&0)).count();
    let blamed = grown
        .iter()
        .filter(|rows| rows.iter().any(|&row| row > 0))
        .count();
    assert!(
        alarms <= 4 && found >= 180 && blamed <= 6,
        "{alarms} {found} {blamed}"
    );
}

#[test]
fn a_function_that_is_in_every_run_of_one_side_only_is_never_chance() {
    let base = vec![vec![400, 0], vec![900, 0]];
    let with = |first, second| [base.clone(), vec![vec![800, first], vec![450, second]]];
    assert_eq!(real_rows(with(88, 300), [1.0; 2]), [1]);
    assert!(real_rows(with(0, 388), [1.0; 2]).is_empty());
    assert!(real_rows(with(1, 2), [1.0; 2]).is_empty());
}
