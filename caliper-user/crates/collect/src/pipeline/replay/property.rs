use std::collections::BTreeMap;

use caliper_common::record::ImageKey;
use proptest::prelude::*;

use super::host::{Loss, Process};
use super::run::{Run, SHELL};
use crate::event::Task;

const PROGRAMS: [&str; 3] = ["cc", "ld", "make"];

/// A step is left out if its processes do not exist. With so few PIDs, they are often reused.
#[derive(Clone, Debug)]
enum Step {
    Fork(u32, u32),
    Exec {
        pid: u32,
        program: usize,
        is_sampled: bool,
    },
    Exit {
        pid: u32,
        is_sampled_late: bool,
    },
    Sample(u32),
    Lose(Loss),
    CatchUp,
    Cut {
        kept_frames: usize,
        evicts: bool,
    },
}

fn step(losses: &'static [Loss]) -> impl Strategy<Value = Step> {
    let pid = || SHELL..5;
    prop_oneof![
        4 => (pid(), pid()).prop_map(|(parent, child)| Step::Fork(parent, child)),
        3 => (pid(), 0..PROGRAMS.len(), any::<bool>())
            .prop_map(|(pid, program, is_sampled)| Step::Exec { pid, program, is_sampled }),
        2 => (2..5u32, any::<bool>()).prop_map(|(pid, is_sampled_late)| Step::Exit { pid, is_sampled_late }),
        6 => pid().prop_map(Step::Sample),
        2 => prop::sample::select(losses).prop_map(Step::Lose),
        1 => Just(Step::CatchUp),
        1 => (0..4usize, any::<bool>()).prop_map(|(kept_frames, evicts)| Step::Cut { kept_frames, evicts }),
    ]
}

/// Checks every sample against the process that it was taken of.
fn check(steps: Vec<Step>, is_lossless: bool) -> Result<(), TestCaseError> {
    let (mut run, mut intervals) = (Run::attached(), Vec::new());
    // By weight, each with whether its file must be known.
    let mut truth: BTreeMap<u64, (Process, bool)> = BTreeMap::new();
    let (mut loss, mut was_evicted) = (Loss::Nothing, false);
    run.host().sample(SHELL);
    truth.insert(1, (run.host().process(SHELL).unwrap().clone(), true));
    for step in steps {
        let exists = |pid| run.host().process(pid).is_some();
        let is_named = is_lossless && !was_evicted;
        match step {
            Step::Fork(parent, child) if exists(parent) && !exists(child) => {
                run.host().fork(parent, child)
            }
            Step::Exec {
                pid,
                program,
                is_sampled,
            } if exists(pid) => {
                let mut host = run.host();
                let task = Task {
                    in_exec: true,
                    ..host.process(pid).unwrap().task
                };
                host.begin_exec(pid, PROGRAMS[program]);
                // If the exec goes unseen, such a sample is rightly the old image's.
                if is_sampled && is_lossless {
                    truth.insert(
                        host.sample_task(task),
                        (host.process(pid).unwrap().clone(), is_named),
                    );
                }
                host.finish_exec(pid);
            }
            Step::Exit {
                pid,
                is_sampled_late,
            } if exists(pid) => {
                let process = run.host().exit(pid, 0);
                if is_sampled_late {
                    truth.insert(
                        run.host().sample_task(process.task),
                        (process.clone(), false),
                    );
                }
                run.host().free(&process, process.cpu_ns);
            }
            Step::Sample(pid) if exists(pid) => {
                let weight = run.host().sample(pid);
                truth.insert(weight, (run.host().process(pid).unwrap().clone(), is_named));
            }
            Step::Lose(next) if std::mem::replace(&mut loss, next) != next => run.host().lose(next),
            Step::CatchUp => drop(run.catch_up()),
            Step::Cut {
                kept_frames,
                evicts,
            } => {
                was_evicted |= evicts;
                intervals.push(run.cut(kept_frames, evicts));
            }
            _ => {}
        }
    }
    intervals.push(run.finish());

    let mut images: BTreeMap<u32, ImageKey> = BTreeMap::new();
    for rows in &intervals {
        for weight in rows.weights() {
            // This panics if the interval lacks a row that the sample refers to.
            let (image, _, file) = rows.sample(weight);
            let (process, is_named) = truth.remove(&weight).expect("each sample is kept once");
            let key = process.task.key;
            prop_assert_eq!((image.pid, &*image.name), (key.pid, process.program));
            prop_assert!(
                file == Some(process.program) || (file.is_none() && !is_named),
                "{file:?}"
            );
            prop_assert_eq!(
                *images.entry(image.id).or_insert(key),
                key,
                "two images share a row"
            );
        }
    }
    prop_assert!(truth.is_empty(), "samples were lost");
    let keys: std::collections::HashSet<_> = images.values().collect();
    prop_assert!(
        keys.len() == images.len() || !is_lossless,
        "an image has two rows"
    );
    Ok(())
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn each_sample_is_kept_once_with_its_own_image_and_file(
        steps in prop::collection::vec(step(&[Loss::Nothing]), 1..80)
    ) {
        check(steps, true)?;
    }

    #[test]
    fn lost_events_may_cost_a_sample_its_file_but_never_give_it_anothers(
        steps in prop::collection::vec(step(&[Loss::Nothing, Loss::SideBand, Loss::Lifecycle, Loss::All]), 1..80)
    ) {
        check(steps, false)?;
    }
}
