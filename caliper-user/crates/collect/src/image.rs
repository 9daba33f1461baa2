//! One process image: what a process is between one exec and the next.

use std::sync::Arc;

use caliper_base::text;
use caliper_common::detail::Count;
use caliper_common::record::ImageKey;
use caliper_common::status::StackStatus;
use caliper_model::{Handling, Origin, Process, ThreadId};
use caliper_plan::{Candidate, ProcessFilter};
use caliper_symbolize::JitProcess;
use rustc_hash::FxHashMap;

use super::event::RawSample;
use super::identity::Identity;
use super::publish::Published;
use super::space::Space;

pub struct Image {
    pub row: Process,
    /// The row has changed since it was last handed on.
    pub is_dirty: bool,
    /// The kernel's name for it. One that was found in `/proc` has none until its first record.
    pub key: Option<ImageKey>,
    /// The fork time of the process, which an exec does not change.
    pub start_ns: Option<u64>,
    /// 0 if unknown.
    pub main_stack: u64,
    pub stage: Stage,
    pub lineage: Lineage,
    pub arg1: Option<String>,
    /// The process's CPU time when this image, or the run, began.
    pub cpu_before_ns: u64,

    pub space: Space,
    /// Mappings may be missing, until `/proc` has been read.
    pub needs_scan: bool,
    pub scanned_ns: u64,
    pub published: Published,
    pub identity: Option<Arc<Identity>>,
    pub jit: Option<Arc<JitProcess>>,
    pub threads: FxHashMap<(u32, [u8; 16]), ThreadId>,
    /// By thread ID.
    pub begun_waits: FxHashMap<u32, BegunWait>,
    /// By counter.
    pub counts: Vec<Count>,
}

/// The user stack of a wait that has yet to end.
pub struct BegunWait {
    pub time_ns: u64,
    pub addresses: Vec<u64>,
    pub status: StackStatus,
    pub was_copied: bool,
}

pub enum Stage {
    /// Caliper's own child, before it becomes the launched program. It is not part of the run.
    Launcher,
    /// In the middle of its exec. Its samples wait until its name and arguments are known.
    Starting(Vec<RawSample>),
    Running,
}

#[derive(Clone, Copy, Default)]
pub struct Lineage {
    /// It is a root, or descends from one by forks alone.
    pub in_root_forks: bool,
    pub has_ignored_ancestor: bool,
}

impl Image {
    pub fn new(row: Process, lineage: Lineage) -> Self {
        Self {
            row,
            is_dirty: true,
            key: None,
            start_ns: None,
            main_stack: 0,
            stage: Stage::Running,
            lineage,
            arg1: None,
            cpu_before_ns: 0,
            space: Space::default(),
            needs_scan: false,
            scanned_ns: 0,
            published: Published::default(),
            identity: None,
            jit: None,
            threads: FxHashMap::default(),
            begun_waits: FxHashMap::default(),
            counts: Vec::new(),
        }
    }

    /// The lineage of an image that this one forks or is replaced by.
    pub fn lineage_of_child(&self, origin: Origin) -> Lineage {
        Lineage {
            in_root_forks: origin == Origin::Root
                || (origin == Origin::Fork && self.lineage.in_root_forks),
            has_ignored_ancestor: self.row.handling == Handling::Ignore,
        }
    }

    pub fn set_key(&mut self, key: ImageKey) {
        (self.key, self.start_ns) = (Some(key), Some(key.start_ns));
    }

    pub fn judge(&mut self, filter: &ProcessFilter) {
        self.is_dirty = true;
        self.row.handling = if self.lineage.has_ignored_ancestor {
            Handling::Ignore
        } else {
            filter.handling_of(&Candidate {
                name: &self.row.name,
                arg0: self.row.argv0.as_deref(),
                arg1: self.arg1.as_deref(),
                origin: self.row.origin,
                in_root_forks: self.lineage.in_root_forks,
            })
        };
    }

    /// Takes the first arguments of a process, each ended by a zero. If they are all to be kept and
    /// `is_cut`, the list ends in `...`.
    pub fn set_arguments(&mut self, bytes: &[u8], is_cut: bool, keep_all: bool) {
        if bytes.is_empty() {
            return;
        }
        let bytes = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        let arguments = bytes.split(|&byte| byte == 0).map(text::from_bytes);
        let mut first = arguments.clone();
        (self.row.argv0, self.arg1) = (first.next(), first.next());
        let ellipsis = is_cut.then(|| "...".to_owned());
        self.row.args = keep_all.then(|| arguments.chain(ellipsis).collect());
    }

    /// Names it after the path that exec was given, unless that names no file of its own.
    pub fn set_name(&mut self, given: &[u8]) {
        let base_name =
            |path: &[u8]| text::from_bytes(path.rsplit(|&b| b == b'/').next().unwrap_or(path));
        let name = base_name(given);
        let is_link = name == "exe" || name.parse::<u32>().is_ok();
        let is_indirect =
            is_link && (given.starts_with(b"/proc/") || given.starts_with(b"/dev/fd/"));
        match &self.row.path {
            Some(path) if is_indirect || name.is_empty() => {
                self.row.name = base_name(path.as_bytes())
            }
            _ if name.is_empty() => {}
            _ => self.row.name = name,
        }
    }

    pub fn set_cpu_ns(&mut self, of_process: u64) {
        self.row.cpu_ns = Some(of_process.saturating_sub(self.cpu_before_ns));
        self.is_dirty = true;
    }
}
