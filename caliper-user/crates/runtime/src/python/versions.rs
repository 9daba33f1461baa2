//! Where each version of CPython keeps its fields.

use caliper_binary::{Binary, number};
use caliper_common::runtime::python::Layout;

use crate::interface::UNKNOWN_VERSION;

#[derive(Clone, Copy, Debug)]
pub struct Offsets {
    /// Its `interpreters` is an address in the file.
    pub walk: Layout,
    /// The sizes of the headers of any object, of an ASCII string, and of any other compact one.
    pub object_bytes: u32,
    pub ascii_bytes: u32,
    pub compact_bytes: u32,
    /// Where the width of a string's characters starts in its state.
    pub state_shift: u32,
}

/// `runtime` is the address of `_PyRuntime`.
pub fn offsets(
    binary: &Binary,
    version: (u8, u8),
    runtime: Option<u64>,
) -> Result<Offsets, String> {
    let runtime = runtime.ok_or(UNKNOWN_VERSION)?;
    let offsets = match version {
        (3, minor @ 9..=12) => fixed(minor),
        (3, minor @ 13..=15) => (binary.read(runtime, 1024))
            .and_then(|table| stated(minor, &table))
            .ok_or("its table of offsets is not that of its version")?,
        _ => return Err(UNKNOWN_VERSION.into()),
    };
    Ok(complete(offsets, version.1, runtime))
}

/// Adds what follows from the others.
pub fn complete(mut offsets: Offsets, minor: u8, runtime: u64) -> Offsets {
    let walk = &mut offsets.walk;
    walk.minor = minor.into();
    walk.interpreters = walk.interpreters.wrapping_add(runtime);
    walk.string_hash = offsets.object_bytes + 8;
    let frame = [walk.frame_position, walk.frame_owner, walk.frame_copy];
    walk.frame_bytes = frame.into_iter().fold(0, u32::max) / 8 * 8 + 8;
    walk.code_bytes = walk.code_lines.max(walk.code_copies) + 8;
    offsets
}

pub fn fixed(minor: u8) -> Offsets {
    let of_9 = Layout {
        interpreters: 32,
        interpreter_threads: 8,
        thread_next: 8,
        thread_id: 176,
        current_frame: 24,
        frame_code: 32,
        frame_previous: 24,
        frame_position: 104,
        code_first_line: 40,
        code_name: 112,
        code_qualified_name: 112,
        code_file: 104,
        code_lines: 120,
        ..Layout::default()
    };
    let of_11 = Layout {
        interpreters: 40,
        interpreter_threads: 16,
        thread_id: 152,
        current_frame: 8,
        thread_c_frame: 56,
        c_frame_previous: 16,
        frame_previous: 48,
        frame_position: 56,
        frame_owner: 68,
        code_first_line: 72,
        code_name: 120,
        code_qualified_name: 128,
        code_file: 112,
        code_lines: 136,
        code_bytecode: 184,
        ..of_9
    };
    let walk = match minor {
        9 => of_9,
        10 => Layout {
            thread_c_frame: 48,
            c_frame_previous: 8,
            frame_position: 96,
            ..of_9
        },
        11 => of_11,
        _ => Layout {
            interpreter_threads: 72,
            thread_id: 136,
            current_frame: 0,
            c_frame_previous: 0,
            frame_code: 0,
            frame_previous: 8,
            frame_owner: 70,
            code_first_line: 68,
            code_version: 92,
            code_bytecode: 192,
            ..of_11
        },
    };
    Offsets {
        walk,
        object_bytes: 16,
        ascii_bytes: if minor < 12 { 48 } else { 40 },
        compact_bytes: if minor < 12 { 72 } else { 56 },
        state_shift: 2,
    }
}

/// From 3.13 on, `_PyRuntime` begins with a table of offsets, whose own layout differs by version.
fn stated(minor: u8, table: &[u8]) -> Option<Offsets> {
    let word = |index: usize| number(table, 8 * index, 8);
    if !table.starts_with(b"xdebugpy") || (word(1)? >> 16) as u8 != minor {
        return None;
    }
    let is_free_threaded = word(2)? != 0;
    let field = |indexes: [usize; 3]| {
        let offset = word(indexes[usize::from(minor) - 13])?;
        (offset < 1 << 16).then_some(offset as u32)
    };
    let has_copies = is_free_threaded && minor >= 14;
    let copy_field = |indexes| if has_copies { field(indexes) } else { Some(0) };
    let (first_line, ascii_bytes) = (field([39, 44, 52])?, field([70, 80, 92])?);
    Some(Offsets {
        walk: Layout {
            interpreters: field([5, 5, 5])?.into(),
            interpreter_next: field([8, 8, 8])?,
            interpreter_threads: field([9, 9, 9])?,
            thread_next: field([21, 24, 24])?,
            current_frame: field([23, 26, 26])?,
            thread_id: field([24, 27, 30])?,
            frame_previous: field([29, 32, 40])?,
            frame_code: field([30, 33, 41])?,
            frame_position: field([31, 34, 42])?,
            frame_owner: field([33, 36, 44])?,
            frame_copy: copy_field([0, 38, 46])?,
            code_file: field([35, 40, 48])?,
            code_name: field([36, 41, 49])?,
            code_qualified_name: field([37, 42, 50])?,
            code_lines: field([38, 43, 51])?,
            code_first_line: first_line,
            code_version: first_line + 24,
            code_bytecode: field([43, 48, 56])?,
            code_copies: copy_field([0, 49, 57])?,
            ..Layout::default()
        },
        object_bytes: field([69, 79, 91])?,
        ascii_bytes,
        compact_bytes: ascii_bytes + 16,
        state_shift: if has_copies { 8 } else { 2 },
    })
}
