//! Where the user is, and what each key does to that.

use std::sync::Arc;

use caliper_model::Run;
use rustc_hash::FxHashMap;

use super::page::{Kind, Page, Pane, Sort};
use super::tables::{Query, Subject};
use super::terminal::keys::Key;

/// Past this many steps from function to function, the oldest are forgotten.
const MOST_LEVELS: usize = 100;
const LONGEST_FILTER: usize = 200;

/// Text that takes the place of the panes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sheet {
    Help,
    Messages,
    Output,
}

#[derive(Default)]
pub struct Cursor {
    /// The row that it follows. Until it is moved, it stays on the hottest.
    subject: Option<Subject>,
    index: usize,
    /// The first row on the screen, and how many fit.
    pub top: usize,
    pub height: usize,
}

/// One step of narrowing.
pub struct Level {
    pub title: Arc<str>,
    pub kinds: &'static [Kind],
    pub focus: Kind,
    pub filter: String,
    pub cursors: FxHashMap<Kind, Cursor>,
}

pub struct State {
    /// The widest first. Each but that one has its subject in `scope`.
    pub levels: Vec<Level>,
    scope: Vec<Subject>,
    pub sort: Sort,
    /// How often the next event has been asked for.
    event_turns: usize,
    pub since_start: bool,
    pub by_program: bool,
    pub is_paused: bool,
    pub is_zoomed: bool,
    pub is_typing: bool,
    pub sheet: Option<Sheet>,
    /// How many lines the sheet is scrolled from where it opens.
    pub scroll: isize,
    pub has_quit: bool,
}

impl Cursor {
    pub fn index(&self, pane: &Pane) -> usize {
        let rows = || pane.rows.iter().enumerate().rev();
        let found = match &self.subject {
            Some(subject) => rows().find(|(_, row)| row.subject == *subject),
            None if pane.kind == Kind::Source => {
                rows().max_by_key(|(_, row)| row.total.tally.weight)
            }
            None => None,
        };
        let last = pane.rows.len().saturating_sub(1);
        found.map_or(self.index.min(last), |(index, _)| index)
    }
}

impl Level {
    fn new(title: Arc<str>, kinds: &'static [Kind]) -> Self {
        Self {
            title,
            kinds,
            focus: kinds[0],
            filter: String::new(),
            cursors: FxHashMap::default(),
        }
    }
}

impl State {
    pub fn new(system_wide: bool) -> Self {
        let kinds: &[Kind] = &[Kind::Cgroups, Kind::Processes, Kind::Functions];
        let mut level = Level::new("All".into(), kinds);
        if !system_wide {
            (level.kinds, level.focus) = (&kinds[1..], Kind::Functions);
        }
        Self {
            levels: vec![level],
            scope: Vec::new(),
            sort: Sort::default(),
            event_turns: 0,
            since_start: false,
            by_program: false,
            is_paused: false,
            is_zoomed: false,
            is_typing: false,
            sheet: None,
            scroll: 0,
            has_quit: false,
        }
    }

    pub fn level(&mut self) -> &mut Level {
        let last = self.levels.len() - 1;
        &mut self.levels[last]
    }

    pub fn query(&self, run: &Run) -> Query<'_> {
        Query {
            event: (self.event_turns % run.events.len().max(1)) as u8,
            since_start: self.since_start,
            scope: &self.scope,
            by_program: self.by_program,
            function: match self.scope.last() {
                Some(Subject::Function(key)) => *key,
                _ => None,
            },
        }
    }

    /// `page` is the one that the user sees. Returns whether it is out of date.
    pub fn press(&mut self, key: Key, page: &Page) -> bool {
        match key {
            Key::Char(typed) if self.is_typing => {
                let filter = &mut self.level().filter;
                filter.extend((filter.len() < LONGEST_FILTER).then_some(typed));
            }
            Key::Backspace if self.is_typing => _ = self.level().filter.pop(),
            Key::Enter if self.is_typing => {
                self.is_typing = false;
                self.move_focus(page, 0);
            }
            Key::Up | Key::Char('k') => return self.move_cursor(page, |_| -1),
            Key::Down | Key::Char('j') => return self.move_cursor(page, |_| 1),
            Key::PageUp => return self.move_cursor(page, |height| -height),
            Key::PageDown => return self.move_cursor(page, |height| height),
            Key::Home => return self.move_cursor(page, |_| isize::MIN),
            Key::End => return self.move_cursor(page, |_| isize::MAX),
            Key::Tab => self.move_focus(page, 1),
            Key::BackTab => self.move_focus(page, page.panes.len().saturating_sub(1)),
            Key::Enter | Key::Right if self.sheet.is_none() && !self.is_typing => self.narrow(page),
            Key::Escape | Key::Left | Key::Backspace => self.go_back(),
            Key::Char('q') => self.has_quit = true,
            Key::Char('s') => self.set_sort(Sort::Own),
            Key::Char('t') => self.set_sort(Sort::Total),
            Key::Char('n') => self.set_sort(Sort::Name),
            Key::Char('w') => self.since_start ^= true,
            Key::Char('p' | ' ') => self.is_paused ^= true,
            Key::Char('g') => self.by_program ^= true,
            Key::Char('z') => self.is_zoomed ^= true,
            Key::Char('e') => self.event_turns += 1,
            Key::Char('/') => (self.is_typing, self.sheet) = (true, None),
            Key::Char('?' | 'h') => self.toggle(Sheet::Help),
            Key::Char('m') => self.toggle(Sheet::Messages),
            Key::Char('o') => self.toggle(Sheet::Output),
            _ => return false,
        }
        true
    }

    fn set_sort(&mut self, sort: Sort) {
        self.sort = sort;
        self.level().cursors.clear();
    }

    fn toggle(&mut self, sheet: Sheet) {
        self.sheet = Some(sheet).filter(|&sheet| self.sheet != Some(sheet));
        self.scroll = 0;
    }

    /// `step` is given the height of the pane. The page stays as it is.
    fn move_cursor(&mut self, page: &Page, step: fn(isize) -> isize) -> bool {
        if self.sheet.is_some() {
            self.scroll = self.scroll.saturating_add(step(10));
        } else if let Some(pane) = page.pane(self.level().focus) {
            let cursor = self.level().cursors.entry(pane.kind).or_default();
            let index =
                (cursor.index(pane)).saturating_add_signed(step(cursor.height.max(1) as isize));
            cursor.index = index.min(pane.rows.len().saturating_sub(1));
            cursor.subject = pane.rows.get(cursor.index).map(|row| row.subject.clone());
        }
        false
    }

    /// Goes on by `step` panes at a time, to one that has rows. With a step of 0 it may stay.
    fn move_focus(&mut self, page: &Page, step: usize) {
        let (level, count) = (self.level(), page.panes.len());
        let at = page.panes.iter().position(|pane| pane.kind == level.focus);
        let turns = (0..count).map(|turn| at.unwrap_or(0) + step + turn * step.max(1));
        let mut panes = turns.map(|index| &page.panes[index % count]);
        if let Some(pane) = panes.find(|pane| !pane.rows.is_empty()) {
            level.focus = pane.kind;
        }
    }

    fn narrow(&mut self, page: &Page) {
        let level = self.level();
        let cursor = level.cursors.entry(level.focus).or_default();
        let pane = page.pane(level.focus);
        let Some(row) = pane.and_then(|pane| pane.rows.get(cursor.index(pane))) else {
            return;
        };
        let (title, kinds): (_, &[Kind]) = match row.subject {
            Subject::Cgroup(_) => (row.name.clone(), &[Kind::Processes, Kind::Functions]),
            Subject::Process(_) => (
                format!("{} {}", row.name, row.details[0]).into(),
                &[Kind::Functions],
            ),
            Subject::Program(_) => (row.name.clone(), &[Kind::Functions]),
            Subject::Function(Some(_)) => (
                row.name.clone(),
                &[Kind::Callers, Kind::Callees, Kind::Source],
            ),
            Subject::Function(None) | Subject::Line(..) => return,
        };
        cursor.subject = Some(row.subject.clone());
        self.levels.push(Level::new(title, kinds));
        self.scope.push(row.subject.clone());
        // Only the first two steps can be to a cgroup or a process.
        if self.levels.len() > MOST_LEVELS {
            self.levels.remove(3);
            self.scope.remove(2);
        }
    }

    fn go_back(&mut self) {
        if self.sheet.take().is_some() {
            return;
        }
        let had_filter = !std::mem::take(&mut self.level().filter).is_empty();
        if !std::mem::take(&mut self.is_typing) && !had_filter && self.scope.pop().is_some() {
            self.levels.pop();
        }
    }
}
