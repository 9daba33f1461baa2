//! What the precise measurements store: where the probes were, and how often each was hit.

use serde::{Deserialize, Serialize};

use crate::named_values;
use crate::rows::{FrameId, Micros, StackId, Symbol, ThreadId};

pub type SiteId = u32;

named_values!(ProbeMode: Calls = "calls", Arcs = "arcs", Blocks = "blocks", Coverage = "coverage",
    Latency = "latency");
named_values!(SiteRole: Entry = "entry", Part = "part", Reentry = "reentry", Block = "block",
    MidBlock = "mid_block");
named_values!(Caveat: Unprobeable = "unprobeable", Resolver = "resolver", Inlined = "inlined",
    Loop = "loop", Late = "late", Rewritten = "rewritten", Lost = "lost");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeMode {
    #[default]
    Calls,
    /// Calls, kept apart by caller.
    Arcs,
    /// Calls and basic blocks.
    Blocks,
    /// A probe is removed after its first hit, so its count says only that it was reached.
    Coverage,
    /// Calls, and how long each took. System calls have sites too.
    Latency,
}

/// The probes of a run, and what they cost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunProbes {
    pub mode: ProbeMode,
    /// `--function`, as it was typed.
    pub functions: Vec<String>,
    /// `--syscall`, likewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub system_calls: Vec<String>,
    /// False on a kernel that takes probes one by one.
    pub multi_links: bool,
    pub placed: u64,
    pub hits: u64,
    /// By processes and threads that were not measured.
    pub foreign_hits: u64,
    /// These found no room in the kernel, and are in no count.
    pub lost_hits: u64,
    pub set_up_ns: u64,
    pub tear_down_ns: u64,
    /// The least and the most CPU time of one hit, measured on functions of Caliper's own.
    pub hit_ns: Option<[u64; 2]>,
}

/// A place whose hits are counted. A later row with the same ID replaces an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub id: SiteId,
    /// The start of the function or block. The probe may be a few instructions further on.
    pub frame: FrameId,
    pub role: SiteRole,
    /// The site at the start of its function, which comes no later than itself.
    pub entry: SiteId,
    pub caveat: Option<Caveat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteRole {
    Entry,
    /// The start of a piece that the compiler has split off, such as `f.part.0`.
    Part,
    /// A jump back to the start of its function. Its hits are the entry's that were no calls.
    Reentry,
    Block,
    /// It begins a block only if it ran more or less often than what precedes it: it follows a call,
    /// or a jump table may lead to it.
    MidBlock,
}

/// Why a count is missing, or not exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// The kernel cannot probe its instructions.
    Unprobeable,
    /// The symbol is the code that chooses an implementation when the program is loaded.
    Resolver,
    Inlined,
    /// It jumps back to its start in a way that cannot be told from a call.
    Loop,
    /// Its file was probed only after it had been loaded.
    Late,
    /// Its file was overwritten, and the probes were removed then.
    Rewritten,
    /// The run lost hits, which may have been its own.
    Lost,
}

impl Caveat {
    pub fn leaves_a_count(self) -> bool {
        !matches!(self, Self::Unprobeable | Self::Resolver)
    }
}

/// Hits since the previous row with the same keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hits {
    pub thread: ThreadId,
    pub site: SiteId,
    /// `None` if callers are not counted, or no code called it.
    pub caller: Option<FrameId>,
    pub count: u64,
}

/// The calls of about one length that have returned since the previous row with the same keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub thread: ThreadId,
    pub site: SiteId,
    /// The start of their bar of the histogram.
    pub from_ns: u64,
    pub calls: u64,
    pub total_ns: u64,
    /// Of all the bar's calls so far.
    pub max_ns: u64,
}

/// A call that was among its function's slowest when it returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlowCall {
    /// When it began.
    pub time: Micros,
    pub thread: ThreadId,
    pub site: SiteId,
    /// As it returned.
    pub stack: StackId,
    pub length_ns: u64,
    /// Both are `None` if the call was not bound to one thread, as a goroutine's is not.
    pub blocked_ns: Option<u64>,
    pub runnable_ns: Option<u64>,
}

/// A function that the compiler has inlined somewhere, where no probe sees its calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// Any frame of its module.
    pub frame: FrameId,
    pub symbol: Symbol,
    /// The entry of a copy that is not inlined, if the debug information tells of one.
    pub copy: Option<SiteId>,
}
