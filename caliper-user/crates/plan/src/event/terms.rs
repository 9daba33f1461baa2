//! The terms of `pmu/term=value,.../`, and the bits that a PMU's `format` folder assigns to them.

use anyhow::Result;
use caliper_base::error::{failure, usage};
use caliper_base::suggest;
use caliper_sys::pmu::{Pmu, ranges};

use super::same_name;

const WORDS: [&str; 3] = ["config", "config1", "config2"];

/// What the terms between the slashes add up to.
#[derive(Debug, Default)]
pub struct Terms {
    pub config: [u64; 3],
    /// The value of `name=`.
    pub name: Option<String>,
    /// What one count stands for, if not for one.
    pub scale: Option<f64>,
    /// The terms that a named event leaves to the user, and that are still to come.
    open: Vec<String>,
}

impl Terms {
    /// The PMU's named event, if there is one, is applied first. A later term replaces the bits of
    /// an earlier one.
    pub fn parse(pmu: &Pmu, text: &str) -> Result<Self> {
        let events = pmu.event_names();
        let event_called = |word: &str| events.iter().find(|event| same_name(event, word));
        let (named, plain): (Vec<&str>, Vec<&str>) = text
            .split(',')
            .map(str::trim)
            .partition(|word| event_called(word).is_some());
        if let [first, second, ..] = named[..] {
            return Err(usage(
                format!("`{first}` and `{second}` are two events"),
                format!(
                    "give each its own slashes: {0}/{first}/,{0}/{second}/",
                    pmu.name
                ),
            ));
        }
        let mut terms = Self::default();
        if let Some(event) = named.first().and_then(|word| event_called(word)) {
            terms.scale = pmu.scale(event);
            for term in pmu.event(event).unwrap_or_default().split(',') {
                match term.split_once('=') {
                    Some((key, "?")) => terms.open.push(key.to_owned()),
                    // Only a suggestion of how often to sample.
                    Some(("period", _)) => {}
                    _ => terms.apply(pmu, term)?,
                }
            }
        }
        plain.iter().try_for_each(|term| terms.apply(pmu, term))?;
        match terms.open.first() {
            Some(key) => Err(usage(
                format!("{}/{text}/ needs a value for `{key}`", pmu.name),
                format!("add it, as in {}/{text},{key}=1/", pmu.name),
            )),
            None => Ok(terms),
        }
    }

    fn apply(&mut self, pmu: &Pmu, term: &str) -> Result<()> {
        let (key, value) = term.split_once('=').unwrap_or((term, "1"));
        let key = key.trim();
        let value = value.trim();
        self.open.retain(|open| !same_name(open, key));
        let formats = pmu.format_names();
        if let Some(format) = formats.iter().find(|format| same_name(format, key)) {
            return self.place(pmu, format, number(key, value)?);
        }
        if let Some(word) = WORDS.iter().position(|word| same_name(word, key)) {
            self.config[word] = number(key, value)?;
        } else if let Some(code) = raw_code(term) {
            self.config[0] = code;
        } else if same_name(key, "name") && term.contains('=') {
            self.name = Some(value.to_owned());
        } else if same_name(key, "period") || same_name(key, "freq") {
            return Err(usage(
                format!("`{key}` cannot be a term of an event"),
                "the period is the first field of -s",
            ));
        } else {
            let terms = [formats, WORDS.map(str::to_owned).to_vec()].concat();
            let advice = format!(
                "its terms are {}, and `caliper info {}/` lists its events",
                terms.join(", "),
                pmu.name
            );
            let message = match key {
                "" => format!("a term is missing between the slashes after {}", pmu.name),
                _ => format!("the PMU {} has no term or event `{key}`", pmu.name),
            };
            let known = terms.into_iter().chain(pmu.event_names());
            return Err(usage(message, suggest::hint(key, known, &advice)));
        }
        Ok(())
    }

    /// Spreads a value over the bits of its term, from the lowest up.
    fn place(&mut self, pmu: &Pmu, term: &str, value: u64) -> Result<()> {
        let format = pmu.format(term).unwrap_or_default();
        let (word, mask) = parse_format(&format).ok_or_else(|| {
            failure(
                format!("the term `{term}` of {} lies in `{format}`", pmu.name),
                "Caliper can set config, config1 and config2",
            )
        })?;
        let width = mask.count_ones();
        if value.checked_shr(width).is_some_and(|rest| rest != 0) {
            return Err(usage(
                format!("{value:#x} is too large for `{term}`"),
                format!("the most is {:#x}", (1u64 << width) - 1),
            ));
        }
        let bits = (0..64).filter(|bit| mask >> bit & 1 == 1).enumerate();
        let spread = bits.fold(0, |sum, (from, to)| sum | (value >> from & 1) << to);
        self.config[word] = self.config[word] & !mask | spread;
        Ok(())
    }
}

/// `config1:0-7,32-35` as the index of the word, and a mask.
fn parse_format(format: &str) -> Option<(usize, u64)> {
    let (word, bits) = format.split_once(':')?;
    let mut bits = ranges(bits)?.into_iter().flatten();
    let mask = bits.try_fold(0, |mask, bit| Some(mask | 1u64.checked_shl(bit)?))?;
    Some((WORDS.iter().position(|known| *known == word)?, mask))
}

/// `r` and up to 16 hexadecimal digits, with or without `0x`.
pub fn raw_code(text: &str) -> Option<u64> {
    let digits = text.strip_prefix(['r', 'R'])?;
    digits_of(without_0x(digits).unwrap_or(digits), 16)
}

fn number(key: &str, text: &str) -> Result<u64> {
    let number = without_0x(text).map_or(digits_of(text, 10), |digits| digits_of(digits, 16));
    number.ok_or_else(|| {
        usage(
            format!("`{text}` is not a value for `{key}`"),
            "give a number of up to 64 bits, in decimal or after 0x",
        )
    })
}

fn without_0x(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

fn digits_of(text: &str, radix: u32) -> Option<u64> {
    u64::from_str_radix(text, radix)
        .ok()
        .filter(|_| !text.starts_with('+'))
}
