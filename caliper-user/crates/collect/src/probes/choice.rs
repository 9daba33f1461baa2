//! Which files are probed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::text;
use caliper_model::Note;
use caliper_plan::probes::Probing;

use super::search::{Found, Search};
use super::{NOT_NATIVE, is_native};
use crate::files::CodeFile;
use crate::image::Stage;
use crate::processes::Processes;

pub struct Choice {
    probing: Probing,
    /// Without `--module-include`: the paths of the main executables.
    programs: Vec<PathBuf>,
    /// For each pattern of `--module-include`, whether a file has matched it.
    matched: Vec<bool>,
    /// Each chosen file, and whether a process of the run has mapped it.
    chosen: Vec<(Arc<CodeFile>, bool)>,
}

/// The files that the run's processes have mapped.
pub fn mapped_files(processes: &Processes) -> impl Iterator<Item = &Arc<CodeFile>> {
    let images = processes
        .live
        .values()
        .filter(|it| !matches!(it.stage, Stage::Launcher));
    images.flat_map(|image| image.space.files())
}

impl Choice {
    pub fn new(probing: Probing) -> Self {
        Self {
            programs: Vec::new(),
            matched: vec![false; probing.modules.len()],
            chosen: Vec::new(),
            probing,
        }
    }

    /// The files to probe before the run begins.
    pub fn at_start(&mut self, processes: &Processes) -> Result<Vec<Arc<CodeFile>>> {
        let (target, opener) = (&processes.context.plan.target, &processes.context.opener);
        let mapped = mapped_files(processes).map(|it| (it.mapped.path().to_owned(), it.clone()));
        let mut found: Vec<Found> = mapped.collect();
        if self.probing.modules.is_empty() {
            let launched = target
                .program
                .iter()
                .map(|it| (it.path.clone(), opener.program(&it.path)));
            let attached = target
                .pids
                .iter()
                .filter_map(|pid| processes.live.get(pid))
                .map(|image| {
                    let path = image
                        .row
                        .path
                        .clone()
                        .unwrap_or_else(|| image.row.name.clone());
                    let is_it = |it: &&Arc<CodeFile>| {
                        text::from_bytes(it.mapped.path().as_os_str().as_encoded_bytes()) == path
                    };
                    let file = image.space.files().find(is_it);
                    (PathBuf::from(&path), file.cloned())
                });
            for (path, file) in launched.chain(attached) {
                let file = main_executable(&path, file)?;
                self.programs.push(file.mapped.path().to_owned());
                found.push((path, file));
            }
        } else {
            let mut search = Search::new(opener, target);
            found.extend(target.program.iter().flat_map(|it| search.linked(it)));
            for pattern in &self.probing.modules {
                let is_match = |(path, file): &Found| {
                    pattern.matches_file(path) || pattern.matches_file(file.mapped.path())
                };
                if pattern.has_wildcards() || !found.iter().any(is_match) {
                    found.extend(search.guess(pattern));
                }
            }
        }
        found.retain(|(path, file)| self.take(path, file));
        Ok(found.into_iter().map(|found| found.1).collect())
    }

    /// Takes note of a mapping, and says whether its file is a new one to probe.
    pub fn on_mapping(&mut self, file: &Arc<CodeFile>) -> bool {
        let is_new = self.take(file.mapped.path(), file);
        let same = self.chosen.iter_mut().filter(|it| is_same(&it.0, file));
        same.for_each(|(_, is_mapped)| *is_mapped = true);
        is_new
    }

    fn take(&mut self, path: &Path, file: &Arc<CodeFile>) -> bool {
        let paths = [path, file.mapped.path()];
        if paths.iter().any(|path| self.probing.excludes(path)) || !paths[1].is_absolute() {
            return false;
        }
        let mut is_wanted = self.programs.iter().any(|it| it == file.mapped.path());
        for (pattern, matched) in self.probing.modules.iter().zip(&mut self.matched) {
            if paths.iter().any(|path| pattern.matches_file(path)) {
                (is_wanted, *matched) = (true, true);
            }
        }
        let is_new = is_wanted && !self.chosen.iter().any(|it| is_same(&it.0, file));
        self.chosen.extend(is_new.then(|| (file.clone(), false)));
        is_new
    }

    /// Whether a file that is loaded later may yet match a pattern that none has.
    pub fn awaits_more(&self) -> bool {
        self.matched.contains(&false)
    }

    pub fn closing_notes(&self) -> Vec<Note> {
        let patterns = self.probing.modules.iter().zip(&self.matched);
        let unmatched: Vec<_> = patterns
            .filter(|it| !it.1)
            .map(|it| it.0.text.as_str())
            .collect();
        let idle = self.chosen.iter().filter(|(_, is_mapped)| !is_mapped);
        let idle: BTreeSet<_> = idle
            .map(|it| it.0.mapped.path().display().to_string())
            .collect();
        let mut notes = Vec::new();
        if !unmatched.is_empty() {
            let message = format!(
                "--module-include {} matched no file, so nothing was counted for it",
                unmatched.join(", ")
            );
            notes.push(Note::warning("module_not_found", message));
        }
        if !idle.is_empty() {
            let message = format!(
                "no process of the run loaded {}",
                Vec::from_iter(idle).join(", ")
            );
            notes.push(Note::info("module_not_loaded", message));
        }
        notes
    }
}

/// Files that could not be opened have no stamps to tell them apart.
fn is_same(one: &CodeFile, other: &CodeFile) -> bool {
    let (one, other) = (&one.mapped, &other.mapped);
    one.stamp().same_file(&other.stamp())
        && one.stamp().times().0 == other.stamp().times().0
        && (one.handle().is_some() || one.path() == other.path())
}

fn main_executable(path: &Path, file: Option<Arc<CodeFile>>) -> Result<Arc<CodeFile>> {
    let why = match file.as_ref().map(|file| (file, file.mapped.binary())) {
        Some((file, Ok(binary))) if is_native(binary) => return Ok(file.clone()),
        Some((_, Ok(_))) => NOT_NATIVE.to_owned(),
        Some((_, Err(error))) => error.to_string(),
        None => "Caliper cannot open it".to_owned(),
    };
    Err(failure(
        format!("cannot probe {}: {why}", path.display()),
        "for a script, name the programs or libraries to probe with --module-include",
    ))
}
