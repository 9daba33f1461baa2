//! The precise measurements: probes in the target's files, whose hits the kernel counts.
//!
//! The kernel keeps a tally for each thread, site and caller. It announces a new one as a sample,
//! which the assembler filters and names like any other; from then on the tally is only read.

mod arch;
mod choice;
mod cost;
mod links;
mod lister;
mod listing;
mod program;
mod search;
mod sites;
mod tallies;

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use caliper_base::threads::{join, lock, spawn};
use caliper_binary::Binary;
use caliper_common::probe::{HitKey, MAX_HIT_COUNTERS};
use caliper_common::statistics::error_counter;
use caliper_model::{Caveat, FrameId, Inlined, Note, ProbeMode, RunProbes, Site, SiteId, SiteRole};
use caliper_plan::probes::Probing;
use caliper_symbolize::FrameAddress;
use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashSet;

use self::choice::{Choice, mapped_files};
use self::links::Links;
use self::lister::{Lister, News};
use self::listing::{Listing, Matcher};
pub use self::program::Program;
use self::tallies::Tallies;
pub use self::tallies::{Owner, TallyMap};
use super::batch::Batch;
use super::files::CodeFile;
use super::kernel::Troubles;
use super::processes::Processes;
use super::stacks::{self, Interner};

/// The tallies are read this often, or so seldom that it takes a twentieth of the time.
const READ_INTERVAL: Duration = Duration::from_secs(1);

/// What [`kernel::load`](super::kernel::load) has ready for a precise measurement.
pub struct Loaded {
    pub program: Program,
    pub tallies: TallyMap,
    pub troubles: Troubles,
}

pub struct Probes {
    choice: Choice,
    /// The IDs of the mapped files that have been judged.
    seen: FxHashSet<u64>,
    links: Arc<Mutex<Links>>,
    tallies: Tallies,
    troubles: Troubles,
    news: Receiver<News>,
    /// Each thread ends when its sender is dropped.
    lister: Option<(Sender<Arc<CodeFile>>, JoinHandle<()>)>,
    retirer: Option<(Sender<SiteId>, JoinHandle<()>)>,
    /// By ID.
    sites: Vec<Site>,
    summary: RunProbes,
    read_at: Instant,
}

const NOT_NATIVE: &str = "only 64-bit code for this processor can be probed";

fn is_native(binary: &Binary) -> bool {
    binary.is_64() && binary.instruction_set() == Some(arch::INSTRUCTION_SET)
}

impl Probes {
    /// The probes of all files that are known beforehand are in place when this returns.
    pub fn start(probing: &Probing, loaded: Loaded, processes: &Processes) -> Result<Self> {
        let started = Instant::now();
        let retires = probing.mode == ProbeMode::Coverage;
        let links = Arc::new(Mutex::new(Links::new(loaded.program, retires)));
        let mut choice = Choice::new(probing.clone());
        let (files, is_final) = (choice.at_start(processes)?, !choice.awaits_more());
        let ((sender, news), (late, arrivals)) = (
            crossbeam_channel::unbounded(),
            crossbeam_channel::unbounded(),
        );
        let mut lister = Lister {
            matcher: Matcher::new(probing.clone()),
            links: links.clone(),
            news: sender,
            listings: Vec::new(),
            watched: Vec::new(),
            troubles: Vec::new(),
        };
        lister.start(&files, is_final)?;
        let summary = RunProbes {
            mode: probing.mode,
            functions: probing.functions.iter().map(|it| it.text.clone()).collect(),
            multi_links: lock(&links).are_multi(),
            set_up_ns: started.elapsed().as_nanos() as u64,
            ..RunProbes::default()
        };
        Ok(Self {
            choice,
            seen: FxHashSet::default(),
            tallies: Tallies::new(loaded.tallies),
            troubles: loaded.troubles,
            news,
            lister: Some((late, spawn("lister", move || lister.run(&arrivals))?)),
            retirer: retires.then(|| spawn_retirer(links.clone())).transpose()?,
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
            && let Some((late, _)) = &self.lister
        {
            // If the lister has failed, the end of the run says so.
            let _ = late.send(file.clone());
        }
    }

    pub fn on_first_hit(&mut self, key: HitKey, owner: Owner) {
        self.tallies.follow(key, owner);
        if let Some((retire, _)) = self.retirer.as_ref().filter(|_| owner.thread.is_some()) {
            let _ = retire.send(key.site);
        }
    }

    /// Adds what is new to a batch. Before the `last` one, it removes the probes.
    pub fn fill(
        &mut self,
        batch: &mut Batch,
        processes: &Processes,
        interner: &mut Interner,
        last: bool,
    ) {
        let is_due = last || self.read_at <= Instant::now();
        if is_due {
            // Processes that have come in from other cgroups told of no mappings.
            mapped_files(processes).for_each(|file| self.on_mapping(file));
        }
        if last && let Err(error) = self.stop() {
            let message = format!("{error}; the counts may be incomplete");
            batch.notes.push(Note::warning("probes_failed", message));
        }
        while let Ok(news) = self.news.try_recv() {
            self.take_in(news, batch, interner);
        }
        if is_due {
            let started = Instant::now();
            batch.rows.hits = self.tallies.read(processes, self.sites.len() as SiteId);
            self.read_at = started + READ_INTERVAL.max(20 * started.elapsed());
            self.sum_up(batch, last);
        }
        batch.probes = Some(self.summary.clone());
    }

    fn stop(&mut self) -> Result<()> {
        let started = Instant::now();
        let lister = self.lister.take().map(|it| it.1);
        let retirer = self.retirer.take().map(|it| it.1);
        let retired = retirer.map_or(Ok(()), join);
        // The target has no need to wait for the lister, which may still be reading.
        lock(&self.links).remove_all();
        self.summary.tear_down_ns = started.elapsed().as_nanos() as u64;
        let listed = lister.map_or(Err(anyhow!("the probes were stopped twice")), join);
        lock(&self.links).remove_all();
        retired.and(listed)
    }

    fn take_in(&mut self, news: News, batch: &mut Batch, interner: &mut Interner) {
        match news {
            News::Sites(listing) => {
                for (id, &(planned, entry)) in listing.ids().zip(&listing.sites) {
                    let site = Site {
                        id,
                        frame: frame_at(&listing, planned.address, interner),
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
            News::Marked(ids, caveat) => {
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
            News::Inlined(listing, functions) => {
                let code = listing
                    .file
                    .binary()
                    .map_or(Vec::new(), Binary::code_ranges);
                let frame = frame_at(&listing, code.first().map_or(0, |it| it.start), interner);
                for function in functions {
                    let copies = function
                        .copies
                        .iter()
                        .filter_map(|&at| listing.entry_at(at));
                    let copies: Vec<_> = copies.map(Some).collect();
                    for &copy in if copies.is_empty() {
                        &[None]
                    } else {
                        &copies[..]
                    } {
                        let symbol = function.symbol.clone();
                        batch.rows.inlined.push(Inlined {
                            frame,
                            symbol,
                            copy,
                        });
                    }
                }
            }
            News::Cost(ns) => self.summary.hit_ns = Some(ns),
            News::Note(note) => batch.notes.push(note),
        }
    }

    fn sum_up(&mut self, batch: &mut Batch, last: bool) {
        let unclaimed = if last { self.tallies.unclaimed() } else { 0 };
        let summary = &mut self.summary;
        summary.hits = self.tallies.kept;
        summary.foreign_hits =
            self.troubles.count(error_counter::FOREIGN_HIT) + self.tallies.rejected;
        summary.lost_hits = self.troubles.count(error_counter::LOST_HIT) + unclaimed;
        // The lister may hold the links for a while.
        if let Ok(links) = self.links.try_lock() {
            summary.placed = links.placed as u64;
        }
        if summary.lost_hits > 0 {
            let message = format!(
                "{} hits found no room in the kernel, so any count may be too low. It holds {MAX_HIT_COUNTERS} \
                 combinations of thread, probe and caller; narrow the run with --function or -p",
                summary.lost_hits
            );
            batch.notes.push(Note::warning("hits_lost", message));
        }
        if last {
            batch.notes.extend(self.choice.closing_notes());
        }
    }
}

fn frame_at(listing: &Listing, address: u64, interner: &mut Interner) -> FrameId {
    let (file, offset) = (&listing.file, listing.offset_of(address).unwrap_or(0));
    let place = || FrameAddress::File {
        file: file.clone(),
        offset,
    };
    interner.frame(stacks::Owner::File(file.id()), offset, place)
}

/// A thread that removes the probes of the sites that it is sent.
fn spawn_retirer(links: Arc<Mutex<Links>>) -> Result<(Sender<SiteId>, JoinHandle<()>)> {
    let (retire, sites) = crossbeam_channel::unbounded();
    let thread = spawn("retirer", move || {
        while let Ok(site) = sites.recv() {
            lock(&links).retire(sites.try_iter().chain([site]));
        }
    });
    Ok((retire, thread?))
}
