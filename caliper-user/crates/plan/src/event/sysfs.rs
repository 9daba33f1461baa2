//! The events of the PMUs that sysfs describes: `pmu/term=value,.../`, and those with names.

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_base::suggest;
use caliper_sys::pmu::Pmu;

use super::catalog::{one_core_type, uncore};
use super::terms::Terms;
use super::{Definition, EventCatalog, NO_PMU, WAITS, WALL_CLOCK, generic, same_name};

/// PMUs whose `config` is an address, a pointer or the settings of a trace.
const NOT_COUNTERS: [&str; 7] = [
    "breakpoint",
    "cs_etm",
    "intel_bts",
    "intel_pt",
    "kprobe",
    "tracepoint",
    "uprobe",
];

impl EventCatalog {
    /// Those that can be tied to a task, and need no further term.
    pub fn sysfs_events(&self) -> Vec<Definition> {
        let of_pmu = |pmu: &Pmu| {
            let defined = pmu.event_names().into_iter().filter_map(|event| {
                let definition = self.define(&pmu.name, &[pmu], &event).ok()?;
                Some(Definition {
                    meaning: pmu.event(&event)?,
                    ..definition
                })
            });
            defined.collect::<Vec<_>>()
        };
        self.pmus.iter().flat_map(of_pmu).collect()
    }

    /// An event of `pmu`, typed without it.
    pub(super) fn find_named(&self, pmu: &Pmu, name: &str) -> Result<Definition> {
        if !pmu.is_core() {
            return self.define(&pmu.name, &[pmu], name);
        }
        let lacks_it = |core: &&Pmu| {
            !core
                .event_names()
                .iter()
                .any(|event| same_name(event, name))
        };
        if let Some(lacking) = self.cores().into_iter().find(lacks_it) {
            return Err(failure(
                format!("the {} cores do not have the event {name}", lacking.name),
                format!("{}/{name}/ measures the cores that do", pmu.name),
            ));
        }
        Ok(Definition {
            name: name.to_ascii_lowercase(),
            ..self.define("cpu", &self.cores(), name)?
        })
    }

    pub(super) fn find_in_pmu(&self, name: &str, terms: &str) -> Result<Definition> {
        if let Some(pmu) = self.pmus.iter().find(|pmu| same_name(&pmu.name, name)) {
            return self.define(&pmu.name, &[pmu], terms);
        }
        if same_name(name, "cpu") {
            return match self.cores().as_slice() {
                [] => Err(failure(
                    format!("there is no event cpu/{terms}/: {NO_PMU}"),
                    "`caliper info events` lists the events available here",
                )),
                cores => self.define("cpu", cores, terms),
            };
        }
        // Uncore PMUs come in numbered sets, which perf names without the number.
        let is_of_set = |pmu: &&Pmu| {
            let set = pmu.name.rsplit_once('_').map_or("", |(set, _)| set);
            same_name(set.strip_prefix("uncore_").unwrap_or(set), name) || same_name(set, name)
        };
        if self
            .pmus
            .iter()
            .filter(is_of_set)
            .any(|pmu| pmu.uncore && !name.is_empty())
        {
            return Err(uncore(&format!("{name}/{terms}/")));
        }
        let usable = |pmu: &&Pmu| !pmu.uncore && !NOT_COUNTERS.contains(&pmu.name.as_str());
        let names: Vec<&str> = self
            .pmus
            .iter()
            .filter(usable)
            .map(|pmu| &*pmu.name)
            .collect();
        let advice = format!("Caliper can use {}", names.join(", "));
        Err(usage(
            format!("this host has no PMU `{name}`"),
            suggest::hint(name, names, &advice),
        ))
    }

    /// `prefix/terms/`, on one PMU or on that of each core type.
    fn define(&self, prefix: &str, pmus: &[&Pmu], terms: &str) -> Result<Definition> {
        let name = format!("{prefix}/{}/", terms.to_ascii_lowercase().replace(' ', ""));
        let mut definition = Definition::of_cores(&name, "an event of sysfs", Vec::new());
        for pmu in pmus {
            if pmu.uncore {
                return Err(uncore(&name));
            } else if NOT_COUNTERS.contains(&pmu.name.as_str()) {
                return Err(usage(
                    format!(
                        "cannot use {name}: {} is for tracing, and has no counters",
                        pmu.name
                    ),
                    "`caliper info events` lists the events",
                ));
            }
            definition.needs_pmu = pmu.is_core();
            let generic =
                generic::find(terms.trim()).filter(|event| event.needs_pmu && pmu.is_core());
            if let Some(generic) = generic {
                let generic = self.on_core_types(generic, &[pmu]);
                definition.class = generic.class;
                definition.encodings.extend(generic.encodings);
                continue;
            }
            let terms = Terms::parse(pmu, terms)?;
            definition.encodings.push(self.encoding(pmu, terms.config));
            if let Some(own) = terms.name {
                definition.name = own_name(own)?;
            }
            let scaled =
                |scale| format!("one count of {name} stands for {scale}, and is not scaled");
            definition.caveats = terms.scale.map(scaled).into_iter().collect();
        }
        // `software/config=0/` is a clock, whatever it is called.
        let is_same =
            |known: &&Definition| !known.needs_pmu && known.encodings == definition.encodings;
        if let Some(software) = generic::all().iter().find(is_same) {
            definition.class = software.class;
        }
        if definition.needs_pmu && pmus.len() < self.cores().len() {
            definition.caveats.push(one_core_type(&name, prefix));
        }
        Ok(definition)
    }
}

/// Reports and tables know an event by its name alone, so it must not pass for another.
fn own_name(name: String) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_taken = generic::find(&name).is_some() || [WALL_CLOCK, WAITS].contains(&name.as_str());
    if name.is_empty() || !name.chars().all(is_plain) || is_taken {
        return Err(usage(
            format!("an event cannot be given the name `{name}`"),
            "use letters, digits, `.`, `_` and `-`, and not the name of a generic event",
        ));
    }
    Ok(name)
}
