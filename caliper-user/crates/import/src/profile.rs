//! A profile that has totals by stack, and no single samples.

use anyhow::{Result, ensure};
use caliper_common::walk::MAX_FRAMES;
use caliper_model::*;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A total becomes as many rows as it has samples, unless the profile would have more than this.
const MOST_ROWS: u64 = 4_000_000;
const ROWS_AT_ONCE: usize = 1 << 18;
/// Of all names and stacks. A small file can refer to a long name many times.
const MOST_BYTES: usize = 1 << 30;
const LONGEST_NAME: usize = 16 << 10;
/// Past this, sums no longer fit the tables' columns.
const MOST_WEIGHT: u64 = 1 << 62;

type Set<T> = IndexSet<T, FxBuildHasher>;

#[derive(Clone, Copy)]
pub(crate) struct Total {
    pub event: u8,
    pub thread: ThreadId,
    pub stack: StackId,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Profile {
    /// Its start is 0 if the file does not say.
    pub run: Run,
    modules: Vec<Module>,
    frames: Vec<Frame>,
    stacks: Set<(Vec<FrameId>, StackStatus)>,
    processes: Set<(u32, String)>,
    threads: Set<(ProcessId, u32, String)>,
    module_ids: FxHashMap<(String, Option<String>), ModuleId>,
    totals: Vec<Total>,
    bytes: usize,
}

pub(crate) fn text(bytes: &[u8]) -> String {
    caliper_base::text::from_bytes(&bytes[..bytes.len().min(LONGEST_NAME)])
}

impl Profile {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        ensure!(
            self.bytes <= MOST_BYTES,
            "its names and stacks take more than 1 GiB"
        );
        Ok(())
    }

    /// `path` may also be a name in brackets, such as `[kernel]` or `[python]`.
    pub(crate) fn module(&mut self, path: String, build_id: Option<String>) -> Result<ModuleId> {
        self.spend(
            3 * (path.len() + build_id.as_ref().map_or(0, String::len)) + size_of::<Module>(),
        )?;
        let id = self
            .module_ids
            .entry((path, build_id))
            .or_insert_with_key(|(path, build_id)| {
                let special = path
                    .strip_prefix('[')
                    .and_then(|rest| rest.split([']', '.']).next());
                self.modules.push(Module {
                    id: self.modules.len() as ModuleId,
                    name: path.rsplit('/').next().unwrap_or(path).to_owned(),
                    path: special.is_none().then(|| path.clone()),
                    build_id: build_id.clone(),
                    language: special
                        .and_then(Language::from_name)
                        .unwrap_or(Language::Native),
                    runtime: None,
                });
                self.modules.len() as ModuleId - 1
            });
        Ok(*id)
    }

    /// One without symbols is named for its module and address.
    pub(crate) fn frame(
        &mut self,
        module: ModuleId,
        address: u64,
        mut symbols: Vec<Symbol>,
    ) -> Result<FrameId> {
        let (id, named) = (self.frames.len() as FrameId + 1, !symbols.is_empty());
        let Module { name, language, .. } = &self.modules[module as usize];
        symbols.extend((!named).then(|| Symbol::named(format!("{name}+{address:#x}"))));
        if language.is_runtime() {
            // Every file of a script has its own `<module>`.
            (symbols.iter_mut())
                .for_each(|symbol| symbol.definition = symbol.file.clone().unwrap_or_default());
        }
        self.spend(size_of::<Frame>())?;
        self.frames.push(Frame {
            id,
            module,
            address,
            function_start: None,
            named,
            symbols,
        });
        Ok(id)
    }

    pub(crate) fn symbol(&mut self, function: &[u8], file: &[u8], line: u32) -> Result<Symbol> {
        self.spend(size_of::<Symbol>() + function.len() + 2 * file.len())?;
        Ok(Symbol {
            file: (!file.is_empty()).then(|| text(file)),
            line: (line > 0).then_some(line),
            ..Symbol::named(text(function))
        })
    }

    /// The frames are leaf first.
    pub(crate) fn stack(
        &mut self,
        mut frames: Vec<FrameId>,
        mut status: StackStatus,
    ) -> Result<StackId> {
        if frames.is_empty() {
            let module = self.module("[unknown]".to_owned(), None)?;
            frames.push(self.frame(module, 0, Vec::new())?);
        } else if frames.len() > MAX_FRAMES {
            frames = frames[..MAX_FRAMES].to_vec();
            status = StackStatus::TooDeep;
        }
        let bytes = size_of::<Stack>() + size_of_val(frames.as_slice());
        let (index, is_new) = self.stacks.insert_full((frames, status));
        self.spend(bytes * usize::from(is_new))?;
        Ok(index as StackId + 1)
    }

    /// Each is given by its ID and its name.
    pub(crate) fn thread(
        &mut self,
        process: (u32, String),
        (tid, name): (u32, String),
    ) -> Result<ThreadId> {
        let bytes = size_of::<Process>() + process.1.len() + name.len();
        let process = self.processes.insert_full(process).0 as ProcessId + 1;
        let (index, is_new) = self.threads.insert_full((process, tid, name));
        self.spend(bytes * usize::from(is_new))?;
        Ok(index as ThreadId + 1)
    }

    pub(crate) fn add(&mut self, total: Total) -> Result<()> {
        let kept = &mut self.run.events[usize::from(total.event)].kept;
        *kept += total.tally;
        ensure!(
            kept.weight.max(kept.samples) <= MOST_WEIGHT,
            "its values add up to more than 2^62"
        );
        self.totals.push(total);
        self.spend(size_of::<Total>())
    }

    /// Call it once all totals are there. `lacks` is what the format does not tell.
    pub(crate) fn finish(mut self, format: &str, lacks: &str) -> Self {
        let rows = self.run.events.iter().map(|event| event.kept.samples);
        if rows.fold(0, u64::saturating_add) > MOST_ROWS {
            self.run
                .events
                .iter_mut()
                .for_each(|event| event.kept.samples = 0);
            for total in &mut self.totals {
                total.tally.samples = 1;
                self.run.events[usize::from(total.event)].kept.samples += 1;
            }
            let message = format!(
                "the profile has more than {MOST_ROWS} samples, so each of its stacks counts as one; the weights are its own"
            );
            self.run.notes.push(Note::info("samples_joined", message));
        }
        self.run
            .events
            .iter_mut()
            .for_each(|event| event.count = event.kept.weight);
        self.run.measurement = format.to_owned();
        self.run.unwind = Some("auto".to_owned());
        let message = format!(
            "read from a {format} file, which does not tell {lacks}, when and on which CPU each sample was taken, \
             or whether samples were lost or stacks cut short"
        );
        self.run.notes.push(Note::info(Note::IMPORTED, message));
        self
    }

    /// The first has all but the samples. Call it once the run has its start.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        let mut samples = self.totals.iter().flat_map(move |total| {
            let Tally { samples, weight } = total.tally;
            let is_cpu_time = self.run.events[usize::from(total.event)].name == "cpu-clock";
            let weights = (0..samples)
                .map(move |index| weight / samples + u64::from(index < weight % samples));
            weights.map(move |weight| Sample {
                time: self.run.start,
                event: total.event,
                weight,
                cpu_ns: is_cpu_time.then_some(weight),
                state: ThreadState::Running,
                cpu: 0,
                thread: total.thread,
                cgroup: None,
                stack: total.stack,
                wait: None,
                data: None,
            })
        });
        let of_samples = std::iter::from_fn(move || {
            let samples = Vec::from_iter(samples.by_ref().take(ROWS_AT_ONCE));
            (!samples.is_empty()).then(|| Segment {
                samples,
                ..Segment::default()
            })
        });
        std::iter::once(self.names()).chain(of_samples)
    }

    fn names(&self) -> Segment {
        let stack = |(id, (frames, status)): (_, &(Vec<_>, _))| Stack {
            id,
            frames: frames.clone(),
            status: *status,
            lacks_runtime_frames: false,
        };
        let process = |(id, (pid, name)): (_, &(_, String))| {
            Process::root(id, *pid, name.clone(), self.run.start)
        };
        let thread = |(id, (process, tid, name)): (_, &(_, _, String))| Thread {
            id,
            process: *process,
            tid: *tid,
            name: name.clone(),
        };
        Segment {
            modules: self.modules.clone(),
            frames: self.frames.clone(),
            stacks: (1..).zip(&self.stacks).map(stack).collect(),
            processes: (1..).zip(&self.processes).map(process).collect(),
            threads: (1..).zip(&self.threads).map(thread).collect(),
            ..Segment::default()
        }
    }

    /// Each sample's functions from the root, and its weight.
    #[cfg(test)]
    pub(crate) fn rows(&self) -> Vec<(String, u64)> {
        let names = |stack: StackId| {
            let frames = self.stacks[stack as usize - 1].0.iter();
            let symbols = frames.flat_map(|&frame| &self.frames[frame as usize - 1].symbols);
            Vec::from_iter(symbols.rev().map(|symbol| &*symbol.function)).join(";")
        };
        let samples = self.segments().flat_map(|segment| segment.samples);
        samples
            .map(|sample| (names(sample.stack), sample.weight))
            .collect()
    }
}
