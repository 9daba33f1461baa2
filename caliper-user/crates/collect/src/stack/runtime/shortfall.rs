//! Counts the runtime frames that stacks lack, and says why.

use std::collections::BTreeSet;

use caliper_model::Note;

use super::loaded::{Loaded, State};
use super::merge::Placed;

const MOST_LISTED: usize = 8;

#[derive(Default)]
pub struct Shortfall {
    unknown: BTreeSet<String>,
    missed_stacks: u64,
    unnamed_frames: u64,
    frames: u64,
    unplaced_frames: u64,
}

impl Shortfall {
    pub fn count_lack(&mut self, loaded: &Loaded) {
        match &loaded.state {
            State::Unknown(name, why) if self.unknown.len() < MOST_LISTED => {
                self.unknown
                    .insert(format!("{name} in {}: {why}", loaded.path));
            }
            State::Unknown(..) => {}
            State::Starting { .. } | State::Ready => self.missed_stacks += 1,
        }
    }

    pub fn count_frame(&mut self, frame: &Placed) {
        self.frames += 1;
        match &frame.named {
            Some(named) => {
                self.unplaced_frames += u64::from(named.function.lacks_position(frame.position))
            }
            None => self.unnamed_frames += 1,
        }
    }

    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        if !self.unknown.is_empty() {
            let list = Vec::from_iter(self.unknown.iter().map(String::as_str)).join("; ");
            let message =
                format!("the stacks of these runtimes have only their native frames: {list}");
            notes.push(Note::warning("runtime_unknown", message));
        }
        if let stacks @ 1.. = self.missed_stacks {
            let message = format!(
                "stacks without their runtime's frames: {stacks}; the runtime was starting or had yet \
                 to be recognized, or its memory could not be read"
            );
            notes.push(Note::info("runtime_frames_missed", message));
        }
        if let frames @ 1.. = self.unnamed_frames {
            let message = format!(
                "runtime frames without names: {frames}; the function or its process was gone before \
                 Caliper could read it, or Caliper may not read that process (CAP_SYS_PTRACE)"
            );
            notes.push(Note::info("runtime_names_missed", message));
        }
        if let frames @ 1.. = self.unplaced_frames {
            let message = format!(
                "{frames} of {} runtime frames have the first line of their function, and no inlined \
                 calls: the runtime had not stored their position",
                self.frames
            );
            notes.push(Note::info("runtime_lines_missed", message));
        }
        notes
    }
}
