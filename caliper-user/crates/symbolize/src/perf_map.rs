//! The text in which a JIT compiler names its code: `START SIZE NAME` on each line.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::demangle::plain;

/// A longer line is damaged.
const LONGEST_LINE: usize = 1 << 20;
/// The memory for one map's entries, in bytes. A large JVM needs a tenth of it.
const MOST_MEMORY: usize = 256 << 20;
const ENTRY_OVERHEAD: usize = 96;

#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub start: u64,
    pub name: String,
}

#[derive(Debug, Default)]
pub struct PerfMap {
    /// The stretches that no later entry has covered, by start, with their ends.
    stretches: BTreeMap<u64, (u64, Rc<Entry>)>,
    memory: usize,
    /// The line that is still being written.
    partial: Vec<u8>,
    pub damaged_lines: u64,
    /// Entries were left out for lack of memory.
    pub full: bool,
}

impl PerfMap {
    /// Takes the next bytes of the file. A line counts once its end has come.
    pub fn extend(&mut self, bytes: &[u8]) {
        let mut from = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let mut line = std::mem::take(&mut self.partial);
            line.extend_from_slice(&bytes[from..end.min(from + LONGEST_LINE + 1)]);
            match parse_line(&line) {
                Some((start, end, name)) => self.insert(start, end, name),
                None => self.damaged_lines += u64::from(!line.trim_ascii().is_empty()),
            }
            from = end + 1;
        }
        self.partial.extend_from_slice(&bytes[from..]);
        self.partial.truncate(LONGEST_LINE + 1);
    }

    /// The next bytes are the start of the file again.
    pub fn rewind(&mut self) {
        self.partial.clear();
    }

    pub fn find(&self, address: u64) -> Option<&Rc<Entry>> {
        let (_, (end, entry)) = self.stretches.range(..=address).next_back()?;
        (address < *end).then_some(entry)
    }

    fn insert(&mut self, start: u64, end: u64, name: &[u8]) {
        if start == end {
            return;
        }
        self.split_at(start);
        self.split_at(end);
        for (_, (_, covered)) in self.stretches.extract_if(start..end, |_, _| true) {
            self.memory -= ENTRY_OVERHEAD + covered.name.len();
        }
        // Even with no room for the new name, the old one must go.
        self.full |= self.memory > MOST_MEMORY;
        if self.memory <= MOST_MEMORY {
            let name = plain(name);
            self.put(start, end, Rc::new(Entry { start, name }));
        }
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, entry))) = self.stretches.range_mut(..address).next_back()
            && *end > address
        {
            let end = std::mem::replace(end, address);
            let entry = Rc::clone(entry);
            if self.memory <= MOST_MEMORY {
                self.put(address, end, entry);
            }
        }
    }

    fn put(&mut self, start: u64, end: u64, entry: Rc<Entry>) {
        self.memory += ENTRY_OVERHEAD + entry.name.len();
        self.stretches.insert(start, (end, entry));
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, rest) = parse_number(Some(line).filter(|line| line.len() <= LONGEST_LINE)?)?;
    let (size, name) = parse_number(rest)?;
    let name = Some(name.trim_ascii()).filter(|name| !name.is_empty())?;
    Some((start, start.checked_add(size)?, name))
}

fn parse_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = word
        .strip_prefix(b"0x")
        .or(word.strip_prefix(b"0X"))
        .unwrap_or(word);
    let number = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    Some((number, rest))
}
