//! Puts a recording's records in the order of time. perf writes one CPU's after another's, and marks
//! each round of all CPUs. No record is older than the newest one of the round before last.

use std::collections::VecDeque;

use crate::source::perf_records::Record;

/// Past this, the older half is passed on, for a file that has no marks.
const MOST_BYTES: usize = 256 << 20;
/// For a record, besides what it copies from the file.
const RECORD_BYTES: usize = 768;

pub struct Entry {
    pub time_ns: u64,
    /// Its place among the file's events.
    pub event: usize,
    pub record: Record,
    pub file_bytes: usize,
}

#[derive(Default)]
pub struct Ordering {
    pub held: Vec<Entry>,
    pub ready: VecDeque<Entry>,
    bytes: usize,
    /// The newest time so far, and at the last mark.
    newest_ns: u64,
    marked_ns: u64,
}

impl Ordering {
    pub fn add(&mut self, entry: Entry) {
        self.newest_ns = self.newest_ns.max(entry.time_ns);
        self.bytes += RECORD_BYTES + entry.file_bytes;
        self.held.push(entry);
        if self.bytes > MOST_BYTES {
            self.release(|sorted| sorted.len().div_ceil(2));
        }
    }

    pub fn end_round(&mut self) {
        let settled_ns = std::mem::replace(&mut self.marked_ns, self.newest_ns);
        self.release(|sorted| sorted.partition_point(|entry| entry.time_ns <= settled_ns));
    }

    pub fn end(&mut self) {
        self.release(<[Entry]>::len);
    }

    fn release(&mut self, how_many: impl FnOnce(&[Entry]) -> usize) {
        self.held.sort_by_key(|entry| entry.time_ns);
        for entry in self.held.drain(..how_many(&self.held)) {
            self.bytes -= RECORD_BYTES + entry.file_bytes;
            self.ready.push_back(entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_waits_until_no_older_one_can_come() {
        let mut ordering = Ordering::default();
        let mut round = |times: &[u64]| {
            for &time_ns in times {
                ordering.add(Entry {
                    time_ns,
                    event: 0,
                    record: Record::Other,
                    file_bytes: 0,
                });
            }
            ordering.end_round();
            Vec::from_iter(ordering.ready.drain(..).map(|entry| entry.time_ns))
        };
        assert_eq!(round(&[0, 30, 10]), [0]);
        assert_eq!(round(&[40, 20]), [10, 20, 30]);
    }
}
