//! Rules on the waits that hold work up.

use caliper_model::{Tally, WaitReason};
use caliper_profile::awaited::Awaited;
use caliper_profile::waits::holdups::{Holdup, Holdups};
use itertools::chain;

use super::subject::{Finding, Subject, fraction};
use crate::numbers::{counted, span};
use crate::waits::{idle, words};

/// Of the run's length. Many threads that wait at once can pass 1.
const WAITING: f64 = 0.1;
/// Besides the heaviest group, so many are evidence if each has a tenth of the time.
const FURTHER_GROUPS: usize = 2;

struct Rule {
    name: &'static str,
    title: &'static str,
    reasons: &'static [WaitReason],
    advice: &'static str,
}

const CAUSES: [Rule; 2] = [
    Rule {
        name: "lock-waits",
        title: "Threads wait for each other's locks",
        reasons: &[WaitReason::Lock],
        advice: "Do less while holding the lock, and above all do not sleep or wait for I/O with it. Or split it into several.",
    },
    Rule {
        name: "disk-waits",
        title: "Threads wait for the disk",
        reasons: &[WaitReason::Disk],
        advice: "Read and write in larger pieces, sync less often, or overlap the I/O with other work.",
    },
];
const PEERS: Rule = Rule {
    name: "peer-waits",
    title: "Threads wait for answers",
    reasons: &[WaitReason::Network, WaitReason::Pipe],
    advice: "The time goes to whoever answers, so measure that too. Or ask less often, or for more at once.",
};

pub fn findings(subject: &Subject) -> Vec<Finding> {
    let Some(holdups) = &subject.holdups else {
        return Vec::new();
    };
    let mut found = Vec::from_iter(
        CAUSES
            .iter()
            .filter_map(|rule| rule.check(subject, holdups)),
    );
    // Those who wait for an answer that is held up by one of these only suffer from it.
    let is_found = |link: &&Holdup| {
        let mut rules = CAUSES.iter().filter(|rule| rule.covers(link));
        rules.any(|rule| found.iter().any(|finding| finding.rule == rule.name))
    };
    let first = holdups.holding().find(|group| PEERS.covers(group));
    if first.is_some_and(|first| !holdups.chain(first).iter().any(is_found)) {
        found.extend(PEERS.check(subject, holdups));
    }
    found
}

impl Rule {
    /// An interpreter's lock has a rule of its own.
    fn covers(&self, group: &Holdup) -> bool {
        self.reasons.contains(&group.kind.reason)
            && !matches!(group.kind.awaited, Awaited::GlobalLock(_))
    }

    fn check(&self, subject: &Subject, holdups: &Holdups) -> Option<Finding> {
        let (catalog, elapsed) = (&subject.profile.catalog, idle::elapsed_ns(subject.profile));
        let mut groups = holdups.holding().filter(|group| self.covers(group));
        let total: Tally = groups.clone().map(|group| group.tally).sum();
        let (first, share) = (groups.next()?, fraction(total.weight, elapsed));
        let waited = |group: &Holdup| {
            format!(
                "waited {} for {}",
                span(group.tally.weight),
                words::sentence(catalog, group)
            )
        };
        let line = |group: &Holdup| format!("{} {}", words::waiters(group), waited(group));
        let behind = holdups.behind(first, &[first]);
        let who = if first.kind.awaited.is_lock() {
            "the holder"
        } else {
            "that"
        };
        let is_further = |group: &&Holdup| {
            group.tally.weight >= total.weight / 10
                && behind.is_none_or(|next| next.kind != group.kind)
        };
        let evidence = chain!(
            [line(first)],
            behind.map(|next| format!("{who} in turn {}", waited(next))),
            groups.filter(is_further).take(FURTHER_GROUPS).map(line),
            [format!(
                "{} took {} in all, in a run of {}",
                counted(total.samples as usize, "wait"),
                span(total.weight),
                span(elapsed)
            )],
        );
        let condition = match first.sites.main() {
            // The kernel takes such a wait for what the lock is made of.
            Some((site, _)) if first.kind.awaited == Awaited::OwnLock => {
                subject.on_stack(site.at.function)
            }
            _ => format!("reason = '{}'", first.kind.reason.name()),
        };
        (share >= WAITING).then(|| Finding {
            rule: self.name,
            title: self.title,
            share: share.min(1.0),
            evidence: evidence.collect(),
            advice: self.advice,
            next: subject.report(&["--where", &condition]),
        })
    }
}
