//! Warnings after a run: what went otherwise than its command line meant.

use std::collections::HashMap;

use anyhow::Result;
use caliper_database::Database;
use caliper_model::{Process, RunEvent};
use caliper_plan::Plan;

pub fn print(plan: &Plan) -> Result<()> {
    let database = Database::open(&plan.database)?;
    let Some(run) = database.manifest().runs.first().map(|stored| &stored.run) else {
        return Ok(());
    };
    let unmatched: Vec<&str> = plan.processes.unmatched().collect();
    for spec in &unmatched {
        log::warn!("-p {spec} matched no process");
    }
    if unmatched.is_empty()
        && !plan.filters.is_empty()
        && !run.events.is_empty()
        && run.events.iter().all(|event| event.kept.samples == 0)
    {
        log::warn!("no sample matched {}", plan.filters.join(" "));
    }
    let samplers = plan.phases.iter().filter(|_| plan.phases.len() > 1);
    for (phase, sampler) in
        samplers.filter_map(|phase| Some((&phase.name, phase.samplers.first()?)))
    {
        let had_no_turn = |run: &RunEvent| run.name == sampler.event.name && run.active_ns == 0;
        if run.events.iter().any(had_no_turn) {
            log::warn!(
                "the run ended before the {phase} phase had a turn; give a shorter --switch-interval"
            );
        }
    }
    if run.target.exit_status.is_some()
        && !plan.target.system_wide
        && plan.duration.is_none()
        && !plan.kill
    {
        let mut outlived = HashMap::new();
        database.each_row(0, |process: Process| {
            outlived.insert(process.id, process.end.is_none());
            Ok(())
        })?;
        let left = outlived.values().filter(|outlived| **outlived).count();
        if left > 0 {
            let noun = if left == 1 { "process" } else { "processes" };
            log::info!(
                "the program left {left} {noun} running; with -e, a run goes on measuring what its program leaves"
            );
        }
    }
    Ok(())
}
