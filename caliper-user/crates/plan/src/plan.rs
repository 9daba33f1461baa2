//! All that one run will do.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use caliper_base::text;
use caliper_model::{Note, ProbeMode, Repeat, Run, RunTarget};
use caliper_sys::{host, user::Account};

use super::cgroup_filter::CgroupFilter;
use super::event::EventSpec;
use super::limits::{MemoryLimits, spare_share};
use super::probes;
use super::process_filter::ProcessFilter;
use super::sampler::{Phase, Sampler};
use super::thread_filter::ThreadFilter;

pub const MAX_COUNTERS: usize = 16;

/// All that one run will do. Every name in it has been looked up on this host.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub measurement: String,
    /// `Auto` is eBPF, unless the kernel refuses the programs.
    pub collector: Collector,
    pub target: Target,
    pub duration: Option<Duration>,
    /// End the launched program and its descendants when the run ends before they do.
    pub kill: bool,
    /// Several take turns, in this order. None if the measurement only counts.
    pub phases: Vec<Phase>,
    /// How long each turn lasts.
    pub switch_interval: Duration,
    /// Counted exactly over the whole run, whatever the phase. At most [`MAX_COUNTERS`].
    pub counters: Vec<EventSpec>,
    /// What a precise measurement instruments.
    pub probing: Option<probes::Probing>,
    /// Which run of `--repeat` this is.
    pub repeat: Option<Repeat>,
    pub unwind: Unwind,
    /// Whether the frames of Python, Java and other runtimes are read from their memory.
    pub runtimes: bool,
    pub cgroups: CgroupFilter,
    pub processes: ProcessFilter,
    pub threads: ThreadFilter,
    pub record_args: bool,
    pub database: PathBuf,
    pub labels: BTreeMap<String, String>,
    /// The filters as they were typed.
    pub filters: Vec<String>,
    pub notes: Vec<Note>,
    pub continuous: Option<Continuous>,
}

/// Makes a run the agent's: it has no end, so it is cut into intervals and keeps little.
#[derive(Clone, Copy, Debug)]
pub struct Continuous {
    pub interval: Duration,
    /// In bytes.
    pub max_memory: u64,
}

impl Continuous {
    /// How often the threads wake by themselves. Most of an idle agent's cost is in waking up.
    pub const POLL_INTERVAL: Duration = Duration::from_secs(2);

    /// One in so many parts of the memory that the budget leaves over.
    pub fn share(self, parts: u64) -> usize {
        spare_share(self.max_memory, parts)
    }

    pub fn limits(self) -> MemoryLimits {
        MemoryLimits::of_agent(self.max_memory)
    }
}

/// With `system_wide`, a program only sets how long the run lasts. `pids` excludes the other two.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub program: Option<Program>,
    /// Process IDs, never those of other threads, each once.
    pub pids: Vec<u32>,
    pub system_wide: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// What exec is given: the name as typed if it has a slash, else its place in `PATH`.
    pub path: PathBuf,
    /// With `argv[0]`.
    pub args: Vec<OsString>,
    /// Who runs it, if not Caliper's own user.
    pub user: Option<Account>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Collector {
    /// eBPF where it can be loaded, and otherwise perf events
    #[default]
    Auto,
    /// eBPF, or an error
    Ebpf,
    /// perf events alone, which need no root for your own processes
    Perf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Unwind {
    /// Unwind tables in the kernel, with stack copies as the fallback
    #[default]
    Auto,
    /// Stack copies only
    Copy,
    /// Frame pointers only
    Fp,
}

caliper_model::named_values!(Unwind: Auto = "auto", Copy = "copy", Fp = "fp");

impl Plan {
    pub fn limits(&self) -> MemoryLimits {
        (self.continuous).map_or(MemoryLimits::OF_RUN, Continuous::limits)
    }

    pub fn samplers(&self) -> impl Iterator<Item = &Sampler> {
        self.phases.iter().flat_map(|phase| &phase.samplers)
    }

    pub fn times_calls(&self) -> bool {
        (self.probing.as_ref()).is_some_and(|probing| probing.mode == ProbeMode::Latency)
    }

    /// What is known of the run before it starts: all but its times and events.
    pub fn describe(&self) -> Run {
        let uname = host::uname();
        let args = self.target.program.iter().flat_map(|program| &program.args);
        let takes_stacks = self.samplers().any(|sampler| sampler.stacks);
        Run {
            host: uname.host,
            kernel: uname.release,
            arch: uname.arch,
            caliper_version: env!("CARGO_PKG_VERSION").to_owned(),
            measurement: self.measurement.clone(),
            target: RunTarget {
                command: args
                    .map(|arg| text::from_bytes(arg.as_encoded_bytes()))
                    .collect(),
                exit_status: None,
                pids: self.target.pids.clone(),
                system_wide: self.target.system_wide,
                filters: self.filters.clone(),
            },
            unwind: takes_stacks.then(|| self.unwind.name().to_owned()),
            labels: self.labels.clone(),
            notes: self.notes.clone(),
            repeat: self.repeat,
            ..Run::default()
        }
    }
}
