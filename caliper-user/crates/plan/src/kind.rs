//! The kinds of measurement, and the options and keys that apply to each.

use anyhow::Result;
use caliper_base::error::usage;
use caliper_base::suggest;
use caliper_model::Named;

/// The phases that have an option for their sampling spec.
pub const PHASE_OPTIONS: [(&str, &str); 3] = [
    ("fprof", "fprof-sampling-spec"),
    ("dcache", "dcache-sampling-spec"),
    ("cstack", "cstack-sampling-spec"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Event,
    WallClock,
    Waits,
    Counts,
    Heap,
    Phases,
}

caliper_model::named_values!(Kind:
    Event = "event", WallClock = "wall-clock", Waits = "waits", Counts = "counts",
    Heap = "heap", Phases = "phases"
);

impl Kind {
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_name(text).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|kind| kind.name()));
            let advice = format!("the kinds are {}", names.join(", "));
            usage(
                format!("`{text}` is not a kind of measurement"),
                suggest::hint(text, names, &advice),
            )
        })
    }

    /// Whether an option, by its long name, or a key of a measurement file has an effect.
    pub fn takes(self, key: &str) -> bool {
        use Kind::*;
        match key {
            "sampling-spec" => matches!(self, Event | WallClock | Heap),
            "max-slowdown" => self == Heap,
            "system-wide-sampling-spec" | "max-rate" => {
                matches!(self, Event | WallClock)
            }
            "no-pmu-sampling-spec"
            | "other-events"
            | "hint"
            | "precise"
            | "rate"
            | "data-addresses" => self == Event,
            "stacks" => matches!(self, Event | WallClock | Waits),
            "probes" | "function" | "syscall" => matches!(self, Event | Counts),
            "min-wait" => self == Waits,
            "phases" | "system-wide-phases" | "switch-interval" => self == Phases,
            _ if PHASE_OPTIONS.iter().any(|(_, option)| *option == key) => self == Phases,
            "unwind" | "since" | "until" | "where" => self != Counts,
            _ => true,
        }
    }

    /// The error for an option that the kind does not take.
    pub fn refuse(self, measurement: &str, option: &str) -> anyhow::Error {
        let hint = match (self, option) {
            (Self::Counts, "sampling-spec") => {
                "it takes no samples; -m chooses the events that it counts"
            }
            (Self::Waits, "sampling-spec") => {
                "it records every wait of at least --min-wait; `caliper cstack` samples them"
            }
            (Self::Phases, "sampling-spec") => {
                "give --fprof-sampling-spec, --dcache-sampling-spec or --cstack-sampling-spec"
            }
            (_, "function") => "it is an option of fcount, cgprof, acount, fcover and latency",
            (_, "syscall") => "it is an option of `caliper latency`",
            (_, "min-wait") => "it is an option of `caliper offcpu`",
            (_, "max-slowdown") => "it is an option of `caliper heap`",
            (_, "unwind") => "it takes no stacks",
            (_, "since" | "until" | "where") => {
                "that option chooses samples, and there are only totals; -e and -p narrow them"
            }
            _ => "it is an option of `caliper overview`; a measurement of one phase takes -s",
        };
        usage(format!("--{option} does not apply to {measurement}"), hint)
    }
}
