//! The Firefox Profiler's processed format: every sample, on the timeline of its thread.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use anyhow::Result;
use caliper_base::text::sanitize;
use caliper_model::{EventKind, Language, Micros, ThreadState, Unit};
use caliper_profile::catalog::Module;
use caliper_profile::ids::{EventId, Items, ModuleId, StackId, ThreadId};
use caliper_profile::queries::{Sample, Summarized, Summary};
use caliper_profile::{Catalog, Profile, Queries};
use caliper_report::header;
use flate2::Compression;
use flate2::write::GzEncoder;
use fxprof_processed_profile as fx;
use rustc_hash::FxHashMap;

/// The profiler shows this many of the busiest threads at first.
const SHOWN_THREADS: usize = 20;
/// It holds all in the memory of a browser tab.
const MANY_SAMPLES: u64 = 2_000_000;
const MOST_PARTS: f64 = 1024.0;
const MILLISECOND: u64 = 1_000_000;

struct Timeline<'a> {
    catalog: &'a Catalog,
    file: fx::Profile,
    origin: Micros,
    /// By the catalog's thread, of which a renamed thread has several.
    threads: FxHashMap<ThreadId, fx::ThreadHandle>,
    libraries: Items<ModuleId, (fx::LibraryHandle, fx::CategoryHandle)>,
    runnable: fx::CategoryHandle,
    blocked: fx::CategoryHandle,
    stacks: FxHashMap<(fx::ThreadHandle, StackId), Option<fx::StackHandle>>,
}

/// A wait, as a bar in the marker chart.
struct WaitMarker {
    reason: fx::StringHandle,
    category: fx::CategoryHandle,
}

impl fx::StaticSchemaMarker for WaitMarker {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "Wait";
    const LOCATIONS: fx::MarkerLocations = fx::MarkerLocations::MARKER_CHART
        .union(fx::MarkerLocations::MARKER_TABLE)
        .union(fx::MarkerLocations::TIMELINE_OVERVIEW);
    const FIELDS: &'static [fx::StaticSchemaMarkerField] = &[];

    fn name(&self, _: &mut fx::Profile) -> fx::StringHandle {
        self.reason
    }

    fn category(&self, _: &mut fx::Profile) -> fx::CategoryHandle {
        self.category
    }

    fn string_field_value(&self, _: u32) -> fx::StringHandle {
        self.reason
    }

    fn number_field_value(&self, _: u32) -> f64 {
        0.0
    }
}

pub fn write(out: &mut dyn Write, profile: &dyn Queries, event: EventId, gzip: bool) -> Result<()> {
    let view = Summarized::new(profile, profile.view(event));
    if view.total.samples > MANY_SAMPLES {
        log::warn!("so many samples may be too much for a browser; -p and --since narrow them");
    }
    let of_waits = view.event.kind == EventKind::Waits;
    let of_bytes = view.event.unit == Unit::Bytes;
    let period = match (of_waits, of_bytes) {
        (true, _) => MILLISECOND,
        (_, true) => 1,
        _ => profile.period(event).max(1),
    };
    let uneven = profile.has_uneven_periods(event);
    if uneven && !of_waits && !of_bytes {
        log::warn!(
            "the sampling rate varied, so each sample counts as a multiple of the shortest period"
        );
    }
    let interval = match view.event.unit {
        Unit::Ns => period,
        Unit::Bytes => MILLISECOND,
        Unit::Events if view.cpu_ns == 0 => MILLISECOND,
        Unit::Events => (view.cpu_ns as f64 / view.total.weight as f64 * period as f64) as u64,
    };
    let mut timeline = Timeline::new(profile, interval.max(1));
    timeline.add_threads(&view)?;
    // Weights are whole numbers, so each thread carries on what rounding leaves over.
    let mut left_over: FxHashMap<ThreadId, f64> = FxHashMap::default();
    profile.each_sample(event, &mut |sample| {
        let mut weight = sample.tally.samples as f64;
        if uneven || of_waits || of_bytes {
            let left = left_over.entry(sample.thread).or_default();
            let due = *left + sample.tally.weight as f64 / period as f64;
            weight = due.round().max(0.0);
            *left = due - weight;
        }
        // The format's weights have 32 bits, and a block can be larger.
        let parts = (weight / f64::from(i32::MAX)).ceil().clamp(1.0, MOST_PARTS);
        (0..parts as u32).for_each(|_| timeline.add(sample, (weight / parts) as i32));
    })?;
    if !gzip {
        return Ok(serde_json::to_writer(out, &timeline.file)?);
    }
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    serde_json::to_writer(&mut out, &timeline.file)?;
    out.flush()?;
    Ok(out.get_mut().try_finish()?)
}

impl<'a> Timeline<'a> {
    fn new(profile: &'a Profile, interval_ns: u64) -> Self {
        let runs = || profile.runs();
        let origin = runs().map(|run| run.start).min().unwrap_or(0);
        let title = runs().next().map(header::target).unwrap_or_default();
        let mut file = fx::Profile::new(
            &sanitize(&title),
            fx::ReferenceTimestamp::from_millis_since_unix_epoch(origin as f64 / 1e3),
            fx::SamplingInterval::from_nanos(interval_ns),
        );
        if let Some(run) = runs().next() {
            file.set_os_name(&format!("Linux {}", sanitize(&run.kernel)));
        }
        file.set_symbolicated(true);
        Self {
            catalog: &profile.catalog,
            libraries: libraries(&mut file, &profile.catalog),
            runnable: file.add_category("Runnable", fx::CategoryColor::Red),
            blocked: file.add_category("Blocked", fx::CategoryColor::LightBlue),
            file,
            origin,
            threads: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    fn time(&self, time: Micros) -> fx::Timestamp {
        let since = time.saturating_sub(self.origin).max(0) as u64;
        fx::Timestamp::from_nanos_since_reference(since.saturating_mul(1000))
    }

    /// A thread that was renamed goes by the name under which it did the most.
    fn add_threads(&mut self, view: &Summarized) -> Result<()> {
        let (mut processes, mut tracks) = (FxHashMap::default(), FxHashMap::default());
        for (id, _) in view.summary_by(Summary::Threads, |key| key.context.thread)? {
            let (thread, process) = (&self.catalog.threads[id], self.catalog.process_of(id));
            let (image, rank) = (&process.image, tracks.len());
            let end = image.end.unwrap_or(self.catalog.runs[process.run].run.end);
            let (start, end) = (self.time(image.start), self.time(end));
            let file = &mut self.file;
            let owner = *processes.entry(thread.process).or_insert_with(|| {
                let owner = file.add_process(&sanitize(&image.name), image.pid, start);
                file.set_process_end_time(owner, end);
                owner
            });
            let track = tracks.entry((thread.process, thread.tid));
            let track = track.or_insert_with(|| {
                let track = file.add_thread(owner, thread.tid, start, thread.tid == image.pid);
                file.set_thread_name(track, &sanitize(&thread.name));
                file.set_thread_end_time(track, end);
                if view.event.kind == EventKind::Waits {
                    file.set_thread_samples_weight_type(track, fx::WeightType::TracingMs);
                    file.set_thread_show_markers_in_timeline(track, true);
                } else if view.event.unit == Unit::Bytes {
                    file.set_thread_samples_weight_type(track, fx::WeightType::Bytes);
                }
                if rank < SHOWN_THREADS {
                    file.add_initial_visible_thread(track);
                }
                if rank == 0 {
                    file.add_initial_selected_thread(track);
                }
                track
            });
            self.threads.insert(id, *track);
        }
        Ok(())
    }

    /// Off the CPU, a stack ends in a frame that says why, which gives the timeline its colour.
    fn add(&mut self, sample: Sample, weight: i32) {
        let (thread, time) = (self.threads[&sample.thread], self.time(sample.time));
        let mut stack = self.stack(thread, sample.stack);
        let Sample { state, wait, .. } = sample;
        if state != ThreadState::Running {
            let is_ready = state == ThreadState::Runnable;
            let category = if is_ready {
                self.runnable
            } else {
                self.blocked
            };
            let reason = wait.map_or(state.name(), |wait| wait.reason.name());
            let reason = self.file.intern_string(&format!("[{reason}]"));
            let frame = fx::FrameInfo {
                frame: fx::Frame::Label(reason),
                category_pair: category.into(),
                flags: fx::FrameFlags::empty(),
            };
            let frame = self.file.intern_frame(thread, frame);
            stack = Some(self.file.intern_stack(thread, stack, frame));
            if let Some(wait) = wait {
                let length = (wait.length_ns(sample.tally.weight) / 1000) as Micros;
                let timing =
                    fx::MarkerTiming::Interval(time, self.time(sample.time.saturating_add(length)));
                let marker =
                    (self.file).add_marker(thread, timing, WaitMarker { reason, category });
                self.file.set_marker_stack(thread, marker, stack);
            }
        }
        let cpu = fx::CpuDelta::from_nanos(sample.cpu_ns.unwrap_or(0));
        self.file.add_sample(thread, time, stack, cpu, weight);
    }

    fn stack(&mut self, thread: fx::ThreadHandle, stack: StackId) -> Option<fx::StackHandle> {
        *self.stacks.entry((thread, stack)).or_insert_with(|| {
            let frames = self.catalog.positions(stack).rev().map(|at| {
                let module = self.catalog.functions[at.function].module;
                let (library, category) = self.libraries[module];
                fx::FrameInfo {
                    frame: fx::Frame::RelativeAddressFromInstructionPointer(library, at.function.0),
                    category_pair: category.into(),
                    flags: fx::FrameFlags::empty(),
                }
            });
            self.file.intern_stack_frames(thread, frames)
        })
    }
}

/// The crate names a frame by one symbol at its address, which leaves no room for inlined calls.
/// So a function's ID serves as its address, and a library has no debug ID by which the profiler
/// might look those addresses up.
fn libraries(
    file: &mut fx::Profile,
    catalog: &Catalog,
) -> Items<ModuleId, (fx::LibraryHandle, fx::CategoryHandle)> {
    let user = file.add_category("User", fx::CategoryColor::Yellow);
    let kernel = file.add_category("Kernel", fx::CategoryColor::Orange);
    let jit = file.add_category("JIT", fx::CategoryColor::Green);
    let mut languages = FxHashMap::default();
    let mut symbols = catalog.modules.map(|_| Vec::new());
    for (id, function) in catalog.functions.iter() {
        symbols[function.module].push(fx::Symbol {
            address: id.0,
            size: Some(1),
            name: sanitize(&function.name).into_owned(),
        });
    }
    let modules = catalog.modules.iter();
    let library = |(id, module): (ModuleId, &Module)| {
        let symbols = std::mem::take(&mut symbols[id]);
        let name = sanitize(&module.name).into_owned();
        let path = sanitize(module.path.as_ref().unwrap_or(&module.name)).into_owned();
        let mut of_language = |color| {
            let add = || file.add_category(module.language.title(), color);
            *languages.entry(module.language).or_insert_with(add)
        };
        let category = match module.language {
            Language::Native if name == "[jit]" => jit,
            Language::Native => user,
            Language::Kernel => kernel,
            Language::Python => of_language(fx::CategoryColor::Blue),
            Language::Java => of_language(fx::CategoryColor::Brown),
            Language::JavaScript => of_language(fx::CategoryColor::LightGreen),
            Language::Ruby => of_language(fx::CategoryColor::Magenta),
            Language::Php => of_language(fx::CategoryColor::Purple),
        };
        let library = file.add_lib(fx::LibraryInfo {
            debug_name: name.clone(),
            name,
            debug_path: path.clone(),
            path,
            debug_id: fx::debugid::DebugId::nil(),
            code_id: None,
            arch: None,
            symbol_table: Some(Arc::new(fx::SymbolTable::new(symbols))),
        });
        (library, category)
    };
    modules.map(library).collect()
}
