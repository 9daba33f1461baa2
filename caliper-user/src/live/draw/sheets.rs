//! The texts that take the place of the panes: the keys, the log, and the program's output.

use std::sync::LazyLock;

use caliper_base::text::{from_bytes, sanitize};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use regex::Regex;

use super::scene::Scene;
use super::text::*;
use crate::live::state::Sheet;

const HELP: &str = "\
Up Down j k     Move; also PgUp, PgDn, Home and End
Tab Shift-Tab   Go to the next or the previous pane
Enter Right     Narrow to a cgroup or process, or open a function
Esc Left        Clear the filter, or go back
/               Filter the rows by a part of any name
s t n           Sort by Self, by Total or by name
w               Switch between the last 10 s and all since the start
p Space         Pause the screen; the run goes on
g               Group the processes by program
z               Give the pane the whole screen
e               Show the next event, if the run samples several
o m             Show the program's output, or the warnings and notes
q               Quit, end a launched program, save and print the report

Self is the share of the samples that were taken in a function itself.
Total also has those in all that it calls. Trend is the last 10 s.
CPUs is how many CPUs a row keeps busy, by Self or by Total as sorted.";

/// `scroll` is brought back within the text.
pub fn draw(scene: &Scene, sheet: Sheet, scroll: &mut isize, area: Rect, screen: &mut Buffer) {
    let (title, lines): (_, Vec<String>) = match sheet {
        Sheet::Help => ("Keys", HELP.lines().map(String::from).collect()),
        Sheet::Messages => ("Warnings and notes", scene.log.lines.clone().into()),
        Sheet::Output => (
            "Output, which is printed when the screen closes",
            plain_lines(scene.output),
        ),
    };
    let wrapped = lines
        .iter()
        .flat_map(|line| wrap(&sanitize(line), area.width.into()));
    let mut lines = Vec::from_iter(wrapped);
    if lines.is_empty() {
        lines.push("There is nothing so far.".to_owned());
    }
    let hidden = (lines.len() + 1).saturating_sub(area.height.into()) as isize;
    // The latest lines are the ones to see.
    let start = if sheet == Sheet::Help { 0 } else { hidden };
    *scroll = (*scroll).clamp(-start, hidden - start);
    put(screen, area, 0, vec![span(title, BOLD.patch(ACCENT))]);
    for (row, line) in (1..area.height.into()).zip(&lines[(start + *scroll) as usize..]) {
        put(screen, area, row, vec![span(line, PLAIN)]);
    }
}

/// Without colours and other control sequences, and with only the last state of a progress line.
fn plain_lines(output: &[u8]) -> Vec<String> {
    static SEQUENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[ -?]*[@-~]").expect("the pattern is a constant"));
    let text = from_bytes(output);
    let last_state = |line: &str| {
        line.rsplit('\r')
            .find(|state| !state.is_empty())
            .unwrap_or("")
            .replace('\t', "    ")
    };
    SEQUENCE
        .replace_all(&text, "")
        .lines()
        .map(last_state)
        .collect()
}

fn wrap(line: &str, width: usize) -> Vec<String> {
    let (mut lines, mut current, mut used) = (Vec::new(), String::new(), 0);
    for letter in line.chars() {
        let needed = Span::raw(&*letter.encode_utf8(&mut [0; 4])).width();
        if used + needed > width {
            lines.push(std::mem::take(&mut current));
            used = 0;
        }
        current.push(letter);
        used += needed;
    }
    lines.push(current);
    lines
}
