//! The names of per-process reports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::grid::{Grid, Kind};
use super::page::Page;

/// The most bytes in a file's name, less room for a number that tells two apart.
const MAX_BYTES: usize = 255 - 8;

/// Makes `FILE.EXECUTABLE` out of names that anyone may have chosen.
pub struct FileNames<'a> {
    base: &'a Path,
    taken: HashSet<String>,
}

impl<'a> FileNames<'a> {
    pub fn new(base: &'a Path) -> Self {
        Self {
            base,
            taken: HashSet::new(),
        }
    }

    /// A file beside the base that no earlier call gave, with nothing in its name that a shell or
    /// a terminal would act on.
    pub fn next(&mut self, program: &str) -> PathBuf {
        let mut name = self.base.file_name().unwrap_or_default().to_owned();
        let is_unsafe = |c: char| !c.is_alphanumeric() && !"._+-".contains(c);
        let mut stem = program.replace(is_unsafe, "_");
        stem.truncate(stem.floor_char_boundary(MAX_BYTES.saturating_sub(name.len() + 1)));
        if stem.is_empty() {
            stem.push('_');
        }
        let (mut suffix, mut number) = (stem.clone(), 1);
        while !self.taken.insert(suffix.clone()) {
            number += 1;
            suffix = format!("{stem}.{number}");
        }
        name.push(format!(".{suffix}"));
        self.base.with_file_name(name)
    }
}

/// Tells the overview's reader where each program's report is.
pub fn list(page: &mut Page, files: &[(&str, PathBuf)]) {
    if files.is_empty() {
        return;
    }
    page.heading("Reports");
    let mut grid = Grid::new([("Program", Kind::Text), ("File", Kind::Path)]);
    for (program, file) in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        grid.row([program.into(), name.into()]);
    }
    grid.print(page);
}
