//! A command line in which perf's options may stand among Caliper's.

use clap::Command;

/// perf's options for one of its commands, as `a/all-cpus F/freq= call-graph=`: the letter, the
/// long name, and `=` if it takes a value.
pub type Table = &'static str;

pub enum Word {
    /// One of perf's, by its long name. The value is empty if it takes none.
    Perf {
        name: &'static str,
        value: String,
        typed: String,
    },
    /// One of Caliper's, with its value.
    Own(Vec<String>),
    Unknown(String),
}

pub struct Scanner<'a> {
    pub perfs: Table,
    pub own: &'a Command,
    /// For an option that both have, whether this one is perf's, by its name and its value.
    pub is_perfs: fn(&str, &str) -> bool,
}

impl Scanner<'_> {
    /// The options up to `--` or the first other word, and the words from there on.
    pub fn scan<'w>(&self, mut words: &'w [String]) -> (Vec<Word>, &'w [String]) {
        let mut options = Vec::new();
        while let [word, rest @ ..] = words
            && word.starts_with('-')
            && !["-", "--"].contains(&word.as_str())
        {
            words = rest;
            if word.starts_with("--") {
                let (flag, value) = word.split_once('=').unzip();
                options.push(self.option(flag.unwrap_or(word), value, &mut words).0);
                continue;
            }
            for (at, letter) in word.char_indices().skip(1) {
                let attached = &word[at + letter.len_utf8()..];
                let attached =
                    Some(attached.trim_start_matches('=')).filter(|rest| !rest.is_empty());
                let (option, took_value) = self.option(&format!("-{letter}"), attached, &mut words);
                options.push(option);
                if took_value {
                    break;
                }
            }
        }
        (options, words)
    }

    /// Also says whether it took a value, which is `attached` or else the first of `words`.
    fn option(&self, flag: &str, attached: Option<&str>, words: &mut &[String]) -> (Word, bool) {
        let value = attached.or(words.first().map(String::as_str));
        let value = value.unwrap_or_default().to_owned();
        let own = self.own_takes_value(flag);
        let is_meant = |(name, _): &(&str, bool)| own.is_none() || (self.is_perfs)(name, &value);
        let perfs = self.perfs_option(flag).filter(is_meant);
        let Some(takes_value) = perfs.map(|(_, takes_value)| takes_value).or(own) else {
            return (Word::Unknown(flag.to_owned()), false);
        };
        if takes_value && attached.is_none() {
            *words = words.get(1..).unwrap_or_default();
        }
        let mut typed = vec![flag.to_owned()];
        typed.extend(takes_value.then_some(value));
        let word = match perfs {
            Some((name, _)) => Word::Perf {
                name,
                value: typed.get(1).cloned().unwrap_or_default(),
                typed: typed.join(" "),
            },
            None => Word::Own(typed),
        };
        (word, takes_value)
    }

    fn perfs_option(&self, flag: &str) -> Option<(&'static str, bool)> {
        self.perfs.split_whitespace().find_map(|entry| {
            let (letter, name) = entry.split_once('/').unwrap_or(("", entry));
            let long = name.trim_end_matches('=');
            let is_it = flag == format!("-{letter}") || flag == format!("--{long}");
            is_it.then_some((long, name.ends_with('=')))
        })
    }

    fn own_takes_value(&self, flag: &str) -> Option<bool> {
        let own = self.own.get_arguments().find(|arg| {
            arg.get_short()
                .is_some_and(|letter| flag == format!("-{letter}"))
                || arg
                    .get_long()
                    .is_some_and(|long| flag == format!("--{long}"))
        });
        own.map(|arg| arg.get_action().takes_values())
    }
}

/// A command of Caliper's, and what to know about it.
#[derive(Default)]
pub struct Translation {
    /// What follows `caliper`.
    pub words: Vec<String>,
    pub remarks: Vec<&'static str>,
    /// The options that have no counterpart in it.
    pub left_out: Vec<String>,
}

impl Translation {
    pub fn push(&mut self, words: &[&str]) {
        self.words.extend(words.iter().map(ToString::to_string));
    }
}

/// Whether text is `1234` or `1,2,3`.
pub fn is_numbers(text: &str) -> bool {
    text.split(',').all(|part| part.parse::<u32>().is_ok())
}

/// perf's list of CPUs, such as `0,2-3`, as a condition.
pub fn on_cpus(list: &str) -> Option<String> {
    let condition = |part: &str| match part.split_once('-') {
        Some((first, last)) => (is_numbers(first) && is_numbers(last))
            .then(|| format!("cpu BETWEEN {first} AND {last}")),
        None => is_numbers(part).then(|| format!("cpu = {part}")),
    };
    let conditions: Option<Vec<_>> = list.split(',').map(condition).collect();
    Some(conditions?.join(" OR "))
}
