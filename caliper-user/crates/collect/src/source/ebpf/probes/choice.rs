//! Which files are probed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::text;
use caliper_model::Note;
use caliper_plan::Target;
use caliper_plan::probes::Probing;

use super::arch::{NOT_NATIVE, is_native};
use super::search::{Found, Search};
use crate::files::{CodeFile, Opener};
use crate::process::Images;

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
pub fn mapped_files(images: &Images) -> impl Iterator<Item = &Arc<CodeFile>> {
    let images = images.live().filter(|image| !image.is_launcher());
    images.flat_map(|image| image.space().files())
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
    pub fn at_start(
        &mut self,
        target: &Target,
        images: &Images,
        opener: &Opener,
    ) -> Result<Vec<Arc<CodeFile>>> {
        let mapped = mapped_files(images).map(|file| (file.mapped.path().to_owned(), file.clone()));
        let mut found: Vec<Found> = mapped.collect();
        if self.probing.modules.is_empty() {
            let launched = target.program.iter();
            let launched =
                launched.map(|program| (program.path.clone(), opener.program(&program.path)));
            let attached = target.pids.iter().filter_map(|&pid| images.of_pid(pid));
            let attached = attached.map(|image| {
                let path = image.row().path.as_ref().unwrap_or(&image.row().name);
                let is_program = |file: &&Arc<CodeFile>| {
                    text::from_bytes(file.mapped.path().as_os_str().as_encoded_bytes()) == *path
                };
                (
                    PathBuf::from(path),
                    image.space().files().find(is_program).cloned(),
                )
            });
            for (path, file) in launched.chain(attached) {
                let file = main_executable(&path, file)?;
                self.programs.push(file.mapped.path().to_owned());
                found.push((path, file));
            }
        } else {
            let mut search = Search::new(opener, target);
            found.extend(
                target
                    .program
                    .iter()
                    .flat_map(|program| search.linked(program)),
            );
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
        let same = self
            .chosen
            .iter_mut()
            .filter(|(other, _)| is_same(other, file));
        same.for_each(|(_, is_mapped)| *is_mapped = true);
        is_new
    }

    fn take(&mut self, path: &Path, file: &Arc<CodeFile>) -> bool {
        let paths = [path, file.mapped.path()];
        if paths.iter().any(|path| self.probing.excludes(path)) || !paths[1].is_absolute() {
            return false;
        }
        let mut is_wanted = self
            .programs
            .iter()
            .any(|program| program == file.mapped.path());
        for (pattern, matched) in self.probing.modules.iter().zip(&mut self.matched) {
            if paths.iter().any(|path| pattern.matches_file(path)) {
                (is_wanted, *matched) = (true, true);
            }
        }
        let is_new = is_wanted && !self.chosen.iter().any(|(other, _)| is_same(other, file));
        self.chosen.extend(is_new.then(|| (file.clone(), false)));
        is_new
    }

    /// Whether a file that is loaded later may yet match a pattern that none has.
    pub fn awaits_more(&self) -> bool {
        self.matched.contains(&false)
    }

    pub fn closing_notes(&self) -> Vec<Note> {
        let patterns = self.probing.modules.iter().zip(&self.matched);
        let unmatched = patterns.filter(|(_, matched)| !**matched);
        let unmatched = Vec::from_iter(unmatched.map(|(pattern, _)| pattern.text.as_str()));
        let idle = self.chosen.iter().filter(|(_, is_mapped)| !is_mapped);
        let idle =
            BTreeSet::from_iter(idle.map(|(file, _)| file.mapped.path().display().to_string()));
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
