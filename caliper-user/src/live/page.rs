//! The panes of one screen, each with its rows named, filtered and in order.

use std::cmp::Reverse;
use std::sync::Arc;

use caliper_model::{Language, Micros, Tally};
use caliper_report::host;
use caliper_report::numbers::counted;
use rustc_hash::FxHashMap;

use super::history::History;
use super::tables::{Amount, Owners, Subject, Sum, Table, Tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Cgroups,
    Processes,
    Functions,
    Callers,
    Callees,
    Source,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Own,
    Total,
    Name,
}

/// Its texts are untrusted.
#[derive(Clone)]
pub struct Row {
    pub subject: Subject,
    pub name: Arc<str>,
    /// What the pane's further columns say.
    pub details: [String; 2],
    pub language: Language,
    pub own: Amount,
    pub total: Amount,
}

pub struct Pane {
    pub kind: Kind,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Page {
    pub panes: Vec<Pane>,
    /// The function whose calls and lines the panes show, if it has samples.
    pub function: Option<Row>,
    pub span: Micros,
    /// All the samples of the scope, of which each row has a share.
    pub all: Tally,
    pub cut_short: Tally,
    /// What has held the target back of late, each with its label.
    pub troubles: Vec<(&'static str, String)>,
}

impl Kind {
    /// Whether Self and Total can differ.
    pub fn has_total(self) -> bool {
        !matches!(self, Self::Cgroups | Self::Processes)
    }

    /// The amount that the rows are ranked by, and whose trend is shown.
    pub fn amount(self, row: &Row, sort: Sort) -> Amount {
        match (self, sort) {
            (Self::Functions, Sort::Own | Sort::Name) => row.own,
            _ => row.total,
        }
    }
}

impl Page {
    /// The rows of the source are still only positions, and no pane is arranged.
    pub fn new(history: &History, tables: Tables, kinds: &[Kind]) -> Self {
        let cgroups = history
            .cgroups
            .values()
            .filter(|row| !row.workload.is_empty());
        let namer = Namer {
            history,
            workloads: cgroups
                .map(|row| (&*row.path, row.workload.as_str()))
                .collect(),
        };
        let pane = |&kind: &Kind| Pane {
            kind,
            rows: namer.rows(match kind {
                Kind::Cgroups => &tables.cgroups,
                Kind::Processes => &tables.processes,
                Kind::Functions => &tables.functions,
                Kind::Callers => &tables.callers,
                Kind::Callees => &tables.callees,
                Kind::Source => &tables.lines,
            }),
        };
        let function = kinds
            .contains(&Kind::Source)
            .then(|| namer.rows(&tables.functions));
        let is_known = |row: &Row| row.subject != Subject::Function(None);
        Self {
            panes: kinds.iter().map(pane).collect(),
            function: function.into_iter().flatten().find(is_known),
            span: tables.span,
            all: tables.all,
            cut_short: tables.cut_short,
            troubles: host::troubles(&history.host()),
        }
    }

    pub fn pane(&self, kind: Kind) -> Option<&Pane> {
        self.panes.iter().find(|pane| pane.kind == kind)
    }
}

impl Pane {
    /// Keeps the rows that have `filter` in any of their texts, whatever the case, and sorts them.
    pub fn arrange(&mut self, filter: &str, sort: Sort) {
        let (kind, filter) = (self.kind, filter.to_lowercase());
        if !filter.is_empty() {
            let matches = |text: &str| text.to_lowercase().contains(&filter);
            (self.rows)
                .retain(|row| matches(&row.name) || row.details.iter().any(|text| matches(text)));
        }
        if kind == Kind::Source {
            return;
        }
        self.rows.sort_by_cached_key(|row| {
            let weights = [kind.amount(row, sort), row.total, row.own].map(|of| of.tally.weight);
            let weights = (sort != Sort::Name).then_some(Reverse(weights));
            (weights, row.name.clone(), row.subject.clone())
        });
    }
}

struct Namer<'a> {
    history: &'a History,
    /// By the cgroup's path.
    workloads: FxHashMap<&'a str, &'a str>,
}

impl Namer<'_> {
    fn rows(&self, table: &Table) -> Vec<Row> {
        (table.0.iter().map(|(subject, sum)| self.row(subject, sum))).collect()
    }

    fn row(&self, subject: &Subject, sum: &Sum) -> Row {
        let mut row = Row {
            subject: subject.clone(),
            name: "[no detail kept]".into(),
            details: [String::new(), owners(&sum.owners)],
            language: Language::Native,
            own: sum.own,
            total: sum.total,
        };
        match subject {
            Subject::Cgroup(Some(path)) => {
                row.name = path.clone();
                row.details[0].extend(self.workloads.get(&**path).copied());
            }
            Subject::Cgroup(None) => row.name = "[unknown]".into(),
            Subject::Process(id) => {
                if let Some(process) = self.history.processes.get(*id) {
                    let ended = if process.has_ended { " ended" } else { "" };
                    row.name = process.name.clone();
                    row.details[0] = format!("{}{ended}", process.pid);
                }
            }
            Subject::Program(name) => {
                row.name = name.clone();
                row.details[0] = counted(sum.parts, "process");
            }
            Subject::Function(key) => {
                if let Some(function) = key.and_then(|key| self.history.stacks.functions.get(key)) {
                    row.name = function.name.clone();
                    row.details[0] = function.module.name.clone();
                    row.language = function.module.language;
                }
            }
            Subject::Line(..) => row.details[1].clear(),
        }
        row
    }
}

/// `nginx +2` for a row that is mostly nginx's, and also has samples of two others.
fn owners(owners: &Owners) -> String {
    match (owners.heaviest(), owners.count) {
        (None, _) => String::new(),
        (Some(name), 1) => name.to_string(),
        (Some(name), count) => format!("{name} +{}", count - 1),
    }
}
