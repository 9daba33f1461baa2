//! What a heap profile could not see, as notes.

use std::collections::{BTreeMap, BTreeSet};

use caliper_model::{Language, Note};

use crate::source::ebpf::probes::arch::NOT_NATIVE;

/// The names that a note lists.
const SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpot {
    /// It keeps its objects in a heap of its own.
    Runtime(Language),
    /// With the reason.
    Go(&'static str),
    NoAllocator,
    /// Its code is not 64-bit code for this processor.
    Foreign,
    /// With the most processes that have probes at once.
    TooMany(usize),
    /// A Rust program has an allocator of its own.
    Inlined,
    /// A process has mapped a further allocator, with nothing to hold it.
    Late,
    Function,
    Refused,
}

/// Each with the programs, files or functions that it is true of.
#[derive(Default)]
pub struct BlindSpots(BTreeMap<BlindSpot, BTreeSet<String>>);

impl BlindSpots {
    pub fn add(&mut self, spot: BlindSpot, name: &str) {
        let names = self.0.entry(spot).or_default();
        if names.len() <= SHOWN {
            names.insert(name.to_owned());
        }
    }

    /// At most one of each kind.
    pub fn notes(&self) -> Vec<Note> {
        let (mut unseen, mut unprobed) = (Vec::new(), Vec::new());
        for (&spot, names) in &self.0 {
            let more = if names.len() > SHOWN {
                " and others"
            } else {
                ""
            };
            let names =
                Vec::from_iter(names.iter().take(SHOWN).map(String::as_str)).join(", ") + more;
            match spot {
                BlindSpot::Runtime(language) => unseen.push(format!("{} in {names}", objects(language))),
                BlindSpot::Go(why) => unseen.push(format!("the Go heap of {names}, as {why}")),
                BlindSpot::NoAllocator => unseen.push(format!(
                    "the heap of {names}, in which no allocator has a symbol, as in a static program that is stripped"
                )),
                BlindSpot::Foreign => unseen.push(format!("the heap of {names}, as {NOT_NATIVE}")),
                BlindSpot::TooMany(most) => unprobed.push(format!(
                    "processes of {names}, as only {most} can have probes at once on this kernel (narrow the run with -p)"
                )),
                BlindSpot::Inlined => unprobed.push(format!("the Rust allocator of {names} wherever the compiler has inlined them, unless they go on to malloc")),
                BlindSpot::Late => unprobed.push(format!("the allocator in {names}, for the first milliseconds after it was opened")),
                BlindSpot::Function => unprobed.push(format!("{names}, whose first instructions take no probe")),
                BlindSpot::Refused => unprobed.push(format!("the allocator in {names}, where the kernel refused the probes")),
            }
        }
        let unseen = (!unseen.is_empty()).then(|| {
            let message = format!(
                "Caliper cannot see into {}; the page faults show who grew resident memory",
                unseen.join(", nor into ")
            );
            Note::warning(Note::HEAP_UNSEEN, message)
        });
        let unprobed = (!unprobed.is_empty()).then(|| {
            Note::warning(
                "heap_unprobed",
                format!("calls are missing from {}", unprobed.join("; and from ")),
            )
        });
        unseen.into_iter().chain(unprobed).collect()
    }
}

fn objects(language: Language) -> String {
    match language {
        Language::Python => "the arenas of Python's small objects".to_owned(),
        Language::Java => "the JVM's heap".to_owned(),
        Language::JavaScript => "V8's heap".to_owned(),
        other => format!("the heap of {}'s objects", other.title()),
    }
}
