//! What the rules look at, and how they spell evidence and commands.

use caliper_analysis::{Profile, View};
use caliper_base::text::shell_words;
use caliper_model::{EventKind, Tally, ThreadState};
use caliper_plan::measurement::{self, Measurement};

use crate::numbers::percent;
use crate::shorten;

/// A share that rests on fewer samples is not worth acting on.
pub const FEW_SAMPLES: u64 = 10;

pub struct Subject<'a> {
    pub profile: &'a Profile,
    /// All the samples of each event.
    pub views: Vec<(u32, View<'a>)>,
    /// The databases and filters, as a shell would take them.
    source: Vec<String>,
    cpu: Option<View<'a>>,
}

impl<'a> Subject<'a> {
    pub fn new(profile: &'a Profile, source: Vec<String>) -> Self {
        let views: Vec<_> = (profile.catalog.events.iter())
            .map(|(id, _)| (id, profile.view(id)))
            .collect();
        let timed = views.iter().find(|(_, view)| view.cpu_ns > 0);
        let parts = timed.map(|&(id, _)| profile.split(id, |it| it.state == ThreadState::Running));
        let cpu = parts
            .into_iter()
            .flatten()
            .find(|part| part.0)
            .map(|part| part.1);
        Self {
            profile,
            views,
            source,
            cpu,
        }
    }

    /// The samples that stand for CPU time.
    pub fn cpu(&self) -> Option<&View<'a>> {
        self.cpu.as_ref()
    }

    pub fn of_kind(&self, kind: EventKind) -> Option<&View<'a>> {
        let mut views = self.views.iter().map(|(_, view)| view);
        views.find(|view| view.event.kind == kind && view.total.samples > 0)
    }

    /// The command that reports on the same data.
    pub fn report(&self, options: &[&str]) -> String {
        let options: Vec<_> = options.iter().map(|&it| it.to_owned()).collect();
        let options = (!options.is_empty()).then(|| shell_words(&options));
        let words = ["caliper report".to_owned()]
            .into_iter()
            .chain(self.source.clone())
            .chain(options);
        words.collect::<Vec<_>>().join(" ")
    }

    /// The command that measures the same target in another way. `None` is the same measurement.
    pub fn measure(&self, measurement: Option<&str>, options: &[&str]) -> String {
        let Some(entry) = self.profile.runs().next() else {
            return self.report(&[]);
        };
        let (run, target) = (&entry.run, &entry.run.target);
        // A stored name may be that of a file which is gone, or no name at all.
        let same = Measurement::built_in_names()
            .into_iter()
            .find(|name| *name == run.measurement);
        let measurement = measurement.or(same).unwrap_or(measurement::DEFAULT);
        let mut words: Vec<String> = ["caliper", measurement]
            .iter()
            .chain(options)
            .map(|&it| it.to_owned())
            .collect();
        words.extend(target.system_wide.then(|| "-w".to_owned()));
        words.extend(
            target
                .filters
                .iter()
                .filter_map(|it| shlex::split(it))
                .flatten(),
        );
        if target.exit_status.is_none() {
            words.extend([
                "-e".to_owned(),
                entry.length_ns().div_ceil(1_000_000_000).max(1).to_string(),
            ]);
        }
        words.extend(target.pids.iter().map(u32::to_string));
        words.extend((!target.command.is_empty()).then(|| "--".to_owned()));
        words.extend(target.command.iter().cloned());
        shell_words(&words)
    }

    pub fn name(&self, function: u32) -> String {
        shorten::function(&self.profile.catalog.functions[function].name, 80)
    }
}

pub fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

pub fn sum<K>(rows: &[(K, Tally)]) -> Tally {
    let mut sum = Tally::default();
    rows.iter().for_each(|row| sum += row.1);
    sum
}

/// `parse (21.0%), main (3.2%)`, for the first few of some rows.
pub fn leaders<K>(rows: &[(K, Tally)], whole: u64, name: impl Fn(&K) -> String) -> String {
    let leaders = rows
        .iter()
        .take(3)
        .map(|(key, tally)| format!("{} ({})", name(key), percent(tally.weight, whole)));
    leaders.collect::<Vec<_>>().join(", ")
}

/// Text as an SQL literal.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
