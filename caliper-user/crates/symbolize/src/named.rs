//! The rows of the frames that come with their names: those of runtimes, and system calls.

use caliper_model::{FrameId, Language, Symbol};

use super::frame::{Output, ResolvedFrame};

/// There are no symbols if the names could not be read.
pub(super) fn add(
    output: &mut Output,
    id: FrameId,
    (name, language): (&str, Language),
    symbols: Vec<Symbol>,
) {
    let mut frame = ResolvedFrame::unnamed(0, name, 0);
    if !symbols.is_empty() {
        frame.named = true;
        frame.symbols = symbols;
    }
    let module = output.special(name, language, None);
    output.frame(id, module, frame);
}
