//! What is sampled, and how often.

use super::event::EventSpec;

/// The samplers that run at the same time.
#[derive(Clone, Debug)]
pub struct Phase {
    /// The name of the measurement that it is.
    pub name: String,
    pub samplers: Vec<Sampler>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sampler {
    pub kind: SamplerKind,
    /// No two samplers of a plan have events of the same name.
    pub event: EventSpec,
    /// In the event's unit. For waits, `min_ns` or 1.
    pub period: u64,
    /// The most that a drawn period differs from `period`, and less than it.
    pub variation: u64,
    pub stacks: bool,
    /// For a default period: the samples a second past which it is lengthened.
    pub max_rate: Option<u64>,
    /// Record the address that each page fault was about.
    pub data_addresses: bool,
    /// The event of the same phase that this one is a share of, as misses are of loads.
    pub rate_of: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SamplerKind {
    /// An event that the kernel counts, sampled on each CPU.
    Perf,
    /// Every thread at each tick, whatever its state.
    WallClock,
    /// Each wait that lasts at least this long, and perhaps one sample for each such time in shorter ones.
    Waits { min_ns: u64, samples_short: bool },
    /// Requests for memory, by their bytes. Its probes may add this share to the target's time.
    Allocations { max_slowdown: Option<f64> },
    /// Those of them that are never freed.
    LiveBlocks,
}

impl SamplerKind {
    pub fn samples_short_waits(self) -> bool {
        matches!(self, Self::Waits { samples_short, .. } if samples_short)
    }

    /// Whether it looks at threads that are not running.
    pub fn iterates_tasks(self) -> bool {
        matches!(self, Self::WallClock | Self::Waits { .. })
    }
}
