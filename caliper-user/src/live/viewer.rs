//! The page that the user sees, kept in step with the keys and the history.

use std::sync::Mutex;

use caliper_base::threads::lock;
use caliper_model::Run;
use caliper_report::source::Sources;
use caliper_report::style::PathMap;

use super::history::History;
use super::listing;
use super::page::{Kind, Page};
use super::state::State;
use super::tables::Tables;
use super::terminal::keys::Key;

pub struct Viewer<'a> {
    history: &'a Mutex<History>,
    path_maps: &'a [PathMap],
    sources: Sources<'a>,
    pub state: State,
    /// As of the last refresh.
    pub run: Run,
    pub page: Page,
}

impl<'a> Viewer<'a> {
    pub fn new(history: &'a Mutex<History>, path_maps: &'a [PathMap]) -> Self {
        let run = lock(history).run.clone();
        let mut viewer = Self {
            history,
            path_maps,
            sources: Sources::new(path_maps, run.start),
            state: State::new(run.target.system_wide),
            run,
            page: Page::default(),
        };
        viewer.refresh();
        viewer
    }

    pub fn press(&mut self, key: Key) {
        if self.state.press(key, &self.page) {
            self.refresh();
        }
    }

    pub fn has_news(&self) -> bool {
        lock(self.history).run.end != self.run.end
    }

    pub fn refresh(&mut self) {
        let mut history = lock(self.history);
        history.set_paused(self.state.is_paused);
        self.run = history.run.clone();
        let tables = Tables::new(&history, &self.state.query(&self.run));
        self.page = Page::new(&history, tables, self.state.level().kinds);
        // A source file may be slow to read, and the run must not wait for that.
        drop(history);

        if self.page.pane(Kind::Source).is_none() {
            // Only the files of one visit are held.
            self.sources = Sources::new(self.path_maps, self.run.start);
        }
        let sort = self.state.sort;
        for pane in &mut self.page.panes {
            if pane.kind == Kind::Source {
                pane.rows = listing::list(std::mem::take(&mut pane.rows), &mut self.sources);
            }
            pane.arrange(&self.state.level().filter, sort);
        }
    }
}
