//! Follows which runtimes each image has, and turns the frames that their walks find into named ones.

use std::sync::Arc;

use caliper_binary::remote::is_remote;
use caliper_common::record::{CopyContext, ImageKey};
use caliper_common::runtime::{RuntimeFrame, Runtimes, WalkState};
use caliper_model::{Note, ProcessId, StackStatus};
use caliper_plan::Plan;
use caliper_sys::clock;
use rustc_hash::FxHashMap;

use super::guide::RuntimeGuide;
use super::loaded::ImageRuntimes;
use super::locate::{language_of, locate, runs_its_language};
use super::merge::Placed;
use super::names::{Asked, Names, REFRESH_NS};
use super::shortfall::Shortfall;
use crate::event::{NewFunction, Pieces, RuntimeStack};
use crate::files::{CodeFile, Opener};
use crate::process::{Image, Images};
use crate::stack::live_memory::{LiveMemory, Target};
use crate::stack::sampled::SampledProcess;

/// The mappings of an image that keeps changing them are gone through only this often, after the first
/// few times.
const RESCAN_NS: u64 = 50_000_000;
const PROMPT_SCANS: u32 = 256;

#[derive(Clone, Copy, Default)]
struct Scans {
    count: u32,
    due_ns: u64,
}

#[derive(Default)]
pub struct Merged {
    /// Leaf first.
    pub frames: Vec<Placed>,
    /// The native frames show that a runtime has frames here, and none were found.
    pub is_lacking: bool,
}

pub struct ProcessRuntimes {
    is_enabled: bool,
    live: Arc<LiveMemory>,
    /// For each image whose files have been looked at.
    scans: FxHashMap<ProcessId, Scans>,
    /// Of those, the ones that have a runtime.
    images: FxHashMap<ProcessId, ImageRuntimes>,
    names: Names,
    shortfall: Shortfall,
    /// Made when a copy first needs it.
    walk: Option<Box<WalkState>>,
    refreshed_ns: u64,
}

impl ProcessRuntimes {
    pub fn new(plan: &Plan) -> Self {
        Self {
            is_enabled: plan.runtimes && plan.samplers().next().is_some(),
            live: Arc::default(),
            scans: FxHashMap::default(),
            images: FxHashMap::default(),
            names: Names::new(plan.limits().runtime_names),
            shortfall: Shortfall::default(),
            walk: None,
            refreshed_ns: 0,
        }
    }

    /// For processes that are gone, of whose memory nothing can be read.
    pub fn of_recording(plan: &Plan) -> Self {
        Self {
            is_enabled: false,
            live: Arc::new(LiveMemory::unreadable()),
            ..Self::new(plan)
        }
    }

    pub fn live_memory(&self) -> Arc<LiveMemory> {
        self.live.clone()
    }

    /// Call it before sampling starts. `found` gets the PID and the runtimes of each measured image that
    /// has any.
    pub fn expect(
        &mut self,
        plan: &Plan,
        images: &Images,
        opener: &Opener,
        mut found: impl FnMut(u32, &Runtimes),
    ) {
        // The agent waits for a process's first sample, which most never get.
        let is_wanted = |image: &&Image| image.is_measured() && plan.continuous.is_none();
        for image in images.live().filter(is_wanted) {
            let pid = image.row().pid;
            self.update(image, pid, &[], clock::now_ns())
                .inspect(|runtimes| found(pid, runtimes));
        }
        // Recognizing an interpreter can take longer than it does to start.
        let launched = plan.target.program.as_ref().filter(|_| plan.runtimes);
        if let Some(file) = launched.and_then(|program| opener.program(&program.path)) {
            file.runtime();
        }
    }

    /// Call it when the image has mapped a file that may be a runtime, or its code has been replaced.
    pub fn rescan(&mut self, image: ProcessId, time_ns: u64) {
        if let Some(scans) = self.scans.get_mut(&image) {
            let due_ns = u64::from(scans.count >= PROMPT_SCANS) * (time_ns + RESCAN_NS);
            scans.due_ns = scans.due_ns.min(due_ns);
        }
    }

    /// Gives its PID, if the source has been told of its runtimes.
    pub fn remove(&mut self, image: ProcessId) -> Option<u32> {
        self.scans.remove(&image);
        self.images.remove(&image)?.told
    }

    /// Gives the image's runtimes if the kernel has yet to hear of them. A file on a network is read only
    /// if one of the `frames` is in it, as it then has to be anyway.
    pub fn update(
        &mut self,
        image: &Image,
        tid: u32,
        frames: &[u64],
        time_ns: u64,
    ) -> Option<&Runtimes> {
        let (id, space) = self.is_enabled.then(|| (image.id(), image.space()))?;
        let files = frames
            .iter()
            .filter_map(|&address| space.at(address)?.file.as_ref());
        let known = self
            .images
            .get(&id)
            .map_or(&[][..], |runtimes| &runtimes.loaded);
        let is_new = (files.filter_map(|file| file.runtime()))
            .any(|build| !known.iter().any(|loaded| Arc::ptr_eq(&loaded.build, build)));
        let scans = self.scans.entry(id).or_default();
        if time_ns >= scans.due_ns || (is_new && scans.count < PROMPT_SCANS) {
            // An image whose mappings have been evicted keeps what it had.
            space.iter().next()?;
            scans.count = scans.count.saturating_add(1);
            scans.due_ns = u64::MAX;
            let mut runtimes = self.images.remove(&id).unwrap_or_default();
            runtimes.scan(space, |file: &CodeFile| {
                let is_near = file.is_examined() || !is_remote(file.mapped.stamp().device());
                is_near.then(|| file.runtime().cloned())?
            });
            if !runtimes.loaded.is_empty() || runtimes.told.is_some() {
                self.images.insert(id, runtimes);
            }
        }
        let (runtimes, pid) = (self.images.get_mut(&id)?, image.row().pid);
        let key = image.key().unwrap_or(ImageKey {
            pid,
            ..ImageKey::default()
        });
        let has_grown = runtimes.start(&self.live, Target { image: key, tid }, time_ns);
        let is_stale =
            runtimes.told.is_some() && runtimes.description.main_stack != image.main_stack();
        if !has_grown && !is_stale {
            return None;
        }
        runtimes.description.main_stack = image.main_stack();
        runtimes.told = Some(pid);
        Some(&runtimes.description)
    }

    /// For the walk of a copy that starts at this depth. `None` if the image has no runtime.
    pub fn guide<'a>(
        &'a mut self,
        image: ProcessId,
        process: &'a SampledProcess,
        context: &CopyContext,
        (found, depth): (&'a mut RuntimeStack, usize),
    ) -> Option<RuntimeGuide<'a>> {
        let runtimes = &self.images.get(&image)?.description;
        let walk = self.walk.get_or_insert_with(bytemuck::zeroed_box);
        walk.begin(image.into(), process.time_ns, context.tops.thread);
        walk.registers = context.registers.of_runtimes();
        let kept = (found.generated).partition_point(|frame| usize::from(frame.depth) < depth);
        Some(RuntimeGuide {
            runtimes,
            walk,
            process,
            earlier: found.generated.split_off(kept),
            found,
        })
    }

    /// Reads the names of functions that the kernel has announced.
    pub fn learn(&mut self, image: ProcessId, functions: Vec<NewFunction>, time_ns: u64) {
        let Some(&NewFunction { image: key, .. }) = functions.first() else {
            return;
        };
        let is_wanted = |new: &NewFunction| self.names.get(image, &new.frame).is_none();
        let frames = functions.into_iter().filter(is_wanted);
        let frames = frames.map(|new| (new.frame, new.pieces)).collect();
        let target = Target {
            image: key,
            tid: key.pid,
        };
        self.read_names(image, frames, target, time_ns);
    }

    fn read_names(
        &mut self,
        image: ProcessId,
        mut frames: Vec<(RuntimeFrame, Pieces)>,
        target: Target,
        time_ns: u64,
    ) {
        while let Some(language) = frames.first().map(|(frame, _)| language_of(frame)) {
            let own = frames
                .extract_if(.., |(frame, _)| language_of(frame) == language)
                .collect();
            let loaded = self
                .images
                .get(&image)
                .and_then(|runtimes| runtimes.of_language(language));
            if let Some(runtime) = loaded.and_then(|loaded| loaded.runtime.as_ref()) {
                let asked = Asked {
                    image,
                    language,
                    runtime,
                    target,
                    time_ns,
                };
                self.names.read(&asked, own, &self.live);
            }
        }
    }

    /// Names the frames that were `found`, and puts them among the native ones.
    pub fn merge(
        &mut self,
        image: ProcessId,
        found: &RuntimeStack,
        process: &SampledProcess,
        (native, status): (&[u64], StackStatus),
    ) -> Merged {
        let mut merged = Merged::default();
        if !self.images.contains_key(&image) {
            return merged;
        }
        let all = found.generated.iter().chain(&found.interpreted);
        let due =
            all.filter(|frame| frame.key != 0 && self.names.is_due(image, frame, process.time_ns));
        let mut due = Vec::from_iter(due.map(|frame| (*frame, Pieces::new())));
        due.sort_by_key(|(frame, _)| frame.key);
        due.dedup_by_key(|(frame, _)| frame.key);
        self.read_names(image, due, process.target(), process.time_ns);

        let runtimes = &self.images[&image];
        for (depth, frame) in locate(runtimes, found, process, (native, status)) {
            let named = self.names.get(image, frame);
            if named
                .as_ref()
                .is_some_and(|named| named.function.symbols.is_empty())
            {
                continue;
            }
            merged.frames.push(Placed {
                depth,
                replaces: native
                    .get(depth)
                    .is_some_and(|&address| process.is_generated(address)),
                language: language_of(frame),
                named,
                position: frame.position,
            });
        }
        (merged.frames.iter()).for_each(|frame| self.shortfall.count_frame(frame));
        for loaded in &runtimes.loaded {
            let is_its = |placed: &Placed| placed.language == loaded.build.language;
            if !merged.frames.iter().any(is_its) && runs_its_language(loaded, native, process) {
                merged.is_lacking = true;
                self.shortfall.count_lack(loaded);
            }
        }
        merged
    }

    /// Call it regularly.
    pub fn maintain(&mut self, time_ns: u64) -> Vec<Note> {
        if time_ns.saturating_sub(self.refreshed_ns) > REFRESH_NS {
            self.refreshed_ns = time_ns;
            let loaded = self.images.values().flat_map(|runtimes| &runtimes.loaded);
            let runtimes = loaded.filter_map(|loaded| loaded.runtime.as_ref()?.try_lock().ok());
            runtimes.for_each(|mut runtime| runtime.forget());
            self.names.retain(|image| self.images.contains_key(&image));
        }
        self.shortfall.notes()
    }

    pub fn cut(&mut self, evicts: bool) {
        self.shortfall = Shortfall::default();
        if evicts {
            self.names.retain(|_| false);
        }
    }
}
