//! Carries out one plan: collect, symbolize, store.

mod committer;
mod launch;
mod observer;
mod recording;
mod wait;

use anyhow::Result;
use caliper_database::Writer;
use caliper_plan::Plan;
use caliper_sys::heap;
use caliper_sys::process::Handle;
use caliper_sys::signals::Signals;
use launch::Launch;
pub use observer::{Listener, Observer, Stage, clock};
use recording::Recording;
pub use recording::save_recording;
use wait::{Ending, Wait};

/// Measures, saves the database, and returns the exit status that the run calls for. It forks and
/// takes over signals, so it must be called before any other thread has started.
pub fn execute(plan: &Plan, observer: &mut dyn Observer) -> Result<u8> {
    execute_holding(plan, &hold_signals(plan)?, observer)
}

/// Takes over the signals that a run handles. It must be called before any other thread has started.
pub fn hold_signals(plan: &Plan) -> Result<Signals> {
    let launches = plan.target.program.is_some();
    Ok(Signals::hold(wait::handled_signals(launches))?)
}

/// [`execute`] for one of several runs, between which the signals stay held.
pub fn execute_holding(plan: &Plan, signals: &Signals, observer: &mut dyn Observer) -> Result<u8> {
    heap::keep_small();
    let program = plan.target.program.as_ref();
    let mut launch = program
        .map(|program| Launch::prepare(program, signals, plan.kill, observer.owns_terminal()))
        .transpose()?;
    let mut writer = Writer::create(&plan.database)?;
    if plan.repeat.is_some() {
        writer = writer.unlisted();
    }
    let launched = launch.as_ref().map(Launch::pid);
    let recording = Recording::start(plan, launched, writer, observer.listener())?;
    if let Some(launch) = &mut launch {
        launch.release()?;
    }
    log::debug!("sampling has started");
    // Starting, recording and reporting each run other code.
    heap::release_code();

    let attached = plan
        .target
        .pids
        .iter()
        .filter_map(|&pid| Handle::open(pid).ok())
        .collect();
    let wait = Wait {
        plan,
        recording: &recording,
        signals,
        launch: launch.as_mut(),
        attached,
        observer,
    };
    let ending = wait.until_the_end();

    observer.show(Stage::Saving);
    let exit_status = launch.as_mut().and_then(Launch::poll);
    let saved = recording.finish(exit_status, plan.cgroups.removals().collect(), observer);
    heap::release_code();
    observer.show(Stage::Away);
    if let Some(launch) = &mut launch {
        if plan.kill {
            launch.kill_all();
        } else if ending == Ending::Quit {
            launch.terminate_all();
        }
        if !plan.kill && launch.poll().is_none() {
            log::info!("the program is still running, as PID {}", launch.pid());
        }
    }
    saved?;
    Ok(match (exit_status, ending) {
        (Some(status), _) => status as u8,
        (None, Ending::Signalled(signal)) if launch.is_some() => 128 + signal as u8,
        (None, _) => 0,
    })
}
