//! The kernel's tracepoints as events, under perf's names.

use std::io;

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_base::suggest;
use caliper_sys::tracefs::Tracefs;
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

use super::{Class, Definition, Encoding};

pub const MEANING: &str = "a tracepoint of the kernel";

/// In the order of the alphabet.
pub fn names() -> Result<Vec<String>> {
    let mut names = Tracefs::open()
        .and_then(|tracefs| tracefs.names())
        .map_err(unreadable)?;
    names.sort();
    Ok(names)
}

fn unreadable(error: io::Error) -> anyhow::Error {
    failure(
        format!("cannot read the kernel's tracepoints from tracefs: {error}"),
        "run it with sudo; in a container, mount /sys/kernel/tracing",
    )
}

/// The event and its modifiers, or `None` unless the text has the form `SYSTEM:EVENT`.
pub(super) fn find(text: &str) -> Result<Option<(Definition, String)>> {
    let mut parts = text.splitn(3, ':');
    let is_word = |part: &&str| part.len() > 2 || part.contains(['*', '_']);
    // An event of a CPU model has the same form, in capitals.
    let system = parts
        .next()
        .filter(|part| !part.contains(char::is_uppercase));
    let (Some(system), Some(event)) = (system, parts.next().filter(is_word)) else {
        return Ok(None);
    };
    let (name, names) = (format!("{system}:{event}"), names()?);
    if !names.contains(&name) {
        let advice = "`caliper info tracepoints` lists the kernel's, and `caliper info WORD` searches all events";
        return Err(usage(
            format!("unknown event `{name}`"),
            suggest::hint(&name, names, advice),
        ));
    }
    if parts.next().is_some_and(|modifier| modifier != "k") {
        return Err(usage(
            format!("`{text}` has a modifier, but a tracepoint is always in the kernel"),
            format!("give {name}; its stacks have the user's frames too"),
        ));
    }
    let id = Tracefs::open()
        .and_then(|tracefs| tracefs.id(&name))
        .map_err(unreadable)?;
    let definition = Definition {
        class: Class::Software,
        needs_pmu: false,
        ..Definition::of_cores(name, MEANING, vec![Encoding::new(PERF_TYPE_TRACEPOINT, id)])
    };
    Ok(Some((definition, String::new())))
}
