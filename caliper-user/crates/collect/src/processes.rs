//! The table of process images. [`lifecycle`](super::lifecycle) changes it as the kernel's records
//! say, and [`scan`](super::scan) fills in what no record told.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use aya::maps::{HashMap, MapData};
use caliper_common::record::ImageKey;
use caliper_model::{Handling, Origin, Process, ProcessId};
use caliper_plan::Plan;
use caliper_sys::clock::{self, Epoch};
use caliper_sys::procfs;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Gauges;
use super::cgroups::Cgroups;
use super::event::RawSample;
use super::image::{Image, Lineage, Stage};
use super::kernel::Plain;
use super::opener::Opener;
use super::publish::Publisher;

/// How long an exited process is kept for its last samples and its final CPU time.
const KEEP_EXITED_NS: u64 = 2_000_000_000;

pub struct Context {
    pub plan: Arc<Plan>,
    pub launched: Option<u32>,
    pub epoch: Epoch,
    pub opener: Arc<Opener>,
    pub gauges: Arc<Gauges>,
}

pub struct Processes {
    pub context: Context,
    pub cgroups: Cgroups,
    pub publisher: Publisher,
    pub members: HashMap<MapData, u32, u8>,
    pub muted: HashMap<MapData, Plain<ImageKey>, u8>,
    /// By PID.
    pub live: FxHashMap<u32, Image>,
    /// By PID and fork time, with the time that it was last heard of.
    pub exited: FxHashMap<(u32, u64), (Image, u64)>,
    /// Samples whose image has finished its exec, to be handled again.
    pub released: Vec<RawSample>,
    pub finished_rows: Vec<Process>,
    pub ids: Ids,
}

/// An agent can outlast its IDs. It then starts again, around those that are still in use.
#[derive(Default)]
pub struct Ids {
    last: ProcessId,
    in_use: FxHashSet<ProcessId>,
}

impl Ids {
    fn next(&mut self, in_use: impl Fn() -> FxHashSet<ProcessId>) -> ProcessId {
        loop {
            self.last = self.last.checked_add(1).unwrap_or_else(|| {
                self.in_use = in_use();
                1
            });
            if !self.in_use.contains(&self.last) {
                return self.last;
            }
        }
    }
}

impl Processes {
    /// A new image with no name yet. A fork or an exec of `parent` made it, if that is known.
    pub fn new_image(
        &mut self,
        pid: u32,
        origin: Origin,
        parent: Option<&Image>,
        time_ns: u64,
    ) -> Image {
        if origin != Origin::Exec {
            self.context.gauges.images.fetch_add(1, Ordering::Relaxed);
        }
        let parent = parent.filter(|parent| !matches!(parent.stage, Stage::Launcher));
        let origin = if parent.is_some() {
            origin
        } else {
            Origin::Root
        };
        let in_use = || {
            self.live
                .values()
                .chain(parent)
                .map(|it| it.row.id)
                .collect()
        };
        let row = Process {
            id: self.ids.next(in_use),
            parent: parent.map(|parent| parent.row.id),
            pid,
            ppid: 0,
            name: String::new(),
            path: None,
            argv0: None,
            args: None,
            origin,
            handling: Handling::Measure,
            start: self.context.epoch.micros(time_ns),
            end: None,
            exit_status: None,
            cpu_ns: None,
            max_rss: None,
            cgroup: None,
        };
        let root = Lineage {
            in_root_forks: true,
            has_ignored_ancestor: false,
        };
        Image::new(
            row,
            parent.map_or(root, |parent| parent.lineage_of_child(origin)),
        )
    }

    /// Makes an image the one of its PID.
    pub fn enter(&mut self, image: Image) {
        self.mute_if_rejected(&image);
        if let Some(earlier) = self.live.insert(image.row.pid, image) {
            self.retire(earlier);
        }
    }

    /// The kernel need not sample an image that the filters reject.
    pub fn mute_if_rejected(&mut self, image: &Image) {
        if let Some(key) = image
            .key
            .filter(|_| image.row.handling != Handling::Measure)
        {
            // If this fails, its samples are dropped here instead.
            let _ = self.muted.insert(Plain(key), 1, 0);
        }
    }

    /// Lets go of what only a running image needs.
    pub fn close(&mut self, image: &mut Image) {
        self.finish_exec(image);
        if let Some(key) = image.key {
            self.publisher.withdraw(key);
        }
        (image.space, image.published) = Default::default();
        (image.identity, image.jit, image.needs_scan) = (None, None, false);
    }

    pub fn finish_exec(&mut self, image: &mut Image) {
        if let Stage::Starting(held) = &mut image.stage {
            self.released.append(held);
            image.stage = Stage::Running;
            image.judge(&self.context.plan.processes);
        }
    }

    pub fn retire(&mut self, mut image: Image) {
        self.close(&mut image);
        if image.is_dirty && !matches!(image.stage, Stage::Launcher) {
            self.finished_rows.push(image.row);
        }
    }

    /// The image that the kernel calls `key`, taken out of the table. If the records did not lead
    /// to it, it is looked up in `/proc`. `seen.in_exec` allows for an exec that has been half seen.
    pub fn take(&mut self, key: ImageKey, seen: Sighting) -> Image {
        if let Some(mut image) = self.live.remove(&key.pid) {
            let same_process = image.start_ns.is_none_or(|start| start == key.start_ns);
            let same_image = match image.key {
                Some(own) => own == key,
                None => seen.main_stack == 0 || [0, seen.main_stack].contains(&image.main_stack),
            };
            if same_process && (same_image || seen.in_exec) {
                image.start_ns = Some(key.start_ns);
                if image.key.is_none() && !seen.in_exec {
                    image.set_key(key);
                    self.mute_if_rejected(&image);
                }
                return image;
            }
            image.row.end = Some(self.context.epoch.micros(seen.time_ns));
            image.is_dirty = true;
            let found = self.discover(key, seen, same_process.then_some(&image));
            self.retire(image);
            return found;
        }
        self.discover(key, seen, None)
    }

    /// The rows that have changed. At the end of the run, those of all that are still running.
    pub fn take_rows(&mut self, now_ns: u64, last: bool) -> Vec<Process> {
        let is_old =
            |_: &_, (_, exit_ns): &mut (Image, u64)| last || *exit_ns + KEEP_EXITED_NS < now_ns;
        let old: Vec<_> = self.exited.extract_if(is_old).collect();
        for (_, (image, _)) in old {
            self.retire(image);
        }
        let mut rows = std::mem::take(&mut self.finished_rows);
        let exited = self.exited.values_mut().map(|(image, _)| image);
        for image in self.live.values_mut().chain(exited) {
            if last && let Some(cpu_ns) = clock::process_cpu_ns(image.row.pid) {
                image.set_cpu_ns(cpu_ns);
                image.row.max_rss = procfs::peak_resident_bytes(image.row.pid);
            }
            if std::mem::take(&mut image.is_dirty) && !matches!(image.stage, Stage::Launcher) {
                rows.push(image.row.clone());
            }
        }
        rows
    }
}

/// What a record says about the image that it came from.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub time_ns: u64,
    /// 0 if the record does not say.
    pub main_stack: u64,
    pub name: [u8; 16],
    pub cgroup: u64,
    pub in_exec: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_start_again_around_those_in_use() {
        let mut ids = Ids {
            last: ProcessId::MAX - 1,
            ..Ids::default()
        };
        let drawn = [(); 3].map(|()| ids.next(|| [1, 3].into_iter().collect()));
        assert_eq!(drawn, [ProcessId::MAX, 2, 4]);
    }
}
