//! pprof's profiles. Each type of value becomes an event.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use caliper_model::{FrameId, Named, Note, RunEvent, StackStatus, Tally, ThreadId, Unit};
use caliper_pprof::{Pprof, Sample};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Unrecognized;
use super::profile::{Profile, Total, text};

const MOST_BYTES: u64 = 256 << 20;
/// Of samples, locations, strings and the rest together. An empty one takes two bytes of the file, and
/// forty times that in memory.
const MOST_ENTRIES: usize = 8 << 20;
const MOST_TYPES: usize = 255;
/// The labels that say whose a sample is, and how its walk ended.
const KNOWN_LABELS: [&str; 5] = ["pid", "process", "tid", "thread", "stack_status"];

/// One type of value: its place in each sample, and what turns it into the event's unit.
struct Column {
    index: usize,
    scale: u64,
}

pub fn read(input: impl Read) -> Result<Profile> {
    let mut bytes = Vec::new();
    let length = input.take(MOST_BYTES + 1).read_to_end(&mut bytes);
    ensure!(
        length.context("it is damaged or cut short")? as u64 <= MOST_BYTES,
        "it is longer than 256 MiB"
    );
    count_entries(&bytes)?;
    let pprof = Pprof::decode(bytes.as_slice()).context("it is a damaged pprof profile")?;
    drop(bytes);
    ensure!(!pprof.sample_types.is_empty(), Unrecognized);
    let mut reader = Reader {
        pprof: &pprof,
        profile: Profile::default(),
    };
    reader
        .add_samples()
        .context("it is a damaged pprof profile")?;
    let mut profile = reader.profile;
    profile.run.start = pprof.time_ns.max(0) / 1000;
    profile.run.end = profile.run.start + pprof.duration_ns.max(0) / 1000;
    Ok(profile.finish("pprof", "the host"))
}

/// Goes through the message's own fields, which are numbers or have a length.
fn count_entries(mut bytes: &[u8]) -> Result<()> {
    for entries in 0..MOST_ENTRIES {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut number = || prost::decode_length_delimiter(&mut bytes).ok();
        let length = match (number(), number()) {
            (Some(key @ 8..256), Some(_)) if key % 8 == 0 => Some(0),
            (Some(key @ 8..256), length) if key % 8 == 2 => length,
            _ => None,
        };
        match length.and_then(|length| bytes.get(length..)) {
            Some(rest) => bytes = rest,
            None if entries < 3 => bail!(Unrecognized),
            None => bail!("it is a pprof profile that is damaged or cut short"),
        }
    }
    bail!("it has more than {MOST_ENTRIES} samples, locations and names")
}

struct Reader<'a> {
    pprof: &'a Pprof,
    profile: Profile,
}

impl<'a> Reader<'a> {
    fn string(&self, index: u32) -> Result<&'a [u8]> {
        let string = self.pprof.strings.get(index as usize);
        string
            .map(Vec::as_slice)
            .context("it refers to a name that it lacks")
    }

    /// Also gives the place of the value that counts samples, if there is one beside others.
    fn add_events(&mut self) -> Result<(Vec<Column>, Option<usize>)> {
        let (pprof, mut counts) = (self.pprof, None);
        ensure!(
            pprof.sample_types.len() <= MOST_TYPES,
            "it has more than {MOST_TYPES} types of value"
        );
        // pprof shows the last unless another is named.
        let mut types = Vec::from_iter(pprof.sample_types.iter().enumerate().rev());
        types.sort_by_key(|(_, of)| of.name != pprof.default_sample_type);
        let mut columns = Vec::new();
        for (index, value) in types {
            let (name, unit) = (
                text(self.string(value.name)?),
                text(self.string(value.unit)?),
            );
            if unit == "count" && ["samples", "waits"].contains(&&*name) && counts.is_none() {
                counts = Some(index);
                if pprof.sample_types.len() > 1 {
                    continue;
                }
            }
            let times = ["nanoseconds", "microseconds", "milliseconds", "seconds"];
            let scale = (0..)
                .zip(times)
                .find(|time| time.1 == unit)
                .map(|time| 1000u64.pow(time.0));
            let mut name = match scale {
                Some(_) if name == "cpu" => "cpu-clock".to_owned(),
                None if unit != "count" && unit != "bytes" => format!("{name} ({unit})"),
                _ => name,
            };
            let events = &mut self.profile.run.events;
            if events.iter().any(|other| other.name == name) {
                name = format!("{name}#{index}");
            }
            let period = if pprof.period_type == Some(*value) {
                pprof.period
            } else {
                1
            };
            events.push(RunEvent {
                name,
                unit: match scale {
                    Some(_) => Unit::Ns,
                    None if unit == "bytes" => Unit::Bytes,
                    None => Unit::Events,
                },
                period: period.saturating_mul(scale.unwrap_or(1)).clamp(1, 1 << 48),
                active_ns: pprof.duration_ns.max(0) as u64,
                ..RunEvent::default()
            });
            let scale = scale.unwrap_or(1);
            columns.push(Column { index, scale });
        }
        Ok((columns, counts))
    }

    /// By the IDs of their locations.
    fn add_frames(&mut self) -> Result<FxHashMap<u64, FrameId>> {
        let functions = FxHashMap::from_iter(
            self.pprof
                .functions
                .iter()
                .map(|function| (function.id, function)),
        );
        let mut modules = FxHashMap::default();
        for mapping in &self.pprof.mappings {
            let (path, id) = (
                text(self.string(mapping.file)?),
                text(self.string(mapping.build_id)?),
            );
            if !path.is_empty() {
                let module = self
                    .profile
                    .module(path, Some(id).filter(|id| !id.is_empty()))?;
                modules.insert(
                    mapping.id,
                    (module, mapping.start.wrapping_sub(mapping.offset)),
                );
            }
        }
        let mut frames = FxHashMap::default();
        for location in &self.pprof.locations {
            let mut symbols = Vec::new();
            for line in &location.lines {
                let function = functions
                    .get(&line.function)
                    .context("it refers to a function that it lacks")?;
                let name = self.string(if function.name == 0 {
                    function.system_name
                } else {
                    function.name
                })?;
                if !name.is_empty() {
                    symbols.push(self.profile.symbol(
                        name,
                        self.string(function.file)?,
                        line.line,
                    )?);
                }
            }
            let (module, bias) = match modules.get(&location.mapping) {
                Some(found) => *found,
                None => (self.profile.module("[unknown]".to_owned(), None)?, 0),
            };
            let frame = self
                .profile
                .frame(module, location.address.wrapping_sub(bias), symbols)?;
            frames.insert(location.id, frame);
        }
        Ok(frames)
    }

    /// Its text and its number.
    fn label(&self, sample: &Sample, key: &str) -> Option<(String, u32)> {
        let mut labels = sample.labels.iter();
        let label = labels.find(|label| {
            self.string(label.key)
                .is_ok_and(|own| own == key.as_bytes())
        })?;
        Some((text(self.string(label.text).ok()?), label.number))
    }

    fn thread(&mut self, sample: &Sample, program: &str) -> Result<ThreadId> {
        let named = |id, name| {
            let name = self
                .label(sample, name)
                .map_or_else(|| program.to_owned(), |label| label.0);
            (self.label(sample, id).map_or(0, |label| label.1), name)
        };
        let (process, thread) = (named("pid", "process"), named("tid", "thread"));
        self.profile.thread(process, thread)
    }

    fn add_samples(&mut self) -> Result<()> {
        let (pprof, (columns, counts), frames) =
            (self.pprof, self.add_events()?, self.add_frames()?);
        // By convention the first mapping is the program's.
        let path = pprof
            .mappings
            .first()
            .map_or(Ok(&[][..]), |first| self.string(first.file))?;
        let program = path
            .rsplit(|&byte| byte == b'/')
            .next()
            .filter(|name| !name.is_empty());
        let program = text(program.unwrap_or(b"[unknown]"));
        let (mut negative, mut labels) = (0, FxHashSet::default());
        for sample in &pprof.samples {
            ensure!(
                sample.values.len() == pprof.sample_types.len(),
                "a sample has too few or too many values"
            );
            if sample.values.iter().any(|value| value.cast_signed() < 0) {
                negative += 1;
                continue;
            }
            labels.extend(sample.labels.iter().map(|label| label.key));
            let path = sample.locations.iter().map(|id| frames.get(id).copied());
            let path = path
                .collect::<Option<_>>()
                .context("it refers to a location that it lacks")?;
            let status = self
                .label(sample, "stack_status")
                .and_then(|label| StackStatus::from_name(&label.0));
            let stack = self
                .profile
                .stack(path, status.unwrap_or(StackStatus::Complete))?;
            let thread = self.thread(sample, &program)?;
            for (event, column) in (0..=u8::MAX).zip(&columns) {
                let weight = sample.values[column.index].saturating_mul(column.scale);
                let samples = counts.map_or(1, |index| sample.values[index].max(1));
                if weight > 0 {
                    self.profile.add(Total {
                        event,
                        thread,
                        stack,
                        tally: Tally { samples, weight },
                    })?;
                }
            }
        }
        let keys = labels.into_iter().filter_map(|key| self.string(key).ok());
        let unread = keys.filter(|key| !KNOWN_LABELS.iter().any(|known| known.as_bytes() == *key));
        let unread = std::collections::BTreeSet::from_iter(unread.take(20).map(text));
        let notes = &mut self.profile.run.notes;
        if negative > 0 {
            let message = format!(
                "left out {negative} samples with negative values; to compare two profiles, give both to `caliper diff`"
            );
            notes.push(Note::warning("negative_samples", message));
        }
        if !unread.is_empty() {
            let message = format!(
                "these labels of the samples were not read: {}",
                Vec::from_iter(unread).join(", ")
            );
            notes.push(Note::info("labels_unread", message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use caliper_pprof::{Function, Line, Location, ValueType};
    use proptest::prelude::*;

    use super::*;

    fn encoded(values: &[[u64; 2]]) -> Vec<u8> {
        let strings = [
            "",
            "samples",
            "count",
            "cpu",
            "microseconds",
            "outer",
            "inner",
        ];
        let function = |id| Function {
            id,
            name: id as u32,
            ..Function::default()
        };
        let sample = |values: &[u64; 2]| Sample {
            locations: vec![1 << 40],
            values: values.to_vec(),
            labels: Vec::new(),
        };
        let pprof = Pprof {
            sample_types: vec![
                ValueType { name: 1, unit: 2 },
                ValueType { name: 3, unit: 4 },
            ],
            samples: values.iter().map(sample).collect(),
            locations: vec![Location {
                id: 1 << 40,
                lines: Vec::from([6, 5].map(|function| Line { function, line: 1 })),
                ..Location::default()
            }],
            functions: vec![function(5), function(6)],
            strings: strings.map(Into::into).to_vec(),
            ..Pprof::default()
        };
        pprof.encode_to_vec()
    }

    #[test]
    fn a_total_becomes_its_samples_and_keeps_its_weight() {
        let profile = crate::read(&encoded(&[[3, 1], [1, u64::MAX]])[..], "it").unwrap();
        assert_eq!(
            profile.rows(),
            [334, 333, 333].map(|ns| ("outer;inner".to_owned(), ns))
        );
        assert_eq!(profile.run.events[0].name, "cpu-clock");
        assert!(
            profile.run.notes[0]
                .message
                .starts_with("left out 1 samples with negative")
        );
    }

    #[test]
    fn a_profile_that_is_cut_anywhere_is_refused() {
        let whole = encoded(&[[3, 1]]);
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
    }

    #[test]
    fn millions_of_empty_entries_are_refused_before_they_are_decoded() {
        let error = read(&[0x12, 0].repeat(MOST_ENTRIES + 1)[..]).err().unwrap();
        assert!(error.to_string().contains("more than"), "{error}");
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn the_rows_of_a_damaged_profile_add_up_to_its_totals(place: prop::sample::Index, value: u8) {
            let mut bytes = encoded(&[[3, 1], [2, 70]]);
            *place.get_mut(&mut bytes) = value;
            if let Ok(profile) = read(&bytes[..]) {
                let total: u64 = profile.run.events.iter().map(|event| event.kept.weight).sum();
                prop_assert_eq!(profile.rows().iter().map(|row| row.1).sum::<u64>(), total);
            }
        }
    }
}
