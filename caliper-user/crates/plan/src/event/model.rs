//! The CPU model's own events, by the names that libpfm4 and the vendors' manuals give them.

use std::collections::HashSet;

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_base::suggest;
use caliper_sys::pfm::{Library, Refusal};

use super::catalog::{one_core_type, uncore, unknown_modifier};
use super::{Definition, Encoding, EventCatalog, generic};

/// libpfm4's modifiers that choose whose code is counted. They are no part of an encoding, so
/// passing them on would have no effect.
const PRIVILEGES: [&str; 6] = ["u", "k", "h", "g", "mg", "mh"];

impl EventCatalog {
    /// The models that libpfm4 takes this CPU for. `None` without the library.
    pub fn models(&self) -> Option<Vec<String>> {
        let models = (self.library)()?.models().into_iter();
        Some(models.map(|model| model.description).collect())
    }

    /// Each event with each of its unit masks.
    pub fn model_events(&self) -> Vec<Definition> {
        let Some(library) = (self.library)() else {
            return Vec::new();
        };
        let models = library.models();
        let mut seen = HashSet::new();
        let mut all = Vec::new();
        for model in &models {
            for event in library.events(model) {
                if !seen.insert(event.name.clone()) {
                    continue;
                }
                // The model is spelt out if some core types lack the event, or if its bare name
                // means a generic one.
                let find = |name: &str| self.find_in_model(name).ok().flatten();
                let is_hidden =
                    generic::find(event.name.split(':').next().unwrap_or_default()).is_some();
                let bare = find(&event.name).filter(|_| !is_hidden);
                let found = bare.or_else(|| find(&format!("{}::{}", model.name, event.name)));
                all.extend(found.map(|(definition, _)| Definition {
                    meaning: event.description,
                    ..definition
                }));
            }
        }
        all
    }

    /// The event and its `u` and `k` modifiers, if the model has one of that name.
    pub(super) fn find_in_model(&self, text: &str) -> Result<Option<(Definition, String)>> {
        let Some(library) = (self.library)() else {
            return Ok(None);
        };
        let (model, rest) = text
            .split_once("::")
            .map_or((None, text), |(model, rest)| (Some(model), rest));
        let mut parts = rest.split([':', '.']).map(str::to_ascii_uppercase);
        let event = parts.next().unwrap_or_default();
        let (modifiers, masks): (Vec<String>, Vec<String>) =
            parts.partition(|part| ["U", "K", "UK", "KU"].contains(&part.as_str()));
        let name = [&[event.clone()][..], &masks].concat().join(":");
        let name = model.map_or(name.clone(), |model| {
            format!("{}::{name}", model.to_ascii_lowercase())
        });

        let (encoding, meaning) = match library.encode(&name) {
            Ok(found) => found,
            Err(Refusal::Unknown) => return Ok(None),
            Err(Refusal::Uncore) => return Err(uncore(&name)),
            Err(Refusal::Invalid(reason)) => return Err(invalid(library, &name, &event, &reason)),
        };
        let chooses_code = |mask: &&String| {
            let key = mask.split('=').next().unwrap_or_default();
            PRIVILEGES.iter().any(|name| name.eq_ignore_ascii_case(key))
        };
        if let Some(modifier) = masks.iter().find(chooses_code) {
            return Err(unknown_modifier(&modifier.to_ascii_lowercase()));
        }
        let mut definition = Definition::of_cores(&name, meaning, vec![encoding]);
        if !self.core_types().is_empty() {
            let encodings = match model {
                Some(_) => vec![encoding],
                None => encodings_of_all_models(library, &name),
            };
            self.assign_to_core_types(&mut definition, &encodings, model.is_some())?;
        }
        Ok(Some((definition, modifiers.concat())))
    }

    /// The same code means different things to different core types, so each needs its own.
    pub(super) fn assign_to_core_types(
        &self,
        definition: &mut Definition,
        encodings: &[Encoding],
        one_is_enough: bool,
    ) -> Result<()> {
        let mut served = Vec::new();
        let mut lacking = Vec::new();
        definition.encodings.clear();
        for core in self.core_types() {
            match encodings.iter().find(|encoding| encoding.kind == core.kind) {
                Some(found) => {
                    definition.encodings.push(self.encoding(core, found.config));
                    served.push(core.name.as_str());
                }
                None => lacking.push(core.name.as_str()),
            }
        }
        let name = &definition.name;
        match (served.first(), lacking.first()) {
            (_, None) => {}
            (Some(core), _) if one_is_enough => definition.caveats.push(one_core_type(name, core)),
            (_, Some(core)) => {
                return Err(failure(
                    format!("libpfm4 has no code of {name} for the {core} cores"),
                    "name one core type, as MODEL::EVENT or PMU/TERM=VALUE/; `caliper info WORD` shows the forms",
                ));
            }
        }
        Ok(())
    }
}

fn encodings_of_all_models(library: &Library, name: &str) -> Vec<Encoding> {
    // The table of x86's architectural events belongs to no core type.
    let models = library
        .models()
        .into_iter()
        .filter(|model| model.name != "ix86arch");
    let encoded =
        models.filter_map(|model| library.encode(&format!("{}::{name}", model.name)).ok());
    encoded.map(|(encoding, _)| encoding).collect()
}

fn invalid(library: &Library, name: &str, event: &str, reason: &str) -> anyhow::Error {
    let models = library.models();
    let known = models.iter().flat_map(|model| library.events(model));
    let known = known.filter(|named| named.name.starts_with(event));
    let advice = format!("`caliper info {event}` lists its unit masks");
    usage(
        format!("cannot encode {name}: {reason}"),
        suggest::hint(
            name,
            known.map(|other| other.name).filter(|other| other != name),
            &advice,
        ),
    )
}
