//! The choices that shape a report, and their grammars.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use caliper_profile::group::GroupBy;
use caliper_sys::output;
use clap::ValueEnum;

#[derive(Clone, Debug)]
pub struct Style {
    pub details: Details,
    /// `None` leaves it to the kind of run.
    pub group_by: Option<GroupBy>,
    pub threads: Threads,
    pub sort_by: SortBy,
    pub cutoff: Cutoff,
    /// The most call paths, callers, callees and detailed functions.
    pub top: usize,
    pub path_maps: Vec<PathMap>,
}

impl Style {
    /// What `caliper report` does with no other option.
    pub fn plain(path_maps: Vec<PathMap>) -> Self {
        Self {
            details: Details::Statement,
            group_by: None,
            threads: Threads::Sum,
            sort_by: SortBy::Own,
            cutoff: Cutoff::default(),
            top: 10,
            path_maps,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Details {
    None,
    Statement,
    Instruction,
    All,
}

impl Details {
    pub fn has_statements(self) -> bool {
        matches!(self, Self::Statement | Self::All)
    }

    pub fn has_instructions(self) -> bool {
        matches!(self, Self::Instruction | Self::All)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Threads {
    All,
    Sum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SortBy {
    #[value(name = "self")]
    Own,
    Total,
    Calls,
    Name,
}

/// `auto` or `PCT[,CUM[,MIN]]`: where a summary stops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cutoff {
    pub percent: f64,
    pub cumulative: f64,
    pub min_rows: usize,
    /// The user chose no numbers, so a report may also fold what says little.
    pub is_auto: bool,
}

impl Default for Cutoff {
    fn default() -> Self {
        Self {
            percent: 0.1,
            cumulative: 100.0,
            min_rows: 5,
            is_auto: true,
        }
    }
}

impl Cutoff {
    pub const NONE: Self = Self {
        percent: 0.0,
        cumulative: 100.0,
        min_rows: 0,
        is_auto: false,
    };

    pub fn shows_everything(&self) -> bool {
        self.percent == 0.0
    }

    /// How many rows to show, of weights in falling order that are shares of `whole`.
    pub fn rows(&self, weights: impl Iterator<Item = u64>, whole: u64) -> usize {
        self.rows_adding(weights.map(|weight| (weight, weight)), whole)
    }

    /// Takes the rows that are not shown off the end of some, which come heaviest first.
    pub fn split_off<T>(
        &self,
        rows: &mut Vec<T>,
        weight: impl Fn(&T) -> u64,
        whole: u64,
    ) -> Vec<T> {
        rows.split_off(self.rows(rows.iter().map(weight), whole))
    }

    /// How many to show of rows that overlap: each has its weight, and what it adds to those before it.
    pub fn rows_adding(&self, rows: impl Iterator<Item = (u64, u64)>, whole: u64) -> usize {
        let percent = |weight: u64| weight as f64 * 100.0 / whole.max(1) as f64;
        let (mut shown, mut sum) = (0, 0u64);
        for (weight, added) in rows {
            let full = self.cumulative < 100.0 && percent(sum) >= self.cumulative;
            if shown >= self.min_rows && (full || percent(weight) < self.percent) {
                break;
            }
            shown += 1;
            sum = sum.saturating_add(added);
        }
        shown
    }
}

impl FromStr for Cutoff {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = |field: &str| {
            let number = field.strip_suffix('%').unwrap_or(field).parse().ok();
            let number = number.filter(|number| (0.0..=100.0).contains(number));
            number.ok_or_else(|| format!("`{field}` is not a percentage from 0 to 100"))
        };
        let mut cutoff = Self::default();
        if text == "auto" {
            return Ok(cutoff);
        }
        cutoff.is_auto = false;
        for (index, field) in text.split(',').map(str::trim).enumerate() {
            match index {
                0..=2 if field.is_empty() => {}
                0 => cutoff.percent = percent(field)?,
                1 => cutoff.cumulative = percent(field)?,
                2 => {
                    cutoff.min_rows = field
                        .parse()
                        .map_err(|_| format!("`{field}` is not a number of rows"))?
                }
                _ => return Err("there are at most three fields: PCT,CUM,MIN".into()),
            }
        }
        Ok(cutoff)
    }
}

/// `FILE[,per-process]`. Any other comma is part of the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub path: PathBuf,
    pub per_process: bool,
}

impl FromStr for Output {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, per_process) = match text.rsplit_once(',') {
            Some((path, word)) if !word.is_empty() && "per-process".starts_with(word) => {
                (path, true)
            }
            _ => (text, false),
        };
        match path {
            "" => Err("the file's name is empty".into()),
            _ if per_process && output::is_stdout(Path::new(path)) => {
                Err("per-process needs a file, not standard output".into())
            }
            _ => Ok(Self {
                path: path.into(),
                per_process,
            }),
        }
    }
}

/// `FROM=TO`: source that was compiled under one folder is now under another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathMap {
    from: PathBuf,
    to: PathBuf,
}

impl PathMap {
    pub fn apply(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.from).ok()?;
        Some(self.to.components().chain(rest.components()).collect())
    }
}

impl FromStr for PathMap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').or_else(|| text.split_once(',')) {
            Some((from, to)) if !to.is_empty() => Ok(Self {
                from: from.into(),
                to: to.into(),
            }),
            _ => Err("write it as FROM=TO, such as /build/src=/home/me/src".into()),
        }
    }
}
