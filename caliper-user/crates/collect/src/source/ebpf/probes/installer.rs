//! The thread that lists the functions of each chosen file, and has their probes placed.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use caliper_base::error::failure;
use caliper_base::threads::lock;
use caliper_binary::MappedFile;
use caliper_common::probe::Cookie;
use caliper_model::{Caveat, Note, SiteId};
use caliper_plan::probes::Probing;
use caliper_symbolize::inventory::InlinedFunction;
use caliper_sys::uprobe::Probe;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::links::Links;
use super::listing::{Listing, Matcher};
use crate::files::CodeFile;

/// How often the probed files are checked for changes.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// The most files of a run. Each has a [`Cookie::copy`] of its own.
const MOST_FILES: usize = 1024;

pub enum Update {
    /// By site. This comes first.
    SystemCalls(Vec<usize>),
    Sites(Arc<Listing>),
    Marked(Vec<SiteId>, Caveat),
    Inlined(Arc<Listing>, Vec<InlinedFunction>),
    /// The least and the most nanoseconds that a hit takes.
    Cost([u64; 2]),
    Note(Note),
}

pub struct ProbeInstaller {
    matcher: Matcher,
    links: Arc<Mutex<Links>>,
    updates: Sender<Update>,
    /// Those before it are of system calls.
    first_site: SiteId,
    listings: Vec<Arc<Listing>>,
    /// Each probed file with its sites.
    watched: Vec<(Arc<MappedFile>, Range<SiteId>)>,
    /// What has gone wrong so far, by the kind of its note.
    warnings: Vec<(&'static str, String)>,
}

impl ProbeInstaller {
    pub fn new(probing: &Probing, links: Arc<Mutex<Links>>, updates: Sender<Update>) -> Self {
        Self {
            matcher: Matcher::new(probing.clone()),
            links,
            updates,
            first_site: probing.system_calls.numbers.len() as SiteId,
            listings: Vec::new(),
            watched: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Probes the files that are known before the run. With `is_final`, no others are expected.
    pub fn start(&mut self, files: &[Arc<CodeFile>], is_final: bool) -> Result<()> {
        let listed: Vec<_> = files
            .iter()
            .map(|file| self.list(file))
            .collect::<Result<_>>()?;
        let count = listed.iter().map(|listing| listing.probes().count()).sum();
        self.check_room(count)?;
        if count == 0 && is_final {
            return Err(self.matcher.explain_nothing(&self.listings));
        }
        files
            .iter()
            .zip(&listed)
            .try_for_each(|(file, listing)| self.place(&file.mapped, listing))
    }

    /// Ends once no more files can come.
    pub fn run(mut self, late: &Receiver<Arc<CodeFile>>) {
        let cost = lock(&self.links).cost();
        cost.into_iter().for_each(|ns| self.send(Update::Cost(ns)));
        let mut described = 0;
        loop {
            // Reading debug information takes long, so a file that waits for probes goes first.
            let pending = self.listings.get(described).cloned();
            match (
                late.recv_timeout(pending.as_ref().map_or(WATCH_INTERVAL, |_| Duration::ZERO)),
                pending,
            ) {
                (Ok(file), _) => self.add_late(&file),
                (Err(_), Some(listing)) => {
                    described += 1;
                    self.describe_inlining(listing);
                }
                (Err(RecvTimeoutError::Timeout), None) => {}
                (Err(RecvTimeoutError::Disconnected), None) => break,
            }
            self.drop_rewritten();
        }
        if let Some(note) = self.matcher.closing_note() {
            self.send(Update::Note(note));
        }
    }

    /// Files with the same contents share a listing.
    fn list(&mut self, file: &Arc<CodeFile>) -> Result<Arc<Listing>> {
        if let Some(twin) = self
            .listings
            .iter()
            .find(|twin| twin.describes(&file.mapped))
        {
            return Ok(twin.clone());
        }
        let first = self
            .listings
            .last()
            .map_or(self.first_site, |last| last.ids().end);
        let listing = Arc::new(Listing::read(file, first, &mut self.matcher)?);
        self.listings.push(listing.clone());
        self.send(Update::Sites(listing.clone()));
        Ok(listing)
    }

    fn check_room(&self, more: usize) -> Result<()> {
        let links = lock(&self.links);
        let (count, limit) = (links.placed() + more, links.limit());
        if count <= limit {
            return Ok(());
        }
        let why = if links.are_multi() {
            ""
        } else {
            " on a kernel without multi-uprobe links (before Linux 6.6), where each takes a tenth of a second to remove"
        };
        Err(failure(
            format!("that takes {count} probes, and the limit is {limit}{why}"),
            "choose fewer functions with --function GLOB",
        ))
    }

    fn place(&mut self, file: &Arc<MappedFile>, listing: &Listing) -> Result<()> {
        let path = file.path().display();
        if self.watched.len() >= MOST_FILES {
            let message = format!("cannot probe {path}: the limit is {MOST_FILES} files");
            return Err(failure(message, "narrow --module-include"));
        }
        let copy = self.watched.len() as u16;
        let probe = |(offset, cookie)| Probe {
            offset,
            cookie: Cookie { copy, ..cookie }.bits(),
        };
        let placed = lock(&self.links).place(file, listing.probes().map(probe).collect());
        let refused = placed.map_err(|error| {
            let hint = match error.raw_os_error() {
                Some(libc::EACCES | libc::EPERM) => {
                    "probes need CAP_SYS_ADMIN on this kernel: run Caliper with sudo"
                }
                _ => "its file system may not support uprobes; try a copy on a local disk",
            };
            failure(format!("cannot probe {path}: {error}"), hint)
        })?;
        self.send(Update::Marked(refused, Caveat::Unprobeable));
        self.watched.push((file.clone(), listing.ids()));
        Ok(())
    }

    fn add_late(&mut self, file: &Arc<CodeFile>) {
        let probed = self.list(file).and_then(|listing| {
            let count = listing.probes().count();
            let placed = self
                .check_room(count)
                .and_then(|()| self.place(&file.mapped, &listing));
            let caveat = if placed.is_ok() {
                Caveat::Late
            } else {
                Caveat::Unprobeable
            };
            self.send(Update::Marked(listing.ids().collect(), caveat));
            placed.map(|()| count)
        });
        let path = file.mapped.path().display();
        match probed {
            Ok(0) => {}
            Ok(_) => self.warn(
                "probed_late",
                path.to_string(),
                "was probed only after it had been loaded, so its counts may be too low; give --module-include its path to have it probed beforehand",
            ),
            Err(error) => self.warn("not_probed", format!("{path} ({error})"), "was not probed"),
        }
    }

    fn describe_inlining(&mut self, listing: Arc<Listing>) {
        match listing.inlined(&mut self.matcher) {
            Ok(functions) => self.send(Update::Inlined(listing, functions)),
            Err(why) => {
                let files =
                    self.remember("inlining_unknown", format!("{} ({why})", listing.name()));
                let message = format!(
                    "Caliper cannot tell which calls were inlined, and so not counted, in {files}"
                );
                self.send(Update::Note(Note::info("inlining_unknown", message)));
            }
        }
    }

    /// A probe belongs to an offset in a file, and in other code it may land inside an instruction.
    fn drop_rewritten(&mut self) {
        for index in 0..self.watched.len() {
            let (file, sites) = self.watched[index].clone();
            if !sites.is_empty() && file.restamp().is_ok_and(|stamp| stamp != file.stamp()) {
                lock(&self.links).remove(&file);
                self.watched[index].1 = 0..0;
                self.send(Update::Marked(sites.collect(), Caveat::Rewritten));
                let path = file.path().display().to_string();
                self.warn(
                    "probed_file_rewritten",
                    path,
                    "was overwritten during the run, and its probes were removed",
                );
            }
        }
    }

    fn warn(&mut self, kind: &'static str, case: String, predicate: &str) {
        let cases = self.remember(kind, case);
        self.send(Update::Note(Note::warning(
            kind,
            format!("{cases} {predicate}"),
        )));
    }

    /// Gives the cases of this kind so far, as a list in a sentence.
    fn remember(&mut self, kind: &'static str, case: String) -> String {
        const SHOWN: usize = 5;
        self.warnings.push((kind, case));
        let cases = self
            .warnings
            .iter()
            .filter_map(|(other, case)| (*other == kind).then_some(case.as_str()));
        let shown = Vec::from_iter(cases.clone().take(SHOWN)).join(", ");
        match cases.count().saturating_sub(SHOWN) {
            0 => shown,
            more => format!("{shown} and {more} more"),
        }
    }

    fn send(&self, update: Update) {
        // With the event processor gone, the run is about to be stopped.
        let _ = self.updates.send(update);
    }
}
