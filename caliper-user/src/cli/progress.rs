//! The live line that says how a run is going.

use std::time::Duration;

use caliper_plan::{Plan, SamplerKind};
use caliper_report::numbers::count;

use super::console;
use crate::gui::feed::Feed;
use crate::run::{Observer, Stage};

/// A program that is done sooner has the terminal all to itself.
const DELAY_FOR_PROGRAMS: Duration = Duration::from_secs(1);

pub struct ProgressLine<'a> {
    plan: &'a Plan,
    enabled: bool,
    drawn: String,
    /// Set if the GUI started this run.
    feed: Option<&'static Feed>,
}

impl<'a> ProgressLine<'a> {
    pub fn new(plan: &'a Plan, enabled: bool) -> Self {
        Self {
            plan,
            enabled,
            drawn: String::new(),
            feed: Feed::inherited(),
        }
    }
}

impl Observer for ProgressLine<'_> {
    fn show(&mut self, stage: Stage) {
        if let Some(feed) = self.feed {
            feed.tell(self.plan, &stage);
        }
        let launched = self.plan.target.program.is_some();
        let line = match stage {
            _ if !self.enabled => return,
            Stage::Away => return console::hide_status(),
            Stage::Measuring { elapsed, .. } if launched && elapsed < DELAY_FOR_PROGRAMS => return,
            Stage::Saving if self.drawn.is_empty() => return,
            Stage::Saving => "caliper: saving".to_owned(),
            Stage::Measuring { elapsed, progress } => {
                let limit = self
                    .plan
                    .duration
                    .map(|limit| format!(" of {}", clock(limit)))
                    .unwrap_or_default();
                let lost = match progress.lost {
                    0 => String::new(),
                    lost => format!(", {} lost", count(lost)),
                };
                let samples = match self.plan.samplers().next().map(|source| source.kind) {
                    None => String::new(),
                    Some(SamplerKind::Waits { .. }) => {
                        format!(", {} waits", count(progress.samples))
                    }
                    Some(_) => format!(", {} samples", count(progress.samples)),
                };
                let run = self
                    .plan
                    .repeat
                    .map(|it| format!("run {} of {}, ", it.number, it.of));
                format!(
                    "caliper: {}{}{limit}{samples}{lost}, {} process{}{}",
                    run.unwrap_or_default(),
                    clock(elapsed),
                    count(progress.processes),
                    if progress.processes == 1 { "" } else { "es" },
                    if launched {
                        ""
                    } else {
                        " (Ctrl-C ends the run)"
                    },
                )
            }
        };
        console::show_status(&line, launched);
        self.drawn = line;
    }
}

fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}
