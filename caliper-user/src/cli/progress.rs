//! The live line that says how a run is going.

use std::time::Duration;

use caliper_plan::{Plan, SamplerKind};
use caliper_report::numbers::{count, counted};

use super::console;
use crate::gui::feed::Feed;
use crate::run::{Observer, Stage, clock};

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
                let mut line = "caliper: ".to_owned();
                if let Some(repeat) = self.plan.repeat {
                    line += &format!("run {} of {}, ", repeat.number, repeat.of);
                }
                line += &clock(elapsed);
                line.extend((self.plan.duration).map(|limit| format!(" of {}", clock(limit))));
                if let Some(sampler) = self.plan.samplers().next() {
                    let of_waits = matches!(sampler.kind, SamplerKind::Waits { .. });
                    let noun = if of_waits { "waits" } else { "samples" };
                    line += &format!(", {} {noun}", count(progress.samples));
                }
                line.extend(
                    (progress.lost > 0).then(|| format!(", {} lost", count(progress.lost))),
                );
                line += &format!(", {}", counted(progress.processes as usize, "process"));
                line.extend((!launched).then_some(" (Ctrl-C ends the run)"));
                line
            }
        };
        console::show_status(&line, launched);
        self.drawn = line;
    }
}
