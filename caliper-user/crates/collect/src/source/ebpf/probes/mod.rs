//! The precise measurements: probes in the target's files, whose hits the kernel counts.
//!
//! The kernel keeps a hit counter for each thread, site and caller. It announces a new one as an event,
//! which is filtered and named like any other; from then on the counter is only read.

pub mod arch;
mod choice;
mod closer;
pub mod cost;
mod debuggers;
mod hits;
mod installer;
mod links;
mod listing;
mod program;
mod returns;
mod search;
mod sites;

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aya::Ebpf;
use caliper_base::threads::{join, lock, spawn};
use caliper_binary::Binary;
use caliper_common::probe::{HitKey, MAX_HIT_COUNTERS};
use caliper_common::statistics::error_counter;
use caliper_model::{Caveat, FrameId, Inlined, Note, ProbeMode, RunProbes, Site, SiteId, SiteRole};
use caliper_plan::Plan;
use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashSet;

use self::choice::{Choice, mapped_files};
pub use self::closer::Closer;
use self::debuggers::ProbedFiles;
use self::hits::HitRecorder;
use self::installer::{ProbeInstaller, Update};
use self::links::Links;
use self::listing::Listing;
pub use self::program::Program;
use super::object::{ErrorCounters, take};
use crate::batch::Batch;
use crate::files::{CodeFile, Opener};
use crate::process::Images;
use crate::source::interface::HitOwner;
use crate::stack::FrameInterner;

/// The hit counters are read this often, or so seldom that it takes a twentieth of the time.
const READ_INTERVAL: Duration = Duration::from_secs(1);

/// The name of the program that a plan's probes run.
pub fn program(plan: &Plan) -> &'static str {
    if plan.times_calls() {
        "time_call"
    } else {
        "count_hit"
    }
}

pub struct Probes {
    choice: Choice,
    /// The IDs of the mapped files that have been considered.
    seen: FxHashSet<u64>,
    probed: ProbedFiles,
    links: Arc<Mutex<Links>>,
    hits: HitRecorder,
    errors: Arc<ErrorCounters>,
    updates: Receiver<Update>,
    /// Each thread ends when its sender is dropped.
    installer: Option<(Sender<Arc<CodeFile>>, JoinHandle<()>)>,
    remover: Option<(Sender<SiteId>, JoinHandle<()>)>,
    /// By ID.
    sites: Vec<Site>,
    summary: RunProbes,
    read_at: Instant,
}

impl Probes {
    /// The probes of all files that are known beforehand are in place when this returns.
    pub fn start(
        ebpf: &mut Ebpf,
        program: Program,
        errors: Arc<ErrorCounters>,
        plan: &Plan,
        images: &Images,
        opener: &Opener,
    ) -> Result<Self> {
        let (started, probing) = (
            Instant::now(),
            plan.probing.as_ref().context("nothing is to be probed")?,
        );
        let removes = probing.mode == ProbeMode::Coverage;
        let links = Arc::new(Mutex::new(Links::new(program, removes)));
        let mut choice = Choice::new(probing.clone());
        let files = (probing.has_uprobes()).then(|| choice.at_start(&plan.target, images, opener));
        let files = files.transpose()?.unwrap_or_default();
        let (sender, updates) = crossbeam_channel::unbounded();
        let _ = sender.send(Update::SystemCalls(probing.system_calls.numbers.clone()));
        let mut probed = ProbedFiles::default();
        files.iter().for_each(|file| probed.add(file));
        if let Some(note) = probed.warning() {
            let _ = sender.send(Update::Note(note));
        }
        let (late, arrivals) = crossbeam_channel::unbounded();
        let mut installer = ProbeInstaller::new(probing, links.clone(), sender);
        installer.start(&files, probing.has_uprobes() && !choice.awaits_more())?;
        let summary = RunProbes {
            mode: probing.mode,
            functions: probing
                .functions
                .iter()
                .map(|pattern| pattern.text.clone())
                .collect(),
            system_calls: probing.system_calls.patterns.clone(),
            multi_links: lock(&links).are_multi(),
            set_up_ns: started.elapsed().as_nanos() as u64,
            ..RunProbes::default()
        };
        let installing = (probing.has_uprobes())
            .then(|| spawn("probe-installer", move || installer.run(&arrivals)));
        Ok(Self {
            choice,
            probed,
            seen: FxHashSet::default(),
            hits: HitRecorder::new(
                take(ebpf, "HIT_COUNTERS")?,
                probing.system_calls.numbers.len() as SiteId,
            ),
            errors,
            updates,
            installer: installing.transpose()?.map(|thread| (late, thread)),
            remover: removes.then(|| spawn_remover(links.clone())).transpose()?,
            links,
            sites: Vec::new(),
            summary,
            read_at: Instant::now(),
        })
    }

    /// A process of the run has mapped this file.
    pub fn on_mapping(&mut self, file: &Arc<CodeFile>) {
        if self.seen.insert(file.mapped.id())
            && self.choice.on_mapping(file)
            && let Some((late, _)) = &self.installer
        {
            self.probed.add(file);
            // If the installer has failed, the end of the run says so.
            let _ = late.send(file.clone());
        }
    }

    pub fn on_first_hit(&mut self, key: HitKey, owner: HitOwner) {
        self.hits.follow(key, owner);
        if let Some((remove, _)) = self.remover.as_ref().filter(|_| owner.thread.is_some()) {
            let _ = remove.send(key.site);
        }
    }

    /// Adds what is new to a batch. Before the `last` one, it removes the probes.
    pub fn fill(
        &mut self,
        batch: &mut Batch,
        images: &Images,
        frames: &mut FrameInterner,
        last: bool,
    ) {
        let is_due = last || self.read_at <= Instant::now();
        if is_due {
            // Processes that have come in from other cgroups told of no mappings.
            mapped_files(images).for_each(|file| self.on_mapping(file));
        }
        if last && let Err(error) = self.stop() {
            let message = format!("{error}; the counts may be incomplete");
            batch.notes.push(Note::warning("probes_failed", message));
        }
        while let Ok(update) = self.updates.try_recv() {
            self.apply(update, batch, frames);
        }
        if is_due {
            let started = Instant::now();
            self.hits
                .read(images, self.sites.len() as SiteId, &mut batch.rows);
            self.read_at = started + READ_INTERVAL.max(20 * started.elapsed());
            self.sum_up(batch, last);
        }
        batch.probes = Some(self.summary.clone());
    }

    fn stop(&mut self) -> Result<()> {
        let started = Instant::now();
        let installer = self.installer.take().map(|(_, thread)| thread);
        let remover = self.remover.take().map(|(_, thread)| thread);
        let removed = remover.map_or(Ok(()), join);
        // The target has no need to wait for the installer, which may still be reading.
        lock(&self.links).remove_all();
        self.summary.tear_down_ns = started.elapsed().as_nanos() as u64;
        let listed = installer.map_or(Ok(()), join);
        lock(&self.links).remove_all();
        removed.and(listed)
    }

    fn apply(&mut self, update: Update, batch: &mut Batch, frames: &mut FrameInterner) {
        match update {
            Update::SystemCalls(numbers) => {
                self.sites
                    .extend((0..).zip(numbers).map(|(id, number)| Site {
                        id,
                        frame: frames.system_call(number),
                        role: SiteRole::Entry,
                        entry: id,
                        caveat: None,
                    }));
                batch.rows.sites.extend(&self.sites);
            }
            Update::Sites(listing) => {
                for (id, &(planned, entry)) in listing.ids().zip(&listing.sites) {
                    let site = Site {
                        id,
                        frame: frame_at(&listing, planned.address, frames),
                        role: planned.role,
                        entry,
                        caveat: planned.caveat,
                    };
                    if site.role == SiteRole::Block {
                        batch.listed.push((site.frame, listing.file.clone()));
                    }
                    batch.rows.sites.push(site);
                    self.sites.push(site);
                }
            }
            Update::Marked(ids, caveat) => {
                for id in ids {
                    let site = self.sites[id as usize];
                    // Without its probe, a jump back to the start passes for a call.
                    let (id, caveat) = match (site.role, caveat) {
                        (SiteRole::Reentry, Caveat::Unprobeable) => (site.entry, Caveat::Loop),
                        _ => (id, caveat),
                    };
                    let site = &mut self.sites[id as usize];
                    site.caveat = Some(site.caveat.map_or(caveat, |old| old.min(caveat)));
                    batch.rows.sites.push(*site);
                }
            }
            Update::Inlined(listing, functions) => {
                let code = listing
                    .file
                    .binary()
                    .map_or(Vec::new(), Binary::code_ranges);
                let frame = frame_at(
                    &listing,
                    code.first().map_or(0, |range| range.start),
                    frames,
                );
                for function in functions {
                    let copies = function
                        .copies
                        .iter()
                        .filter_map(|&at| listing.entry_at(at));
                    let mut copies: Vec<_> = copies.map(Some).collect();
                    copies.extend(copies.is_empty().then_some(None));
                    batch
                        .rows
                        .inlined
                        .extend(copies.into_iter().map(|copy| Inlined {
                            frame,
                            symbol: function.symbol.clone(),
                            copy,
                        }));
                }
            }
            Update::Cost(ns) => self.summary.hit_ns = Some(ns),
            Update::Note(note) => batch.notes.push(note),
        }
    }

    fn sum_up(&mut self, batch: &mut Batch, last: bool) {
        let unclaimed = if last { self.hits.unclaimed() } else { 0 };
        let (summary, (kept, rejected)) = (&mut self.summary, self.hits.totals());
        summary.hits = kept;
        summary.foreign_hits = self.errors.count(error_counter::FOREIGN_HIT) + rejected;
        summary.lost_hits = self.errors.count(error_counter::LOST_HIT) + unclaimed;
        // The installer may hold the links for a while.
        if let Ok(links) = self.links.try_lock() {
            summary.placed = links.placed() as u64;
        }
        if summary.lost_hits > 0 {
            let message = format!(
                "{} hits found no room in the kernel, so any count may be too low. It holds {MAX_HIT_COUNTERS} \
                 combinations of thread, probe and caller; narrow the run with --function or -p",
                summary.lost_hits
            );
            batch.notes.push(Note::warning("hits_lost", message));
        }
        if let calls @ 1.. = self.errors.count(error_counter::LOST_SLOW_CALL) {
            let message = format!(
                "the stacks of {calls} slow calls found no room, so the slowest that are shown may not be the slowest; the times count them all"
            );
            batch.notes.push(Note::warning("slow_calls_lost", message));
        }
        if self.errors.count(error_counter::FOREIGN_SYSTEM_CALL) > 0 {
            let message = "the system calls of 32-bit programs were not timed";
            batch
                .notes
                .push(Note::warning("system_calls_not_timed", message));
        }
        if last {
            batch.notes.extend(self.choice.closing_notes());
            batch.notes.extend(self.probed.warning());
        }
    }
}

fn frame_at(listing: &Listing, address: u64, frames: &mut FrameInterner) -> FrameId {
    frames.in_file(&listing.file, listing.offset_of(address).unwrap_or(0), None)
}

/// A thread that removes the probes of the sites that it is sent.
fn spawn_remover(links: Arc<Mutex<Links>>) -> Result<(Sender<SiteId>, JoinHandle<()>)> {
    let (remove, sites) = crossbeam_channel::unbounded();
    let thread = spawn("probe-remover", move || {
        while let Ok(site) = sites.recv() {
            lock(&links).remove_sites(sites.try_iter().chain([site]));
        }
    });
    Ok((remove, thread?))
}
