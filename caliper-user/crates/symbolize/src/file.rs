//! What the symbolizer keeps about one mapped file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use caliper_base::text;
use caliper_base::text::hex;
use caliper_binary::{Binary, MappedFile, Unreadable, noting_stalls};
use caliper_model::{FrameId, Language, Module};
use rustc_hash::FxHashMap;

use super::frame::{Output, ResolvedFrame};
use super::names::{Context, FileStatus, Names};
use super::warnings::{Warning, Warnings, is_system_path};
use super::{code, folded};

/// Code is stored for this many of a file's functions at a time.
const HOTTEST: usize = 32;
/// Frames past this many keep the names that they got before the debug file came.
const MOST_WAITING: usize = 1 << 18;
/// After a failure that may pass, the names are read again. The pause doubles each time.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Hotness {
    samples: u64,
    /// Its code is wanted in any case.
    listed: bool,
    stored: bool,
}

pub(super) struct FileState {
    file: Arc<MappedFile>,
    pub module: Module,
    status: FileStatus,
    names: Option<Names>,
    pub last_used: Instant,
    panicked: bool,
    has_unnamed: bool,
    /// When to read the names again, the pause before that, and whether it was a read that failed.
    retry: Option<Instant>,
    pause: Duration,
    has_stalled: bool,
    /// The frames to name again then, or when debuginfod answers, with their file offsets.
    waiting: Vec<(FrameId, u64)>,
    /// By function start.
    hotness: FxHashMap<u64, Hotness>,
}

fn build_id(file: &MappedFile) -> Option<String> {
    catch_unwind(AssertUnwindSafe(|| file.binary().ok()?.build_id().map(hex))).unwrap_or_default()
}

impl FileState {
    pub fn new(file: Arc<MappedFile>, runtime: Option<Language>, output: &mut Output) -> Self {
        let path = text::from_bytes(file.path().as_os_str().as_encoded_bytes());
        let path = path.strip_suffix(" (deleted)").unwrap_or(&path).to_owned();
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        let mut module = Module {
            id: 0,
            name: name.clone(),
            path: path.starts_with('/').then(|| path.clone()),
            build_id: build_id(&file),
            language: Language::Native,
            runtime,
        };
        module.id = output.module(module.clone());
        let mut status = FileStatus::new(name, path);
        status.is_runtime = runtime.is_some();
        Self {
            file,
            module,
            status,
            names: None,
            last_used: Instant::now(),
            panicked: false,
            has_unnamed: false,
            retry: None,
            pause: FIRST_PAUSE,
            has_stalled: false,
            waiting: Vec::new(),
            hotness: FxHashMap::default(),
        }
    }

    /// Runs `work` on the file's names, which are read first if need be. A panic costs only them.
    fn with_names<T>(
        &mut self,
        context: &mut Context,
        work: impl FnOnce(&Binary, &mut Names, &mut FileStatus, &mut Warnings) -> T,
    ) -> Option<T> {
        if self.panicked {
            return None;
        }
        self.last_used = Instant::now();
        let attempt = AssertUnwindSafe(|| {
            let binary = self.file.binary().map_err(Clone::clone)?;
            self.names.take_if(|names| names.needs_reload());
            let load = || Names::load(&self.file, binary, &mut self.status, context);
            let names = self.names.get_or_insert_with(load);
            Ok(work(binary, names, &mut self.status, &mut context.warnings))
        });
        let (attempt, has_stalled) = noting_stalls(|| catch_unwind(attempt));
        self.panicked = attempt.is_err();
        if has_stalled {
            self.has_stalled = true;
            self.retry_later();
        }
        let result = attempt.unwrap_or(Err(Unreadable::Malformed("parsing it failed")));
        if let Err(why) = &result
            && !has_stalled
        {
            let case = format_args!("{} ({why})", self.status.path);
            context.warnings.add(Warning::FileUnreadable, case);
        }
        result.ok()
    }

    /// Names frames by their file offsets. Returns the start of each one's function, if known.
    pub fn symbolize(
        &mut self,
        frames: &[(FrameId, u64)],
        context: &mut Context,
    ) -> Vec<(FrameId, u64)> {
        let resolved = self.with_names(context, |binary, names, status, warnings| {
            let addresses = Vec::from_iter(frames.iter().map(|frame| binary.address_of(frame.1)));
            let known: Vec<_> = addresses.iter().flatten().copied().collect();
            let mut resolved = names.resolve(binary, &known, status, warnings).into_iter();
            let resolve = |address: Option<u64>| address.and_then(|_| resolved.next());
            Vec::from_iter(addresses.into_iter().map(resolve))
        });
        let mut resolved = resolved.unwrap_or_default().into_iter();
        let mut starts = Vec::new();
        for &(id, offset) in frames {
            let frame = resolved.next().flatten();
            self.has_unnamed |= frame.as_ref().is_some_and(|frame| !frame.named);
            let frame =
                frame.unwrap_or_else(|| ResolvedFrame::unnamed(offset, &self.status.name, offset));
            starts.extend(frame.function_start.map(|start| (id, start)));
            context.output.frame(id, self.module.id, frame);
        }
        if self.is_waiting() && self.waiting.len() < MOST_WAITING {
            self.waiting.extend(frames);
        }
        starts
    }

    /// The build ID that debuginfod is looking for.
    pub fn awaited(&self) -> Option<&[u8]> {
        self.status.awaited()
    }

    /// Whether its frames may yet get better names.
    pub fn is_waiting(&self) -> bool {
        self.awaited().is_some() || self.retry.is_some()
    }

    /// Has the names read again after a pause.
    pub fn retry_later(&mut self) {
        self.status.stop_waiting();
        self.retry
            .get_or_insert_with(|| Instant::now() + self.pause);
    }

    /// The frames to name again, if a pause is over. The `last` call ends that after a failed read.
    pub fn take_retries(&mut self, last: bool, output: &mut Output) -> Vec<(FrameId, u64)> {
        let is_due = |due: &mut Instant| *due <= Instant::now() || last && self.has_stalled;
        if self.retry.take_if(is_due).is_none() {
            return Vec::new();
        }
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
        if std::mem::take(&mut self.has_stalled) && self.module.build_id.is_none() {
            self.module.build_id = build_id(&self.file);
            output.correct_module(self.module.clone());
        }
        self.status.forget_failures();
        self.start_afresh()
    }

    /// Ends the wait. Returns the frames to name again, which are none unless a file `arrived`.
    pub fn stop_waiting(&mut self, arrived: bool) -> Vec<(FrameId, u64)> {
        self.status.stop_waiting();
        if arrived {
            return self.start_afresh();
        }
        if self.retry.is_none() {
            self.waiting = Vec::new();
        }
        Vec::new()
    }

    fn start_afresh(&mut self) -> Vec<(FrameId, u64)> {
        let waiting = std::mem::take(&mut self.waiting);
        // The old names are better than none.
        if !self.file.has_copy() && self.file.restamp().ok() != Some(self.file.stamp()) {
            return Vec::new();
        }
        self.names = None;
        self.has_unnamed = false;
        waiting
    }

    /// Stops keeping the frames that are not `wanted` any longer for better names.
    pub fn retain_waiting(&mut self, wanted: impl Fn(FrameId) -> bool) {
        self.waiting.sort_unstable();
        self.waiting.dedup();
        self.waiting.retain(|(id, _)| wanted(*id));
    }

    pub fn count(&mut self, function_start: u64, samples: u32) {
        self.hotness.entry(function_start).or_default().samples += u64::from(samples);
    }

    pub fn list(&mut self, function_start: u64) {
        self.hotness.entry(function_start).or_default().listed = true;
    }

    /// Stores the code of the hottest functions that have `least` samples, while `room` bytes last.
    pub fn store_code(&mut self, least: u64, room: &mut usize, context: &mut Context) {
        let hot = self
            .hotness
            .iter()
            .filter(|(_, hotness)| hotness.samples >= least);
        let mut hot: Vec<_> = hot
            .map(|(start, hotness)| (hotness.samples, *start, hotness.stored))
            .collect();
        hot.sort_unstable_by(|a, b| b.cmp(a));
        hot.truncate(HOTTEST);
        hot.retain(|(_, start, _)| !self.hotness[start].listed);
        let listed = self.hotness.iter().filter(|(_, hotness)| hotness.listed);
        hot.extend(listed.map(|(start, hotness)| (hotness.samples, *start, hotness.stored)));
        for (_, start, stored) in hot {
            if stored || *room == 0 {
                continue;
            }
            self.hotness.entry(start).or_default().stored = true;
            let module = self.module.id;
            let code = self.with_names(context, |binary, names, status, warnings| {
                code::capture(binary, names, status, warnings, module, start)
            });
            if let Some(code) = code.flatten() {
                *room = room.saturating_sub(code::size_of(&code));
                context.output.code(code);
            }
        }
    }

    /// Whether no process maps the file any longer.
    pub fn is_orphan(&self) -> bool {
        Arc::strong_count(&self.file) == 1
    }

    /// `None` while its names are not in memory.
    pub fn memory(&self) -> Option<usize> {
        self.names.as_ref().map(Names::memory)
    }

    pub fn unload_names(&mut self) {
        self.names = None;
    }

    /// Reports what has cost names since the last call, and may not at the next.
    pub fn report(&mut self, warnings: &mut Warnings) {
        let path = &self.status.path;
        if self.has_stalled {
            let case = format_args!("{path} ({})", Unreadable::Hung);
            warnings.add(Warning::FileUnreadable, case);
        }
        let samples = |start| self.hotness.get(&start).map_or(0, |of| of.samples);
        if self.status.of_rust.iter().any(|&start| samples(start) > 0) {
            warnings.add(Warning::RustMerges, path);
        }
        let mut shared = Vec::from_iter(std::mem::take(&mut self.status.folded));
        shared.retain(|(start, names)| samples(*start) > 0 || !folded::are_standard(names));
        // The system's C libraries have many aliases, which look no different.
        let is_plain_c = |names: &[String]| !names.iter().any(|name| name.contains(['(', ':']));
        shared.retain(|(start, names)| {
            !is_system_path(path) || samples(*start) > 0 && !is_plain_c(names)
        });
        shared.sort_by_key(|(start, _)| std::cmp::Reverse(samples(*start)));
        for (_, names) in shared {
            let names = Vec::from_iter(names.iter().map(|name| format!("{name:.120}")));
            warnings.add(
                Warning::FoldedCode,
                format_args!("{} in {path}", names.join(" = ")),
            );
        }
    }

    pub fn close(mut self, warnings: &mut Warnings) {
        self.report(warnings);
        self.status
            .close(self.has_unnamed && !self.has_stalled, warnings);
    }
}
