//! Folded stacks: `root;caller;leaf COUNT` on each line.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use caliper_model::{FrameId, Note, RunEvent, StackStatus, Tally, Unit};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use super::Unrecognized;
use super::profile::{Profile, Total};

const LONGEST_LINE: u64 = 16 << 20;
const MOST_BYTES: u64 = 16 << 30;
/// A file is taken for something else once it has this many more bad lines than good ones.
const MOST_BAD_LEAD: u64 = 1000;

pub fn read(input: impl Read, name: &str) -> Result<Profile> {
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let (mut input, mut line) = (BufReader::new(decoded).take(MOST_BYTES), Vec::new());
    let (mut profile, mut frames) = (Profile::default(), FxHashMap::default());
    profile.run.events.push(RunEvent {
        name: "samples".to_owned(),
        unit: Unit::Events,
        period: 1,
        ..RunEvent::default()
    });
    let unknown = || (0, "[unknown]".to_owned());
    let thread = profile.thread(unknown(), unknown())?;
    let (mut good, mut bad, mut first_bad) = (0, 0, None);
    for number in 1u64.. {
        line.clear();
        let length = (&mut input)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)?;
        ensure!(
            length < LONGEST_LINE as usize,
            "line {number} is longer than 16 MiB"
        );
        ensure!(input.limit() > 0, "it is longer than 16 GiB");
        if length == 0 || bad > good + MOST_BAD_LEAD {
            break;
        }
        ensure!(
            !line.trim_ascii().contains(&b'\r'),
            "line {number} has a carriage return with no line feed, which `tr '\\r' '\\n'` mends"
        );
        if matches!(line.trim_ascii(), [] | [b'#', ..]) {
            continue;
        }
        let Some((stack, count)) = split(&line) else {
            bad += 1;
            first_bad.get_or_insert(number);
            continue;
        };
        good += 1;
        let mut path = Vec::new();
        for word in stack
            .rsplit(|&byte| byte == b';')
            .filter(|word| !word.is_empty())
        {
            if !frames.contains_key(word) {
                frames.insert(word.to_vec(), frame(&mut profile, word)?);
            }
            path.push(frames[word]);
        }
        let stack = profile.stack(path, StackStatus::Complete)?;
        let tally = Tally {
            samples: count,
            weight: count,
        };
        profile.add(Total {
            event: 0,
            thread,
            stack,
            tally,
        })?;
    }
    let form = "FUNCTION;FUNCTION COUNT, with a whole count";
    match first_bad {
        None if good == 0 => bail!("it is empty"),
        None => {}
        Some(first) if bad > good => bail!("{Unrecognized}: line {first} is not {form}"),
        Some(first) => {
            let message = format!(
                "left out the lines of {name} that are not {form}: {bad}, of which line {first} is the first"
            );
            profile
                .run
                .notes
                .push(Note::warning("lines_skipped", message));
        }
    }
    Ok(profile.finish("folded", "what was sampled, in which processes"))
}

fn split(line: &[u8]) -> Option<(&[u8], u64)> {
    let line = line.trim_ascii_end();
    let (stack, count) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)? + 1);
    Some((
        stack.trim_ascii(),
        str::from_utf8(count).ok()?.parse().ok()?,
    ))
}

/// Flame graph tools end a frame in `_[k]` if it is the kernel's, and py-spy in ` (FILE:LINE)`.
fn frame(profile: &mut Profile, word: &[u8]) -> Result<FrameId> {
    let (function, file, line) = with_place(word).unwrap_or((word, b"", 0));
    let (function, module) = match function {
        [rest @ .., b'_', b'[', b'k', b']'] => (rest, "[kernel]"),
        _ if is_python(file) => (function, "[python]"),
        _ => (function, "[folded]"),
    };
    let module = profile.module(module.to_owned(), None)?;
    let symbol = profile.symbol(function, file, line)?;
    profile.frame(module, 0, vec![symbol])
}

fn is_python(file: &[u8]) -> bool {
    file.ends_with(b".py") || (file.starts_with(b"<") && file.ends_with(b">"))
}

fn with_place(word: &[u8]) -> Option<(&[u8], &[u8], u32)> {
    let (function, place) = str::from_utf8(word)
        .ok()?
        .strip_suffix(')')?
        .split_once(" (")?;
    let with_line = place
        .rsplit_once(':')
        .and_then(|(file, line)| Some((file, line.parse().ok()?)));
    let (file, line) = with_line.or(is_python(place.as_bytes()).then_some((place, 0)))?;
    Some((function.as_bytes(), file.as_bytes(), line))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rows(text: &[u8]) -> Vec<(String, u64)> {
        crate::read(text, "it").unwrap().rows()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = rows(b"main;operator new 2\nmain 1\n");
        assert_eq!(
            clean,
            ["main;operator new", "main;operator new", "main"].map(|stack| (stack.to_owned(), 1))
        );
        let typed = "\u{feff}# a comment\r\nmain;operator new\t2 \r\n\r\n  main  1";
        let wide = Vec::from_iter(typed.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(
            (rows(typed.as_bytes()), rows(&wide)),
            (clean.clone(), clean)
        );
    }

    #[test]
    fn a_frame_has_its_language_and_place() {
        let profile = read(&b"<module> (a (1).py:3);f (int);read_[k] 1\n"[..], "it").unwrap();
        let names = profile.segments().next().unwrap();
        let describe = |frame: &caliper_model::Frame| {
            let (symbol, module) = (&frame.symbols[0], &names.modules[frame.module as usize]);
            format!(
                "{} {} {:?} {:?}",
                module.language.name(),
                symbol.function,
                symbol.file,
                symbol.line
            )
        };
        assert_eq!(
            Vec::from_iter(names.frames.iter().map(describe)),
            [
                "kernel read None None",
                "native f (int) None None",
                "python <module> Some(\"a (1).py\") Some(3)"
            ]
        );
    }

    #[test]
    fn bad_lines_are_named_and_other_text_is_refused() {
        let profile = read(&b"a 1\nb 1.5\nc 2\nd;e"[..], "it").unwrap();
        assert!(
            profile.run.notes[0]
                .message
                .ends_with("2, of which line 2 is the first")
        );
        assert_eq!(profile.run.events[0].kept.weight, 3);
        let error = read(&b"name,count\na,1\n"[..], "it").err().unwrap();
        assert!(error.to_string().contains("line 1 is not"));
        let error = read(&b"a 1\rb 2\r"[..], "it").err().unwrap();
        assert!(error.to_string().contains("carriage return"));
    }

    #[test]
    fn huge_counts_keep_their_weight_in_one_row_each() {
        assert_eq!(
            rows(b"a 9000000000\nb 5\n"),
            [("a".into(), 9_000_000_000), ("b".into(), 5)]
        );
        assert!(read(&b"a 18446744073709551615\n"[..], "it").is_err());
    }

    proptest! {
        #![proptest_config(caliper_base::testing::seeded())]

        #[test]
        fn the_rows_add_up_to_the_lines(lines in prop::collection::vec(("[a-c;(): _.]{0,12}", 0..50u64), 1..8)) {
            let text = String::from_iter(lines.iter().map(|(stack, count)| format!("{stack} {count}\n")));
            let total: u64 = rows(text.as_bytes()).iter().map(|row| row.1).sum();
            prop_assert_eq!(total, lines.iter().map(|line| line.1).sum::<u64>());
        }
    }
}
