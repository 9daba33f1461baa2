//! Names for the kernel, its modules and BPF programs, from `/proc/kallsyms`.
//!
//! kallsyms gives starts and no ends, and code comes and goes. So a name counts only if its symbol
//! lies in the same piece of code as the address, and the file is read again when the pieces change.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{Input, Sym, Symbolizer};
use caliper_base::text::hex;
use caliper_binary::number;
use caliper_model::{FrameId, Language, Note, UNSURE};
use caliper_sys::{bpf_code, files};

use super::demangle::{demangle, plain, without_clone_suffix};
use super::frame::{Output, ResolvedFrame};
use super::kallsyms::Kallsyms;
use super::names::Context;
use super::recorded_kernel::{KernelNames, RecordedKernel};
use super::vmlinux::Vmlinux;

const CORE: &str = "[kernel]";
const BPF: &str = "[bpf]";
/// Frames outside the core kernel wait this long, so that the checks for new code stay cheap.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_TRAMPOLINE: u64 = 4096;

/// A module, or one function of a BPF program.
#[derive(Clone, PartialEq)]
struct Piece {
    range: Range<u64>,
    module: String,
    program: u32,
}

fn pieces() -> Vec<Piece> {
    let modules = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let modules = modules.lines().filter_map(|line| {
        let [name, size, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
        let range = start..start.saturating_add(size.parse().ok()?);
        Some(Piece {
            range,
            module: format!("[{name}]"),
            program: 0,
        })
    });
    let programs = bpf_code::functions().into_iter();
    modules
        .chain(programs.map(|(program, range)| Piece {
            range,
            module: BPF.into(),
            program,
        }))
        .collect()
}

/// A module's size includes its data, which may lie elsewhere, so the latest start wins.
fn piece_at(pieces: &[Piece], address: u64) -> Option<&Piece> {
    let holders = pieces.iter().filter(|piece| piece.range.contains(&address));
    holders.max_by_key(|piece| piece.range.start)
}

/// The kernel's code at one moment.
struct Snapshot {
    /// For all but the core kernel. With lines, and without: asking for those of a BPF program fails
    /// once it is unloaded.
    symbolizers: [Symbolizer; 2],
    source: Source<'static>,
    /// What `source` refers to.
    _copy: File,
    table: Kallsyms,
    pieces: Vec<Piece>,
}

impl Snapshot {
    fn take() -> io::Result<Self> {
        let pieces = pieces();
        let mut others = Vec::new();
        let table = Kallsyms::read(BufReader::new(File::open("/proc/kallsyms")?), &mut others)?;
        let mut copy = files::memory_file()?;
        copy.write_all(&others)?;
        Ok(Self {
            symbolizers: [true, false].map(|lines| {
                Symbolizer::builder()
                    .enable_code_info(lines)
                    .enable_demangling(false)
                    .build()
            }),
            source: Source::Kernel(source::Kernel {
                kallsyms: MaybeDefault::Some(files::path_of(copy.as_fd())),
                vmlinux: MaybeDefault::None,
                ..source::Kernel::default()
            }),
            table,
            pieces,
            _copy: copy,
        })
    }

    fn symbol(&self, address: u64) -> Option<Sym<'_>> {
        let input = Input::AbsAddr(address);
        let find = |symbolizer| Symbolizer::symbolize_single(symbolizer, &self.source, input).ok();
        self.symbolizers.iter().find_map(find)?.into_sym()
    }

    fn symbolize(&self, address: u64) -> (&str, ResolvedFrame) {
        if let Some((start, name)) = self.table.find(address) {
            return (CORE, named(address, start, name, self.table.core.start));
        }
        let symbol = self.symbol(address);
        let trampoline = symbol.as_ref().filter(|symbol| {
            let kinds = ["bpf_trampoline", "bpf_dispatcher", "ftrace_trampoline"];
            address - symbol.addr < LONGEST_TRAMPOLINE
                && kinds.iter().any(|kind| symbol.name.starts_with(kind))
        });
        let (module, start) = match (piece_at(&self.pieces, address), trampoline) {
            (Some(piece), _) if piece.program != 0 => (BPF, piece.range.start),
            (_, Some(symbol)) if symbol.name.starts_with("bpf") => (BPF, symbol.addr),
            (_, Some(symbol)) => (CORE, symbol.addr),
            (Some(piece), None) => (piece.module.as_str(), piece.range.start),
            (None, None) => return (CORE, ResolvedFrame::unnamed(address, CORE, address)),
        };
        let Some(symbol) = symbol.filter(|symbol| symbol.addr >= start) else {
            return (module, ResolvedFrame::unnamed(address, module, start));
        };
        let mut frame = named(address, symbol.addr, symbol.name.as_bytes(), start);
        if let Some(place) = &symbol.code_info {
            frame.symbols[0].file = Some(plain(place.to_path().as_os_str().as_encoded_bytes()));
            frame.symbols[0].line = place.line.filter(|&line| line != 0);
        }
        (module, frame)
    }
}

/// Static functions of one name are told apart by their distance from the `base` of their module.
fn named(address: u64, start: u64, symbol: &[u8], base: u64) -> ResolvedFrame {
    let name = without_clone_suffix(symbol);
    let mut frame = ResolvedFrame::named(address, start, demangle(name));
    frame.symbols[0].definition = if name == symbol {
        format!("+{:#x}", start.wrapping_sub(base))
    } else {
        UNSURE.to_owned()
    };
    frame
}

#[derive(Default)]
pub(super) struct Kernel {
    /// For a recording: its kernel, and where the names are once a frame has needed them.
    recorded: Option<(RecordedKernel, Option<KernelNames>)>,
    snapshot: Option<io::Result<Snapshot>>,
    build_id: Option<Vec<u8>>,
    /// Once it has been looked for.
    vmlinux: Option<Option<Vmlinux>>,
    pending: Vec<(FrameId, u64)>,
    last_check: Option<Instant>,
    /// Set by the first frame that hidden symbols leave unnamed.
    note: Option<Option<Note>>,
}

impl Kernel {
    pub fn of_recording(kernel: RecordedKernel) -> Self {
        Self {
            recorded: Some((kernel, None)),
            ..Self::default()
        }
    }

    /// Names the pending frames, unless the running kernel is the one to ask.
    fn symbolize_recorded(&mut self, output: &mut Output) -> Option<()> {
        let (kernel, names) = self.recorded.as_mut()?;
        let table = match names.get_or_insert_with(|| kernel.names(build_id().as_deref())) {
            KernelNames::Running => return None,
            KernelNames::Moved(table, distance) => Some((&*table, *distance)),
            KernelNames::Unknown(note) => {
                self.note.get_or_insert_with(|| Some(note.clone()));
                None
            }
        };
        let build_id = kernel.build_id.as_deref().map(hex);
        let module = output.special(CORE, Language::Kernel, build_id.as_deref());
        for (id, address) in self.pending.drain(..) {
            let find = |(table, distance): (&Kallsyms, u64)| {
                let (start, name) = table.find(address.wrapping_add(distance))?;
                let [start, base] = [start, table.core.start].map(|at| at.wrapping_sub(distance));
                Some(named(address, start, name, base))
            };
            let frame = table.and_then(find);
            output.frame(
                id,
                module,
                frame.unwrap_or_else(|| ResolvedFrame::unnamed(address, CORE, 0)),
            );
        }
        Some(())
    }

    pub fn warm(&mut self) {
        if self.snapshot.is_none() {
            self.snapshot = Some(Snapshot::take());
            self.build_id = build_id();
        }
    }

    pub fn add(&mut self, id: FrameId, address: u64) {
        self.pending.push((id, address));
    }

    /// Names the pending frames: `all` of them, or those that need not wait.
    pub fn symbolize(&mut self, context: &mut Context, all: bool) {
        if self.pending.is_empty() || self.symbolize_recorded(&mut context.output).is_some() {
            return;
        }
        self.warm();
        let build_id = self.build_id.as_deref().map(hex);
        let (build_id, output) = (build_id.as_deref(), &mut context.output);
        let snapshot = match &mut self.snapshot {
            Some(Ok(snapshot)) => snapshot,
            hidden => {
                let reason = hidden.as_ref().and_then(|taken| taken.as_ref().err());
                self.note.get_or_insert_with(|| reason.map(hidden_note));
                // The host keeps its addresses secret, and so does the database.
                let module = output.special(CORE, Language::Kernel, build_id);
                for (id, _) in self.pending.drain(..) {
                    output.frame(id, module, ResolvedFrame::unnamed(0, CORE, 0));
                }
                return;
            }
        };
        let due = all
            || self
                .last_check
                .is_none_or(|at| at.elapsed() > CHECK_INTERVAL);
        let core = snapshot.table.core.clone();
        if due && self.pending.iter().any(|frame| !core.contains(&frame.1)) {
            self.last_check = Some(Instant::now());
            let now = pieces();
            let is_new = |address| {
                piece_at(&now, address).is_some_and(|piece| !snapshot.pieces.contains(piece))
            };
            if self.pending.iter().any(|frame| is_new(frame.1))
                && let Ok(fresh) = Snapshot::take()
            {
                *snapshot = fresh;
            }
        }
        let ready = (self.pending).extract_if(.., |frame| due || core.contains(&frame.1));
        let (ids, addresses): (Vec<_>, Vec<_>) = ready.unzip();
        let find = || Vmlinux::find(context.host.as_ref()?, self.build_id.as_ref()?, core.start);
        let vmlinux = self.vmlinux.get_or_insert_with(find);
        let calls = vmlinux.as_mut().map(|file| file.calls(&addresses, context));
        vmlinux.take_if(|file| !file.has_lines());
        let mut calls = calls.into_iter().flatten();
        for (id, address) in ids.into_iter().zip(addresses) {
            let (name, mut frame) = snapshot.symbolize(address);
            let mut calls = calls
                .next()
                .filter(|_| core.contains(&address))
                .unwrap_or_default();
            if let Some(outer) = calls.last_mut() {
                outer.function = std::mem::take(&mut frame.symbols[0].function);
                frame.symbols = calls;
            }
            let module =
                (context.output).special(name, Language::Kernel, build_id.filter(|_| name == CORE));
            context.output.frame(id, module, frame);
        }
    }

    pub fn is_core(&self, address: u64) -> bool {
        matches!(&self.snapshot, Some(Ok(snapshot)) if snapshot.table.core.contains(&address))
    }

    /// Has the next frame that hidden symbols leave unnamed bring the note again.
    pub fn forget_note(&mut self) {
        self.note = None;
    }

    pub fn take_note(&mut self) -> Option<Note> {
        self.note.as_mut()?.take()
    }
}

fn hidden_note(reason: &io::Error) -> Note {
    let message = format!(
        "kernel functions have no names, because /proc/kallsyms is of no use ({reason}): run Caliper \
         with CAP_SYSLOG, and with the sysctl kernel.kptr_restrict at 0 or 1"
    );
    Note::warning("kernel_symbols_hidden", message)
}

fn build_id() -> Option<Vec<u8>> {
    let notes = std::fs::read("/sys/kernel/notes").ok()?;
    // The note's type and owner, which follow its size.
    let at = memchr::memmem::find(&notes, b"\x03\0\0\0GNU\0")?;
    let size = number(&notes, at.checked_sub(4)?, 4)? as usize;
    Some(notes.get(at + 8..at + 8 + size)?.to_vec()).filter(|id| id.len() >= 2)
}
