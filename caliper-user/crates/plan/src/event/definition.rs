//! What an event is, whatever source names it.

use caliper_model::Unit;
use caliper_sys::events::Encoding;
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

/// The events of Caliper's own, which the kernel does not count.
pub const WALL_CLOCK: &str = "wall-clock";

pub const WAITS: &str = "offcpu";

pub const NO_PMU: &str = "this host has no hardware counters (common in virtual machines)";

/// An event that this host can deliver.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    /// perf's name for it, with `:u` or `:k`.
    pub name: String,
    pub unit: Unit,
    /// One, or on a hybrid CPU one for each core type. None for an event of Caliper's own.
    pub encodings: Vec<Encoding>,
    pub user: bool,
    pub kernel: bool,
    /// The CPU time that one count stands for, if the event measures CPU time.
    pub ns_per_count: Option<f64>,
    /// The lowest `precise_ip` of the encodings: 0 for any skid, 1 for a constant one, and 2 or 3
    /// for none.
    pub precise: u8,
}

impl EventSpec {
    /// [`WALL_CLOCK`] or [`WAITS`].
    pub fn own(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            unit: Unit::Ns,
            encodings: Vec::new(),
            user: true,
            kernel: true,
            ns_per_count: None,
            precise: 0,
        }
    }

    pub fn is_tracepoint(&self) -> bool {
        (self.encodings.iter()).any(|code| code.kind == PERF_TYPE_TRACEPOINT)
    }

    /// `None` if the event was asked for on another core type only.
    pub fn encoding_on(&self, cpu: u32) -> Option<Encoding> {
        self.encodings.iter().find(|code| code.serves(cpu)).copied()
    }
}

/// What an event counts, which decides the periods that suit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Clock,
    Cycles,
    /// Hardware events that can come with every cycle.
    Frequent,
    Hardware,
    /// Those that Caliper knows only by their code.
    Other,
    Faults,
    Software,
}

/// An event that has a name and a code, whether or not this host can count it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    pub aliases: &'static [&'static str],
    pub meaning: String,
    pub class: Class,
    pub encodings: Vec<Encoding>,
    /// Whether the CPU's own counters count it.
    pub needs_pmu: bool,
    /// How its counts differ from what one would expect.
    pub caveats: Vec<String>,
}

impl Definition {
    pub(super) fn of_cores(
        name: impl Into<String>,
        meaning: impl Into<String>,
        encodings: Vec<Encoding>,
    ) -> Self {
        Self {
            name: name.into(),
            aliases: &[],
            meaning: meaning.into(),
            class: Class::Other,
            encodings,
            needs_pmu: true,
            caveats: Vec::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name.as_str()).chain(self.aliases.iter().copied())
    }

    /// Whether each occurrence comes with the address of the data touched.
    pub fn is_page_fault(&self) -> bool {
        self.class == Class::Faults || self.name == "major-faults"
    }
}

/// An event as typed, with its `:u` or `:k`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventName {
    pub definition: Definition,
    pub user: bool,
    pub kernel: bool,
}

impl EventName {
    /// Another event, for the same code as this one.
    pub fn with(&self, definition: Definition) -> Self {
        Self {
            definition,
            ..*self
        }
    }

    pub fn full_name(&self) -> String {
        let modifier = match (self.user, self.kernel) {
            (true, false) => ":u",
            (false, true) => ":k",
            _ => "",
        };
        format!("{}{modifier}", self.definition.name)
    }
}

/// Letter case does not matter, and `_` is as good as `-`.
pub fn same_name(one: &str, other: &str) -> bool {
    let fold = |byte: u8| match byte {
        b'_' => b'-',
        _ => byte.to_ascii_lowercase(),
    };
    one.bytes().map(fold).eq(other.bytes().map(fold))
}
