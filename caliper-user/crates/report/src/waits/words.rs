//! A group of waits, in words.

use caliper_model::{DataKind, WaitReason};
use caliper_profile::Catalog;
use caliper_profile::awaited::Awaited;
use caliper_profile::waits::holdups::{Holdup, Site};
use itertools::{Itertools, chain};

use crate::numbers::{count, counted};
use crate::shorten;

const NAME_WIDTH: usize = 50;
const OBJECT_WIDTH: usize = 70;

fn name(catalog: &Catalog, site: Site) -> String {
    shorten::function(catalog.name_of(site.at.function), NAME_WIDTH)
}

/// `parse (parse.c:12)`, or without a line `parse (under load)`.
fn place(catalog: &Catalog, site: Site) -> String {
    let under = |caller| {
        format!(
            "under {}",
            shorten::function(catalog.name_of(caller), NAME_WIDTH)
        )
    };
    let line = catalog.source_line(site.at).map(shorten::source_line);
    let more = line.or(site.caller.map(under));
    name(catalog, site) + &more.map_or(String::new(), |more| format!(" ({more})"))
}

/// Where most of them are.
pub fn site(catalog: &Catalog, waits: &Holdup) -> String {
    (waits.sites.main()).map_or(String::new(), |(site, _)| place(catalog, site))
}

/// What they are for: `the lock table_lock`, `the disk (/var/log/a)`.
pub fn object(catalog: &Catalog, waits: &Holdup) -> String {
    if let Some(name) = waits.kind.awaited.name() {
        return if matches!(waits.kind.awaited, Awaited::GlobalLock(_)) {
            name.to_owned()
        } else {
            format!("a {name}")
        };
    }
    let named = waits.objects.main().map(|(id, weight)| {
        let object = &catalog.data[id];
        let name = shorten::start_cut(&object.name, OBJECT_WIDTH);
        if weight >= waits.tally.weight / 10 * 9 || waits.objects.count() == 1 {
            return (object.kind, name);
        }
        (
            object.kind,
            format!(
                "{name} and {} more",
                count(waits.objects.count() as u64 - 1)
            ),
        )
    });
    match (waits.kind.reason, named) {
        (WaitReason::Runqueue, _) => "a CPU".into(),
        (WaitReason::Sleep, _) => "a timer".into(),
        (WaitReason::Disk, Some((_, name))) => format!("the disk ({name})"),
        (WaitReason::Disk, None) => "the disk".into(),
        (WaitReason::Lock, _) if waits.kind.is_idle => "another thread".into(),
        (WaitReason::Lock, Some((DataKind::Futex, name))) => {
            let noun = if waits.kind.awaited.is_lock() {
                "lock"
            } else {
                "futex"
            };
            let at = if name.starts_with("0x") { " at" } else { "" };
            format!("the {noun}{at} {name}")
        }
        (WaitReason::Lock, Some((_, name))) => format!("a lock on {name}"),
        (WaitReason::Lock, None) => "a lock".into(),
        (_, Some((_, name))) => name,
        (WaitReason::Network, None) => "the network".into(),
        (WaitReason::Pipe, None) => "a pipe".into(),
        (WaitReason::Other, None) => "the kernel".into(),
    }
}

/// Who ends most of them, with the process if that is another or all that is known.
pub fn waker(catalog: &Catalog, waits: &Holdup) -> Option<String> {
    let ((process, site), _) = waits
        .wakers
        .places
        .main()
        .filter(|_| waits.kind.reason != WaitReason::Disk)?;
    let process = &catalog.data[process].name;
    Some(match site {
        Some(site) if process == waits.kind.program => place(catalog, site),
        Some(site) => format!("{process} in {}", place(catalog, site)),
        None => process.clone(),
    })
}

/// `the lock table_lock in lookup (a.c:12), held by refresh (a.c:30)`.
pub fn sentence(catalog: &Catalog, waits: &Holdup) -> String {
    let mut text = object(catalog, waits);
    if waits.kind.reason != WaitReason::Runqueue {
        text += &format!(" in {}", site(catalog, waits));
    }
    let verb = if waits.kind.awaited.is_lock() {
        "held"
    } else {
        "ended"
    };
    text + &waker(catalog, waits).map_or(String::new(), |waker| format!(", {verb} by {waker}"))
}

/// `4 threads of app`.
pub fn waiters(waits: &Holdup) -> String {
    format!(
        "{} of {}",
        counted(waits.threads.len(), "thread"),
        waits.kind.program
    )
}

/// `nginx (poll) > app (ask) > redis (flush) > the disk (/data/log)`.
pub fn links(catalog: &Catalog, links: &[&Holdup]) -> String {
    let has_programs = !links.iter().map(|link| link.kind.program).all_equal();
    let step = |process: &str, site: Option<Site>| match site {
        Some(site) if !has_programs && process == links[0].kind.program => name(catalog, site),
        Some(site) => format!("{process} ({})", name(catalog, site)),
        None => process.to_owned(),
    };
    let waiters = (links
        .iter()
        .filter(|link| link.kind.reason != WaitReason::Runqueue))
    .map(|link| step(link.kind.program, link.sites.main().map(|main| main.0)));
    let end = links.last().map(|last| match last.wakers.places.main() {
        Some(((process, site), _)) if last.kind.reason != WaitReason::Disk => {
            step(&catalog.data[process].name, site)
        }
        _ => object(catalog, last),
    });
    chain(waiters, end).join(" > ")
}
