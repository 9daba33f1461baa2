//! The probes that are in place.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use caliper_binary::{MappedFile, Watched};
use caliper_common::probe::{Cookie, condition};
use caliper_model::SiteId;
use caliper_sys::files;
use caliper_sys::uprobe::{Probe, ProbeMapping};
use rustc_hash::FxHashSet;

use super::arch::REFUSALS;
use super::closer::Closer;
use super::cost;
use super::program::Program;

/// The most probes of a run. Without multi-uprobe links, removing each takes some 0.1 s.
const MOST_PROBES: usize = 250_000;
const MOST_SINGLE_PROBES: usize = 200;
/// A link cannot drop one probe, so the rest are linked anew. Small links make that quick.
const REMOVABLE_LINK: usize = 256;
/// How often a refused link is halved in search of the instruction at fault. Each try is slow.
const MOST_RETRIES: usize = 200;

pub struct Links {
    program: Program,
    removes: bool,
    groups: Vec<Group>,
    removed: FxHashSet<SiteId>,
    closer: Closer,
    placed: usize,
}

struct Group {
    file: Arc<MappedFile>,
    handle: Arc<Watched>,
    probes: Vec<Probe>,
    link: OwnedFd,
}

fn site_of(probe: &Probe) -> SiteId {
    Cookie::from_bits(probe.cookie).site
}

impl Links {
    pub fn new(program: Program, removes: bool) -> Self {
        Self {
            program,
            removes,
            groups: Vec::new(),
            removed: FxHashSet::default(),
            closer: Closer::default(),
            placed: 0,
        }
    }

    pub fn are_multi(&self) -> bool {
        self.program.multi_links
    }

    pub fn placed(&self) -> usize {
        self.placed
    }

    pub fn limit(&self) -> usize {
        if self.are_multi() {
            MOST_PROBES
        } else {
            MOST_SINGLE_PROBES
        }
    }

    /// Gives the sites whose instructions the kernel refuses.
    pub fn place(
        &mut self,
        file: &Arc<MappedFile>,
        mut probes: Vec<Probe>,
    ) -> io::Result<Vec<SiteId>> {
        probes.retain(|probe| !self.removed.contains(&site_of(probe)));
        let handle = file.handle().ok_or(io::ErrorKind::NotFound)?;
        let _mapping = ProbeMapping::map(handle.as_fd(), file.stamp().size())?;
        let size = match (self.are_multi(), self.removes) {
            (false, _) => 1,
            (true, true) => REMOVABLE_LINK,
            (true, false) => MOST_PROBES,
        };
        let mut waiting: Vec<&[Probe]> = probes.chunks(size).collect();
        let (mut refused, mut retries) = (Vec::new(), 0);
        while let Some(probes) = waiting.pop() {
            match self.link(files::path_of(handle.as_fd()), probes) {
                Ok(link) => {
                    self.placed += probes.len();
                    self.groups.push(Group {
                        file: file.clone(),
                        handle: handle.clone(),
                        probes: probes.to_vec(),
                        link,
                    });
                }
                Err(error) if !REFUSALS.contains(&error.raw_os_error().unwrap_or(0)) => {
                    self.remove(file);
                    return Err(error);
                }
                Err(_) if probes.len() > 1 && retries < MOST_RETRIES => {
                    retries += 1;
                    waiting.extend(probes.chunks(probes.len().div_ceil(2)));
                }
                Err(_) => refused.extend(probes.iter().map(site_of)),
            }
        }
        Ok(refused)
    }

    fn link(&self, path: PathBuf, probes: &[Probe]) -> io::Result<OwnedFd> {
        self.program.link(path, probes, None)
    }

    /// The least and the most nanoseconds that a hit takes.
    pub fn cost(&mut self) -> Option<[u64; 2]> {
        let cookie = Cookie {
            site: 0,
            copy: 0,
            condition: condition::NEVER,
            timing: 0,
        };
        cost::of_one_hit(
            &self.program,
            cookie.bits(),
            None,
            cost::FEW_ROUNDS,
            &mut self.closer,
        )
    }

    /// Removes the probes of these sites. The others are never out of place.
    pub fn remove_sites(&mut self, sites: impl Iterator<Item = SiteId>) {
        let fresh: FxHashSet<SiteId> = sites.filter(|site| self.removed.insert(*site)).collect();
        let is_stale = |group: &mut Group| {
            group
                .probes
                .iter()
                .any(|probe| fresh.contains(&site_of(probe)))
        };
        for mut group in self.groups.extract_if(.., is_stale).collect::<Vec<_>>() {
            group
                .probes
                .retain(|probe| !fresh.contains(&site_of(probe)));
            if group.probes.is_empty() {
                self.close(group.link);
                continue;
            }
            // If this fails the old link stays, which costs only time.
            if let Ok(link) = self.link(files::path_of(group.handle.as_fd()), &group.probes) {
                self.close(std::mem::replace(&mut group.link, link));
            }
            self.groups.push(group);
        }
    }

    pub fn remove(&mut self, file: &Arc<MappedFile>) {
        let gone: Vec<_> = (self
            .groups
            .extract_if(.., |group| Arc::ptr_eq(&group.file, file)))
        .collect();
        gone.into_iter().for_each(|group| self.close(group.link));
    }

    fn close(&mut self, link: OwnedFd) {
        self.closer.close_all(vec![link]);
    }

    /// Returns once no probe is left.
    pub fn remove_all(&mut self) {
        const NOTICEABLE: usize = 20;
        if !self.are_multi() && self.groups.len() > NOTICEABLE {
            log::info!(
                "removing {} probes, which this kernel does one by one",
                self.groups.len()
            );
        }
        for group in std::mem::take(&mut self.groups) {
            self.close(group.link);
        }
        self.closer.wait();
    }
}
