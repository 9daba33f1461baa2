//! Keeps the images' mappings current, and within their limits.

use caliper_model::ProcessId;

use super::ProcessTable;
use crate::event::{Past, Task};
use crate::files::Mapping;
use crate::process::address_space::{self, keep_best};
use crate::process::images::Change;
use crate::process::pruning::Listing;
use crate::process::shedding::{self, Shed};

impl ProcessTable {
    /// Reads the image's mappings anew, if the one that holds `leaf` may be missing.
    pub fn ensure_mapped(&mut self, id: ProcessId, task: &Task, leaf: u64, time_ns: u64) {
        let image = &self.images[id];
        if image.needs_scan_for(leaf, time_ns) && self.id_of(image.row().pid) == Some(id) {
            self.images[id].set_main_stack(task.main_stack);
            self.read_mappings(id, task.key.pid);
        }
    }

    /// Has each image's mappings read anew before its next stack is walked.
    pub fn request_scans(&mut self) {
        for id in self.images.live_ids() {
            self.images[id].request_scan();
        }
    }

    /// Idle images give up their mappings, and with those the files and unwind tables that no other
    /// needs.
    pub fn evict(&mut self, is_idle: impl Fn(ProcessId) -> bool) {
        for id in self.images.live_ids() {
            let image = &self.images[id];
            if is_idle(id) && !image.is_in_exec() && !image.is_launcher() {
                self.evict_mappings(id);
            }
        }
    }

    /// Past their limits, images give up their mappings and then their place, until a quarter of
    /// the room is free. Either is read again from `/proc` when it is needed.
    pub fn keep_within_limits(&mut self, is_idle: impl Fn(ProcessId) -> bool) {
        let limits = self.plan.limits();
        if address_space::memory_of_all() > limits.mappings {
            for id in shedding::by_dispensability(&self.images, &is_idle) {
                if address_space::memory_of_all() > limits.mappings / 4 * 3 {
                    self.evict_mappings(id);
                }
            }
        }
        if self.images.memory() > limits.images {
            self.remove_ended_before(u64::MAX);
            let mut bytes = self.images.memory();
            for id in shedding::by_dispensability(&self.images, &is_idle) {
                if bytes > limits.images / 4 * 3 {
                    bytes -= self.images[id].memory();
                    self.shed.images += 1;
                    self.remove(id);
                }
            }
        }
    }

    /// Since the last cut.
    pub fn shed(&self) -> Shed {
        self.shed
    }

    /// Fills in the name, path, arguments and mappings of an image, as far as they can be read.
    pub(super) fn scan(&mut self, id: ProcessId) {
        let pid = self.images[id].row().pid;
        self.images[id].read_program(&*self.procfs, pid, self.plan.record_args);
        if self.has_room() {
            self.read_mappings(id, pid);
        }
    }

    fn has_room(&self) -> bool {
        address_space::memory_of_all() < self.plan.limits().mappings / 2
            && self.procfs.has_spare_descriptors()
    }

    /// For a process from outside that was gone, or past an exec, when `/proc` was read. A fork has
    /// what its parent has, and any other what it has mapped since its own exec.
    pub(super) fn recall(&mut self, id: ProcessId, Past { parent, mappings }: Past, time_ns: u64) {
        let image = &self.images[id];
        if image.space().iter().len() > 0 {
            return;
        }
        let is_fork = image.key().is_some_and(|key| key.exec_id == parent.exec_id);
        // Its exec may have come between the reads of its program and of its mappings.
        if is_fork && (image.row().path.is_none() || self.has_room()) {
            self.images[id].read_program(&*self.procfs, parent.pid, self.plan.record_args);
            self.read_mappings(id, parent.pid);
        }
        for mapping in mappings {
            self.map(id, mapping, time_ns);
        }
    }

    /// From those of a process in `/proc`. If that is gone, the image keeps what it has.
    fn read_mappings(&mut self, id: ProcessId, pid: u32) {
        let (image, began_ns) = (&mut self.images[id], self.procfs.now_ns());
        image.note_scan(began_ns);
        let Some(mut present) = self.procfs.mappings(pid, image.main_stack()) else {
            return;
        };
        let most = shedding::most_mappings(self.plan.limits().mappings);
        self.shed.mappings += keep_best(&mut present, most / 4 * 3) as u64;
        for mapping in present {
            image.space_mut().map(mapping, began_ns);
        }
        self.changes.push(Change::Remapped(id, began_ns));
        self.limit_mappings(id, began_ns);
    }

    pub(super) fn map(&mut self, id: ProcessId, mapping: Mapping, time_ns: u64) {
        if self.images[id].map(mapping, time_ns) {
            self.changes.push(Change::Remapped(id, time_ns));
        }
        let image = &self.images[id];
        if image.space().is_overgrown() && !self.pruning.awaits(id) {
            let began_ns = self.procfs.now_ns();
            // Where nothing can be read, all stays until the next try.
            let ranges = self
                .procfs
                .mapped_ranges(image.row().pid, image.main_stack());
            self.pruning.add(Listing {
                image: id,
                time_ns: began_ns..self.procfs.now_ns(),
                ranges: ranges.unwrap_or_else(|| Vec::from_iter(std::iter::once(0..u64::MAX))),
            });
        }
        self.limit_mappings(id, time_ns);
    }

    fn limit_mappings(&mut self, id: ProcessId, time_ns: u64) {
        let most = shedding::most_mappings(self.plan.limits().mappings);
        let space = self.images[id].space_mut();
        if space.iter().len() > most {
            self.shed.mappings += space.shed(most / 4 * 3, time_ns) as u64;
            self.changes.push(Change::Remapped(id, time_ns));
        }
    }

    /// Drops the mappings that had gone before the events reached this time.
    pub(super) fn prune(&mut self, time_ns: u64) {
        while let Some(listing) = self.pruning.take_due(time_ns) {
            let (id, began_ns) = (listing.image, listing.time_ns.start);
            if self.images.get(id).is_some()
                && self.images[id].space_mut().prune(&listing.ranges, began_ns)
            {
                self.changes.push(Change::Remapped(id, time_ns));
            }
        }
    }

    fn evict_mappings(&mut self, id: ProcessId) {
        self.images[id].unmap_all();
        self.images[id].request_scan();
        self.changes.push(Change::Unmapped(id));
    }
}
