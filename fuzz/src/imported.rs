//! The files of other tools.

use std::io::{Cursor, Seek, Write};

use caliper_collect::{Input, RecordedRun, Step};

/// All the way to rows, so with the unwinder and the process table.
pub fn recording(data: &[u8]) {
    let mut file = caliper_sys::files::memory_file().unwrap();
    file.write_all(data).unwrap();
    file.rewind().unwrap();
    let input = Input {
        bytes: Box::new(Cursor::new(data.to_vec())),
        file: Some(file),
    };
    if let Ok(mut recorded) = RecordedRun::open(input, "", (0, 0)) {
        while !matches!(recorded.processor.advance(None), Step::Ended(_)) {}
    }
}

/// pprof, or folded stacks.
pub fn profile(data: &[u8]) {
    if let Ok(profile) = caliper_import::read(data, "") {
        profile.segments().for_each(drop);
    }
}
